"""Read a KML feature's geometry as WKB. What cannot be read in just one way is a ValueError."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np

from spatial_assets.geo.geometry.wkb_encoding import (
    COLLECTION,
    LINE,
    MULTI,
    POINT,
    POLYGON,
    encode,
)

_COLLECTIONS = (
    "MultiGeometry", "MultiTrack", "MultiPoint", "MultiLineString", "MultiPolygon",
    "GeometryCollection",
)  # fmt: skip
_SIMPLE = ("Point", "LineString", "LinearRing", "Polygon", "Track", "Model")
TAGS = (*_SIMPLE, *_COLLECTIONS, "LatLonBox", "LatLonQuad")
_LOCATION = ("longitude", "latitude", "altitude")
_SPACED_COMMA = re.compile(r"\s*,\s*")

Vertices = np.ndarray


@dataclass(frozen=True)
class _Shape:
    kind: int
    paths: tuple[Vertices, ...] = ()
    members: tuple["_Shape", ...] = ()

    @property
    def has_z(self) -> bool:
        return any(p.shape[1] == 3 for p in self.paths) or any(m.has_z for m in self.members)


def wkb_of(feature: Element) -> bytes | None:
    """Return a feature's geometry as WKB, or None if it has none. Several make a collection."""
    shapes = _shapes_in(feature)
    if not shapes:
        return None
    shape = shapes[0] if len(shapes) == 1 else _collection(shapes)
    return _wkb(shape, shape.has_z)


def vertices(text: str) -> Vertices:
    """Parse the text of `<coordinates>` as an array with a row of 2 or 3 numbers for each vertex.

    KML puts commas within a tuple and white space between tuples, but writers mix the two up.

    >>> vertices("9,48, 10,49").tolist() == vertices("9, 48 10, 49").tolist() == [[9, 48], [10, 49]]
    True
    """
    try:
        for tuples in _ways_to_split(text):
            commas = {each.count(",") for each in tuples}
            if commas == {1, 2}:  # a missing height is 0
                tuples = [each + ",0" * (2 - each.count(",")) for each in tuples]
            if commas <= {1, 2}:
                numbers = np.array(",".join(tuples).split(",") if tuples else [], float)
                return numbers.reshape(-1, max(commas, default=1) + 1)
        return _unbroken(text)
    except ValueError:
        shown = " ".join(text.split())[:60]
        raise ValueError(
            f'its coordinates "{shown}" are not plainly longitude,latitude or '
            "longitude,latitude,height"
        ) from None


def _ways_to_split(text: str) -> Iterator[list[str]]:
    """Yield the text split into tuples in three ways, the one closest to KML's rule first."""
    yield [each for word in text.split() if (each := word.strip(","))]
    yield _SPACED_COMMA.sub(",", text).strip(",").split()
    yield [",".join(numbers) for numbers in map(_numbers, text.splitlines()) if numbers]


def _numbers(text: str) -> list[str]:
    """Split text at commas, or else at white space. With both, some pieces will not be numbers."""
    closed = _SPACED_COMMA.sub(",", text).strip().strip(",")
    return closed.split("," if "," in closed else None)


def _unbroken(text: str) -> Vertices:
    """Return the vertices of numbers that have the same separator between them all.

    Six numbers could be two vertices or three. That is a `ValueError` unless every third number is
    0, and so is taken for a height.
    """
    numbers = np.array(_numbers(text), float)
    widths = [width for width in (2, 3) if len(numbers) % width == 0]
    if len(widths) == 2 and not numbers[2::3].any():
        widths = [3]
    (width,) = widths
    return numbers.reshape(-1, width)


def _shapes_in(parent: Element) -> list[_Shape]:
    shapes = []
    for child in parent:
        if child.tag in TAGS:
            shapes.append(_shape(child))
        elif child.tag != "ExtendedData" and next(child.iter("coordinates"), None) is not None:
            raise ValueError(f"it has coordinates in <{child.tag}>, which is not a KML geometry")
    return shapes


def _shape(element: Element) -> _Shape:
    match element.tag:
        case "Point":
            if len(point := _path(element)) > 1:
                raise ValueError(f"its point has coordinates for {len(point)} places")
            return _Shape(POINT, (point,))
        case "LineString":
            return _Shape(LINE, (_path(element),))
        case "LinearRing":
            return _Shape(LINE, (_closed(_path(element)),))
        case "Polygon":
            return _Shape(POLYGON, _rings(element))
        case "Track":
            fixes = (",".join((fix.text or "").split()) for fix in element.iter("coord"))
            return _Shape(LINE, (vertices(" ".join(fixes)),))
        case "Model":
            place = (element.findtext(f"Location/{n}", "") for n in _LOCATION)
            return _Shape(POINT, (vertices(",".join(place)),))
        case "LatLonQuad":
            return _Shape(POLYGON, (_closed(_path(element)),))
        case "LatLonBox":
            w, s, e, n = (element.findtext(side, "") for side in ("west", "south", "east", "north"))
            corners = " ".join(f"{x},{y},0" for x, y in ((e, n), (e, s), (w, s), (w, n)))
            return _Shape(POLYGON, (_closed(vertices(corners)),))
    return _collection(_shapes_in(element))


def _collection(members: list[_Shape]) -> _Shape:
    kinds = {member.kind for member in members}
    alike = len(kinds) == 1 and kinds <= {POINT, LINE, POLYGON}
    return _Shape(members[0].kind + MULTI if alike else COLLECTION, members=tuple(members))


def _path(element: Element) -> Vertices:
    return vertices(" ".join(found.text or "" for found in element.iter("coordinates")))


def _closed(ring: Vertices) -> Vertices:
    """Return the ring with its first vertex repeated at the end, if it is not there already.

    Google Earth draws a ring closed either way.
    """
    if len(ring) and (ring[0, :2] != ring[-1, :2]).any():
        return np.concatenate([ring, ring[:1]])
    return ring


def _rings(polygon: Element) -> tuple[Vertices, ...]:
    outer: list[Vertices] = []
    inner: list[Vertices] = []
    for boundary in polygon:
        rings = (_closed(_path(found)) for found in boundary.iter("coordinates"))
        (inner if boundary.tag == "innerBoundaryIs" else outer).extend(filter(len, rings))
    if len(outer) > 1 or (inner and not outer):
        raise ValueError(f"its polygon has {len(outer)} rings for an outer boundary")
    return (*outer, *inner)


def _wkb(shape: _Shape, with_z: bool) -> bytes:
    pieces = [_wkb(member, with_z) for member in shape.members]
    for path in shape.paths:
        if shape.kind == POINT and not len(path):
            path = np.full((1, 3 if with_z else 2), np.nan)  # how WKB writes an empty point
        elif with_z and path.shape[1] == 2:
            path = np.pad(path, ((0, 0), (0, 1)))
        pieces.append(path.astype("<f8").tobytes())
    return encode(shape.kind, pieces, "z" if with_z else "")
