"""Ask GEOS for the edges that spoil a coverage, in a time that grows with the number of polygons.

For each polygon, GEOS reads all the polygons around it whole. That is quadratic where one road
touches every block, and where there are many copies of one shape.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from spatial_assets.geo.geometry.arrays import Floats, Geometries, Indices

# GEOS would spend about a second on reading a polygon whose vertices times neighbours exceed this.
HUB_WORK = 10**7
# Where there is such a polygon, GEOS is given the layer in cells of about this many rings.
CELL_RINGS = 128


def invalid_edges(geometries: Geometries, gap_width: float) -> Geometries:
    """Return for each polygon the edges that overlap a neighbour, or leave too narrow a gap."""
    # Two copies of a shape show all that more copies would.
    _, firsts, shape = np.unique(shapely.to_wkb(geometries), return_index=True, return_inverse=True)
    distinct = geometries[firsts]
    with_twins = np.concatenate([distinct, distinct[np.bincount(shape) > 1]])
    if _has_hub(with_twins):
        return _cell_by_cell(with_twins, gap_width)[shape]
    return np.asarray(shapely.coverage_invalid_edges(with_twins, gap_width=gap_width)[shape])


def grown_boxes(geometries: Geometries, margin: float) -> Geometries:
    """Return each geometry's bounding box, with a margin all round."""
    bounds = shapely.bounds(geometries) + margin * np.array([-1, -1, 1, 1])
    return np.asarray(shapely.box(*bounds.T))


def near_rings(polygon: Any, others: Geometries) -> Iterator[Any]:
    """Yield the polygon once for each of the others, with only the rings that come near it."""
    rings, part_of = shapely.get_rings(shapely.get_parts(polygon), return_index=True)
    tree = shapely.STRtree(rings)
    for other in others:
        near = np.sort(tree.query(other))
        parts = np.unique(part_of[near], return_inverse=True)[1]
        trimmed = shapely.polygons(rings[near], indices=parts) if len(near) else ()
        yield shapely.MultiPolygon([*trimmed])


def _has_hub(geometries: Geometries) -> bool:
    """Whether some polygon, such as a road, is both detailed and beside very many others."""
    sizes = shapely.get_num_coordinates(geometries).astype(np.int64)
    large = np.flatnonzero(sizes * len(geometries) > HUB_WORK)
    if not len(large):
        return False
    neighbours = np.bincount(shapely.STRtree(geometries).query(geometries[large])[0])
    return bool((sizes[large] * neighbours > HUB_WORK).any())


def _cell_by_cell(geometries: Geometries, gap_width: float) -> Geometries:
    """Return each polygon's invalid edges, found in cells that together cover all the polygons.

    In a cell, a polygon has only the rings that come near the cell. Those rings are all that can
    match or spoil a segment in the cell, so only segments in the cell are taken from its result.
    """
    parts, owners = shapely.get_parts(geometries, return_index=True)
    rings, part_of = shapely.get_rings(parts, return_index=True)
    tree, found = shapely.STRtree(rings), []
    for cell in _cells(shapely.bounds(rings)):
        near = np.sort(tree.query(grown_boxes(shapely.box(*cell[:, None]), gap_width)[0]))
        kept_parts, part_numbers = np.unique(part_of[near], return_inverse=True)
        present, owner_numbers = np.unique(owners[kept_parts], return_inverse=True)
        if len(present) > 1:
            trimmed = shapely.polygons(rings[near], indices=part_numbers)
            polygons = shapely.multipolygons(trimmed, indices=owner_numbers)
            lines = shapely.coverage_invalid_edges(polygons, gap_width=gap_width)
            found.append(_segments_in(cell, lines, present))

    edges = np.full(len(geometries), shapely.LineString())
    if len(segments := np.unique(np.vstack([np.empty((0, 5)), *found]), axis=0)):
        lines = shapely.linestrings(segments[:, 1:].reshape(-1, 2, 2))
        shapely.multilinestrings(lines, indices=segments[:, 0].astype(np.int64), out=edges)
    return edges


def _cells(bounds: Floats) -> Iterator[Floats]:
    """Yield boxes that tile the extent of these bounds, each with about `CELL_RINGS` centres."""
    x, y = ((bounds[:, :2] + bounds[:, 2:]) / 2).T
    shares = np.linspace(0, 1, math.ceil(math.sqrt(len(x) / CELL_RINGS)) + 1)[1:-1]
    (west, south), (east, north) = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    for left, right in pairwise([west, *np.quantile(x, shares), east]):
        in_strip = y[(x >= left) & (x <= right)]
        cuts = np.quantile(in_strip, shares) if len(in_strip) else []
        for bottom, top in pairwise([south, *cuts, north]):
            yield np.array([left, bottom, right, top])


def _segments_in(cell: Floats, lines: Geometries, owners: Indices) -> Floats:
    """Return the segments whose bounds meet a cell, each as its owner, its start and its end."""
    parts, line_of = shapely.get_parts(lines, return_index=True)
    points, part_of = shapely.get_coordinates(parts, return_index=True)
    starts, ends = points[:-1], points[1:]
    meets = (np.minimum(starts, ends) <= cell[2:]) & (np.maximum(starts, ends) >= cell[:2])
    is_kept = meets.all(axis=1) & (part_of[:-1] == part_of[1:])
    return np.asarray(np.column_stack([owners[line_of[part_of[:-1]]], starts, ends])[is_kept])
