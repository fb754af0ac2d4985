"""A CRS as the OGC's services name it, and which of its axes they give first."""

import re
from collections.abc import Sequence

import numpy as np

from spatial_assets.geo.geometry.arrays import Points
from spatial_assets.geo.proj.interpretation import WGS84, Interpretation, horizontal, is_known
from spatial_assets.resources.formats.core.crs_codes import resolved_crs

CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
_SHORT = re.compile(r"(?i)(?:EPSG:|.*/epsg\.xml#)(\d+)")
_LONG = re.compile(r"(?i)(?:urn:.*:crs:|.*/def/crs/)(\w+)[:/](?:[\d.]*[:/])?(\w+)")
# A service's bounding box is rounded, and goes out of date as its layer grows. So one order of the
# axes must overhang it by this many times as much as the other, and by this many degrees more.
CLEARLY_WORSE, BOX_ROUNDING = 3, 0.1
STRAY_SHARE = 0.02
FAR = 1000  # degrees, for a position that has no place
# The names that the German survey authorities (AdV) use. After a * comes the CRS of the heights.
_ADV = re.compile(r"(?i)urn:adv:crs:(?P<name>[^*]+)(\*.*)?")
_ADV_CODES = {
    "ETRS89_LAT-LON": 4258,
    **{f"ETRS89_UTM{zone}": 25800 + zone for zone in (31, 32, 33)},
    **{f"DE_DHDN_3GK{zone}": 31464 + zone for zone in (2, 3, 4, 5)},
}


def as_urn(label: str) -> str:
    """Return a short EPSG label as a URN, and any other label unchanged.

    >>> as_urn("EPSG:4258")
    'urn:ogc:def:crs:EPSG::4258'
    """
    short = _SHORT.fullmatch(label)
    return f"urn:ogc:def:crs:EPSG::{short[1]}" if short else label


def crs_of_label(label: str) -> str:
    """Return the CRS that a service's label, URN or URL names, as text that PROJ reads.

    A label that is not understood is returned unchanged.

    >>> [*map(crs_of_label, ["urn:x-ogc:def:crs:EPSG:6.9:25832", CRS84, "EPSG:3857"])]
    ['EPSG:25832', 'EPSG:4326', 'EPSG:3857']
    """
    if re.search(r"(?i)CRS:?84h?$", label):
        return WGS84
    if (adv := _ADV.fullmatch(label)) and (code := _ADV_CODES.get(adv["name"].upper())):
        return f"EPSG:{code}"
    named = _LONG.fullmatch(as_urn(label))
    return resolved_crs(f"{named[1].upper()}:{named[2]}") if named else label


def is_north_first(label: str) -> bool:
    """Whether coordinates under this CRS label have latitude or northing first.

    A URN or a URL means the order of the CRS's own definition. A short label means x first.

    >>> [is_north_first(as_urn(f"EPSG:{code}")) for code in (4326, 31467, 25832, 3413, 2053)]
    [True, True, False, False, False]
    >>> is_north_first("EPSG:4326"), is_north_first(CRS84)
    (False, False)
    """
    crs = crs_of_label(label)
    if _SHORT.fullmatch(label) or "CRS84" in label.upper().replace(":", "") or not is_known(crs):
        return False
    if _ADV.fullmatch(label):  # their grids have the easting first, whatever EPSG's have
        return horizontal(crs).is_geographic
    first, second = horizontal(crs).axis_info[:2]
    if first.direction == second.direction:  # at a pole, both run north or south
        return bool(first.name.lower().startswith("northing"))
    return (first.direction, second.direction) == ("north", "east")


def is_swapped(positions: Points, crs: str, box: Sequence[float]) -> bool | None:
    """Whether positions have y first, or None if both orders fit about as well.

    `box` is the west, south, east and north of the layer in degrees, or is empty.

    >>> both_ways, one_way = np.array([[7.5], [9.1]]), np.array([[7.5, 3.4], [9.1, 6.6]])
    >>> [is_swapped(each, "EPSG:4326", [3.4, 4.9, 13.1, 13]) for each in (both_ways, one_way)]
    [None, False]
    """
    low, high = np.reshape(box if len(box) == 4 else [-180, -90, 180, 90], (2, 2, 1))

    def overhang(points: Points) -> float:
        lonlat = np.nan_to_num(Interpretation(crs).to_lonlat(points), posinf=FAR, nan=FAR)
        beyond = np.maximum(low - lonlat, lonlat - high).max(axis=0).clip(0, FAR)
        return float(np.quantile(beyond, 1 - STRAY_SHARE))

    if not positions.size:
        return None
    as_given, swapped = overhang(positions), overhang(positions[::-1])
    if max(as_given, swapped) <= CLEARLY_WORSE * min(as_given, swapped) + BOX_ROUNDING:
        return None
    return swapped < as_given
