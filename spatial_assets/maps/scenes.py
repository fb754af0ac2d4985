"""Decide what a validation's maps show: where the features land, and where they belong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.csv
import shapely

from spatial_assets.checks.completeness import Completeness
from spatial_assets.checks.core.check import BROKEN
from spatial_assets.checks.core.report import CONTENT, CRS_DOMAIN
from spatial_assets.checks.core.survey import Survey
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.gate.collecting import FLAWS
from spatial_assets.gate.reprojection import reproject
from spatial_assets.gate.sampling import sketch
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.footprint import from_marks
from spatial_assets.geo.geometry.arrays import Geometries, Mask, Points, as_bounds
from spatial_assets.geo.geometry.extent import Extent, distances_m
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.places.towns import towns
from spatial_assets.geo.proj.interpretation import Interpretation
from spatial_assets.maps.backdrop import Backdrop, backdrop
from spatial_assets.maps.drawing import Overlay, draw
from spatial_assets.maps.views import LEAST_SPAN, View

# The red is far darker than the green, so that they differ in print without colour.
BLUE, GREY, RED, GREEN = "#1f6fb2", "#a3adb7", "#a50f15", "#35a85b"
AMBER, MAGENTA = "#e08a00", "#e7298a"
# The close-up of a fault that a rule found shows at least this much ground round it.
CLOSE_UP_M = 100
# A closer view is added for a place that is `DETAIL_BELOW` times smaller than the overview, or for
# a displacement that is `CLOSE_UP_BELOW` times smaller.
DETAIL_BELOW, CLOSE_UP_BELOW = 5, 20
# A close-up reaches this many times as far as the rows have moved.
CLOSE_UP_REACH = 5
# At least this much ground is shown round the place where misplaced rows land.
LANDING_MARGIN_M = 40_000
# A view that is smaller than `LOCATOR_BELOW_M` may have no coast or border in it, so a further map
# shows at least `LOCATOR_REACH_M` round its centre.
LOCATOR_BELOW_M, LOCATOR_REACH_M = 300_000, 350_000
# The last version's backdrop serves until the layer leaves it, or shrinks this many times.
STALE_BACKDROP = 4
# With fewer sampled features than this, the rows are drawn as points.
LEAST_DRAWN, MOST_POINTS = 50, 1000
# About this many dots fit side by side across a layer on its map.
DOTS_ACROSS = 80


@dataclass(frozen=True)
class Scene:
    """What a validation's maps show: one backdrop for each map, and the overlays for them all."""

    backdrops: list[Backdrop]
    overlays: list[Overlay]

    def maps(self) -> list[str]:
        """Return each map as SVG."""
        return [draw(each, self.overlays) for each in self.backdrops]


def scene_of(
    validation: Validation, last: Sequence[Backdrop] = (), *, with_warnings: bool = False
) -> Scene:
    """Return the scene for a validation. It has no maps if nothing has a place on Earth.

    If rows are misplaced, it shows where they land and where they belong. Otherwise it shows where
    the layer lies, with any invalid or mended shapes and broken rules. Rules that only warn are
    shown `with_warnings`.

    `last` are the backdrops of the last version. They are used again if they still fit, which
    spares a redelivery the loading of coasts and towns.
    """
    misplaced = validation.offenders(CRS_DOMAIN)
    report = validation.report
    is_only_relabelled = report.verdict is Verdict.CRS_CHANGED and all(
        candidate.crs == report.read_as and not candidate.swap_axes
        for candidate in report.candidates
    )
    if misplaced.any() and not is_only_relabelled:
        views, overlays = _misplaced(validation, misplaced)
        return Scene([*map(backdrop, views)], overlays)

    assert validation.scan is not None
    survey, footprint = validation.scan.survey, validation.scan.survey.footprint
    shown, extent = len(footprint.sketch), footprint.extent
    label = f"A sample of {shown:,} records" if shown < report.tally.located else "All records"
    overlays = [Overlay(label, BLUE, footprint.sketch)]
    if any(result.check == Completeness.name for result in report.failures):
        overlays[:0] = _expected(validation)  # so that what is missing shows
        extent = extent_of(overlays)
    if with_warnings and (warned := validation.of_warnings().offenders() & survey.located).any():
        label = f"Records with a warning ({warned.sum():,})"
        overlays.append(Overlay(label, MAGENTA, _each_row(survey, warned), 1.2, is_fault=True))

    overlays += _flaws(validation)
    broken, close_ups = _broken_rules(validation)
    overlays += broken
    if any(faults.title for faults in validation.faults.values()):
        extent = extent_of(overlays)  # what is missing lies beyond the rows

    spoilt = validation.offenders(CONTENT) if CONTENT in validation.findings else None
    if spoilt is not None and (spoilt := spoilt & survey.located).any():
        label = f"The records concerned ({spoilt.sum():,})"
        overlays.append(Overlay(label, RED, _each_row(survey, spoilt), 1.2, is_fault=True))

    if extent is None:
        return Scene([], overlays)
    view = View("Where the records lie", extent)
    if close_ups:
        return Scene([*map(backdrop, [view, *close_ups])], overlays)
    before = last[0].view if last and last[0].view.title == view.title else None
    if before and before.holds(extent) and before.unit_m < STALE_BACKDROP * view.unit_m:
        return Scene([*last], overlays)
    return Scene([*map(backdrop, [view, *_locator(extent)])], overlays)


def _flaws(validation: Validation) -> Iterator[Overlay]:
    """Yield overlays of the places where shapes were mended, and where shapes are invalid."""
    if not (validation.report.repaired or validation.report.invalid):
        return
    log = pyarrow.csv.read_csv(validation.folder / FLAWS)
    places = np.array([log[name].to_numpy() for name in ("longitude", "latitude")], float)
    is_mended = log["repaired"].to_numpy()
    for label, colour, rows in (
        ("Faults that we mended", AMBER, is_mended),
        ("Faults in the shapes", RED, ~is_mended),
    ):
        if rows.any():
            dots = thinned(places[:, rows])
            yield Overlay(f"{label} ({rows.sum():,})", colour, dots, 2, is_fault=True)


def _each_row(survey: Survey, rows: Mask) -> Geometries:
    """Return these rows' shapes if the sample has them all, and otherwise a dot for each row."""
    if rows[survey.sample_rows].sum() == rows.sum():
        return _drawn(survey, rows, survey.interpretation)
    return thinned(from_marks(survey.footprint.firsts[: len(rows)][rows]))


def thinned(lonlat: Points) -> Geometries:
    """Return these places as points, without those that a dot beside them would hide."""
    lonlat = lonlat[:, np.isfinite(lonlat).all(axis=0)]
    if lonlat.shape[1] > MOST_POINTS:
        cell = np.maximum(np.ptp(lonlat, axis=1, keepdims=True), LEAST_SPAN) / DOTS_ACROSS
        x, y = ((lonlat - lonlat.min(axis=1, keepdims=True)) / cell).astype(int)
        lonlat = lonlat[:, np.unique(x * (DOTS_ACROSS + 1) + y, return_index=True)[1]]
    return np.asarray(shapely.points(lonlat.T))


def _broken_rules(validation: Validation) -> tuple[list[Overlay], list[View]]:
    """Return overlays of the rows that break a rule and of the faults, and any close-up view.

    The close-up is of the first fault.
    """
    assert validation.scan is not None
    survey, overlays, views = validation.scan.survey, [], list[View]()
    findings = (f for each in validation.findings.values() for f in each)
    rows = np.zeros(len(survey), bool)
    for finding in (f for f in findings if f.cause.startswith(BROKEN) and f.rows is not None):
        rows |= finding.rows
    if (rows := rows & survey.located).any():
        colour = AMBER if validation.faults else RED
        label, drawn = f"Records that break a rule ({rows.sum():,})", _each_row(survey, rows)
        overlays.append(Overlay(label, colour, drawn, 1.2, is_fault=not validation.faults))

    for check, faults in validation.faults.items():
        shapes = Shapes.of(np.array(faults.geometries[:MOST_POINTS], object))
        placed = reproject(
            shapes, Interpretation(faults.crs), None, make_valid=False
        ).shapes.geometries()
        label = faults.title or f"The faults themselves ({check})"
        overlays.append(Overlay(label, RED, placed, 2, is_fault=True))
        if not (views or faults.title) and (first := Overlay("", RED, placed[:1]).extent):
            views.append(View("Close up", first.grown(max(first.diagonal_m, CLOSE_UP_M))))
    return overlays, views


def _misplaced(validation: Validation, rows: Mask) -> tuple[list[View], list[Overlay]]:
    """Return the views and overlays that show where these rows land, and where they belong."""
    assert validation.scan is not None
    survey, report = validation.scan.survey, validation.report
    as_read, homes = survey.interpretation, [*_expected(validation)]
    if as_read and (rest := survey.located & ~rows).any():
        homes.append(Overlay("Records that are in order", BLUE, _drawn(survey, rest, as_read)))
    landed = _drawn(survey, rows, as_read)
    is_sampled = len(survey.sample) < survey.located.sum() and len(landed) < rows.sum()
    some = " (a sample)" if is_sampled else ""
    wrong = Overlay(f"Where the file puts them{some}", RED, landed, 1, is_fault=True)

    best = report.candidates[0].interpretation if report.conclusive else None
    right = []
    explained = validation.findings[CRS_DOMAIN][0].rows
    if best and best != as_read and explained is not None:
        right = [Overlay("Where they seem to belong", GREEN, _drawn(survey, explained, best))]
    overlays = [*homes, wrong, *right]

    everything = extent_of(overlays)
    if everything is None:
        return [], overlays

    def is_small(extent: Extent) -> bool:
        return extent.diagonal_m < everything.diagonal_m / DETAIL_BELOW

    home_title = "Where they belong" if right else "Where we expected them"
    views = [View("Overview" if wrong.extent else home_title, everything)]
    if wrong.extent and is_small(wrong.extent):
        views.append(View("Where they land", _with_a_town(wrong.extent, LANDING_MARGIN_M)))
    if (home := extent_of([*homes, *right])) and is_small(home):
        views.append(View(home_title, home))
    elif best and as_read and wrong.extent:
        point = survey.probes(rows, 1)
        moved_m = float(distances_m(best.to_lonlat(point), as_read.to_lonlat(point))[0])
        if 0 < moved_m < everything.diagonal_m / CLOSE_UP_BELOW:
            views = [
                views[0],
                View("Close up", _around_point(best.to_lonlat(point), CLOSE_UP_REACH * moved_m)),
            ]
    return [*views, *_locator(everything)], overlays


def _expected(validation: Validation) -> Iterator[Overlay]:
    """Yield overlays of where the layer should lie: its baseline, neighbour and expected area."""
    criteria, beside = validation.criteria, validation.report.beside
    if criteria.baseline and criteria.baseline.footprint:
        yield Overlay("The last delivery that we used", GREY, criteria.baseline.footprint.sketch, 2)
    for neighbour in criteria.neighbours() if beside else ():
        if neighbour.name == beside:
            yield Overlay("Other data that they should line up with", GREY, neighbour.sketch, 2)
    if extent := criteria.extent or (criteria.near.extent if criteria.near else None):
        boxes = shapely.segmentize(shapely.box(*extent.as_bounds()), 90)
        yield Overlay("The area that we expected", GREY, boxes, 1.2, is_dashed=True)


def _locator(extent: Extent) -> list[View]:
    """Return a view of the region round a small extent, or no view if the extent is large."""
    if extent.diagonal_m >= LOCATOR_BELOW_M:
        return []
    return [View("The region", _with_a_town(_around_point(extent.centre, 0), LOCATOR_REACH_M))]


def _with_a_town(extent: Extent, least_m: float) -> Extent:
    """Return the extent grown by at least `least_m`, and enough to take in the nearest town.

    The map then shows something that a person can recognise, however far out at sea it is.
    """
    town = towns().lonlat[:, towns().nearest(extent.centre)]
    return extent.grown(max(least_m, float(distances_m(town, extent.centre)[0])))


def _drawn(survey: Survey, rows: Mask, interpretation: Interpretation | None) -> Geometries:
    """Return a sketch of these rows in EPSG:4326, with their numbers read by `interpretation`.

    It has the sampled features among them. If those are too few, it has a point for each of up to
    `MOST_POINTS` rows.
    """
    sampled = survey.sample[rows[survey.sample_rows]]
    if len(sampled) < min(rows.sum(), LEAST_DRAWN):
        sampled = shapely.points(survey.probes(rows, MOST_POINTS).T)
    return sketch(
        reproject(Shapes.of(sampled), interpretation, None, make_valid=False).shapes.geometries()
    )


def extent_of(overlays: list[Overlay]) -> Extent | None:
    """Return the extent of all these overlays, or None if they are empty."""
    boxes = [extent.as_bounds() for overlay in overlays if (extent := overlay.extent)]
    return Extent.around(np.hstack(boxes)) if boxes else None


def _around_point(point: Points, radius_m: float) -> Extent:
    return Extent(*as_bounds(point)[:, 0].tolist()).grown(radius_m)
