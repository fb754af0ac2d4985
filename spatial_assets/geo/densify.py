"""Add vertices where an edge is straight in its own CRS or on the globe, but not in degrees."""

import numpy as np
from pyproj import Geod

from spatial_assets.geo.geometry.arrays import Floats, Indices, Points
from spatial_assets.geo.geometry.extent import EARTH_RADIUS_M, offsets_m
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import Interpretation

# An edge keeps its two vertices, as in any GIS, unless that misplaces it by more than a datum
# shift's own error. An edge that is densified follows its curve twenty times as closely.
TOLERANCE_M = 2.0
REFINEMENT = 20
# An edge of fewer degrees than this (2 km) strays by well under a metre.
SHORT_EDGE = 0.02
# A longer edge is always halved: it may bend both ways, and have its midpoint on the chord.
LONG_EDGE_M = 500_000.0
# Bounds the vertices added to an edge that never settles, such as one across a pole.
MOST_HALVINGS = 14


GEODS = {"spherical": Geod(a=EARTH_RADIUS_M, f=0), "geodesic": Geod(ellps="WGS84")}


def densified(
    shapes: Shapes, edges: Indices, fractions: Floats, points: Points, geod: Geod | None
) -> Shapes:
    """Return the shapes with the vertices added that `subdivisions` chose.

    `points` are the shapes' own vertices. With a `geod`, the new vertices lie on its geodesics, and
    otherwise on the straight edges.
    """
    shapes = shapes.subdivided(edges, fractions)
    if geod is None:
        return shapes
    vertices = shapes.points()
    vertices[:, edges + np.arange(len(edges)) + 1] = _along(points, edges, fractions, geod)
    return shapes.moved(vertices)


def _along(points: Points, edges: Indices, fractions: Floats, geod: Geod | None) -> Points:
    """Return the points at these fractions of the edges, on geodesics if there is a `geod`."""
    a, b = points[:, edges], points[:, edges + 1]
    if geod is None or not len(edges):
        return np.asarray(a * (1 - fractions) + b * fractions)
    # Always measure from the same end, so that neighbours get the same vertex on a shared edge.
    back = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] > b[1]))
    a, b, fractions = np.where(back, b, a), np.where(back, a, b), np.abs(back - fractions)
    lon, lat = a.tolist()
    bearing, _, length = geod.inv(lon, lat, *b.tolist())
    return np.array(geod.fwd(lon, lat, bearing, (length * fractions).tolist())[:2])


def subdivisions(
    shapes: Shapes,
    interpretation: Interpretation,
    points: Points,
    lonlat: Points,
    tolerance_m: float,
    geod: Geod | None,
) -> tuple[Indices, Floats]:
    """Return the edge of each vertex to add, and the fraction of the way along that edge.

    An edge is named by its first vertex. `points` are the vertices as delivered, and `lonlat` the
    same vertices in WGS 84. Neighbours get the same vertices on an edge that they share.
    """
    shortest = SHORT_EDGE * np.sqrt(tolerance_m / TOLERANCE_M)
    is_long = (np.abs(np.diff(lonlat[0])) > shortest) | (np.abs(np.diff(lonlat[1])) > shortest)
    is_long[shapes.last[:-1]] = False
    edges = np.flatnonzero(is_long)

    along, a, b = np.full(len(edges), 0.5), lonlat[:, edges], lonlat[:, edges + 1]
    found = [(edges[:0], along[:0])]
    for depth in range(MOST_HALVINGS):
        middle = interpretation.to_lonlat(_along(points, edges, along, geod))
        with np.errstate(invalid="ignore"):
            split = _strays(a, middle, b, tolerance_m / (REFINEMENT if depth else 1))
        edges, along = edges[split], along[split]
        a, middle, b = a[:, split], middle[:, split], b[:, split]
        if not len(edges):
            break
        found.append((edges, along))
        half = 0.5 ** (depth + 2)
        edges, along = np.tile(edges, 2), np.concatenate([along - half, along + half])
        a, b = np.hstack([a, middle]), np.hstack([middle, b])

    edges, along = (np.concatenate(values) for values in zip(*found, strict=True))
    order = np.lexsort([along, edges])
    return edges[order], along[order]


def _strays(a: Points, middle: Points, b: Points, tolerance_m: float) -> np.ndarray:
    """Return which edges have their true midpoint off the straight line in degrees.

    An edge longer than `LONG_EDGE_M` counts too.
    """
    to_a, to_b = offsets_m(middle, a), offsets_m(middle, b)
    length = np.hypot(*(to_b - to_a))
    aside = np.abs(to_a[0] * to_b[1] - to_a[1] * to_b[0]) > tolerance_m * length
    return np.asarray((aside | (length > LONG_EDGE_M)) & np.isfinite(middle).all(axis=0))
