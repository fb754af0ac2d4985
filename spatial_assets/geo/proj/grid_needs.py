"""Which datum grids would take a place from one CRS to another more accurately."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from pyproj.exceptions import ProjError

from spatial_assets.geo.geometry.arrays import Points
from spatial_assets.geo.geometry.extent import Extent, distances_m, wrapped
from spatial_assets.geo.proj.grids import Grids, Pins, using
from spatial_assets.geo.proj.interpretation import (
    WGS84,
    Interpretation,
    horizontal,
    is_custom,
    label,
    operations,
    transformer,
)
from spatial_assets.geo.proj.shifts import (
    gridded,
    grids_in,
    needs_no_shift,
    operation_at,
    transform,
)

# Places tried along each side of a layer's extent: to choose grids, and to measure their effect.
LATTICE, FINE_LATTICE = 5, 50


@dataclass(frozen=True)
class GridNeed:
    """Some datum grids that would improve the shift from one CRS to another, within an area."""

    source: str
    target: str
    grids: tuple[str, ...]
    area: Extent
    accuracy_m: float
    """The accuracy with the grids, as EPSG states it."""
    present_m: float | None
    """The accuracy without the grids; None if the datum is simply ignored."""

    def __str__(self) -> str:
        now = "ignores the datum" if self.present_m is None else f"is good to {self.present_m:g} m"
        source = "the layer's own CRS" if is_custom(label(self.source)) else label(self.source)
        return (
            f"The shift from {source} to {label(self.target)} {now}. With the grid "
            f"{' and '.join(self.grids)} it is good to {self.accuracy_m:g} m."
        )


def could_need_grids(source: str, target: str) -> bool:
    """Whether a grid could improve the shift between two CRSs.

    WGS 84 is itself only good to 2 m, so no grid brings a modern datum closer to it.
    """
    other = {source, target} - {WGS84}
    return len(other) == 2 or any(not needs_no_shift(horizontal(crs)) for crs in other)


def needs(
    source: str,
    target: str,
    extent: Extent,
    held: Collection[str] | None,
    unobtainable: Collection[str] = (),
) -> list[GridNeed]:
    """Return the grids that would improve the shift where the extent has no grid yet.

    Each such part of the extent gets one operation, the first in PROJ's order that is better.
    `held` names the grids at hand, and None means those that this machine has. No operation that
    needs an `unobtainable` grid is proposed.
    """
    if not could_need_grids(source, target):
        return []

    options, places = gridded(operations(source, extent, target)), lattice(extent)
    unserved = np.ones(places.shape[1], bool)
    for option in options:
        if option.is_available if held is None else set(option.grids).issubset(held):
            unserved &= ~option.area.holds(places)

    options = [o for o in options if o.is_published and set(o.grids).isdisjoint(unobtainable)]
    if not (options and unserved.any()):
        return []

    present, found = _accuracies(source, target, places), []
    for option in options:
        within = unserved & option.area.holds(places)
        if (within & (option.accuracy_m >= 0) & (option.accuracy_m < present)).any():
            stated = present[within & np.isfinite(present)]
            lacking = tuple(name for name in option.grids if name not in (held or ()))
            present_m = float(stated.max()) if len(stated) else None
            found.append(
                GridNeed(source, target, lacking, option.area, option.accuracy_m, present_m)
            )
            unserved &= ~within
    return found


def applicable(source: str, target: str, extent: Extent | None, pins: Pins) -> dict[str, str]:
    """Return the pins of those grids that PROJ may choose for some place in the extent."""
    options = gridded(operations(source, extent, target)) if pins and source != target else []
    usable = (option for option in options if pins.keys() >= set(option.grids))
    return {name: pins[name] for option in usable for name in option.grids}


def is_met(need: GridNeed, grids: Grids) -> bool:
    """Whether PROJ, given these grids, uses a needed grid somewhere in the need's area."""
    with using(grids):
        between = transformer(need.source, need.target)
        points = Interpretation(need.source).from_lonlat(lattice(need.area, FINE_LATTICE))
        for x, y in points.T.tolist():
            with suppress(ProjError):
                is_placed = np.isfinite(between.transform(x, y, direction="FORWARD")).all()
                used = grids_in(between.get_last_used_operation().definition)
                if is_placed and not set(used).isdisjoint(need.grids):
                    return True
    return False


def greatest_move_m(
    source: str, target: str, extent: Extent, old: Grids | None, new: Grids
) -> float:
    """Return the furthest that a place in the extent moves when `new` grids replace the `old`.

    If `old` is None, it stands for the machine's own grids.
    """
    with using(old):
        points = Interpretation(source).from_lonlat(lattice(extent, FINE_LATTICE))
        before = _placed(source, target, points)
    with using(new):
        after = _placed(source, target, points)
    to = Interpretation(target)
    moves = (
        distances_m(before, after) if to.is_geographic else np.hypot(*(after - before)) * to.unit_m
    )
    is_placed = np.isfinite(before).all(axis=0) & np.isfinite(after).all(axis=0)
    return float(moves[is_placed].max(initial=0))


def _placed(source: str, target: str, points: Points) -> Points:
    if target == WGS84:
        return Interpretation(source).to_lonlat(points)
    return transform(transformer(source, target), points)


def lattice(extent: Extent, count: int = LATTICE) -> Points:
    """Return `count` by `count` longitudes and latitudes, evenly spread across the extent."""
    shares = (np.arange(count) + 0.5) / count
    longitudes = wrapped(extent.west + shares * extent.width)
    latitudes = extent.south + shares * (extent.north - extent.south)
    return np.stack(np.meshgrid(longitudes, latitudes)).reshape(2, -1)


def _accuracies(source: str, target: str, lonlat: Points) -> Points:
    """Return the accuracy of the operation in use at each place; infinite where none is stated."""
    points, between = Interpretation(source).from_lonlat(lonlat), transformer(source, target)
    stated = np.array([operation_at(between, *point)[1] for point in points.T.tolist()])
    return np.where(stated < 0, np.inf, stated)
