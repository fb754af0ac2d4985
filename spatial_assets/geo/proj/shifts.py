"""PROJ's datum shifts, and the nearest shift for places that lie beyond the area of them all."""

import math
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self, TypeAlias

import numpy as np
from pyproj import CRS, Transformer
from pyproj.aoi import AreaOfInterest
from pyproj.exceptions import ProjError
from pyproj.transformer import TransformerGroup

from spatial_assets.geo.geometry.arrays import Indices, Mask, Points, as_bounds
from spatial_assets.geo.geometry.extent import Extent, distances_m
from spatial_assets.geo.proj.pinned_transformer import PinnedTransformer

# The ellipsoids of WGS 84 and GRS 80, with tolerances that take in both, and their roundings.
SEMI_MAJOR_M, SEMI_MAJOR_TOLERANCE_M = 6_378_137, 0.01
INVERSE_FLATTENING, INVERSE_FLATTENING_TOLERANCE = 298.25722, 1e-3
# The frames that follow a continent's plate, such as ETRS89 and NAD83, are nearer to WGS 84.
NEGLIGIBLE_SHIFT_M = 5
# NSIDC's polar grids use the Hughes ellipsoid as other grids use a sphere.
HUGHES_SEMI_MAJOR_M = 6_378_273
# Results this near are equal. In degrees or in a projection's unit, it is far below any shift, and
# above rounding.
SAME_RESULT = 1e-9
_AXIS_SWAP = re.compile(r"( \+ )?axis order change \([^)]*\)| \(with axis order [^)]*\)")

AnyTransformer: TypeAlias = Transformer | PinnedTransformer


def needs_no_shift(crs: CRS) -> bool:
    """Whether a CRS's latitudes can be taken as WGS 84's, to within a few metres.

    A sphere, as in MODIS and EASE-Grid, is no datum: it only simplifies the projection. A datum on
    the ellipsoid of WGS 84 or GRS 80 needs no shift unless PROJ knows of a large one.

    >>> needs_no_shift(CRS("ETRS89")), needs_no_shift(CRS("GGRS87")), needs_no_shift(CRS("ED50"))
    (True, False, False)
    """
    ellipsoid = crs.ellipsoid
    if ellipsoid is None:
        return False
    if ellipsoid.semi_major_metre in (ellipsoid.semi_minor_metre, HUGHES_SEMI_MAJOR_M):
        return True
    is_modern = (
        abs(ellipsoid.semi_major_metre - SEMI_MAJOR_M) < SEMI_MAJOR_TOLERANCE_M
        and abs(ellipsoid.inverse_flattening - INVERSE_FLATTENING) < INVERSE_FLATTENING_TOLERANCE
    )
    return is_modern and _offset_m(crs) < NEGLIGIBLE_SHIFT_M


def _offset_m(crs: CRS) -> float:
    """Return how far a CRS's datum lies from WGS 84, by its own TOWGS84 or else by PROJ."""
    if crs.is_bound and crs.coordinate_operation:
        return math.hypot(*[*crs.coordinate_operation.towgs84][:3])
    return _usual_shift_m(crs.geodetic_crs.to_wkt()) if crs.geodetic_crs else 0


@lru_cache(maxsize=512)
def _usual_shift_m(geodetic: str) -> float:
    """Return how far PROJ moves a point where a datum is used, or 0 if it knows of no shift."""
    datum = CRS(geodetic)
    if not datum.is_geographic or datum.equals("EPSG:4326", ignore_axis_order=True):
        return 0
    to_wgs84 = Transformer.from_crs(datum, "EPSG:4326", always_xy=True)
    area = to_wgs84.area_of_use if to_wgs84.accuracy >= 0 else datum.area_of_use
    if area is None:
        return 0
    centre = Extent(*area.bounds).centre
    return float(np.nan_to_num(distances_m(centre, transform(to_wgs84, centre))[0], posinf=0))


def operations_between(source: CRS, target: CRS, extent: Extent | None) -> TransformerGroup:
    """Return PROJ's operations between two CRSs, x first, for an extent or else for anywhere."""
    area: Any = AreaOfInterest(*extent) if extent else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a missing grid is recorded instead
        return TransformerGroup(source, target, always_xy=True, area_of_interest=area)


@dataclass(frozen=True)
class GridShift:
    """A datum shift that uses grids, with their file names and its area of use."""

    grids: tuple[str, ...]
    accuracy_m: float
    area: Extent
    is_available: bool
    """Whether its grids are on this machine's own search path."""
    is_published: bool
    """Whether PROJ distributes its grids."""


def gridded(group: TransformerGroup) -> list[GridShift]:
    """Return the operations of a group that use a grid, the available ones first."""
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
    """Return the names of the grid files that a PROJ pipeline uses.

    >>> grids_in("proj=pipeline step inv proj=hgridshift grids=a.tif step proj=tinshift file=b")
    ('a.tif', 'b')
    """
    return tuple(re.findall(r"(?:grids|file)=(\S+)", pipeline))


def operation_at(transformer: AnyTransformer, x: float, y: float) -> tuple[str, float]:
    """Return the description and accuracy of the operation that PROJ chooses for this point.

    The accuracy is in metres, and negative if it is not known.
    """
    transformer.transform(x, y, direction="FORWARD")
    used: Any = transformer
    with suppress(ProjError):  # raised where there was no choice to make
        used = transformer.get_last_used_operation()
    return plain_name(used.description), used.accuracy


def plain_name(description: str) -> str:
    """Return an operation's description without PROJ's remarks on axis order."""
    return _AXIS_SWAP.sub("", description).strip(" +")


def is_ballpark(description: str) -> bool:
    """Whether a description says "ballpark", PROJ's word for ignoring the datum."""
    return "ballpark" in description.lower()


def transform(transformer: AnyTransformer, points: Points, direction: str = "FORWARD") -> Points:
    """Return a transformed copy of the points."""
    result = np.array(points, order="C")
    if result.shape[1] == 1:  # pyproj takes a lone point as two scalars, and not in place
        x, y = result[:, 0].tolist()
        result[:, 0] = transformer.transform(x, y, direction=direction)
    else:
        transformer.transform(result[0], result[1], inplace=True, direction=direction)
    return result


@dataclass(frozen=True)
class Shift:
    """A datum shift that needs no grid, with its area of use."""

    description: str
    accuracy_m: float
    area: Extent
    transformer: Transformer


@dataclass(frozen=True)
class NearestShift:
    """A CRS's datum shifts, of which a place beyond all their areas gets the nearest.

    PROJ picks a shift point by point, and applies none to an island that all of them miss.
    """

    shifts: list[Shift]
    unshifted: Transformer | None
    """The ballpark operation that PROJ falls back on, or None if it applies a shift everywhere."""

    @classmethod
    def among(cls, group: TransformerGroup) -> Self | None:
        """Return the group's shifts that need no grid, or None if there are none."""
        shifts, unshifted = [], None
        # A grid is of no use beyond its own area.
        for each in (each for each in group.transformers if not grids_in(each.definition)):
            # A group's own transformers serve only one thread.
            transformer = Transformer.from_pipeline(each.definition)
            if is_ballpark(each.description):
                unshifted = transformer
            elif each.area_of_use:
                area = Extent(*each.area_of_use.bounds)
                shifts.append(Shift(plain_name(each.description), each.accuracy, area, transformer))
        return cls(shifts, unshifted) if shifts else None

    def outside(self, lonlat: Points) -> Indices:
        """Return the positions of the points that lie in no shift's area."""
        rest = np.flatnonzero(np.isfinite(lonlat[0]))
        for shift in self.shifts:
            if not len(rest) or shift.area.holds_all(as_bounds(lonlat[:, rest])):
                return rest[:0]
            rest = rest[~shift.area.holds(lonlat[:, rest])]
        return rest

    def nearest(self, lonlat: Points) -> Indices:
        """Return, for each point, the position in `shifts` of the shift whose area is nearest."""
        gaps = [shift.area.gaps_m(as_bounds(lonlat)) for shift in self.shifts]
        return np.asarray(np.argmin(gaps, axis=0))

    def apply(self, points: Points, result: Points, direction: str) -> Mask:
        """Redo in `result` the points that PROJ left unshifted, and return which lay beyond.

        `result` holds what PROJ made of `points` in this `direction`, and is changed in place.
        """
        lonlat = result if direction == "FORWARD" else points
        redone = np.zeros(points.shape[1], bool)
        rows = self.outside(lonlat)
        if self.unshifted is None:
            redone[rows] = True
        elif len(rows):
            # PROJ draws the areas wider, as boxes in the projection, so it did shift some of these.
            bare = transform(self.unshifted, points[:, rows], direction)
            rows = rows[np.abs(bare - result[:, rows]).max(axis=0) <= SAME_RESULT]
            chosen = self.nearest(lonlat[:, rows])
            for number in np.unique(chosen):
                shift, these = self.shifts[number], rows[chosen == number]
                result[:, these] = transform(shift.transformer, points[:, these], direction)
            redone[rows] = True
        return redone
