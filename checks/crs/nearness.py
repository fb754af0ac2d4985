"""Whether a layer lies near a named place, which says nothing of how large the layer is."""

import math
from dataclasses import dataclass

import numpy as np

from spatial_assets.checks.core.survey import Survey
from spatial_assets.checks.crs.common_mistakes import common_mistakes
from spatial_assets.checks.crs.references import ExpectedPlace, box_of, meets
from spatial_assets.geo.footprint import from_marks
from spatial_assets.geo.geometry.arrays import MAJORITY, Mask, Points, as_bounds, spread
from spatial_assets.geo.geometry.extent import Extent, distances_m
from spatial_assets.geo.geometry.mapped import blocks
from spatial_assets.geo.places.outlines import Surface, surfaces
from spatial_assets.geo.places.place import Place
from spatial_assets.geo.places.towns import towns
from spatial_assets.geo.proj.domain import outside_degrees
from spatial_assets.geo.proj.interpretation import Interpretation

EXPECTED = "the expected extent"
EXPECTED_SLACK = 0.02
# A layer may spread out from its place. It ends where the next row is this many times as far
# away as the last, and this much more.
LEAP, LEAP_M = 3, 200_000
PROBES = 5000
# The towns of a state or country leave out its empty parts.
REGION_SLACK = 0.05
# A layer named after a town is mostly about that town, and seldom much larger.
OFF_CENTRE_WEIGHT, OVERSIZE_WEIGHT = 0.6, 0.1
BORDER_PROBES = 32
WITHIN_BORDERS_BONUS = 1.5
# A layer is abroad if at most this share of it is within the borders, and at home if at most this
# share is outside them.
STRAY_SHARE = 0.1


def away_from(place: Place, survey: Survey) -> Mask:
    """Return which rows lie beyond a leap in distance from the place, as `LEAP` defines one.

    If the rows before the leap do not reach the place, every row with a geometry is away.
    """
    footprint, away = survey.footprint, np.zeros(len(survey), bool)
    if footprint.extent is None or place.extent.holds_all(footprint.extent.as_bounds()):
        return away
    limit = _reach_m(place.extent, from_marks(spread(footprint.vertices, PROBES)))
    if limit is None:
        return survey.located.copy()
    if not place.extent.grown(limit / 2).holds_all(footprint.extent.as_bounds()):
        for marks, rows in zip(blocks(footprint.firsts), blocks(away), strict=True):
            rows[:] = place.extent.gaps_m(as_bounds(from_marks(marks))) > limit
    return away


def _reach_m(place: Extent, lonlat: Points, margin_m: float = 0) -> float | None:
    """Return how far from the place a layer goes on before it leaps, or None if it is not there."""
    if not meets(lonlat, place.as_bounds(), margin_m):
        return None
    gaps = place.gaps_m(as_bounds(lonlat))
    ordered = np.sort(gaps[np.isfinite(gaps)])
    limits = LEAP * ordered + LEAP_M
    limit = float(limits[np.append(ordered[1:] > limits[:-1], True).argmax()])
    return limit if meets(lonlat[:, gaps <= limit], place.as_bounds(), margin_m) else None


def is_abroad_by_mistake(place: Place, survey: Survey, interpretation: Interpretation) -> bool:
    """Whether a layer lies outside a large place's borders, and a common mistake puts it within.

    The box round a country takes in parts of its neighbours, where a wrong zone may land.
    """
    points = survey.outline(survey.located, BORDER_PROBES)
    if place.is_small or not points.size:
        return False
    as_read = interpretation.to_lonlat(points)
    if outside_degrees(as_read).any() or _share_within(place, as_read) > STRAY_SHARE:
        return False
    if np.mean(surfaces(as_read) == Surface.SEA) > MAJORITY:  # where the nearest town says little
        return False
    corrected = (mistake.to_lonlat(points) for mistake in common_mistakes(interpretation))
    return any(_share_within(place, each) >= 1 - STRAY_SHARE for each in corrected)


def _share_within(place: Place, lonlat: Points) -> float:
    """Return the share of the points that lie in the place's country and state, by nearest town."""
    known = towns()
    nearest = known.nearest(lonlat[:, place.extent.holds(lonlat)])
    within = sum(
        known.country(town) == place.country and place.state in (None, known.state(town))
        for town in nearest
    )
    return float(within / lonlat.shape[1])


@dataclass(frozen=True)
class _Town(ExpectedPlace):
    """A small place as a reference. The layer may spread out from it, up to a leap."""

    def share_inside(self, lonlat: Points, margin_m: float = 0) -> float:
        limit = _reach_m(self.extent, lonlat, margin_m)
        return 0 if limit is None else float(self.extent.holds(lonlat, limit).mean())

    def misfit(self, lonlat: Points) -> float:
        box = box_of(lonlat)
        if box is None:
            return math.inf
        reach_m = (box.diagonal_m + self.extent.diagonal_m) / 2
        apart = float(distances_m(box.centre, self.extent.centre)[0]) / reach_m
        oversize = math.log(max(box.diagonal_m / self.extent.diagonal_m, 1))
        return OFF_CENTRE_WEIGHT * apart + OVERSIZE_WEIGHT * oversize


@dataclass(frozen=True, kw_only=True)
class _Region(ExpectedPlace):
    """A state or a country as a reference, which favours points within its borders."""

    place: Place

    def likelihood(self, lonlat: Points) -> float:
        within = _share_within(self.place, spread(np.round(lonlat, 2), BORDER_PROBES // 4))
        return super().likelihood(lonlat) + WITHIN_BORDERS_BONUS * within


def expected_place(
    extent: Extent | None, near: Place | None, *, filled: bool
) -> ExpectedPlace | None:
    """Return where a layer's settings say that it belongs: `extent`, or else `near`, or None.

    `filled` says whether the coordinates should span an `extent`, and not merely fall within it.
    """
    if extent:
        return ExpectedPlace(EXPECTED, extent, EXPECTED_SLACK, filled)
    if near and near.is_small:
        return _Town(near.name, near.extent, 0)
    return _Region(near.name, near.extent, REGION_SLACK, place=near) if near else None
