"""The one geometry type that a layer's column can have, as a GIS wants it."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.geo.geometry.wkb import Shapes

_SINGLE_TO_MULTI = 3  # the distance between their WKB codes
_MULTI_HEADER = np.dtype([("byte_order", "u1"), ("code", "<u4"), ("members", "<u4")])


def common_type(types: Collection[str]) -> str | None:
    """Return the one geometry type that holds all these types, leaving Z and M aside.

    The result is None if there are no types, or if points, lines and areas mix.

    >>> common_type(["Polygon Z", "MultiPolygon"]), common_type(["Point"])
    ('MultiPolygon', 'Point')
    """
    flat = {name.partition(" ")[0] for name in types}
    if len({name.removeprefix("Multi") for name in flat}) != 1:
        return None
    return max(flat, key=len)


def dimensions(types: Collection[str]) -> set[str]:
    """Return which of "", "Z", "M" and "ZM" occur among these geometry types.

    >>> sorted(dimensions(["Point", "LineString Z", "Point Z"]))
    ['', 'Z']
    """
    return {name.partition(" ")[2] for name in types}


def as_multi(wkb: pa.Array) -> pa.Array:
    """Return WKB in which each point, line and polygon is the only member of a multi-geometry.

    The member keeps its bytes. An empty geometry becomes a multi-geometry with no members.
    """
    shapes = Shapes.scan(wkb)
    is_single = (shapes.types > 0) & (shapes.types % 1000 <= _SINGLE_TO_MULTI)
    if not is_single.any():
        return wkb
    is_filled = shapes.features_with(np.arange(len(shapes.owner)))
    headers = np.ones(len(shapes), _MULTI_HEADER)
    headers["code"], headers["members"] = shapes.types + _SINGLE_TO_MULTI, is_filled
    buffers = [None, pa.py_buffer(headers.tobytes())]
    empty = pa.Array.from_buffers(pa.binary(headers.itemsize), len(shapes), buffers).cast(wkb.type)
    filled = pc.binary_join_element_wise(empty, wkb, pa.scalar(b"", wkb.type))
    return pc.if_else(is_single, pc.if_else(is_filled, filled, empty), wkb)
