"""Add to the checks' report what the pass itself saw and did."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from spatial_assets.checks.core.caution import Caution, for_everyone
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.declaration import shortest_spelling
from spatial_assets.checks.core.explanation import CORRECTED, Explanation, invalid_shapes
from spatial_assets.checks.core.report import Report, numbered
from spatial_assets.checks.core.scan import Scan
from spatial_assets.checks.core.survey import Flag
from spatial_assets.checks.crs.for_publisher import relabelling
from spatial_assets.gate.handling import Handling
from spatial_assets.geo.geometry.arrays import Mask, spread
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.geometry.mapped import picked
from spatial_assets.geo.geometry.wkb import type_name
from spatial_assets.geo.proj import datum
from spatial_assets.geo.proj.grid_needs import applicable
from spatial_assets.geo.proj.interpretation import (
    WGS84,
    Interpretation,
    horizontal,
    is_custom,
    is_placeholder,
    label,
)
from spatial_assets.resources.formats.core.features import Features
from spatial_assets.wording import MOST_NAMES, counted


def report_on(
    report: Report,
    features: Features,
    handling: Handling,
    criteria: Criteria,
    scan: Scan,
    kept: Scan,
    misplaced: Mask,
) -> Report:
    """Return the checks' report, with the CRS, extent, datum shift, repairs and notes added.

    Args:
        scan: What the pass saw of every row.
        kept: What it saw of the rows that were not set aside.
        misplaced: Which rows the CRS check faults. They do not count in naming the datum shift,
            unless the sample has no others.
    """
    survey, declared, interpretation = scan.survey, features.crs, handling.interpretation
    extent, transformation = kept.survey.footprint.extent, None
    if interpretation and extent:
        sound = survey.sample_rows[~misplaced[survey.sample_rows]]
        beyond = np.flatnonzero(survey.flagged(Flag.NEAREST_SHIFT) & ~misplaced)
        usual = sound if len(sound) else survey.sample_rows
        probes = np.concatenate([spread(rows, datum.PROBES) for rows in (usual, beyond)])
        transformation = datum.transformation(interpretation, picked(survey.firsts, probes), extent)

    west, south, east, north = survey.bounds[:, 0].tolist()
    report = replace(
        report,
        declared_crs=label(declared) if declared and not is_placeholder(declared) else None,
        read_as=label(interpretation.crs) if interpretation else None,
        definition=_definition(interpretation),
        near=criteria.near,
        key=[*criteria.key],
        complaints=[*report.complaints, *(() if report.crs_failed else _corrected(handling, kept))],
        bounds=(west, south, east, north) if np.isfinite(survey.bounds).all() else None,
        extent=extent,
        repaired=kept.survey.count(Flag.MADE_VALID),
        repaired_rows=numbered(kept.survey.flagged(Flag.MADE_VALID), survey.numbering),
        date_orders=_date_orders(features, criteria),
        parts=[part for part in scan.parts if part.series is not None],
        geometry_types=sorted(map(type_name, kept.types)),
        transformation=transformation,
        grids=_grids(handling, criteria, extent),
        heights=str(handling.heights) if handling.heights else None,
        notes=_notes(features, handling, kept, transformation),
    )
    return replace(report, cautions=[*report.cautions, *_cautions(report, handling, criteria)])


def _date_orders(features: Features, criteria: Criteria) -> dict[str, str]:
    """Return the order of day and month in each column. A blank column keeps the baseline's."""
    last = criteria.baseline.report.date_orders if criteria.baseline else {}
    return last | features.date_orders


def _grids(handling: Handling, criteria: Criteria, extent: Extent | None) -> dict[str, str]:
    """Return the pins of the datum grids that may have been used to reproject the layer."""
    pins = criteria.grids.pins if criteria.grids and extent else {}
    found: dict[str, str] = {}
    for each in (handling.interpretation, *(c.interpretation for c in handling.row_repairs)):
        if each:
            found |= applicable(each.crs, WGS84, extent, pins)
    return found


def _definition(interpretation: Interpretation | None) -> str | None:
    """Return the definition of the CRS that the rows were read in, if that CRS has no code."""
    if interpretation and is_custom(label(interpretation.crs)):
        return shortest_spelling(interpretation.crs)
    return None


def _corrected(handling: Handling, kept: Scan) -> Iterator[Explanation]:
    """Explain the faults that a setting or a repair put right, but that the file still has."""
    total, interpretation = kept.tally.read, handling.interpretation
    if handling.labelled and interpretation:
        yield relabelling(handling.labelled.interpretation, interpretation, total, total)
    for repair in handling.row_repairs:
        count = int(repair.rows.sum())
        yield relabelling(interpretation, repair.interpretation, count, total)
    yield from (each.request for each in kept.corrections.entries if each.has_changed_row)
    if handling.make_valid and (count := kept.survey.count(Flag.MADE_VALID)):
        first = numbered(kept.survey.flagged(Flag.MADE_VALID), kept.survey.numbering)[:MOST_NAMES]
        noun = "record" if count == 1 else "records"
        more = " and others" if count > MOST_NAMES else ""
        yield invalid_shapes(count, total, f"{noun} {', '.join(map(str, first))}{more}", CORRECTED)


def _notes(
    features: Features, handling: Handling, kept: Scan, used: datum.Transformation | None
) -> list[str]:
    """Return the sentences that tell the user what was assumed, and what was done to the rows."""
    notes = list(features.notes)
    if features.crs_is_assumed and handling.interpretation == Interpretation(features.crs or ""):
        notes.append("No CRS is declared, so WGS 84 was assumed, as is the rule for this format.")
    if handling.interpretation and horizontal(handling.interpretation.crs).is_bound:
        notes.append("The CRS comes with a datum shift of its own (TOWGS84), which was used.")
    if used and used.ballpark:
        notes.append("Where PROJ has no shift for the datum, the datum was taken to be WGS 84.")
    if changed := sum(each.has_changed_row for each in kept.corrections.entries):
        notes.append(f"`corrections` changed or dropped {counted(changed, 'row')}.")
    if kept.had_curves:
        notes.append("Curves were linearised in the source CRS.")

    for flag, what in (
        (Flag.DENSIFIED, "had long edges densified"),
        (Flag.SPLIT, "had to be split at the antimeridian"),
        (
            Flag.NEAREST_SHIFT,
            "lay beyond the area of every datum shift, and took the nearest shift",
        ),
    ):
        if count := kept.survey.count(flag):
            notes.append(f"{counted(count)} {what}.")
    notes += [
        f"{counted(int(c.rows.sum()), 'row')} repaired as {label(c.interpretation.crs)}."
        for c in handling.row_repairs
    ]
    return notes


def _cautions(report: Report, handling: Handling, criteria: Criteria) -> Iterator[Caution]:
    """Warn of a new declared CRS, a baseline whose files are gone, and an unused `override`."""
    baseline = criteria.baseline
    if baseline and baseline.footprint:
        before, now = baseline.report.declared_crs, report.declared_crs
        if before and now and before != now and not report.crs_failed:
            yield for_everyone(f"The declared CRS changed from {before} to {now}.")
        if baseline.footprint.extent and not len(baseline.footprint.firsts):
            yield Caution("The last version's files are gone, so only its extent was compared.")
    if criteria.override and not handling.overridden:
        yield Caution(
            f"`override` is for {label(criteria.override.declared)}, which this delivery does not "
            "declare. If the publisher has mended the export, remove `override` from layers.yaml."
        )
