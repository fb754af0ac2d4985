"""Whether numbers can belong to a CRS at all."""

import numpy as np

from spatial_assets.geo.geometry.arrays import Bounds, Mask, Points
from spatial_assets.geo.geometry.extent import DEGREE_M
from spatial_assets.geo.proj.interpretation import ROUNDING, Interpretation

# Beyond its domain a projection wraps or folds, and misses by thousands of kilometres. Within
# it, two datum shifts that meet at a border can differ by a few hundred metres.
ROUND_TRIP_M = 1000.0
# Mercator sends the poles to infinity, so absurd numbers land there too. Real ones stay below this.
GREATEST_COORDINATE_M = 3e8


def outside_degrees(points: Points) -> Mask:
    """Return which points cannot be longitude and latitude.

    >>> outside_degrees(np.array([[10.0, 200.0, np.nan], [50.0, 50.0, 0.0]])).tolist()
    [False, True, True]
    """
    x, y = np.abs(points)
    return np.asarray(~((x <= 180 + ROUNDING) & (y <= 90 + ROUNDING)))


def impossible(interpretation: Interpretation, points: Points, lonlat: Points) -> Mask:
    """Return which points are not finite, or stand for no place on Earth in their CRS.

    `points` are as delivered, and `lonlat` is what `interpretation.to_lonlat` made of them.
    """
    if not points.size:
        return np.zeros(0, bool)
    # If the outermost points are possible and the rest have a place, all are possible.
    outermost = np.concatenate([points.argmin(axis=1), points.argmax(axis=1)])
    edge = _impossible(interpretation, points[:, outermost], lonlat[:, outermost])
    if not edge.any() and np.isfinite(lonlat.sum()):
        return np.zeros(points.shape[1], bool)
    return _impossible(interpretation, points, lonlat)


def _impossible(interpretation: Interpretation, points: Points, lonlat: Points) -> Mask:
    points = interpretation.oriented(points)
    if interpretation.is_geographic:
        degrees = points * (interpretation.unit_m / DEGREE_M)
        return outside_degrees(degrees) | outside_degrees(lonlat)
    with np.errstate(invalid="ignore"):
        missed = np.hypot(*(interpretation.from_lonlat(lonlat) - points)) * interpretation.unit_m
    # On the antimeridian and at the poles, one place has several projected positions.
    seam = (np.abs(lonlat[0]) > 180 - ROUNDING) | (np.abs(lonlat[1]) > 90 - ROUNDING)
    seam &= np.abs(points).max(axis=0) * interpretation.unit_m < GREATEST_COORDINATE_M
    return np.asarray(outside_degrees(lonlat) | ~((missed < ROUND_TRIP_M) | seam))


def like_degrees(bounds: Bounds) -> Mask:
    """Return which features have only numbers that degrees could have, in either axis order."""
    west, south, east, north = np.abs(bounds)
    x, y = np.maximum(west, east), np.maximum(south, north)
    return np.asarray((np.maximum(x, y) <= 360 + ROUNDING) & (np.minimum(x, y) <= 90 + ROUNDING))


def over_origin(bounds: Bounds) -> Mask:
    """Return which features have 0, 0 within their bounds."""
    west, south, east, north = bounds
    return np.asarray((west <= 0) & (east >= 0) & (south <= 0) & (north >= 0))
