"""The nearest shape that a tile can hold, for a feature that tiles would lose."""

import numpy as np
import shapely

from spatial_assets.geo.geometry.wkb import LINE, POINT, Shapes
from spatial_assets.resources.formats.pmtiles import mercator


def stand_ins(shapes: Shapes, zoom: int) -> Shapes:
    """Return a shape for each feature that tiles of this zoom will not lose.

    Each has its feature's dimension and is brought within the map's edge. Lines and polygons are
    widened by a tile unit.
    """
    unit = mercator.unit(zoom)
    places = np.clip(mercator.to_square(shapes.points()), 2 * unit, 1 - 2 * unit)
    runs = np.split(places.T, shapes.first[1:])
    step = np.array([unit, 0])

    geometries = np.full(len(shapes), None)
    for own in np.split(np.arange(len(runs)), shapes.leading[1:]):
        role = shapes.role[own].max()
        if role == POINT:
            shape = shapely.multipoints([runs[run][0] for run in own])
        elif role == LINE:
            shape = shapely.MultiLineString(
                [[runs[run][0] - step, *runs[run], runs[run][-1] + step] for run in own]
            )
        else:  # the polygon has no inside to speak of, so its outline serves
            outline = shapely.MultiLineString([[runs[run][0], *runs[run]] for run in own])
            shape = shapely.buffer(outline, unit, quad_segs=2)
        geometries[shapes.owner[own[0]]] = shape

    result = Shapes.of(geometries)
    return result.moved(mercator.from_square(result.points()))
