"""Test with shapely whether polygons fit together, and find their overlaps and gaps."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np
import shapely

from spatial_assets.geo.coverage_edges import grown_boxes, invalid_edges, near_rings
from spatial_assets.geo.geometry.arrays import Bounds, Geometries, Indices, Mask
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.proj.interpretation import Interpretation

OVERLAP, GAP, EDGE = "overlap", "gap", "unmatched edge"
SHARED_AREA = "2********"  # in DE-9IM
MISMATCH = "its border does not match a neighbour's"
# The size of a patch as WKB. As geometries, a patch takes several times this.
PATCH_BYTES = 8 * 2**20
# If a projection's scale is true to within this share, its unit is taken at face value, as in any
# GIS.
TRUE_TO_SCALE = 0.02
# The smallest gap that counts: a millimetre's rounding, squared. Buffering leaves such crumbs along
# every edge.
LEAST_GAP_M2 = 1e-6
# A thousand copies of one footprint make half a million overlaps, of which a few thousand show the
# fault just as well. Polygons count as crowded if they make more than `CROWD_PAIRS` pairs in all,
# and more than `CROWD_PAIRS_EACH` pairs for each polygon.
CROWD_PAIRS, CROWD_PAIRS_EACH = 20_000, 32
# A polygon is worth trimming if its vertices times the polygons beside it exceed this.
TRIM_WORK = 50_000


class GroundScale(NamedTuple):
    """The metres in one unit of x and of y, around some place."""

    x_m: float
    y_m: float

    @classmethod
    def of(cls, interpretation: Interpretation, bounds: Bounds) -> Self:
        """Return the scale at the median centre of these boxes, which are in the CRS's units."""
        middle = np.median((bounds[:2] + bounds[2:]) / 2, axis=1, keepdims=True)
        unit = interpretation.unit_m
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


def misfits(geometries: Geometries, ground: GroundScale, gap_m: float) -> Mask:
    """Return which polygons overlap a neighbour, or fail to match it along their border.

    A gap counts if it is narrower than `gap_m`.
    """
    geometries = ground.square(geometries) if gap_m else geometries
    width = gap_m / ground.y_m
    found = np.asarray(shapely.length(invalid_edges(geometries, width)) > 0)
    _add_overlapping(geometries, found)

    tree = shapely.STRtree(geometries)
    for hole in _narrow_holes(geometries, width, fits=not found.any()) if width else ():
        beside = _beside(tree, hole, width)
        if hole.area * ground.y_m**2 > LEAST_GAP_M2 and len(beside) > 1:
            found[beside] = True
    return found


def _add_overlapping(geometries: Geometries, found: Mask) -> None:
    """Mark, in place, each polygon that shares ground with one that is marked.

    GEOS looks only at edges. So it passes a polygon that holds another whole, and one whose edges
    all match its neighbours' although a third polygon covers it.
    """
    latest = np.flatnonzero(found)
    while len(latest):
        others = np.flatnonzero(~found)
        theirs, ours = shapely.STRtree(geometries[latest]).query(geometries[others])
        pairs = np.stack([latest[ours], others[theirs]])
        latest = np.unique(pairs[1, _share_ground(geometries, pairs)])
        found[latest] = True


def _share_ground(geometries: Geometries, pairs: Indices) -> Mask:
    """Return which pairs of polygons overlap. The pairs are positions, in two rows."""
    sizes = shapely.get_num_coordinates(geometries)[pairs]
    larger, smaller = np.where(sizes[0] >= sizes[1], pairs, pairs[::-1])
    # GEOS would read a road whole, with all its holes, for each block beside it.
    is_hub = np.bincount(larger, sizes.max(axis=0), len(geometries)) > TRIM_WORK
    found, plain = np.zeros(len(larger), bool), ~is_hub[larger]
    found[plain] = shapely.relate_pattern(*geometries[pairs[:, plain]], SHARED_AREA)
    for hub in np.flatnonzero(is_hub):
        others = geometries[smaller[larger == hub]]
        trimmed = near_rings(geometries[hub], others)
        found[larger == hub] = [*map(shapely.relate_pattern, trimmed, others, repeat(SHARED_AREA))]
    return found


def _beside(tree: shapely.STRtree, gap: Any, width: float) -> Indices:
    """Return the positions of the polygons that border on a gap."""
    near = tree.query(gap.envelope.buffer(width))
    shapely.prepare(tree.geometries[near])
    return np.asarray(near[shapely.dwithin(tree.geometries[near], gap, width / 100)])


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
        drawn = ground.square(np.array([geometry]), back=True)[0]
        area_m2 = geometry.area * ground.y_m**2
        found.append(Fault(kind, drawn, tuple(sorted(rows[places].tolist())), area_m2))

    near, pairs = _pairs_around(tree, ours, width)
    # Take each pair once, even if it lies across two patches.
    pairs = pairs[:, (pairs[0] < pairs[1]) | ~is_faulty[rows[pairs[1]]]]
    pairs = pairs[:, _share_ground(geometries, pairs)]
    for pair in pairs.T:
        if (common := shapely.intersection(*geometries[pair])).area:
            add(OVERLAP, _areas_of(common), pair)

    for gap in _gaps(geometries[near], width) if width else ():
        beside = _beside(tree, gap, width)
        between = np.sort(beside[is_faulty[rows[beside]]])
        # A gap is reported with the first of its rows, whichever patch that row is in.
        if gap.area * ground.y_m**2 > LEAST_GAP_M2 and len(between) > 1 and between[0] in ours:
            add(GAP, gap, between)

    explained = {row for fault in found for row in fault.rows}
    edges = dict(zip(near.tolist(), invalid_edges(geometries[near], width), strict=True))
    for place in (each for each in ours.tolist() if rows[each] not in explained):
        if edges[place] and not edges[place].is_empty:
            add(EDGE, edges[place], np.array([place]))
    return found


def _pairs_around(tree: shapely.STRtree, ours: Indices, width: float) -> tuple[Indices, Indices]:
    """Return the polygons whose boxes come near ours, and pairs of one of ours and one of them."""
    pairs = tree.query(grown_boxes(tree.geometries[ours], width)).astype(np.int32)
    pairs[0] = ours[pairs[0]]
    return np.flatnonzero(np.bincount(pairs[1])), _a_few_for_each(pairs)


def _a_few_for_each(pairs: Indices) -> Indices:
    """Return all the pairs or, if the polygons are crowded, only the first few of each polygon."""
    count = int(np.count_nonzero(np.bincount(pairs[1])))
    if pairs.shape[1] <= max(CROWD_PAIRS, CROWD_PAIRS_EACH * count):
        return pairs
    few, is_kept = max(CROWD_PAIRS // 4 // count, 2), np.zeros(pairs.shape[1], bool)
    for side in pairs:
        order = np.argsort(side, kind="stable")
        ranks = np.arange(len(side)) - np.searchsorted(side[order], side[order])
        is_kept[order[ranks < few]] = True
    return pairs[:, is_kept]


def _areas_of(geometry: Any) -> Any:
    parts = shapely.get_parts(geometry)
    return shapely.multipolygons(parts[shapely.area(parts) > 0])


def _gaps(geometries: Geometries, width: float) -> Geometries:
    """Return the ground that the polygons gain if grown by half the width and shrunk again."""
    whole = shapely.union_all(geometries)
    closed = whole.buffer(width / 2, join_style="mitre").buffer(-width / 2, join_style="mitre")
    return np.asarray(shapely.get_parts(shapely.difference(closed, whole)))
