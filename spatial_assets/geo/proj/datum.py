"""How well PROJ can take a CRS's datum to WGS 84."""

from dataclasses import dataclass

import numpy as np

from spatial_assets.geo.geometry.arrays import Points
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.grids import grids_in_use, without_pinned_grids
from spatial_assets.geo.proj.interpretation import (
    Interpretation,
    horizontal,
    nearest_shift,
    operations,
    to_wgs84,
    transformer,
)
from spatial_assets.geo.proj.shifts import (
    GridShift,
    gridded,
    grids_in,
    is_ballpark,
    needs_no_shift,
    operation_at,
    transform,
)

# PROJ chooses an operation for each point, and reports only the last. So this many points are
# transformed one by one.
PROBES = 12
# No datum lies further than this from WGS 84.
GREATEST_SHIFT_M = 1500.0


@dataclass(frozen=True)
class Transformation:
    """The PROJ operations that took a layer to WGS 84, and how good they are."""

    operations: tuple[str, ...]
    accuracy_m: float | None
    """The accuracy of the least accurate operation; None if any operation states none."""
    missing_grids: tuple[str, ...]
    ballpark: bool
    """Whether any of the operations ignored the datum."""


@dataclass(frozen=True)
class DirectShift:
    """PROJ's own way from one CRS to another, which may be far better than a way by WGS 84.

    GDA94 and GDA2020 are each good to 3 m as WGS 84, but the shift between them is good to 1 cm.
    """

    source: str
    target: str
    accuracy_m: float

    @classmethod
    @without_pinned_grids()
    def between(cls, source: str, target: str, extent: Extent) -> "DirectShift | None":
        """Return the shift for a layer of this extent, or None if PROJ states no accuracy."""
        west, south, east, north = extent
        corners = np.array([[west, west, east, east], [south, north, south, north]])
        points = Interpretation(source).from_lonlat(np.hstack([extent.centre, corners]))
        used = [operation_at(transformer(source, target), *point) for point in points.T.tolist()]
        if any(accuracy_m < 0 or is_ballpark(name) for name, accuracy_m in used):
            return None
        return cls(source, target, max(accuracy_m for _, accuracy_m in used))

    @without_pinned_grids()
    def apply(self, lonlat: Points) -> Points:
        """Return where points that were published from the source CRS would be from the target."""
        points = Interpretation(self.source).from_lonlat(lonlat)
        shifted = transform(transformer(self.source, self.target), points)
        return Interpretation(self.target).to_lonlat(shifted)


def lacks_shift(crs: str) -> bool:
    """Whether PROJ could only ignore the datum, which costs up to hundreds of metres."""
    if needs_no_shift(horizontal(crs)):
        return False
    group = operations(crs)
    gridless = (each for each in group.transformers if not grids_in(each.definition))
    has_grid = any(not _lacking(each) for each in gridded(group))
    return not has_grid and all(is_ballpark(each.description) for each in gridless)


def _lacking(shift: GridShift) -> tuple[str, ...]:
    if grids := grids_in_use():
        return tuple(name for name in shift.grids if name not in grids.pins)
    return () if shift.is_available else shift.grids


def missing_grids(crs: str, extent: Extent | None = None) -> tuple[str, ...]:
    """Return the grids that the best operation to WGS 84 needs, and that are not at hand."""
    group = operations(crs, extent)
    if group.best_available or not group.unavailable_operations:
        return ()
    pins = grids.pins if (grids := grids_in_use()) else {}
    best = group.unavailable_operations[0].grids
    return tuple(g.short_name for g in best if not g.available and g.short_name not in pins)


def transformation(
    interpretation: Interpretation, points: Points, extent: Extent | None
) -> Transformation:
    """Return the operations that take these few delivered points to WGS 84.

    `extent` is the layer's, and decides which grids count as missing.
    """
    if interpretation.is_wgs84:
        return Transformation(("none",), 0.0, (), ballpark=False)
    used = dict(_operation(interpretation, point[:, None]) for point in points.T)
    accuracies = used.values()
    return Transformation(
        operations=tuple(used),
        accuracy_m=max(accuracies) if accuracies and min(accuracies) >= 0 else None,
        missing_grids=missing_grids(interpretation.crs, extent),
        ballpark=any(map(is_ballpark, used)),
    )


def _operation(interpretation: Interpretation, point: Points) -> tuple[str, float]:
    """Return the description and accuracy of the operation that is used for one point."""
    lonlat, beyond = interpretation.located(point)
    if beyond.any() and (nearest := nearest_shift(interpretation.crs)):
        shift = nearest.shifts[nearest.nearest(lonlat)[0]]
        return shift.description, shift.accuracy_m
    x, y = interpretation.oriented(point)[:, 0].tolist()
    return operation_at(to_wgs84(interpretation.crs), x, y)
