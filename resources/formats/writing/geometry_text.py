"""Spell a WKB column as WKT or GeoJSON with every digit. GEOS and GDAL both round."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from spatial_assets.geo.geometry.arrays import Floats, Indices, Mask, ranges
from spatial_assets.geo.geometry.wkb import HOLE, POINT, SHELL, Shapes, type_name
from spatial_assets.resources.formats.writing import parts
from spatial_assets.resources.formats.writing.notes import Note
from spatial_assets.resources.formats.writing.text import concat, float_text, join_groups


def as_wkt(shapes: Shapes, note: Note) -> pa.Array:
    """Return each geometry as WKT, with every digit. Null stays null.

    >>> as_wkt(Shapes.of(shapely.from_wkt(["MULTIPOINT M (1 2 3)", None])), print).to_pylist()
    ['MULTIPOINT M ((1.0 2.0 3.0))', None]
    """
    is_collection = shapes.types % 1000 == parts.COLLECTION
    parts.note_empty_parts(shapes.take(np.flatnonzero(~is_collection)), note)
    vertices = _vertices(shapes, np.repeat(shapes.width // 8, shapes.size), " ")
    runs = concat("(", join_groups(vertices, shapes.size, ","), ")")
    bodies = _nested(shapes, runs, "(", ")")
    if is_collection.any():
        members = _members(shapes, is_collection, lambda members: as_wkt(members, note))
        bodies = pc.if_else(is_collection, concat("(", members, ")"), bodies)
    return concat(_names(shapes.types, str.upper), " ", bodies.fill_null("EMPTY"))


def as_geojson(shapes: Shapes, note: Note) -> pa.Array:
    """Return each geometry as GeoJSON text by RFC 7946, which lets an empty geometry be null.

    M values are left out, and rings are reversed where the right-hand rule needs it.
    """
    parts.note_empty_parts(shapes, note)
    if (shapes.types >= 2000).any():
        note("M values are left out")

    vertices = concat("[", _vertices(shapes, _geojson_ordinates(shapes, note), ","), "]")
    if (is_reversed := parts.left_handed(shapes)).any():
        note("Rings are reversed where the right-hand rule needs it")
        starts = np.where(is_reversed, shapes.last, shapes.first)
        vertices = vertices.take(ranges(starts, shapes.size, np.where(is_reversed, -1, 1)))

    runs = _enclosed(join_groups(vertices, shapes.size, ","), shapes.role != POINT, "[", "]")
    bodies = concat('"coordinates": ', _nested(shapes, runs, "[", "]"))
    if (is_collection := shapes.types % 1000 == parts.COLLECTION).any():
        members = _members(shapes, is_collection, lambda members: as_geojson(members, note))
        bodies = pc.if_else(is_collection, concat('"geometries": [', members, "]"), bodies)
    return concat('{"type": "', _names(shapes.types % 1000, str), '", ', bodies, "}")


def _geojson_ordinates(shapes: Shapes, note: Note) -> Indices:
    """Return how many of each vertex's ordinates JSON can hold: 3 with a finite Z, or else 2."""
    has_z = (shapes.types[shapes.owner] // 1000 % 2 == 1) & (shapes.width > 16)
    counts = np.repeat(np.where(has_z, 3, 2), shapes.size)
    if has_z.any():
        raised = np.flatnonzero(counts == 3)
        unknown = raised[~np.isfinite(_doubles(shapes, _positions(shapes)[raised] + 16))]
        if len(unknown):
            note("Z values that are NaN or infinite are left out")
        counts[unknown] = 2
    return counts


def _positions(shapes: Shapes) -> Indices:
    """Return the offset of each vertex's first byte in `shapes.data`."""
    return ranges(shapes.start, shapes.size, shapes.width)


def _doubles(shapes: Shapes, positions: Indices) -> Floats:
    if not len(positions):
        return np.empty(0)
    return sliding_window_view(shapes.data, 8)[positions].view("<f8").ravel()


def _vertices(shapes: Shapes, ordinates: Indices, separator: str) -> pa.Array:
    numbers = _doubles(shapes, ranges(_positions(shapes), ordinates, 8))
    return join_groups(float_text(pa.array(numbers)), ordinates, separator)


def _nested(shapes: Shapes, runs: pa.Array, opening: str, closing: str) -> pa.Array:
    """Join the text of rings into polygons, and of parts into multi-geometries.

    The result has one text for each feature, or null if the feature has no vertices.
    """
    firsts = np.flatnonzero(shapes.role != HOLE)
    texts = join_groups(runs, np.diff(firsts, append=len(runs)), ",")
    texts = _enclosed(texts, shapes.role[firsts] == SHELL, opening, closing)
    texts = join_groups(texts, parts.part_counts(shapes), ",")
    texts = _enclosed(texts, shapes.types % 1000 >= parts.MULTIPOINT, opening, closing)
    return pc.if_else(parts.filled(shapes), texts, None)


def _enclosed(texts: pa.Array, where: Mask, opening: str, closing: str) -> pa.Array:
    return pc.if_else(where, concat(opening, texts, closing), texts) if where.any() else texts


def _members(shapes: Shapes, is_collection: Mask, spell: Callable[[Shapes], pa.Array]) -> pa.Array:
    """Return the text of each collection's members, joined by commas, or null if it has none."""
    rows = np.flatnonzero(is_collection)
    members, owners = shapely.get_parts(shapes.geometries(rows, "raise"), return_index=True)
    texts = spell(Shapes.of(members))
    counts = np.bincount(rows[owners[np.asarray(texts.is_valid())]], minlength=len(shapes))
    return pc.if_else(counts > 0, join_groups(texts.drop_null(), counts, ","), None)


def _names(types: Indices, spell: Callable[[str], str]) -> pa.Array:
    codes, index = np.unique(types, return_inverse=True)
    names = [spell(type_name(code)) if code else None for code in codes.tolist()]
    return pa.array(names, pa.string()).take(index)
