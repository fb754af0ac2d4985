"""What a verdict's map shows: where the features land, where they belong, and where they were."""

import numpy as np
import shapely

from checks.core.report import CRS_DOMAIN
from checks.crs.interpretation import Interpretation, label
from checks.crs.survey import Survey
from checks.geometry.arrays import Geometries, Mask, Points, as_bounds
from checks.geometry.extent import Extent, distances_m, shifted
from checks.geometry.wkb import Shapes
from spatial_assets.gate.maps import Overlay, View, draw
from spatial_assets.gate.reprojection import reproject
from spatial_assets.gate.sampling import sketch
from spatial_assets.gate.validation import Validation

BLUE, GREY, RED, GREEN = "#1f6fb2", "#b4bcc4", "#d7301f", "#178a4c"
MAP = "map.png"
# A second view is added where the first would show the subject this many times too small.
HOME_VIEW_BELOW, CLOSE_UP_BELOW = 3, 20
# A close-up reaches this many times as far as the rows have moved.
CLOSE_UP_REACH = 5
# With fewer sampled features than this, the rows are drawn as points.
LEAST_DRAWN, MOST_POINTS = 50, 1000
WORLD = Extent(-180, -90, 180, 90)


def verdict_map(validation: Validation) -> bytes:
    scan, report, baseline = validation.scan, validation.report, validation.criteria.baseline
    assert scan is not None
    survey, misplaced = scan.survey, validation.offenders(CRS_DOMAIN)
    footprint = survey.footprint
    if not misplaced.any():
        shown = len(footprint.sketch)
        share = (
            f"A sample of {shown:,} features" if shown < report.tally.located else "All features"
        )
        overlays = [Overlay(share, BLUE, footprint.sketch)]
        if flaws := [flaw.location for flaw in scan.flaws]:
            overlays.append(Overlay("Invalid geometry", RED, shapely.points(flaws), 3))
        return draw([View("In EPSG:4326", footprint.extent or WORLD)], overlays)

    overlays = []
    if baseline and baseline.footprint:
        overlays.append(Overlay("The last good version", GREY, baseline.footprint.sketch, 3))
    if survey.interpretation and (rest := survey.located & ~misplaced).any():
        overlays.append(
            Overlay("Rows that passed", BLUE, _drawn(survey, rest, survey.interpretation))
        )
    landed = _drawn(survey, misplaced, survey.interpretation)
    caption = (
        f"Offending rows, read as {report.read_as}"
        if survey.interpretation
        else "Offending rows, as declared"
    )
    wrong = Overlay(caption if len(landed) else f"{caption}: nowhere on Earth", RED, landed)
    best = (
        report.candidates[0].interpretation
        if report.conclusive and report.candidates[0].interpretation != survey.interpretation
        else None
    )
    right = (
        [
            Overlay(
                f"Where they belong, as {label(best.crs)}{' swapped' * best.swap_axes}",
                GREEN,
                _drawn(survey, misplaced, best),
            )
        ]
        if best
        else []
    )
    everything, home = _around([*overlays, wrong, *right]) or WORLD, _around([*overlays, *right])
    views = [View("Overview", everything)]
    if home and home.diagonal_m < everything.diagonal_m / HOME_VIEW_BELOW:
        views.append(View("Where the layer belongs", home))
    elif best and survey.interpretation and len(landed):
        point = survey.probes(misplaced, 1)
        moved = float(distances_m(best.to_lonlat(point), survey.interpretation.to_lonlat(point))[0])
        if moved < everything.diagonal_m / CLOSE_UP_BELOW:
            views.append(View("Close up", _near(best.to_lonlat(point), CLOSE_UP_REACH * moved)))
    return draw(views, [*overlays, wrong, *right])


def _drawn(survey: Survey, rows: Mask, interpretation: Interpretation | None) -> Geometries:
    """The sampled features among these rows, or else a point for each."""
    sampled = survey.sample[rows[survey.sample_rows]]
    if len(sampled) < min(rows.sum(), LEAST_DRAWN):
        sampled = shapely.points(survey.probes(rows, MOST_POINTS).T)
    return sketch(
        reproject(Shapes.of(sampled), interpretation, None, make_valid=False).shapes.geometries()
    )


def _around(overlays: list[Overlay]) -> Extent | None:
    boxes = [extent.as_bounds() for overlay in overlays if (extent := overlay.extent)]
    return Extent.around(np.hstack(boxes)) if boxes else None


def _near(point: Points, radius_m: float) -> Extent:
    corners = shifted(np.hstack([point, point]), np.array([[-radius_m, radius_m]] * 2))
    return Extent.around(as_bounds(corners)) or WORLD
