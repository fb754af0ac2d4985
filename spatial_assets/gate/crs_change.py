"""Take one batch of geometry from the CRS that it was delivered in to one that it is asked for in.

Like ogr2ogr, this moves each vertex by PROJ's best operation and adds none.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from spatial_assets.checks.core.declaration import same_crs
from spatial_assets.gate.reprojection import nulls
from spatial_assets.geo import antimeridian
from spatial_assets.geo.geometry import ordinates, validity
from spatial_assets.geo.geometry.arrays import Mask, Points, spread
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import (
    Interpretation,
    horizontal,
    nearest_shift,
    transformer,
    unbound,
)
from spatial_assets.geo.proj.shifts import is_ballpark, needs_no_shift, operation_at, transform

# Mercator puts a pole at 240,000 km, where it should give no answer.
GREATEST_COORDINATE_M = 1e8
# An edge that a map's seam has torn runs from side to side: at least this far, with its true
# middle at least this share of that length from where it is drawn.
TORN_M, TORN_SHARE = 1e7, 0.4
# Ten centimetres. Some projections are undone only to millimetres.
UNSHIFTED_DEGREES = 1e-6
# Every vertex of a batch is tried for that only if one of this many, or an outermost one, is.
UNSHIFTED_PROBES = 2000


class Changed(NamedTuple):
    shapes: Shapes
    lost: Mask
    """The rows that the CRS has no place for, or would tear apart. They are null."""
    made_valid: Mask
    unshifted: Mask
    """The rows that reach beyond the area of every datum shift, and could take none."""
    nearest: Mask
    """Those that reach beyond them all, and took the nearest."""
    shifted: Mask
    """Those that took one, or needed none, at least in part."""


@dataclass(frozen=True)
class CrsChange:
    source: str
    target: str

    @cached_property
    def keeps_numbers(self) -> bool:
        return same_crs(self.source, self.target)

    @cached_property
    def _to(self) -> Interpretation:
        return Interpretation(self.target)

    @cached_property
    def _has_nearest_shifts(self) -> bool:
        ends = self.source, self.target
        return all(needs_no_shift(horizontal(crs)) or nearest_shift(crs) for crs in ends)

    def apply(self, shapes: Shapes) -> Changed:
        lost, unshifted, nearest = np.zeros((3, len(shapes)), bool)
        points, shifted = shapes.points(), shapes.features_with(shapes.leading)
        if points.size and not self.keeps_numbers:
            result = self._moved(points)
            outermost = points[:, [*points.argmin(axis=1), *points.argmax(axis=1)]]
            if self.unshifted(np.hstack([outermost, spread(points, UNSHIFTED_PROBES)])).any():
                bare = self.unshifted(points)
                beyond, shifted = (_rows_with(shapes, each) for each in (bare, ~bare))
                if self._has_nearest_shifts:  # which `Interpretation` takes, as for a delivery
                    lonlat = Interpretation(self.source).to_lonlat(points[:, bare])
                    result[:, bare], nearest = self._to.from_lonlat(lonlat), beyond
                else:
                    unshifted = beyond
            lost = self._without_place(shapes, result)
            torn = self._torn(shapes, points, result) & ~lost
            shapes = shapes.moved(result)
            if not self._to.is_geographic:
                lost |= torn
            elif len(rows := np.flatnonzero(torn)):
                shapes = shapes.replaced(rows, _cut(shapes.take(rows)))
            if len(rows := np.flatnonzero(lost)):
                shapes = shapes.replaced(rows, nulls(len(rows)))
        shapes, made_valid, collapsed = _made_valid(shapes)
        return Changed(shapes, lost | collapsed, made_valid, unshifted, nearest, shifted)

    def _moved(self, points: Points) -> Points:
        return transform(transformer(self.source, self.target), points)

    def _without_place(self, shapes: Shapes, result: Points) -> Mask:
        is_placed = (np.abs(result) * self._to.unit_m < GREATEST_COORDINATE_M).all(axis=0)
        return _rows_with(shapes, ~np.asarray(is_placed))

    def _torn(self, shapes: Shapes, points: Points, result: Points) -> Mask:
        with np.errstate(invalid="ignore"):
            widths = np.abs(np.diff(result[0]))
            widths[shapes.last[:-1]] = 0
            if len(edges := np.flatnonzero(widths * self._to.unit_m > TORN_M)):
                middle = self._moved((points[:, edges] + points[:, edges + 1]) / 2)[0]
                drawn = (result[0, edges] + result[0, edges + 1]) / 2
                edges = edges[np.abs(middle - drawn) > TORN_SHARE * widths[edges]]
        return shapes.features_with(shapes.run_of(edges))

    def unshifted(self, points: Points) -> Mask:
        """Which points keep their longitude and latitude, because PROJ ignores the datums."""
        found, ends = np.zeros(points.shape[1], bool), (self.source, self.target)
        if self.keeps_numbers or all(needs_no_shift(horizontal(crs)) for crs in ends):
            return found
        before, after = map(_on_own_datum, ends, (points, self._moved(points)))
        with np.errstate(invalid="ignore"):
            same = np.flatnonzero(np.abs(after - before).max(axis=0, initial=0) < UNSHIFTED_DEGREES)
        if len(same):  # which is right, where both have one datum
            description, _ = operation_at(transformer(*ends), *points[:, same[0]].tolist())
            found[same] = is_ballpark(description)
        return found

    def accuracy_m(self, points: Points) -> float | None:
        """The worst that EPSG states, of the operations for these few points."""
        between = transformer(self.source, self.target)
        worst = max((operation_at(between, *point)[1] for point in points.T.tolist()), default=-1)
        return worst if worst >= 0 else None


def _rows_with(shapes: Shapes, vertices: Mask) -> Mask:
    return shapes.features_with(shapes.run_of(np.flatnonzero(vertices)))


def _on_own_datum(crs: str, points: Points) -> Points:
    projection = unbound(horizontal(crs))
    assert projection.geodetic_crs
    return transform(transformer(projection.srs, projection.geodetic_crs.srs), points)


def _cut(shapes: Shapes) -> Shapes:
    geometries = shapes.geometries()
    for row, geometry in enumerate(geometries):
        if cut := antimeridian.split(geometry, antimeridian.Crossing.PROJECTED):
            geometries[row] = cut.geometry
    return Shapes.of(geometries)


def _made_valid(shapes: Shapes) -> tuple[Shapes, Mask, Mask]:
    """With the rows that were not, and those of which nothing is left."""
    points, collapsed = shapes.points(), np.zeros(len(shapes), bool)
    broken = collapsed.copy()
    if points.size:
        broken = validity.invalid(shapes, points, shapes.run_bounds(points))
    if len(rows := np.flatnonzero(broken)):
        originals = shapes.geometries(rows, on_invalid="fix")
        valid = validity.made_valid(originals)
        valid[:] = [*map(ordinates.refilled, valid, originals)]
        shapes, collapsed[rows] = shapes.replaced(rows, Shapes.of(valid)), shapely.is_missing(valid)
    return shapes, broken, collapsed
