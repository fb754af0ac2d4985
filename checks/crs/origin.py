"""Rows near 0, 0: placeholders for a missing position, and degrees taken for metres."""

import numpy as np

from spatial_assets.checks.core.survey import Flag, Survey
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.geo.geometry.mapped import blocks, picked
from spatial_assets.geo.proj.interpretation import Interpretation

# An honest feature at a projection's origin has neighbours within this distance.
LONELY_M = 2000.0
# In degrees the origin is open sea, 570 km from Ghana.
LONELY_AT_SEA_M = 300_000.0
# A large feature's neighbours may lie further off, by this many times its own reach.
LONELY_REACHES = 5
# A grid has a point at the origin, and at least this many others along the axes.
GRID_ROWS_ON_AXES = 2


def _others(survey: Survey, rows: Mask) -> tuple[float, int]:
    """Return how near other rows come to 0, 0 in the CRS's unit, and how many lie on an axis."""
    nearest, on_axes = np.inf, 0
    for points, others in zip(blocks(survey.firsts), blocks(survey.located & ~rows), strict=True):
        x, y = points[:, others]
        nearest = np.fmin.reduce(np.hypot(x, y), initial=nearest)
        on_axes += int(np.count_nonzero((x == 0) | (y == 0)))
    return float(nearest), on_axes


def placeholders(survey: Survey, interpretation: Interpretation) -> Mask:
    """Return which rows lie at 0, 0 and have nothing to do with the rest of the layer."""
    rows = survey.flagged(Flag.OVER_ORIGIN)
    if not rows.any():
        return rows

    at, footprint, points = np.flatnonzero(rows), survey.footprint, np.zeros_like(rows)
    reach = np.hypot(*picked(survey.firsts, at))
    points[at] = (reach == 0) & (picked(footprint.firsts, at) == picked(footprint.centres, at))

    lonely_m = LONELY_AT_SEA_M if interpretation.is_geographic else LONELY_M
    # Try all the rows whose bounds take in 0, 0, and then only the points that lie exactly there.
    for suspects in (rows, points):
        nearest, on_axes = _others(survey, suspects)
        if nearest == np.inf:
            return points
        lonely = nearest > max(
            LONELY_REACHES * reach[suspects[at]].max(initial=0), lonely_m / interpretation.unit_m
        )
        stacked = suspects is points and points.sum() > 1
        if (lonely or stacked) and on_axes < GRID_ROWS_ON_AXES:
            return suspects
    return np.zeros_like(rows)


def degrees_in_projection(survey: Survey, interpretation: Interpretation) -> Mask:
    """Return which rows have numbers as small as degrees, unless the layer really passes there."""
    rows = survey.flagged(Flag.LIKE_DEGREES)
    if not rows.any():
        return rows
    nearest, _ = _others(survey, rows)
    west, south, east, north = survey.bounds[:, 0]
    surrounded = max(west, south) < -360 and min(east, north) > 360
    if nearest * interpretation.unit_m < LONELY_M or (surrounded and rows.sum() == 1):
        return np.zeros_like(rows)
    return rows
