"""One way to read a delivery's numbers: a CRS, perhaps with a swap or a wrap."""

import math
import re
import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from checks.geometry.arrays import Points
from checks.geometry.extent import DEGREE_M, Extent

WGS84 = "EPSG:4326"
ROUNDING = 1e-5
"""Degrees (a metre) by which world-wide layers overshoot 180 and 90 after being rounded."""

# A vertex on the rim of a world map can be rounded to just beyond it, and Robinson's rim is only
# known to a kilometre. It is drawn inwards by these shares in turn.
RIM_NUDGES = (1e-9, 1e-6, 1e-4)
# PROJ's confidence, out of 100, in a CRS that is equivalent but differently named.
EQUIVALENT_CONFIDENCE = 70


@lru_cache(maxsize=512)
def horizontal(crs: str) -> CRS:
    """The CRS without its heights, which are published as they came."""
    parsed = CRS.from_user_input(crs)
    return parsed.to_2d() if len(parsed.axis_info) > 2 else parsed


@lru_cache(maxsize=512)
def to_wgs84(crs: str) -> Transformer:
    return Transformer.from_crs(horizontal(crs), WGS84, always_xy=True)


@lru_cache(maxsize=512)
def _quickest_to_wgs84(crs: str) -> Transformer:
    """Has PROJ use its short Transverse Mercator series wherever that is good to 0.1 mm."""
    transformer = to_wgs84(crs)
    pipeline, count = re.subn(r"\bproj=(utm|tmerc)\b", r"\g<0> algo=auto", transformer.definition)
    if not count or "algo=auto" in transformer.definition or not pipeline.endswith("xy_out=deg"):
        return transformer  # also where PROJ picks among several operations, point by point
    return Transformer.from_pipeline(pipeline)


@lru_cache(maxsize=512)
def authority_code(crs: str) -> str | None:
    """The code whose parameters match. A CRS's own name or ID can lie."""
    if horizontal(crs).equals(WGS84, ignore_axis_order=True):
        return WGS84
    found = horizontal(crs).to_authority(min_confidence=EQUIVALENT_CONFIDENCE)
    return ":".join(found) if found else None


def label(crs: str) -> str:
    return authority_code(crs) or f"custom ({horizontal(crs).name})"


def proj_string(crs: CRS) -> str:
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
    crs: str
    swap_axes: bool = False
    wrap: bool = False

    @cached_property
    def is_geographic(self) -> bool:
        return horizontal(self.crs).is_geographic

    @cached_property
    def is_wgs84(self) -> bool:
        return horizontal(self.crs).equals(WGS84, ignore_axis_order=True)

    @cached_property
    def unit_m(self) -> float:
        """The length of one unit, at the equator if it is an angle."""
        factor = horizontal(self.crs).axis_info[0].unit_conversion_factor
        return math.degrees(factor) * DEGREE_M if self.is_geographic else factor

    @cached_property
    def area(self) -> Extent | None:
        """Where the CRS is officially used. A custom one has no such area."""
        code = authority_code(self.crs)
        area = horizontal(code).area_of_use if code else None
        return Extent(*area.bounds) if area else None

    @cached_property
    def method(self) -> str:
        parsed = horizontal(self.crs)
        if parsed.is_bound and parsed.source_crs:
            parsed = parsed.source_crs
        projection = parsed.coordinate_operation
        return projection.method_name if projection else ""

    def oriented(self, points: Points) -> Points:
        """The numbers as the CRS wants them: x first, longitudes within 180."""
        if self.swap_axes:
            points = points[::-1]
        if self.wrap and self.is_geographic:
            x, y = points
            points = np.stack(
                [np.where((x > 180 + ROUNDING) & (x <= 360 + ROUNDING), x - 360, x), y]
            )
        return points

    def to_lonlat(self, points: Points) -> Points:
        """Longitude and latitude in WGS 84; not finite where PROJ finds none."""
        lonlat = np.array(self.oriented(points), order="C")
        if lonlat.size and not self.is_wgs84:
            _transform(_quickest_to_wgs84(self.crs), lonlat, "FORWARD")
            for nudge in () if self.is_geographic else RIM_NUDGES:
                if np.isfinite(lonlat[0].sum()):
                    break
                lost = ~np.isfinite(lonlat[0])
                inwards = np.ascontiguousarray(self.oriented(points)[:, lost] * (1 - nudge))
                _transform(to_wgs84(self.crs), inwards, "FORWARD")
                lonlat[:, lost] = inwards
        return lonlat

    def from_lonlat(self, lonlat: Points) -> Points:
        """The inverse of `to_lonlat`, up to `oriented`."""
        points = np.array(lonlat, order="C")
        _transform(to_wgs84(self.crs), points, "INVERSE")
        return points


def _transform(transformer: Transformer, points: Points, direction: str) -> None:
    if points.shape[1] == 1:  # pyproj takes a lone point as two scalars, and not in place
        x, y = points[:, 0].tolist()
        points[:, 0] = transformer.transform(x, y, direction=direction)
    else:
        transformer.transform(points[0], points[1], inplace=True, direction=direction)
