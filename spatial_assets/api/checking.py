"""Check one delivery, with no project and no Dagster."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from spatial_assets.checks.core.criteria import Baseline, Criteria
from spatial_assets.checks.core.neighbour import Neighbour
from spatial_assets.checks.core.report import Report
from spatial_assets.checks.crs_domain import OVERRULED
from spatial_assets.checks.registry import delivery_checks, standard_checks
from spatial_assets.gate.collecting import ARTIFACT
from spatial_assets.gate.request import GateRequest, Opener
from spatial_assets.gate.validation import validate
from spatial_assets.geo.places.place import Place
from spatial_assets.layers.settings.values import (
    is_address,
    parse_crs,
    parse_encoding,
    parse_extent,
    parse_xy,
    parsed,
)
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.comparison import compare
from spatial_assets.resources.errors import ConfigError, DeliveryError
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.datasets import files_of
from spatial_assets.resources.formats.geoparquet import FORMAT as GEOPARQUET
from spatial_assets.resources.formats.reading import layer_names, open_features
from spatial_assets.resources.sources.file_guards import require_closed, require_inside
from spatial_assets.resources.storage.store import storage_failures

FilePath = str | os.PathLike[str]


def check_delivery(
    path: FilePath,
    *,
    crs: str | int | None = None,
    expect_bbox: str | Iterable[float] | None = None,
    near: str | None = None,
    beside: FilePath | Iterable[FilePath] = (),
    baseline: FilePath | None = None,
    layer: str | None = None,
    encoding: str | None = None,
    xy: str | Iterable[str] | None = None,
    geometry: Literal["none"] | None = None,
    service: str | None = None,
    headers: Mapping[str, str] | None = None,
    report: FilePath | None = None,
) -> Report:
    """Put a file through the same checks as a layer's delivery, and publish nothing.

    Args:
        path: The delivery: a file, or any address that a `source` could have.
        crs: The CRS that was promised. It also serves if the file declares none.
        expect_bbox: Where the features should lie: west, south, east and north, in degrees.
        near: A town, state or country where the data belongs, such as "Denver, US".
        beside: Files of sound layers of the same place, with which the delivery may share vertices.
        baseline: A good earlier delivery, or a published version, to compare with. The report
            then counts the rows that changed.
        layer: Which layer to read, if the file holds several.
        encoding: The file's text encoding, if that is not what it declares or UTF-8.
        xy: The headings of a table's x and y columns, where they are not the usual ones.
        geometry: "none" checks the file as a table.
        service: The protocol of an address that does not show it, as in layers.yaml.
        headers: The HTTP headers to send to that address, such as one with a token.
        report: Where to write an HTML page to send to the publisher. The page is written even if
            the delivery is unreadable.

    Returns:
        The report of every check. A check that fails raises no exception.

    Raises:
        DeliveryError: The file cannot be read whole.
        ServiceError: The delivery could not be fetched.
        ConfigError: An argument cannot be used.
    """
    crs = parsed("crs", parse_crs, crs)
    options = ReadOptions(
        layer, parsed("encoding", parse_encoding, encoding), crs, parsed("xy", parse_xy, xy)
    )
    if geometry not in (None, "none"):
        raise ConfigError('geometry: give "none" for a table, or leave it out.')
    if geometry and any([crs, expect_bbox, near, beside, xy]):
        raise ConfigError("A table has no CRS, extent, place, neighbours or coordinates to give.")
    options = replace(options, has_geometry=not geometry)
    extent = parsed("expect_bbox", parse_extent, expect_bbox)
    others = [
        Path(each) for each in ([beside] if isinstance(beside, str | os.PathLike) else beside)
    ]
    place = parsed("near", _find_place, near)

    with storage_failures(path), tempfile.TemporaryDirectory() as scratch:
        file = Path(path)
        if is_address(path):
            from spatial_assets.api.addresses import source_at

            source = source_at(str(path), layer, service, headers, geometry)
            file = source.snapshot(Path(scratch, "got")).path

        last = _baseline(Path(baseline), options, crs, Path(scratch, "last")) if baseline else None
        if last:
            options = replace(
                options, text_columns=last.report.text_columns, date_orders=last.report.date_orders
            )
        neighbours = [
            n for i, each in enumerate(others) for n in _beside(each, Path(scratch, str(i)))
        ]
        criteria = Criteria(
            crs=crs,
            extent=extent,
            near=place,
            baseline=last,
            is_first=last is None,
            neighbours=lambda: neighbours,
        )

        try:
            opener, folder = _opener(file, options), Path(scratch, "delivery")
            checks = delivery_checks(has_geometry=options.has_geometry)
            validation = validate(GateRequest(opener, checks, criteria, folder, bool(last)))
        except DeliveryError as error:
            if report and file.exists():
                from spatial_assets.reports.evidence.pages import write_unreadable

                write_unreadable(Path(report), file.name, error)
            raise

        if last:
            old = Artifact(Path(scratch, "last", ARTIFACT), last.report)
            found = validation.report
            diff = compare(old, Artifact(folder / ARTIFACT, found))
            found = replace(found, changes=diff.counts, notes=[*found.notes, *diff.notes])
            validation = replace(validation, report=found)
        validation = validation.with_whereabouts()
        if not report:
            return validation.report
        from spatial_assets.reports.evidence.pages import write_checked

        return write_checked(Path(report), file.name, validation)


def _find_place(name: str) -> Place:
    from spatial_assets.geo.places.gazetteer import find_place

    return find_place(name)


def _opener(file: Path, options: ReadOptions) -> Opener:
    """Return a function that opens the file, once it is known to be there and safe to read."""
    if not file.exists():
        raise DeliveryError(f"There is no file {file}.")
    require_inside(file.parent, files_of(file))
    require_closed(files_of(file))
    return partial(open_features, file, options)


def _baseline(file: Path, options: ReadOptions, crs: str | None, folder: Path) -> Baseline:
    """Read an earlier delivery or a published version as a baseline, and write it to `folder`.

    The options are the delivery's, so those that cannot apply to this file are dropped.
    """
    names = layer_names(file, has_geometry=options.has_geometry) if options.layer else []
    if len(names) == 1:
        options = replace(options, layer=None)
    if suffix(file) in GEOPARQUET.suffixes:  # as a published version is
        options = replace(options, xy=None)
    baseline = _vouched_for(file, options, crs, folder, "a baseline", write=True)
    return replace(baseline, artifact=lambda: str(folder / ARTIFACT))


def _beside(file: Path, folder: Path) -> Iterator[Neighbour]:
    """Yield a neighbour for each of the file's layers that has features with a place."""
    names = layer_names(file) if file.exists() else []
    folder.mkdir()
    for number, layer in enumerate(names if len(names) > 1 else [None]):
        known = _vouched_for(file, ReadOptions(layer), None, folder / str(number), "a neighbour")
        report, footprint = known.report, known.footprint
        if footprint and footprint.extent:
            name = f"{file.name}:{layer}" if layer else file.name
            yield Neighbour(
                name, footprint.extent, footprint.vertices, footprint.sketch, report.crs
            )


def _vouched_for(
    file: Path,
    options: ReadOptions,
    crs: str | None,
    folder: Path,
    role: str,
    *,
    write: bool = False,
) -> Baseline:
    """Put a file that is to be compared with through the gate, and return it as a baseline.

    Whoever names such a file vouches for it, so every CRS finding that can be accepted is waived.
    If the CRS check still fails, the file is tried with `crs` as its promised CRS. Failing that,
    this raises a `DeliveryError`, whose message calls the file `role`.
    """
    opener, vouched = _opener(file, options), Criteria(waivers=OVERRULED)
    validation = validate(GateRequest(opener, standard_checks(), vouched, folder, write))
    if validation.report.crs_failed and crs:
        promised = replace(vouched, crs=crs)
        validation = validate(GateRequest(opener, standard_checks(), promised, folder, write))
    if validation.report.crs_failed:
        reason = validation.report.failures[0].message
        raise DeliveryError(f"{file.name} cannot serve as {role}. {reason}")
    assert validation.scan is not None
    return Baseline(validation.report, validation.scan.survey.footprint)
