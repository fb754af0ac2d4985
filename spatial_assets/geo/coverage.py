"""Test with shapely whether polygons fit together, and find their overlaps and gaps."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import shapely

from spatial_assets.geo.geometry.arrays import Bounds, Geometries, Indices, Mask
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.proj.interpretation import Interpretation

OVERLAP, GAP, EDGE = "overlap", "gap", "unmatched edge"
MISMATCH = "its border does not match a neighbour's"
# The size of a patch as WKB. As geometries, a patch takes several times this.
PATCH_BYTES = 8 * 2**20
# If a projection's scale is true to within this share, its unit is taken at face value, as in any
# GIS.
TRUE_TO_SCALE = 0.02
# The smallest gap that counts: a millimetre's rounding, squared. Buffering leaves such crumbs along
# every edge.
LEAST_GAP_M2 = 1e-6


class GroundScale(NamedTuple):
    """The metres in one unit of x and of y, around some place."""

    x_m: float
    y_m: float

    @classmethod
    def of(cls, interpretation: Interpretation, bounds: Bounds) -> Self:
        """Return the scale at the median centre of these boxes, which are in the CRS's units."""
        middle, unit = (
            np.median((bounds[:2] + bounds[2:]) / 2, axis=1, keepdims=True),
            interpretation.unit_m,
        )
        here, steps = (interpretation.to_lonlat(middle - each) for each in (0, np.eye(2) / unit))
        scale = distances_m(here, steps)
        if (
            not np.isfinite(scale).all()
            or not scale.all()
            or (not interpretation.is_geographic and np.allclose(scale, 1, atol=TRUE_TO_SCALE))
        ):
            return cls(unit, unit)
        return cls(*(scale * unit).tolist())

    def in_units(self, metres: float) -> tuple[float, float]:
        """Return a distance on the ground in units of x, and in units of y."""
        return metres / self.x_m, metres / self.y_m

    def square(self, geometries: Geometries, *, back: bool = False) -> Geometries:
        """Return the geometries stretched so that a unit of x is as long as a unit of y.

        Shared vertices stay shared. `back` undoes the stretch.
        """
        if self.x_m == self.y_m:
            return geometries
        stretch = np.array([self.y_m / self.x_m if back else self.x_m / self.y_m, 1])
        return np.asarray(shapely.transform(geometries, lambda points: points * stretch))


def patches(bounds: Bounds, sizes: Indices) -> list[Indices]:
    """Divide the rows that have bounds into compact groups of up to about `PATCH_BYTES`.

    `sizes` has each row's bytes of WKB. The rows of each group are in ascending order.
    """
    centres, done, left = (bounds[:2] + bounds[2:]) / 2, [], [np.flatnonzero(~np.isnan(bounds[0]))]
    while left:
        if len(rows := left.pop()) > 1 and sizes[rows].sum() > PATCH_BYTES:
            longer = centres[np.ptp(centres[:, rows], axis=1).argmax(), rows]
            left += np.array_split(rows[np.argsort(longer, kind="stable")], 2)
        elif len(rows):
            done.append(np.sort(rows))
    return done


def _invalid_edges(geometries: Geometries, ground: GroundScale, gap_m: float) -> Geometries:
    return np.asarray(shapely.coverage_invalid_edges(geometries, gap_width=gap_m / ground.y_m))


def misfits(geometries: Geometries, ground: GroundScale, gap_m: float) -> Mask:
    """Return which polygons overlap a neighbour, or fail to match it along their border.

    A gap counts if it is narrower than `gap_m`.
    """
    geometries = ground.square(geometries) if gap_m else geometries
    found = np.asarray(shapely.length(_invalid_edges(geometries, ground, gap_m)) > 0)
    tree = shapely.STRtree(geometries)
    _add_overlapping(tree, found)

    width = gap_m / ground.y_m
    for hole in _narrow_holes(geometries, width, fits=not found.any()) if width else ():
        beside = tree.query(hole, predicate="dwithin", distance=width / 100)
        if hole.area * ground.y_m**2 > LEAST_GAP_M2 and len(beside) > 1:
            found[beside] = True
    return found


def _add_overlapping(tree: shapely.STRtree, found: Mask) -> None:
    """Mark, in place, each polygon that shares ground with one that is marked.

    GEOS looks only at edges. So it passes a polygon that holds another whole, and one whose edges
    all match its neighbours' although a third polygon covers it.
    """
    geometries, latest = tree.geometries, np.flatnonzero(found)
    while len(latest):
        ours, theirs = tree.query(geometries[latest], predicate="intersects")
        ours, theirs = latest[ours[~found[theirs]]], theirs[~found[theirs]]
        shares_ground = shapely.relate_pattern(geometries[ours], geometries[theirs], "2********")
        latest = np.unique(theirs[shares_ground])
        found[latest] = True


def _narrow_holes(geometries: Geometries, width: float, *, fits: bool) -> Geometries:
    """Return the holes between the polygons that are nowhere as wide as `width`.

    GEOS misses a hole that is much smaller than the width. `fits` says that it has found no fault,
    so that the polygons can be joined along their shared edges, which is far quicker.
    """
    whole = shapely.coverage_union_all(geometries) if fits else shapely.union_all(geometries)
    rings = [ring for part in shapely.get_parts(whole) for ring in part.interiors]
    if not rings:
        return np.empty(0, object)
    holes = shapely.polygons(rings)
    return np.asarray(holes[shapely.is_empty(shapely.buffer(holes, -width / 2))])


@dataclass(frozen=True)
class Fault:
    """An overlap, a gap or an unmatched edge, with its shape and the rows that make it."""

    kind: str
    """`OVERLAP`, `GAP` or `EDGE`."""
    geometry: Any
    rows: tuple[int, ...]
    area_m2: float = 0

    def __str__(self) -> str:
        if self.kind == EDGE:
            return MISMATCH
        area = f"{self.area_m2:,.0f}" if self.area_m2 >= 100 else f"{self.area_m2:.2g}"
        return f"{'an' if self.kind == OVERLAP else 'a'} {self.kind} of {area} m²"


def faults(
    geometries: Geometries,
    rows: Indices,
    faulty: Indices,
    is_faulty: Mask,
    ground: GroundScale,
    gap_m: float,
) -> list[Fault]:
    """Return the overlaps, gaps and unmatched edges of the `faulty` rows.

    Args:
        geometries: The polygons of `rows`.
        rows: The positions of the faulty rows and of their neighbours, in ascending order.
        faulty: The positions of the rows whose faults are wanted.
        is_faulty: Which rows of the whole layer do not fit.
        ground: The scale of the CRS around these rows.
        gap_m: The width below which a gap is a fault.
    """
    geometries, found = ground.square(geometries), []
    ours, tree = np.searchsorted(rows, faulty), shapely.STRtree(geometries)
    width = gap_m / ground.y_m

    def add(kind: str, geometry: Any, places: Indices) -> None:
        drawn, area_m2 = (
            ground.square(np.array([geometry]), back=True)[0],
            geometry.area * ground.y_m**2,
        )
        found.append(Fault(kind, drawn, tuple(sorted(rows[places].tolist())), area_m2))

    left, right = tree.query(geometries[ours], predicate="dwithin", distance=width)
    # Take each pair once, even if it lies across two patches.
    pairs = np.stack([ours[left], right])[:, (ours[left] < right) | ~is_faulty[rows[right]]]
    for pair, common in zip(pairs.T, shapely.intersection(*geometries[pairs]), strict=True):
        if common.area:
            add(OVERLAP, _areas_of(common), pair)

    near = np.unique(right)
    for gap in _gaps(geometries[near], width) if width else ():
        beside = tree.query(gap, predicate="dwithin", distance=width / 100)
        between = np.sort(beside[is_faulty[rows[beside]]])
        # A gap is reported with the first of its rows, whichever patch that row is in.
        if gap.area * ground.y_m**2 > LEAST_GAP_M2 and len(between) > 1 and between[0] in ours:
            add(GAP, gap, between)

    explained = {row for fault in found for row in fault.rows}
    edges = dict(zip(near.tolist(), _invalid_edges(geometries[near], ground, gap_m), strict=True))
    for place in (each for each in ours.tolist() if rows[each] not in explained):
        if edges[place] and not edges[place].is_empty:
            add(EDGE, edges[place], np.array([place]))
    return found


def _areas_of(geometry: Any) -> Any:
    parts = shapely.get_parts(geometry)
    return shapely.multipolygons(parts[shapely.area(parts) > 0])


def _gaps(geometries: Geometries, width: float) -> Geometries:
    """Return the ground that the polygons gain if grown by half the width and shrunk again."""
    whole = shapely.union_all(geometries)
    closed = whole.buffer(width / 2, join_style="mitre").buffer(-width / 2, join_style="mitre")
    return np.asarray(shapely.get_parts(shapely.difference(closed, whole)))
