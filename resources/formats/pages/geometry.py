"""WKB from the nested lists in which JSON holds coordinates."""

import math
import struct
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from spatial_assets.geo.geometry.wkb import MOST_NESTING
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.features import too_deep

POINT, LINE, POLYGON, COLLECTION = 1, 2, 3, 7
MULTI = 3  # what it adds to a type's number
TYPES = {
    "Point": POINT,
    "LineString": LINE,
    "Polygon": POLYGON,
    "MultiPoint": MULTI + POINT,
    "MultiLineString": MULTI + LINE,
    "MultiPolygon": MULTI + POLYGON,
}
_HEAD, _COUNT, _PLAIN_POINT = struct.Struct("<BI"), struct.Struct("<I"), struct.Struct("<BIdd")
_CODES = {"": 0, "z": 1000, "m": 2000, "zm": 3000}
_UNREADABLE = (TypeError, ValueError, LookupError, AttributeError, OverflowError, struct.error)
"""What coordinates that are not as their type says lead to."""


def wkb_of(kind: int, coordinates: Any, beyond_xy: str = "z") -> bytes | None:
    """`beyond_xy` says what a third and a fourth number would be."""
    if not coordinates:
        return None
    if kind == POINT and len(coordinates) == 2:
        return _PLAIN_POINT.pack(1, POINT, *coordinates)
    positions = _positions(kind, coordinates)
    if (widths := set(map(len, positions))) <= {2}:
        return _encoded(kind, coordinates, 0, None)
    if min(widths) < 2:
        raise ValueError("a position has fewer than two numbers")
    # Esri writes null for an ordinate that is not set.
    filled = [
        n for n in range(2, max(widths)) if any(p[n : n + 1] not in ([], [None]) for p in positions)
    ]
    if filled and filled[-1] - 2 >= len(beyond_xy):
        raise ValueError(f"a position has {max(widths)} numbers, and nothing says what they mean")
    code = _CODES["".join(beyond_xy[n - 2] for n in filled)]
    return _encoded(kind, coordinates, code, [0, 1, *filled])


def _positions(kind: int, coordinates: Any) -> list[Any]:
    if kind > POLYGON:
        return [each for part in coordinates for each in _positions(kind - MULTI, part)]
    if kind == POLYGON:
        return [*chain.from_iterable(coordinates)]
    return [coordinates] if kind == POINT else coordinates


def _encoded(kind: int, coordinates: Any, code: int, ordinates: Sequence[int] | None) -> bytes:
    head = _HEAD.pack(1, kind + code)
    if kind == POINT:
        return head + _numbers([coordinates], ordinates)
    head += _COUNT.pack(len(coordinates))
    if kind == LINE:
        return head + _numbers(coordinates, ordinates)
    if kind == POLYGON:
        return head + b"".join(_COUNT.pack(len(r)) + _numbers(r, ordinates) for r in coordinates)
    return head + b"".join(_encoded(kind - MULTI, part, code, ordinates) for part in coordinates)


def _numbers(positions: Any, ordinates: Sequence[int] | None) -> bytes:
    if ordinates is None:
        flat = [*chain.from_iterable(positions)]
    else:
        each = (p[n] if n < len(p) else None for p in positions for n in ordinates)
        flat = [math.nan if number is None else float(number) for number in each]
    return struct.pack(f"<{len(flat)}d", *flat)


def geojson_wkb(geometry: Any, depth: int = 0) -> bytes | None:
    if not geometry:
        return None
    if geometry["type"] != "GeometryCollection":
        return wkb_of(TYPES[geometry["type"]], geometry["coordinates"])
    if depth == MOST_NESTING:
        raise too_deep()
    parts = [*filter(None, (geojson_wkb(part, depth + 1) for part in geometry["geometries"]))]
    code = max((_HEAD.unpack_from(part)[1] // 1000 * 1000 for part in parts), default=0)
    return _HEAD.pack(1, COLLECTION + code) + _COUNT.pack(len(parts)) + b"".join(parts)


def column_of(
    geometries: Sequence[Any], encode: Callable[[Any], bytes | None], first_row: int
) -> pa.Array:
    values: list[bytes | None] = []
    try:
        for geometry in geometries:
            values.append(encode(geometry))
    except _UNREADABLE as error:
        why = f": {error}" if type(error) is ValueError else ""
        number = first_row + len(values) + 1
        raise DeliveryError(f"The geometry of feature {number:,} cannot be read{why}.") from None
    return pa.array(values, pa.binary())
