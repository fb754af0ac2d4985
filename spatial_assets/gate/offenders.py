"""Copy out the offending rows: to a GeoPackage for QGIS, and a few as text for the report."""

import csv
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from spatial_assets.checks.core.check import BROKEN, Faults
from spatial_assets.checks.core.parts import parts_with
from spatial_assets.checks.core.report import Report, numbered
from spatial_assets.checks.core.scan import Scan
from spatial_assets.checks.geometry_validity import INVALID, PLAIN_FLAWS
from spatial_assets.gate.collecting import FLAWS
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.geometry.arrays import Indices
from spatial_assets.geo.geometry.validity import Flaw
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import is_placeholder
from spatial_assets.resources.formats.core.features import GEOMETRY, Features, free_name
from spatial_assets.resources.formats.core.plain_shapes import plain_shapes

# The file of offending rows can be capped where the rows are all elsewhere: in the rejected
# delivery beside it, or in the published layer. Rows that are set aside are never capped.
MOST_COPIED_ROWS = 20_000
MOST_SAMPLES, MOST_SAMPLE_COLUMNS, MOST_SAMPLE_CHARACTERS = 20, 12, 120


def _reasons(
    validation: Validation, rows: Indices, numbers: list[int], *, plainly: bool = False
) -> NDArray[np.object_]:
    """Return what is wrong with each of these rows: for the publisher if `plainly` is set.

    `rows` are positions in ascending order, and `numbers` are the same rows' numbers in the
    delivery.
    """
    reasons = np.full(len(rows), "", object)
    for finding in (f for findings in validation.findings.values() for f in findings):
        if finding.rows is not None:
            is_rule = finding.cause.startswith(BROKEN)  # a row may break several
            for at in np.flatnonzero(finding.rows[rows] & (is_rule | (reasons == ""))).tolist():
                reason = finding.reasons.get(int(rows[at]), finding.reason or finding.cause)
                if plainly and finding.plain_reason:
                    reason = finding.plain_reason
                reasons[at] = f"{reasons[at]}; {reason}" if reasons[at] else reason

    with (validation.folder / FLAWS).open(newline="") as log:
        for flaw in csv.DictReader(log):
            at = bisect_left(numbers, number := int(flaw["row"]))
            if numbers[at : at + 1] == [number] and reasons[at] == INVALID:
                location = float(flaw["longitude"]), float(flaw["latitude"])
                reason = flaw["reason"]
                reason = PLAIN_FLAWS.get(reason, reason) if plainly else reason
                reasons[at] = str(Flaw(rows[at], reason, location))
    return reasons


def _with_reasons(
    features: Features, validation: Validation, scan: Scan, rows: Indices
) -> Features:
    """Return only these rows, each with its number, its reason and any part in front.

    The other columns are those that are published, with their names and values as delivered.
    """
    numbers = scan.survey.numbering.of(rows)
    own = {
        "row": pa.array(numbers, pa.int64()),
        "reason": pa.array(_reasons(validation, rows, numbers), pa.string()),
    }
    if scan.parts:
        own["part"] = pa.array(
            [f"{name}, row {n}" for name, n in parts_with(numbers, scan.parts)], pa.string()
        )
    sources = {each.source for each in scan.selected}
    shown = [field for field in features.attributes if not scan.selected or field.name in sources]
    names = [field.name for field in shown]
    added = [(free_name(name, names), values.type) for name, values in own.items()]
    attributes = pa.schema([*added, *shown])

    def batches() -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in features.batches:
            low, high = np.searchsorted(rows, [start, start + len(batch)])
            if high > low:
                taken = batch.take(rows[low:high] - start)
                wkb = plain_shapes(taken[GEOMETRY])[0].column()
                columns = [values[low:high] for values in own.values()]
                yield pa.RecordBatch.from_arrays(
                    [*columns, *taken.select(names).columns, wkb], [*attributes.names, GEOMETRY]
                )
            start += len(batch)
            if high == len(rows):
                return

    crs = None if features.crs is None or is_placeholder(features.crs) else features.crs
    return replace(features, attributes=attributes, batches=batches(), crs=crs, selection=None)


def _drawn(faults: Faults, scan: Scan) -> Features:
    """Return the shapes of some faults as features, each with its rows' numbers and its reason."""
    numbers = [", ".join(map(str, scan.survey.numbering.of(rows))) for rows in faults.rows]
    attributes = pa.record_batch({"rows": numbers, "reason": faults.reasons})
    wkb = Shapes.of(np.array(faults.geometries, object)).column()
    return Features(attributes.schema, iter([attributes.append_column(GEOMETRY, wkb)]), faults.crs)


def _shortened(value: object) -> str:
    text = "" if value is None else str(value).replace("\0", "")
    return text if len(text) <= MOST_SAMPLE_CHARACTERS else f"{text[:MOST_SAMPLE_CHARACTERS]}…"


def collect_offenders(validation: Validation, file: Path | None = None) -> Report:
    """Return the validation's report, with the first few offending rows added as text.

    This reads the features again. If `file` is given, the offending rows are also written there as
    they were delivered, in the layer `offending`. Rows that break a warning rule are in the layer
    `warnings`, and there is a further layer for each check that drew its faults.
    """
    has_offenders, warnings = validation.offenders().any(), validation.of_warnings()
    most = None if validation.report.tally.set_aside else MOST_COPIED_ROWS
    report = _collect(validation, file, "offending", most)
    if file or not has_offenders:
        of_warnings = _collect(warnings, file, "warnings", MOST_COPIED_ROWS)
        report = report if has_offenders else of_warnings
    if file and validation.scan:
        from spatial_assets.resources.formats.gdal.writer import write_layer

        for check, faults in (validation.faults | warnings.faults).items():
            write_layer(_drawn(faults, validation.scan), file, f"faults_{check}", indexed=False)
    return report


def _collect(validation: Validation, file: Path | None, layer: str, most: int | None) -> Report:
    """Return the report with samples of the findings' rows, and write `most` of them to `file`."""
    report, scan, open_features = validation.report, validation.scan, validation.open_features
    faulty = validation.offenders()
    if scan is None or open_features is None or not faulty.any():
        return report

    samples: list[dict[str, str]] = []

    def sampled(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            head = batch.drop_columns(GEOMETRY).slice(0, MOST_SAMPLES - len(samples))
            for values in head.select(head.column_names[:MOST_SAMPLE_COLUMNS]).to_pylist():
                number, reason, *others = ((k, _shortened(v)) for k, v in values.items())
                x, y = scan.survey.firsts[:, rows[len(samples)]]
                vertex = free_name("first vertex", values), f"{x:.10g}, {y:.10g}"
                place = [vertex] if report.has_geometry else []
                samples.append(dict([number, reason, *place, *others]))
            yield batch

    rows = np.flatnonzero(faulty)[: most if file else MOST_SAMPLES]
    with open_features() as features:
        offenders = _with_reasons(features, validation, scan, rows)
        offenders.batches = sampled(offenders.batches)
        if file:
            from spatial_assets.resources.formats.gdal.writer import write_layer

            write_layer(offenders, file, layer, indexed=False)
        else:
            list(offenders.batches)

    numbers = numbered(faulty, scan.survey.numbering)
    first = rows[: len(samples)]
    plain = _reasons(validation, first, scan.survey.numbering.of(first), plainly=True)
    return replace(
        report,
        samples=samples,
        plain_reasons=[*map(_shortened, plain)],
        faulty=int(faulty.sum()),
        faulty_rows=numbers,
    )
