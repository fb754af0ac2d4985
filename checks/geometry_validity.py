"""The check that every geometry is valid as it would be published."""

from collections.abc import Iterator

import numpy as np
import shapely

from spatial_assets.checks.core.caution import Caution, for_everyone
from spatial_assets.checks.core.check import Assessment, Check, Finding
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.explanation import Explanation, invalid_shapes, some_records
from spatial_assets.checks.core.report import numbered
from spatial_assets.checks.core.scan import Scan
from spatial_assets.checks.core.survey import Flag
from spatial_assets.geo.geometry.arrays import Geometries
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.geometry.validity import STRAY_HOLE
from spatial_assets.wording import counted, examples, metres

INVALID, UNREADABLE = "invalid geometry", "unreadable geometry"
# Degrees taken for metres change a size 100,000-fold and kilometres 1,000-fold. Edits do not.
SIZE_FACTOR = 100
PLAIN_FLAWS = {
    "Self-intersection": "an outline that crosses itself",
    "Ring Self-intersection": "an outline that touches itself",
    STRAY_HOLE: "a hole that lies outside its area",
    "Holes are nested": "a hole within a hole",
    "Nested shells": "one part that lies on top of another",
    "Interior is disconnected": "holes that cut an area in two",
    "Too few points in geometry component": "too few points to make a line or an area",
    "Unclosed ring or too few points": "an outline that is not closed",
}


class GeometryValidity(Check):
    """The check for unreadable, invalid or ambiguous geometry, and for a leap in feature size."""

    name = "geometry_validity"
    description = "Every geometry is valid as published."
    by_row = needs_geometry = True

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        invalid, repaired = (scan.survey.count(flag) for flag in (Flag.INVALID, Flag.MADE_VALID))
        size_m = typical_size_m(scan.survey.footprint.sketch)
        after = f", {repaired:,} of them after repair" if repaired else ""
        return Assessment(
            f"All geometries are valid{after}.",
            [
                *_unreadable_rows(scan),
                *_invalid_rows(scan, criteria),
                *_ambiguous_rows(scan),
                *_odd_size(size_m, criteria),
            ],
            figures={"invalid": invalid, "repaired": repaired},
            facts={"invalid": invalid, "typical_size_m": size_m},
            warnings=[*_added_ground(scan)],
        )


def _added_ground(scan: Scan) -> Iterator[Caution]:
    """Yield a warning if a repair has made area out of holes that lay outside their outlines."""
    if count := len(scan.stray_holes):
        some = examples((f"row {n}" for n in scan.survey.numbering.of(scan.stray_holes)), count)
        yield for_everyone(
            f"In {counted(count)} ({some}), a hole lay outside its outline. The repair made the "
            "hole into another part of the shape."
        )


def _unreadable_rows(scan: Scan) -> Iterator[Finding]:
    """Yield a finding for the rows whose geometry could not be read."""
    if count := len(scan.unreadable):
        rows = np.zeros(len(scan.survey), bool)
        rows[[*scan.unreadable]] = True

        message = (
            f"The position of {count:,} of {counted(scan.tally.read)} cannot be read "
            f"({examples(scan.unreadable.values(), count)}). `quarantine_up_to` in layers.yaml "
            "can set such rows aside."
        )
        explanation = Explanation(
            "Some positions cannot be read",
            f"{some_records(count, scan.tally.read)} {'has' if count == 1 else 'have'} a position "
            f"that we cannot make sense of ({examples(scan.unreadable.values(), count)}).",
            "Please correct those positions, or leave them blank, and send the file again.",
        )

        yield Finding(
            UNREADABLE,
            message,
            rows,
            reasons=scan.unreadable,
            plain_reason="its position cannot be read",
            acceptable=False,
            explanation=explanation,
        )


def _ambiguous_rows(scan: Scan) -> Iterator[Finding]:
    """Yield a finding for the rows with an edge that may or may not cross the antimeridian."""
    if count := scan.survey.count(Flag.AMBIGUOUS_EDGE):
        rows = scan.survey.flagged(Flag.AMBIGUOUS_EDGE)
        some = examples((f"row {n}" for n in numbered(rows, scan.survey.numbering)), count)

        message = (
            f"In {counted(count)} ({some}), an edge spans more than 180° of longitude, and may "
            "or may not cross the antimeridian. In layers.yaml, `long_edges: straight` keeps such "
            "edges as drawn, and `long_edges: shortest` takes them across."
        )
        explanation = Explanation(
            "Some shapes can be read in two ways",
            f"In {some_records(count, scan.tally.read).lower()}, a side reaches more than halfway "
            "round the world. It may be meant to cross the date line, or to go the long way.",
            "Please tell us which is meant, or cut those shapes in two at longitude 180.",
        )

        yield Finding(
            "ambiguous edge",
            message,
            rows,
            plain_reason="a side reaches over halfway round the world",
            acceptable=False,
            explanation=explanation,
        )


def _invalid_rows(scan: Scan, criteria: Criteria) -> Iterator[Finding]:
    """Yield a finding for the rows that are invalid, and were not repaired."""
    count = scan.survey.count(Flag.INVALID)
    if not count:
        return

    numbers = scan.survey.numbering.of(flaw.row for flaw in scan.flaws)
    some = examples(
        (f"row {n}: {flaw}" for n, flaw in zip(numbers, scan.flaws, strict=True)), count
    )
    remedy = "`invalid: repair` in layers.yaml repairs such shapes."
    if criteria.make_valid:
        remedy = "A repair would erase these shapes. `quarantine_up_to` can set the rows aside."
    verb = "is" if count == 1 else "are"
    message = f"{count:,} of {counted(scan.tally.read)} {verb} invalid ({some}). {remedy}"

    faults = dict.fromkeys(
        PLAIN_FLAWS[flaw.reason] for flaw in scan.flaws if flaw.reason in PLAIN_FLAWS
    )
    explanation = invalid_shapes(count, scan.tally.read, ", or ".join(faults))
    rows = scan.survey.flagged(Flag.INVALID)
    yield Finding(INVALID, message, rows, acceptable=False, explanation=explanation)


def _odd_size(size_m: float, criteria: Criteria) -> Iterator[Finding]:
    """Yield a finding if the typical feature has grown or shrunk by `SIZE_FACTOR` or more.

    This is for a function's output, whose baseline has no footprint. A delivery's positions are
    compared instead, which shows more.
    """
    baseline = criteria.baseline
    if baseline is None or baseline.footprint:
        return
    last_m = baseline.report.typical_size_m
    if size_m and last_m and not 1 / SIZE_FACTOR < size_m / last_m < SIZE_FACTOR:
        seen = f"A typical feature is {metres(size_m)} across, against {metres(last_m)}"
        advice = "Was a distance applied in the wrong unit?"
        yield Finding(seen, f"{seen} in the last good version. {advice}")


def typical_size_m(lonlat: Geometries) -> float:
    """Return the median diagonal of the bounds of geometries in degrees, or 0 if there are none."""
    bounds = shapely.bounds(lonlat).T
    bounds = bounds[:, np.isfinite(bounds).all(axis=0)]
    return float(np.median(distances_m(bounds[:2], bounds[2:]))) if bounds.size else 0.0
