"""Restore the delivered coordinates of shapes that a function only projected back to their CRS.

A function is given its inputs in EPSG:4326. Projecting them back rounds each vertex, so that it
misses the edge of the feature beside it. Where the areas of two datum shifts meet, it may miss by
hundreds of metres.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from spatial_assets.checks.core.declaration import same_crs
from spatial_assets.geo.geometry.arrays import Bounds, Indices
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import WGS84, Interpretation, transformer
from spatial_assets.geo.proj.shifts import transform
from spatial_assets.resources.formats.artifacts.delivered import Delivered
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.core.plain_shapes import plain_shapes
from spatial_assets.resources.formats.geoparquet import geoparquet

# A shape that differs by more than this has been edited. More is allowed if there are heights,
# since geopandas hands them to PROJ, and they change a datum shift.
SAME_M, SAME_WITH_HEIGHTS_M = 1e-6, 0.01


def without_round_trip(
    wkb: pa.Array, crs: str, given: Path, delivered: Callable[[], Delivered | None]
) -> pa.Array:
    """Return a result's WKB, with the delivered geometry in each row that was only projected back.

    Args:
        wkb: The geometry that the function returned.
        crs: The CRS of that geometry. Nothing is restored unless the input was delivered in it.
        given: The artifact of one of the function's inputs.
        delivered: A function that reads that input as it was delivered. It is called only if
            some row was projected back.
    """
    result = plain_shapes(wkb)[0]
    rows, origins = _projected_back(result, crs, given)
    source = delivered() if len(rows) else None
    if source is None or not same_crs(source.crs, crs):
        return wkb
    return result.replaced(rows, source.take(origins)).column()


def _projected_back(result: Shapes, crs: str, given: Path) -> tuple[Indices, Indices]:
    """Return the result's rows that equal an input row taken to `crs`, and those input rows."""
    from scipy.spatial import KDTree

    has_heights = (result.types // 1000 % 2).any()
    same = (SAME_WITH_HEIGHTS_M if has_heights else SAME_M) / Interpretation(crs).unit_m
    boxes, origins, first_row = _boxes(result).T, np.full(len(result), -1), 0
    ours = KDTree(boxes)

    with geoparquet.read(given, columns=()) as features:
        for shapes in (Shapes.scan(batch[GEOMETRY]) for batch in features.batches):
            back = shapes.moved(transform(transformer(WGS84, crs), shapes.points()))
            near = ours.sparse_distance_matrix(KDTree(_boxes(back).T), same, np.inf, "ndarray")
            rows, twins = near["i"], near["j"]
            pairs = result.geometries(rows), back.geometries(twins)
            is_same = shapely.equals_exact(*pairs, same) & (result.types[rows] == back.types[twins])
            if has_heights:
                is_same[is_same] = [*map(_have_same_heights, *(each[is_same] for each in pairs))]
            origins[rows[is_same]] = first_row + twins[is_same]
            first_row += len(shapes)
    rows = np.flatnonzero(origins >= 0)
    return rows, origins[rows]


def _have_same_heights(a: shapely.Geometry, b: shapely.Geometry) -> bool:
    ours, theirs = (shapely.get_coordinates(each, include_z=True)[:, 2] for each in (a, b))
    return bool(np.allclose(ours, theirs, rtol=0, atol=SAME_M, equal_nan=True))


def _boxes(shapes: Shapes) -> Bounds:
    """Return each row's box. A row that has none gets a made-up box, far from all the others."""
    bounds = np.full((4, len(shapes)), np.nan)
    if len(shapes.owner):
        bounds = shapes.bounds()
    return np.where(np.isfinite(bounds), bounds, 1e12 + np.arange(len(shapes)))
