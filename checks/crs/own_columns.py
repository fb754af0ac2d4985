"""Whether a layer's geometry lies where its own columns of longitude and latitude say."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import shapely
from pyproj import Transformer

from spatial_assets.checks.core.survey import Survey
from spatial_assets.checks.core.verdicts import SUSTAINED_ROWS, SUSTAINED_SHARE
from spatial_assets.checks.crs.common_mistakes import ToLonLat
from spatial_assets.checks.crs.references import ExpectedPlace, PointMatch, Suspects, box_of, meets
from spatial_assets.checks.crs.stated_positions import Stated
from spatial_assets.geo.geometry.arrays import (
    MAJORITY,
    Bounds,
    Floats,
    Mask,
    Points,
    spread,
)
from spatial_assets.geo.geometry.extent import DEGREE_M, EARTH_RADIUS_M, distances_m, in_space
from spatial_assets.geo.proj.domain import like_degrees, outside_degrees
from spatial_assets.geo.proj.interpretation import Interpretation, horizontal, unbound
from spatial_assets.geo.proj.shifts import transform

PROBES = 400

# Smaller differences come of another datum shift, or of a point set by eye.
LEAST_GAP_M = 10
# The columns may be centroids, geocodes or old, so a match may be loose; but only within this
# share of how far it moves the features.
TOLERANCES_M = (1, 4, 12, 50, 200, 1000, 5000)
LOOSEST_SHARE = 0.05
# One CRS must mend this share of the rows that disagree, and they must be a sustained fault.
MENDED_SHARE = 0.7
# Columns are rounded to the decimals that this share of their values have no more than.
ROUNDED_SHARE = 0.9
MOST_DECIMALS = 6
# No projected CRS has a longer unit than this.
LONGEST_UNIT_M = 2


@dataclass(frozen=True, kw_only=True)
class OwnColumns(ExpectedPlace):
    """A reference made of some features, each with the point that its own columns give."""

    stated: Stated
    points: Points
    corners: tuple[Points, Points]
    """The lower and the upper corner of each feature's box, as delivered."""
    rounding_m: float
    """How far off the columns may be, given the decimals that they have."""
    as_read: Interpretation | None

    needs_match: ClassVar[bool] = True

    @classmethod
    def of(cls, stated: Stated, survey: Survey, rows: Mask) -> "OwnColumns | None":
        """Return the reference for a sample of these rows, or None if the columns show nothing.

        They show nothing if they are blank there, give too few places, or are out of scale with the
        geometry.
        """
        sampled = survey.sample_rows
        usable = np.flatnonzero(rows[sampled] & (sampled % stated.stride == 0))
        points = stated.lonlat[:, sampled[usable] // stated.stride]
        bounds = shapely.bounds(survey.sample[usable]).T
        is_usable = np.isfinite(np.vstack([points, bounds])).all(axis=0)
        kept = spread(np.flatnonzero(is_usable), PROBES)
        points, bounds, extent = points[:, kept], bounds[:, kept], box_of(points[:, kept])

        if extent is None or np.unique(points, axis=1).shape[1] < min(rows.sum(), SUSTAINED_ROWS):
            return None
        if _is_out_of_scale(points, bounds):
            return None

        return cls(
            "its columns {} and {}".format(*stated.names),
            extent,
            slack=0,
            stated=stated,
            points=points,
            corners=(bounds[:2], bounds[2:]),
            rounding_m=_rounding_m(points),
            as_read=survey.interpretation,
        )

    @property
    def disagrees(self) -> bool:
        """Whether enough features are not where the columns say."""
        return self._is_sustained(int(np.count_nonzero(self._disagrees)))

    def breaks_any(self, interpretation: Interpretation) -> bool:
        """Whether some features agree as they are, and would not in this CRS."""
        gaps = self._gaps_m(*map(interpretation.to_lonlat, self.corners))
        return bool(np.any(~self._disagrees & (gaps > LEAST_GAP_M + self.rounding_m)))

    def share_inside(self, lonlat: Points, margin_m: float = 0) -> float:
        """Return 1 if the points' box comes within `margin_m` of the columns' extent, or else 0."""
        return float(meets(lonlat, self.extent.as_bounds(), margin_m))

    def may_match(self, rough: ToLonLat, error_m: float, suspects: Suspects) -> bool:
        """Whether a rough placing brings enough features near the points in their columns."""
        reach_m = error_m + TOLERANCES_M[-1] + self.rounding_m
        return self._is_sustained(int(np.sum(self._gaps_m(*map(rough, self.corners)) < reach_m)))

    def match(self, interpretation: Interpretation, suspects: Suspects) -> PointMatch | None:
        """Return how this CRS puts disagreeing features on their columns' points, if it does."""
        low, high = map(interpretation.to_lonlat, self.corners)
        gaps, moves = self._gaps_m(low, high), np.full(self.points.shape[1], np.inf)
        if self.as_read:
            before = self.as_read.to_lonlat(self.corners[0])
            moves = np.where(outside_degrees(before), np.inf, distances_m(before, low))
        # A feature that is larger than the move agrees either way, and shows nothing.
        telling = self._disagrees & (distances_m(low, high) / 2 + self.rounding_m < moves)
        for tolerance in TOLERANCES_M:
            allowed = np.minimum(tolerance, np.maximum(LOOSEST_SHARE * moves, TOLERANCES_M[1]))
            hits = telling & (gaps <= allowed + self.rounding_m)
            if self._is_sustained(int(hits.sum())) and hits.sum() >= MENDED_SHARE * telling.sum():
                return PointMatch(hits, tolerance, float(np.median(gaps[hits])))
        return None

    def is_unbeatable(self, match: PointMatch) -> bool:
        """Whether the features are points, and match precise columns at the tightest tolerance.

        No match of polygons is unbeatable, since several datums may put each point within its
        polygon.
        """
        return (
            np.array_equal(*self.corners) and match.tolerance_m == TOLERANCES_M[0] > self.rounding_m
        )

    def _is_sustained(self, count: int) -> bool:
        total = self.points.shape[1]
        return count >= max(min(SUSTAINED_ROWS, total), SUSTAINED_SHARE * total)

    @cached_property
    def _disagrees(self) -> Mask:
        if self.as_read is None:
            return np.ones(self.points.shape[1], bool)
        gaps = self._gaps_m(*map(self.as_read.to_lonlat, self.corners))
        # The columns may as well be in the layer's own datum.
        crs = unbound(horizontal(self.as_read.crs))
        to_degrees = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
        own = (transform(to_degrees, self.as_read.oriented(each)) for each in self.corners)
        return np.minimum(gaps, self._gaps_m(*own)) > LEAST_GAP_M + self.rounding_m

    def _gaps_m(self, low: Points, high: Points) -> Floats:
        """Return how far each stated point lies outside the circle round its feature's box.

        No projection's tilt changes that circle.
        """
        ends = in_space(low), in_space(high)
        middle = ends[0] + ends[1]
        middle *= EARTH_RADIUS_M / np.maximum(np.linalg.norm(middle, axis=1, keepdims=True), 1)
        radii, gaps = (np.linalg.norm(p - middle, axis=1) for p in (ends[0], in_space(self.points)))
        is_placed = ~(outside_degrees(low) | outside_degrees(high))
        return np.where(is_placed, np.maximum(gaps - radii, 0), np.inf)

    def rows_mended_by(self, interpretation: Interpretation, survey: Survey) -> Mask:
        """Return which rows this interpretation brings nearer to the points in their columns.

        The columns must have been kept for every row, with a `stride` of 1.
        """
        assert self.as_read is not None
        points, stated = np.asarray(survey.firsts), self.stated.lonlat
        before, after = (
            distances_m(i.to_lonlat(points), stated) for i in (self.as_read, interpretation)
        )
        return np.asarray(survey.located & np.isfinite(stated[0]) & (after < before))


def _is_out_of_scale(points: Points, bounds: Bounds) -> bool:
    """Whether the stated points lie too far apart for the geometry, in any CRS's unit.

    Columns called x and y may hold kilometres.
    """
    if points.shape[1] < SUSTAINED_ROWS or like_degrees(bounds).all():
        return False
    others = np.roll(np.arange(points.shape[1]), points.shape[1] // 2)
    apart_m = distances_m(points, points[:, others]) - 2 * _rounding_m(points) - TOLERANCES_M[-1]
    spans = np.hypot(
        *(np.maximum(bounds, bounds[:, others])[2:] - np.minimum(bounds, bounds[:, others])[:2])
    )
    return bool(np.mean(apart_m > LONGEST_UNIT_M * spans) > MAJORITY)


def _rounding_m(points: Points) -> float:
    """Return how far off a point may be, if its decimals were cut."""
    for decimals in range(MOST_DECIMALS + 1):
        # Single precision keeps a longitude to about this.
        is_round = np.abs(points - np.round(points, decimals)) < 10.0 ** -max(decimals + 2, 5)
        if is_round.mean() >= ROUNDED_SHARE:
            break
    return float(np.hypot(DEGREE_M, DEGREE_M) * 10.0**-decimals)
