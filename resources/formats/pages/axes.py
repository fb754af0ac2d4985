"""A CRS as the OGC's services name it, and which of its axes they give first."""

import re
from collections.abc import Sequence

import numpy as np

from spatial_assets.geo.proj.interpretation import WGS84, Interpretation, horizontal, is_known
from spatial_assets.resources.formats.core.crs_codes import resolved_crs

CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
_SHORT = re.compile(r"(?i)(?:EPSG:|.*/epsg\.xml#)(\d+)")
_LONG = re.compile(r"(?i)(?:urn:.*:crs:|.*/def/crs/)(\w+)[:/](?:[\d.]*[:/])?(\w+)")
# In degrees. A service's bounding boxes are rounded, and go out of date as a layer grows.
BOX_MARGIN = 1.0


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
    first, second = horizontal(crs).axis_info[:2]
    if first.direction == second.direction:  # at a pole, both run north or south
        return bool(first.name.lower().startswith("northing"))
    return (first.direction, second.direction) == ("north", "east")


def lies_within(box: Sequence[float], position: Sequence[float], crs: str) -> bool:
    """Whether an x, y position in `crs` lies within `BOX_MARGIN` degrees of the box.

    `box` is west, south, east and north in degrees.
    """
    lonlat = Interpretation(crs).to_lonlat(np.array(position, float).reshape(2, 1))[:, 0]
    low, high = np.reshape(box, (2, 2))
    return bool(((low - BOX_MARGIN <= lonlat) & (lonlat <= high + BOX_MARGIN)).all())
