"""WKB from the nested lists in which JSON holds coordinates."""

import math
import struct
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from spatial_assets.geo.geometry.wkb import MOST_NESTING
from spatial_assets.geo.geometry.wkb_encoding import (
    COLLECTION,
    LINE,
    MULTI,
    POINT,
    POLYGON,
    encode,
    widest_extras,
)
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.features import too_deep

TYPES = {
    "Point": POINT,
    "LineString": LINE,
    "Polygon": POLYGON,
    "MultiPoint": MULTI + POINT,
    "MultiLineString": MULTI + LINE,
    "MultiPolygon": MULTI + POLYGON,
}
_UNREADABLE = (TypeError, ValueError, LookupError, AttributeError, OverflowError, struct.error)
"""The errors that come of coordinates which do not match their geometry's type."""


def wkb_of(kind: int, coordinates: Any, beyond_xy: str = "z") -> bytes | None:
    """Return nested lists of coordinates as WKB of the type `kind`, or None if they are empty.

    `beyond_xy` says what a third and a fourth number would be: "z", "m" or "zm". A position with
    numbers beyond those is a `ValueError`.
    """
    if not coordinates:
        return None
    if kind == POINT and len(coordinates) == 2:
        return encode(POINT, [struct.pack("<2d", *coordinates)])

    positions = _positions(kind, coordinates)
    if (widths := set(map(len, positions))) <= {2}:
        return _encoded(kind, coordinates, "", None)
    if min(widths) < 2:
        raise ValueError("a position has fewer than two numbers")

    # Esri writes null for an ordinate that is not set.
    filled = [
        n for n in range(2, max(widths)) if any(p[n : n + 1] not in ([], [None]) for p in positions)
    ]
    if filled and filled[-1] - 2 >= len(beyond_xy):
        raise ValueError(f"a position has {max(widths)} numbers, and nothing says what they mean")
    extras = "".join(beyond_xy[n - 2] for n in filled)
    return _encoded(kind, coordinates, extras, [0, 1, *filled])


def _positions(kind: int, coordinates: Any) -> list[Any]:
    if kind > POLYGON:
        return [each for part in coordinates for each in _positions(kind - MULTI, part)]
    if kind == POLYGON:
        return [*chain.from_iterable(coordinates)]
    return [coordinates] if kind == POINT else coordinates


def _encoded(kind: int, coordinates: Any, extras: str, ordinates: Sequence[int] | None) -> bytes:
    if kind > POLYGON:
        members = [_encoded(kind - MULTI, part, extras, ordinates) for part in coordinates]
        return encode(kind, members, extras)
    paths = {POINT: [[coordinates]], LINE: [coordinates], POLYGON: coordinates}[kind]
    return encode(kind, [_numbers(path, ordinates) for path in paths], extras)


def _numbers(positions: Any, ordinates: Sequence[int] | None) -> bytes:
    if ordinates is None:
        flat = [*chain.from_iterable(positions)]
    else:
        each = (p[n] if n < len(p) else None for p in positions for n in ordinates)
        flat = [math.nan if number is None else float(number) for number in each]
    return struct.pack(f"<{len(flat)}d", *flat)


def geojson_wkb(geometry: Any, depth: int = 0) -> bytes | None:
    """Return a parsed GeoJSON geometry as WKB, or None if it is null or has no coordinates.

    `depth` is the number of collections that it lies in.
    """
    if not geometry:
        return None
    if geometry["type"] != "GeometryCollection":
        return wkb_of(TYPES[geometry["type"]], geometry["coordinates"])
    if depth == MOST_NESTING:
        raise too_deep()
    parts = [*filter(None, (geojson_wkb(part, depth + 1) for part in geometry["geometries"]))]
    return encode(COLLECTION, parts, widest_extras(parts))


def column_of(
    geometries: Sequence[Any], to_wkb: Callable[[Any], bytes | None], first_row: int
) -> pa.Array:
    """Return a page's geometries as a column of WKB, or refuse the first that cannot be read.

    `first_row` is the position of the page's first row in the download, for the message.
    """
    values: list[bytes | None] = []
    try:
        for geometry in geometries:
            values.append(to_wkb(geometry))
    except _UNREADABLE as error:
        why = f": {error}" if type(error) is ValueError else ""
        number = first_row + len(values) + 1
        raise DeliveryError(f"The geometry of feature {number:,} cannot be read{why}.") from None
    return pa.array(values, pa.binary())
