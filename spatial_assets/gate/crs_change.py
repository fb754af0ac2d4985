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

# A greater coordinate counts as no place: Mercator puts a pole at 240,000 km, where it should fail.
GREATEST_COORDINATE_M = 1e8
# An edge that crosses a projection's seam is torn: it is drawn from one side of the map to the
# other. It counts as torn if it spans more than `TORN_M` in x, and its true middle is more than
# `TORN_SHARE` of that span from its drawn middle.
TORN_M, TORN_SHARE = 1e7, 0.4
# A point that moves less than this, about 10 cm, was not shifted. The margin is needed because
# some projections can be inverted only to within millimetres.
UNSHIFTED_DEGREES = 1e-6
# This many vertices of a batch, and its outermost ones, are probed for a missing datum shift. All
# its vertices are tested only if one of the probes is unshifted.
UNSHIFTED_PROBES = 2000


class Changed(NamedTuple):
    """A batch of geometry in the target CRS, with masks of what happened to its rows."""

    shapes: Shapes
    lost: Mask
    """The rows that the CRS has no place for, or would tear apart. They are null."""
    made_valid: Mask
    """The rows that were invalid in the target CRS, and so were repaired."""
    unshifted: Mask
    """The rows that reach beyond the area of every datum shift, and could take none."""
    nearest: Mask
    """The rows that reach beyond the area of every datum shift, and took the nearest shift."""
    shifted: Mask
    """The rows in which at least one vertex took a datum shift for its place, or needed none."""


@dataclass(frozen=True)
class CrsChange:
    """The transformation of geometry from the CRS `source` to the CRS `target`."""

    source: str
    target: str

    @cached_property
    def keeps_numbers(self) -> bool:
        """Whether the two CRSs are the same, so that no coordinate changes."""
        return same_crs(self.source, self.target)

    @cached_property
    def _to(self) -> Interpretation:
        return Interpretation(self.target)

    @cached_property
    def _has_nearest_shifts(self) -> bool:
        """Whether each CRS needs no datum shift, or has a nearest one to fall back on."""
        ends = self.source, self.target
        return all(needs_no_shift(horizontal(crs)) or nearest_shift(crs) for crs in ends)

    def apply(self, shapes: Shapes) -> Changed:
        """Return the shapes in the target CRS, made valid, with what happened to each row.

        A shape that crosses the target's seam is cut at the antimeridian if the target is in
        degrees, and is lost otherwise.
        """
        lost, unshifted, nearest = np.zeros((3, len(shapes)), bool)
        points, shifted = shapes.points(), shapes.features_with(shapes.leading)
        if points.size and not self.keeps_numbers:
            result = self._moved(points)

            outermost = points[:, [*points.argmin(axis=1), *points.argmax(axis=1)]]
            if self.unshifted(np.hstack([outermost, spread(points, UNSHIFTED_PROBES)])).any():
                bare = self.unshifted(points)
                beyond, shifted = (_rows_with(shapes, each) for each in (bare, ~bare))
                if self._has_nearest_shifts:  # `Interpretation` applies them, as for a delivery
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
        """Return which rows have a vertex that came out as NaN, infinite or absurdly far away."""
        is_placed = (np.abs(result) * self._to.unit_m < GREATEST_COORDINATE_M).all(axis=0)
        return _rows_with(shapes, ~np.asarray(is_placed))

    def _torn(self, shapes: Shapes, points: Points, result: Points) -> Mask:
        """Return which rows have an edge that crosses the target's seam, and so spans the map."""
        with np.errstate(invalid="ignore"):
            widths = np.abs(np.diff(result[0]))
            widths[shapes.last[:-1]] = 0
            if len(edges := np.flatnonzero(widths * self._to.unit_m > TORN_M)):
                middle = self._moved((points[:, edges] + points[:, edges + 1]) / 2)[0]
                drawn = (result[0, edges] + result[0, edges + 1]) / 2
                edges = edges[np.abs(middle - drawn) > TORN_SHARE * widths[edges]]
        return shapes.features_with(shapes.run_of(edges))

    def unshifted(self, points: Points) -> Mask:
        """Return which points keep their longitude and latitude, as PROJ ignores the datums."""
        found, ends = np.zeros(points.shape[1], bool), (self.source, self.target)
        if self.keeps_numbers or all(needs_no_shift(horizontal(crs)) for crs in ends):
            return found
        before, after = map(_on_own_datum, ends, (points, self._moved(points)))
        with np.errstate(invalid="ignore"):
            same = np.flatnonzero(np.abs(after - before).max(axis=0, initial=0) < UNSHIFTED_DEGREES)
        if len(same):  # not moving is right if both CRSs have the same datum, so ask PROJ
            description, _ = operation_at(transformer(*ends), *points[:, same[0]].tolist())
            found[same] = is_ballpark(description)
        return found

    def accuracy_m(self, points: Points) -> float | None:
        """Return the worst accuracy that EPSG states for the operations used at these points.

        It is None if no operation states one. Each point is looked up by itself, so give only a
        few.
        """
        between = transformer(self.source, self.target)
        worst = max((operation_at(between, *point)[1] for point in points.T.tolist()), default=-1)
        return worst if worst >= 0 else None


def _rows_with(shapes: Shapes, vertices: Mask) -> Mask:
    return shapes.features_with(shapes.run_of(np.flatnonzero(vertices)))


def _on_own_datum(crs: str, points: Points) -> Points:
    """Return points in this CRS as longitudes and latitudes on the CRS's own datum."""
    projection = unbound(horizontal(crs))
    assert projection.geodetic_crs
    return transform(transformer(projection.srs, projection.geodetic_crs.srs), points)


def _cut(shapes: Shapes) -> Shapes:
    """Return the shapes, which are in degrees, cut where they cross the antimeridian."""
    geometries = shapes.geometries()
    for row, geometry in enumerate(geometries):
        if cut := antimeridian.split(geometry, antimeridian.Crossing.PROJECTED):
            geometries[row] = cut.geometry
    return Shapes.of(geometries)


def _made_valid(shapes: Shapes) -> tuple[Shapes, Mask, Mask]:
    """Return the shapes made valid, which rows were invalid, and which have nothing left."""
    points, collapsed = shapes.points(), np.zeros(len(shapes), bool)
    broken = collapsed.copy()
    if points.size:
        broken = validity.invalid(shapes, points, shapes.run_bounds(points))
    if len(rows := np.flatnonzero(broken)):
        originals = validity.parsed_for_repair(shapes.take(rows))
        valid = validity.made_valid(originals)
        valid[:] = [*map(ordinates.refilled, valid, originals)]
        shapes, collapsed[rows] = shapes.replaced(rows, Shapes.of(valid)), shapely.is_missing(valid)
    return shapes, broken, collapsed
