"""A chunk's geometry in the CRS that it was delivered in, where adjacent features meet exactly."""

import numpy as np
import shapely

from spatial_assets.checks.core.survey import Flag
from spatial_assets.gate.handling import Handling
from spatial_assets.gate.reprojection import Reprojected, nulls
from spatial_assets.geo.geometry import validity
from spatial_assets.geo.geometry.arrays import Geometries
from spatial_assets.geo.geometry.wkb import Shapes


def sound_in_own_crs(
    delivered: Shapes, placed: Reprojected, handling: Handling, first_row: int
) -> Shapes:
    """Return the geometry as `in_own_crs` does, but null where a row is invalid or has no place.

    A delivery in WGS 84 gives its geometry as published.
    """
    if handling.interpretation is None or handling.interpretation.is_wgs84:
        shapes = placed.shapes
    else:
        shapes = in_own_crs(delivered, placed, handling, first_row)
    is_unsound = (placed.shapes.types == 0) | (placed.flags & np.uint16(Flag.INVALID) != 0)
    rows = np.flatnonzero(is_unsound & (shapes.types > 0))
    return shapes.replaced(rows, nulls(len(rows))) if len(rows) else shapes


def in_own_crs(
    delivered: Shapes, placed: Reprojected, handling: Handling, first_row: int
) -> Shapes:
    """Return a chunk's geometry in its delivered CRS, with any repairs.

    Rows keep their delivered numbers, apart from any swap of axes or wrap of longitudes, unless
    they had to be changed to be published. A row that was made valid is made valid here too. A row
    that was corrected, or redrawn in degrees, is projected back from its published geometry.
    """
    interpretation = handling.interpretation
    assert interpretation is not None
    shapes = delivered
    if interpretation.swap_axes or interpretation.wrap:
        shapes = shapes.moved(interpretation.oriented(shapes.points()))

    # In a CRS of degrees, rows with these flags were redrawn because their numbers alone do not
    # say where their edges run.
    redrawn = Flag.SPLIT | Flag.DENSIFIED if interpretation.is_geographic else Flag(0)
    from_published = placed.flags & np.uint16(redrawn) != 0
    for repair in handling.row_repairs:
        from_published[np.flatnonzero(repair.rows[first_row:][: len(shapes)])] = True

    was_made_valid = placed.flags & np.uint16(Flag.MADE_VALID) != 0
    if len(rows := np.flatnonzero(was_made_valid & ~from_published)):
        geometries = _valid(shapes.geometries(rows, on_invalid="fix"))
        from_published[rows[shapely.is_missing(geometries)]] = True
        shapes = shapes.replaced(rows, Shapes.of(geometries))

    if len(rows := np.flatnonzero(from_published)):
        published = placed.shapes.take(rows)
        geometries = published.moved(interpretation.from_lonlat(published.points())).geometries()
        shapes = shapes.replaced(rows, Shapes.of(_valid(geometries)))
    return shapes


def _valid(geometries: Geometries) -> Geometries:
    broken = ~shapely.is_valid(geometries)
    geometries[broken] = validity.made_valid(geometries[broken])
    return geometries
