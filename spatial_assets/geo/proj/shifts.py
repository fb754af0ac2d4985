"""PROJ's datum shifts, and one for places that lie beyond the area of them all."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from pyproj import CRS, Transformer
from pyproj.aoi import AreaOfInterest
from pyproj.exceptions import ProjError
from pyproj.transformer import TransformerGroup

from spatial_assets.geo.geometry.arrays import Indices, Mask, Points, as_bounds
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.pinned_transformer import PinnedTransformer

# The ellipsoids of WGS 84 and GRS 80, with tolerances that take in both, and their roundings.
SEMI_MAJOR_M, SEMI_MAJOR_TOLERANCE_M = 6_378_137, 0.01
INVERSE_FLATTENING, INVERSE_FLATTENING_TOLERANCE = 298.25722, 1e-3
# NSIDC's polar grids use it as others use a sphere.
HUGHES_SEMI_MAJOR_M = 6_378_273
# In degrees or in a projection's unit: far below any shift, and above rounding.
SAME_RESULT = 1e-9
_AXIS_SWAP = re.compile(r"( \+ )?axis order change \([^)]*\)| \(with axis order [^)]*\)")

AnyTransformer: TypeAlias = Transformer | PinnedTransformer


def needs_no_shift(crs: CRS) -> bool:
    """Whether its latitudes are WGS 84's, for want of any better word.

    Datums on WGS 84's or GRS 80's ellipsoid nearly all lie within a metre or two of it. A sphere,
    as in MODIS and EASE-Grid, is no datum: it only simplifies the projection.
    """
    ellipsoid = crs.ellipsoid
    if ellipsoid is None:
        return False
    if ellipsoid.semi_major_metre in (ellipsoid.semi_minor_metre, HUGHES_SEMI_MAJOR_M):
        return True
    return (
        abs(ellipsoid.semi_major_metre - SEMI_MAJOR_M) < SEMI_MAJOR_TOLERANCE_M
        and abs(ellipsoid.inverse_flattening - INVERSE_FLATTENING) < INVERSE_FLATTENING_TOLERANCE
    )


def operations_between(source: CRS, target: CRS, extent: Extent | None) -> TransformerGroup:
    area: Any = AreaOfInterest(*extent) if extent else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a missing grid is recorded instead
        return TransformerGroup(source, target, always_xy=True, area_of_interest=area)


@dataclass(frozen=True)
class GridShift:
    grids: tuple[str, ...]
    accuracy_m: float
    area: Extent
    is_available: bool
    """On this machine's own search path."""
    is_published: bool
    """Whether PROJ distributes its grids."""


def gridded(group: TransformerGroup) -> list[GridShift]:
    """The operations that use a grid."""
    available = [
        GridShift(grids, each.accuracy, Extent(*each.area_of_use.bounds), True, True)
        for each in group.transformers
        if each.area_of_use and (grids := grids_in(each.definition))
    ]
    return available + [
        GridShift(
            tuple(grid.short_name for grid in each.grids),
            each.accuracy,
            Extent(*each.area_of_use.bounds),
            is_available=False,
            is_published=all(grid.url and grid.open_license for grid in each.grids),
        )
        for each in group.unavailable_operations
        if each.area_of_use and each.grids
    ]


def grids_in(pipeline: str) -> tuple[str, ...]:
    """
    >>> grids_in("proj=pipeline step inv proj=hgridshift grids=a.tif step proj=tinshift file=b")
    ('a.tif', 'b')
    """
    return tuple(re.findall(r"(?:grids|file)=(\S+)", pipeline))


def operation_at(transformer: AnyTransformer, x: float, y: float) -> tuple[str, float]:
    """The description and accuracy of the one that PROJ chooses for this point."""
    transformer.transform(x, y, direction="FORWARD")
    used: Any = transformer
    with suppress(ProjError):  # raised where there was no choice to make
        used = transformer.get_last_used_operation()
    return plain_name(used.description), used.accuracy


def plain_name(description: str) -> str:
    return _AXIS_SWAP.sub("", description).strip(" +")


def is_ballpark(description: str) -> bool:
    """PROJ's word for an operation that ignores the datum."""
    return "ballpark" in description.lower()


def transform(transformer: AnyTransformer, points: Points, direction: str = "FORWARD") -> Points:
    result = np.array(points, order="C")
    if result.shape[1] == 1:  # pyproj takes a lone point as two scalars, and not in place
        x, y = result[:, 0].tolist()
        result[:, 0] = transformer.transform(x, y, direction=direction)
    else:
        transformer.transform(result[0], result[1], inplace=True, direction=direction)
    return result


@dataclass(frozen=True)
class Shift:
    description: str
    accuracy_m: float
    area: Extent
    transformer: Transformer


@dataclass(frozen=True)
class NearestShift:
    """PROJ picks a shift point by point, and applies none to an island that all of them miss."""

    shifts: list[Shift]
    unshifted: Transformer

    @classmethod
    def among(cls, group: TransformerGroup) -> Self | None:
        """None if PROJ has no shift, or never goes without."""
        shifts, unshifted = [], None
        # A grid is of no use beyond its own area.
        for each in (each for each in group.transformers if not grids_in(each.definition)):
            transformer = Transformer.from_pipeline(each.definition)  # a group's serve one thread
            if is_ballpark(each.description):
                unshifted = transformer
            elif each.area_of_use:
                area = Extent(*each.area_of_use.bounds)
                shifts.append(Shift(plain_name(each.description), each.accuracy, area, transformer))
        return cls(shifts, unshifted) if shifts and unshifted else None

    def outside(self, lonlat: Points) -> Indices:
        """The points that lie in no shift's area."""
        rest = np.flatnonzero(np.isfinite(lonlat[0]))
        for shift in self.shifts:
            if not len(rest) or shift.area.holds_all(as_bounds(lonlat[:, rest])):
                return rest[:0]
            rest = rest[~shift.area.holds(lonlat[:, rest])]
        return rest

    def nearest(self, lonlat: Points) -> Indices:
        """For each point, the position of its shift in `shifts`."""
        gaps = [shift.area.gaps_m(as_bounds(lonlat)) for shift in self.shifts]
        return np.asarray(np.argmin(gaps, axis=0))

    def apply(self, points: Points, result: Points, direction: str) -> Mask:
        """Redo in `result` the points that PROJ left unshifted. Returns which those were."""
        lonlat = result if direction == "FORWARD" else points
        redone = np.zeros(points.shape[1], bool)
        if len(rows := self.outside(lonlat)):
            # PROJ draws the areas wider, as boxes in the projection, so it did shift some of these.
            bare = transform(self.unshifted, points[:, rows], direction)
            rows = rows[np.abs(bare - result[:, rows]).max(axis=0) <= SAME_RESULT]
            chosen = self.nearest(lonlat[:, rows])
            for number in np.unique(chosen):
                shift, these = self.shifts[number], rows[chosen == number]
                result[:, these] = transform(shift.transformer, points[:, these], direction)
            redone[rows] = True
        return redone
