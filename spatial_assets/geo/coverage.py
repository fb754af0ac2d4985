"""Whether polygons fit together, by shapely's word; and the overlaps and gaps themselves."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import shapely

from spatial_assets.geo.geometry.arrays import Bounds, Geometries, Indices, Mask
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.proj.interpretation import Interpretation

OVERLAP, GAP, EDGE = "overlap", "gap", "unmatched edge"
MISMATCH = "its border does not match a neighbour's"
# Of WKB. As geometries, a patch takes several times this.
PATCH_BYTES = 8 * 2**20
# A projection that is true to within this has its unit taken at its word, as any GIS does.
TRUE_TO_SCALE = 0.02
# A millimetre's rounding, squared. Buffering leaves such crumbs along every edge.
LEAST_GAP_M2 = 1e-6


class GroundScale(NamedTuple):
    """The metres in one unit of x and of y, around some place."""

    x_m: float
    y_m: float

    @classmethod
    def of(cls, interpretation: Interpretation, bounds: Bounds) -> Self:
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
        return metres / self.x_m, metres / self.y_m

    def square(self, geometries: Geometries, *, back: bool = False) -> Geometries:
        """Stretched so that a unit of x is as long as one of y. Shared vertices stay shared."""
        if self.x_m == self.y_m:
            return geometries
        stretch = np.array([self.y_m / self.x_m if back else self.x_m / self.y_m, 1])
        return np.asarray(shapely.transform(geometries, lambda points: points * stretch))


def patches(bounds: Bounds, sizes: Indices) -> list[Indices]:
    """The rows that have bounds, in compact groups of about `PATCH_BYTES`. Each is in order."""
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
    edges = _invalid_edges(ground.square(geometries) if gap_m else geometries, ground, gap_m)
    return np.asarray(shapely.length(edges) > 0)


@dataclass(frozen=True)
class Fault:
    kind: str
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
    """Those of the `faulty` among these `rows`, which take in their neighbours.

    `is_faulty` is of the whole layer.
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
    # Each pair once, even if it lies across two patches.
    pairs = np.stack([ours[left], right])[:, (ours[left] < right) | ~is_faulty[rows[right]]]
    for pair, common in zip(pairs.T, shapely.intersection(*geometries[pairs]), strict=True):
        if common.area:
            add(OVERLAP, _areas_of(common), pair)
    near = np.unique(right)
    for gap in _gaps(geometries[near], width) if width else ():
        beside = tree.query(gap, predicate="dwithin", distance=width / 100)
        between = np.sort(beside[is_faulty[rows[beside]]])
        # It is drawn with the first of its rows, whichever patch that is in.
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
    """The ground that is covered once the polygons are grown by half the width and shrunk again."""
    whole = shapely.union_all(geometries)
    closed = whole.buffer(width / 2, join_style="mitre").buffer(-width / 2, join_style="mitre")
    return np.asarray(shapely.get_parts(shapely.difference(closed, whole)))
