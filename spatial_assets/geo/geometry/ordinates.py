"""Build geometries from vertices with Z and M, which shapely's constructors do not take."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from spatial_assets.geo.geometry.arrays import Floats
from spatial_assets.geo.geometry.wkb_encoding import LINE, POLYGON, encode

Geometry = Any


def vertices(geometry: Geometry, like: Geometry) -> Floats:
    """Return an array with one row per vertex, and a column for each ordinate that `like` has."""
    return np.asarray(shapely.get_coordinates(geometry, include_z=like.has_z, include_m=like.has_m))


def _build(kind: int, paths: Sequence[Floats], like: Geometry) -> Geometry:
    extras = "z" * like.has_z + "m" * like.has_m
    return shapely.from_wkb(encode(kind, [path.astype("<f8").tobytes() for path in paths], extras))


def line(rows: Floats, like: Geometry) -> Geometry:
    """Return a line through the vertices, which have the same ordinates as `like`."""
    return _build(LINE, [rows], like)


def polygon(rings: Sequence[Floats], like: Geometry) -> Geometry:
    """Return a polygon of the rings, whose vertices have the same ordinates as `like`."""
    return _build(POLYGON, rings, like)


def simple_parts(geometry: Geometry) -> list[Geometry]:
    """Return the points, lines and polygons in a geometry, at any depth, except empty ones."""
    if not hasattr(geometry, "geoms"):
        return [] if geometry.is_empty else [geometry]
    return [simple for part in geometry.geoms for simple in simple_parts(part)]


def collected(parts: Sequence[Geometry], like: Geometry) -> Geometry:
    """Return the parts as one geometry of the same family as `like`.

    A single part stays single, unless `like` is a multi-geometry or a collection.
    """
    if like.geom_type == "GeometryCollection":
        return shapely.geometrycollections(parts)
    if len(parts) == 1 and not hasattr(like, "geoms"):
        return parts[0]
    gather = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)
    return gather[shapely.get_dimensions(like)](parts)


def refilled(geometry: Geometry, original: Geometry) -> Geometry:
    """Return the geometry with any Z or M that GEOS lost in an overlay filled in.

    Each value is taken from the nearest vertex of the `original`.
    """
    if (
        geometry is None
        or not (original.has_z or original.has_m)
        or np.isfinite(vertices(geometry, original)).all()
    ):
        return geometry
    from scipy.spatial import KDTree

    known = vertices(original, original)
    tree = KDTree(known[:, :2])

    def filled(run: Geometry) -> Floats:
        rows = vertices(run, original)
        return np.where(np.isnan(rows), known[tree.query(rows[:, :2])[1]], rows)

    def rebuilt(part: Geometry) -> Geometry:
        if part.geom_type == "Polygon":
            return polygon([filled(ring) for ring in shapely.get_rings(part)], original)
        return part if part.geom_type == "Point" else line(filled(part), original)

    return collected([rebuilt(part) for part in simple_parts(geometry)], geometry)
