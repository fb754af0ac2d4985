"""What a WKB column's parts and rings are like, where a format has its own rule for them."""

import numpy as np
import shapely
from numpy.lib.stride_tricks import sliding_window_view

from spatial_assets.geo.geometry.arrays import Indices, Mask
from spatial_assets.geo.geometry.wkb import HOLE, SHELL, Shapes
from spatial_assets.resources.formats.writing.notes import Note

MULTIPOINT, MULTILINE, MULTIPOLYGON, COLLECTION = 4, 5, 6, 7


def filled(shapes: Shapes) -> Mask:
    """Return which features are neither null nor empty."""
    return shapes.features_with(shapes.leading)


def part_counts(shapes: Shapes) -> Indices:
    """Return how many points, lines and polygons each feature has, not counting empty ones."""
    return np.bincount(shapes.owner[shapes.role != HOLE], minlength=len(shapes))


def note_empty_features(shapes: Shapes, note: Note) -> None:
    """Note that empty geometries are written as null, if there are any."""
    if ((shapes.types > 0) & ~filled(shapes)).any():
        note("Empty geometries are null")


def note_empty_parts(shapes: Shapes, note: Note) -> None:
    """Note that empty parts of multi-geometries and collections are left out, if there are any."""
    rows = np.flatnonzero(shapes.types % 1000 >= MULTIPOINT)
    if len(rows):
        members = sliding_window_view(shapes.data, 4)[shapes.offsets[rows] + 5].view("<u4").ravel()
        if (members > part_counts(shapes)[rows]).any():
            note("Empty parts of geometries are left out")


def left_handed(shapes: Shapes) -> Mask:
    """Return which runs of vertices are clockwise shells or counter-clockwise holes."""
    is_ring = shapes.role >= SHELL
    found = np.zeros(len(is_ring), bool)
    if is_ring.any():
        sizes = shapes.size[is_ring]
        points = shapes.points()[:, np.repeat(is_ring, shapes.size)]
        rings = shapely.linestrings(points.T, indices=np.repeat(np.arange(len(sizes)), sizes))
        found[is_ring] = shapely.is_ccw(rings) == (shapes.role[is_ring] == HOLE)
    return found
