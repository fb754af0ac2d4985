"""How a delivery's numbers are read (CRS, axis order, longitude wrap), and what a CRS is called."""

import math
import re
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import CRSError, ProjError
from pyproj.transformer import TransformerGroup

from spatial_assets.geo.geometry.arrays import Mask, Points
from spatial_assets.geo.geometry.extent import DEGREE_M, Extent
from spatial_assets.geo.proj.grids import grids_in_use
from spatial_assets.geo.proj.pinned_transformer import PinnedTransformer
from spatial_assets.geo.proj.shifts import (
    AnyTransformer,
    NearestShift,
    grids_in,
    needs_no_shift,
    operations_between,
    transform,
)

WGS84 = "EPSG:4326"
ROUNDING = 1e-5
"""Degrees (a metre) by which world-wide layers overshoot 180 and 90 after being rounded."""

# A vertex on the rim of a world map can be rounded to just beyond it, and Robinson's rim is only
# known to a kilometre. It is drawn inwards by these shares in turn.
RIM_NUDGES = (1e-9, 1e-6, 1e-4)
# PROJ's confidence, out of 100, in a CRS that is equivalent but differently named.
EQUIVALENT_CONFIDENCE = 70
_PROJECTION_ALONE = re.compile(
    r"proj=pipeline step inv ((?:(?! step ).)*) step proj=unitconvert xy_in=rad xy_out=deg"
)


@lru_cache(maxsize=512)
def parse(crs: str) -> CRS:
    """Return the pyproj CRS for a code or a definition, from a cache."""
    return CRS.from_user_input(crs)


@lru_cache(maxsize=512)
def horizontal(crs: str) -> CRS:
    """Return the CRS without its vertical axis. Heights are published as they came."""
    parsed = parse(crs)
    return parsed.to_2d() if len(parsed.axis_info) > 2 else parsed


def transformer(source: str, target: str) -> AnyTransformer:
    """Return a transformer between two CRSs, with the grids that are in use.

    It takes x first, and chooses an operation for each point.
    """
    if (grids := grids_in_use()) is None:
        return _with_any_grids(source, target)
    if (source, target) not in grids.transformers:
        made = PinnedTransformer(horizontal(source), horizontal(target), grids.folder)
        grids.transformers[source, target] = made
    return grids.transformers[source, target]


@lru_cache(maxsize=512)
def _with_any_grids(source: str, target: str) -> Transformer:
    return Transformer.from_crs(horizontal(source), horizontal(target), always_xy=True)


def to_wgs84(crs: str) -> AnyTransformer:
    """Return the `transformer` from a CRS to EPSG:4326."""
    return transformer(crs, WGS84)


def _quickest_to_wgs84(crs: str) -> tuple[AnyTransformer, str]:
    """Return the quickest transformer to WGS 84, and the direction in which to run it."""
    usual = to_wgs84(crs)
    return _with_short_series(usual.definition) or (usual, "FORWARD")


@lru_cache(maxsize=512)
def _with_short_series(definition: str) -> tuple[Transformer, str] | None:
    """Return a quicker transformer for a Transverse Mercator pipeline and its direction, or None.

    It has PROJ use its short series wherever that is good to 0.1 mm.
    """
    pipeline, count = re.subn(r"\bproj=(utm|tmerc)\b", r"\g<0> algo=auto", definition)
    if not count or "algo=auto" in definition or not pipeline.endswith("xy_out=deg"):
        return None  # also where PROJ picks among several operations, point by point
    if alone := _PROJECTION_ALONE.fullmatch(pipeline):  # the same numbers, 12% sooner
        return Transformer.from_pipeline(alone[1]), "INVERSE"
    return None if grids_in(pipeline) else (Transformer.from_pipeline(pipeline), "FORWARD")


@lru_cache(maxsize=64)
def operations(crs: str, extent: Extent | None = None, target: str = WGS84) -> TransformerGroup:
    """Return PROJ's operations from a CRS to the target, including any whose grids are missing."""
    return operations_between(horizontal(crs), horizontal(target), extent)


@lru_cache(maxsize=64)
def nearest_shift(crs: str) -> NearestShift | None:
    """Return the shifts for places beyond the area of all a CRS's datum shifts.

    Return None if the CRS needs no shift, or if `NearestShift.among` finds none to give.
    """
    return None if needs_no_shift(horizontal(crs)) else NearestShift.among(operations(crs))


def unbound(crs: CRS) -> CRS:
    """Return the CRS without any datum shift of its own, such as WKT's TOWGS84."""
    return crs.source_crs if crs.is_bound and crs.source_crs else crs


def cited_code(crs: CRS) -> str | None:
    """Return the EPSG code that a definition claims to be, truly or not, if it claims any."""
    cited = unbound(crs).to_json_dict().get("id", {})
    return f"EPSG:{cited['code']}" if cited.get("authority") == "EPSG" else None


def is_custom(name: str) -> bool:
    """Whether a name that `label` gave is that of a CRS with no code."""
    return name.startswith("custom")


def is_known(crs: str) -> bool:
    """Whether PROJ can read a CRS. A label may be custom, or a code that is newer than PROJ."""
    try:
        return not is_custom(crs) and horizontal(crs) is not None
    except CRSError:
        return False


@lru_cache(maxsize=512)
def authority_code(crs: str) -> str | None:
    """Return the code whose parameters match the CRS, if any. A CRS's own name or ID can lie."""
    if horizontal(crs).equals(WGS84, ignore_axis_order=True):
        return WGS84
    found = horizontal(crs).to_authority(min_confidence=EQUIVALENT_CONFIDENCE)
    return ":".join(found) if found else None


@lru_cache(maxsize=512)
def label(crs: str) -> str:
    """Return what people call a CRS: a code such as "EPSG:27700", or else "custom (its name)".

    Unlike `authority_code`, this ignores any datum shift of the CRS's own.
    """
    parsed = horizontal(crs)
    cited = cited_code(parsed)
    if cited and (parsed.is_bound or not is_known(cited)):  # `as_defined` removes a false code
        return cited
    code = authority_code(unbound(parsed).to_wkt() if parsed.is_bound else crs)
    return code or f"custom ({parsed.name})"


def proj_string(crs: CRS) -> str:
    """Return the CRS as a PROJ string without "+type=crs", or an empty string if it has none."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pyproj warns that the datum is left out
        return (crs.to_proj4() or "").removesuffix(" +type=crs")


def is_placeholder(crs: str) -> bool:
    """Whether this CRS only says "unknown", or is tied to no place on Earth."""
    parsed = horizontal(crs)
    if parsed.name.lower().startswith("undefined") or not (
        parsed.is_geographic or parsed.is_projected
    ):
        return True
    try:
        to_wgs84(crs)
    except ProjError:
        return True
    return False


@dataclass(frozen=True)
class Interpretation:
    """One way to read a delivery's numbers: a CRS, an axis order, and whether longitudes wrap."""

    crs: str
    swap_axes: bool = False
    """Whether the numbers come with y first."""
    wrap: bool = False
    """Whether longitudes run from 0 to 360."""

    @cached_property
    def is_geographic(self) -> bool:
        """Whether the CRS has longitudes and latitudes, and so is not projected."""
        return horizontal(self.crs).is_geographic

    @cached_property
    def is_wgs84(self) -> bool:
        """Whether the CRS is EPSG:4326, leaving axis order and heights aside."""
        return horizontal(self.crs).equals(WGS84, ignore_axis_order=True)

    @cached_property
    def unit_m(self) -> float:
        """The length of one unit, at the equator if it is an angle."""
        factor = horizontal(self.crs).axis_info[0].unit_conversion_factor
        return math.degrees(factor) * DEGREE_M if self.is_geographic else factor

    @cached_property
    def area(self) -> Extent | None:
        """The CRS's official area of use, or None if it has none, as a custom CRS may not."""
        code = label(self.crs)
        area = unbound(horizontal(code if is_known(code) else self.crs)).area_of_use
        return Extent(*area.bounds) if area else None

    @cached_property
    def method(self) -> str:
        """The projection's method, such as "Transverse Mercator"; empty if there is none."""
        projection = unbound(horizontal(self.crs)).coordinate_operation
        return projection.method_name if projection else ""

    def oriented(self, points: Points) -> Points:
        """Return the numbers as the CRS wants them: x first, and longitudes within 180."""
        if self.swap_axes:
            points = points[::-1]
        if self.wrap and self.is_geographic:
            x, y = points
            points = np.stack(
                [np.where((x > 180 + ROUNDING) & (x <= 360 + ROUNDING), x - 360, x), y]
            )
        return points

    def to_lonlat(self, points: Points) -> Points:
        """Return delivered numbers as WGS 84 degrees; not finite where PROJ finds no place."""
        return self.located(points)[0]

    def located(self, points: Points) -> tuple[Points, Mask]:
        """Return the result of `to_lonlat`, and which points took the nearest datum shift.

        Those are the points that lay beyond the area of every shift.
        """
        points, beyond = self.oriented(points), np.zeros(points.shape[1], bool)
        if not points.size or self.is_wgs84:
            return np.array(points, order="C"), beyond

        quickest, direction = _quickest_to_wgs84(self.crs)
        lonlat = transform(quickest, points, direction)
        for nudge in () if self.is_geographic else RIM_NUDGES:
            if np.isfinite(lonlat[0].sum()):
                break
            lost = ~np.isfinite(lonlat[0])
            lonlat[:, lost] = transform(to_wgs84(self.crs), points[:, lost] * (1 - nudge))

        if nearest := nearest_shift(self.crs):
            beyond = nearest.apply(points, lonlat, "FORWARD")
        return lonlat, beyond

    def from_lonlat(self, lonlat: Points) -> Points:
        """Return WGS 84 degrees as numbers of the CRS, x first: a swap or wrap is not put back."""
        points = transform(to_wgs84(self.crs), lonlat, "INVERSE")
        if nearest := nearest_shift(self.crs):
            nearest.apply(lonlat, points, "INVERSE")
        return points
