"""Write one geometry as little-endian ISO WKB.

Shapely's constructors take no M, and refuse what a validity check must get to see, such as a ring
that is not closed.
"""

import struct
from collections.abc import Sequence

POINT, LINE, POLYGON, COLLECTION = 1, 2, 3, 7
MULTI = 3
"""What is added to a simple type's number to give that of its multi type."""

# The ordinates beyond x and y, in the order of the thousands that they add to a type's number.
_EXTRAS = ("", "z", "m", "zm")
_HEADER, _COUNT = struct.Struct("<BI"), struct.Struct("<I")


def encode(kind: int, pieces: Sequence[bytes], extras: str = "") -> bytes:
    """Return the WKB of a geometry.

    Args:
        kind: The number of its type.
        pieces: For a point or a line, one string of its coordinates as little-endian doubles. For
            a polygon, one such string for each ring. For any other type, its members' WKB.
        extras: The ordinates that each vertex has beyond x and y: "z", "m" or "zm".

    >>> import shapely
    >>> shapely.from_wkb(encode(LINE, [struct.pack("<6d", 0, 0, 5, 1, 1, 6)], "m")).wkt
    'LINESTRING M (0 0 5, 1 1 6)'
    """
    header = _HEADER.pack(1, kind + 1000 * _EXTRAS.index(extras))
    if kind == POINT:
        return header + pieces[0]
    if kind in (LINE, POLYGON):
        vertex_bytes = 8 * (2 + len(extras))
        pieces = [_COUNT.pack(len(piece) // vertex_bytes) + piece for piece in pieces]
    if kind == LINE:
        return header + pieces[0]
    return header + _COUNT.pack(len(pieces)) + b"".join(pieces)


def widest_extras(members: Sequence[bytes]) -> str:
    """Return the `extras` for a collection of these encoded geometries."""
    return _EXTRAS[max((_HEADER.unpack_from(each)[1] // 1000 for each in members), default=0)]
