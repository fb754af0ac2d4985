"""Whether geometries are valid, and how to make valid those that are not."""

from dataclasses import dataclass

import numpy as np
import shapely

from spatial_assets.geo.geometry.arrays import MAJORITY, Bounds, Geometries, Mask, Points
from spatial_assets.geo.geometry.near_edges import MOST_VERTICES
from spatial_assets.geo.geometry.polygon_proofs import MOST_RINGS, doubtful_features, star_shaped
from spatial_assets.geo.geometry.rings import Rings
from spatial_assets.geo.geometry.wkb import LINE, POINT, SHELL, Shapes

# Plots and buildings with no more vertices than this are often star-shaped. On long outlines the
# test is wasted.
FEW_VERTICES = 20
STRAY_HOLE = "Hole lies outside shell"  # as GEOS says it


@dataclass(frozen=True)
class Flaw:
    """Why one row's geometry is invalid, and the x and y at which it fails."""

    row: int
    reason: str
    location: tuple[float, float]

    def __str__(self) -> str:
        return f"{self.reason} at {self.location[0]:.6f}, {self.location[1]:.6f}"


def invalid(shapes: Shapes, points: Points, run_bounds: Bounds) -> Mask:
    """Return which features are invalid. Their coordinates must be finite."""
    found = np.zeros(len(shapes), bool)
    doubtful = np.flatnonzero(~plainly_valid(shapes, points, run_bounds))
    if len(doubtful):
        found[doubtful] = ~shapely.is_valid(shapes.geometries(doubtful))
    return found


def plainly_valid(shapes: Shapes, points: Points, run_bounds: Bounds) -> Mask:
    """Return which features arithmetic proves valid, at a fraction of the cost of asking GEOS."""
    if (shapes.role == POINT).all():
        return np.ones(len(shapes), bool)

    west, south, east, north = run_bounds
    proved = (shapes.role == POINT) | ((shapes.role == LINE) & ((west < east) | (south < north)))
    rings = Rings(points, shapes.size, run_bounds, shapes.owner, shapes.role == SHELL)
    is_closed = (points.take(shapes.first, 1) == points.take(shapes.last, 1)).all(axis=0)
    is_ring = (shapes.role >= SHELL) & is_closed & (shapes.size >= 4)
    siblings = np.bincount(shapes.owner)[shapes.owner]

    lone = is_ring & rings.is_shell & (siblings == 1)
    if shapes.size[lone & (shapes.size <= FEW_VERTICES)].sum() > MAJORITY * points.shape[1]:
        proved |= lone & star_shaped(rings)

    vertices = np.bincount(shapes.owner, shapes.size)[shapes.owner]
    is_affordable = (siblings <= MOST_RINGS) & (vertices <= MOST_VERTICES)
    rest = ~shapes.features_with(~is_ring)[shapes.owner] & ~proved & is_affordable
    plain = ~shapes.features_with(~(proved | rest))
    if rest.any():
        plain[doubtful_features(rings, rest)] = False
    return plain


def flaws(shapes: Shapes) -> list[Flaw]:
    """Return why and where each feature fails. All the features must be known to be invalid."""
    starts = shapes.first_vertices(shapes.points())
    # GEOS gives no reason in two cases. It cannot parse an unclosed ring, and it sees a shape that
    # crossed itself only after the cut at 180 has left valid parts.
    unsaid = {None: "Unclosed ring or too few points", "Valid Geometry": "Self-intersection"}
    found = []
    for row, text in enumerate(shapely.is_valid_reason(shapes.geometries())):
        reason, _, place = unsaid.get(text, text).partition("[")
        x, y = map(float, place.rstrip("]").split()[:2]) if place else starts[:, row].tolist()
        found.append(Flaw(row, reason, (x, y)))
    return found


def parsed_for_repair(shapes: Shapes) -> Geometries:
    """Return the shapes as geometries, even those that GEOS would refuse to parse.

    Rings are closed. A ring or line with too few vertices has its last one repeated, so that a
    repair drops it as collapsed and keeps the rest of its feature.
    """
    geometries = shapes.geometries(on_invalid="fix")
    fewest = np.select([shapes.role >= SHELL, shapes.role == LINE], [4, 2], 1)
    is_short = (shapes.size < fewest) & shapely.is_missing(geometries)[shapes.owner]
    for row in np.unique(shapes.owner[is_short]):
        offset = shapes.offsets[row]
        wkb = bytearray(shapes.data[offset : shapes.offsets[row + 1]].tobytes())
        # From the last run back, so that the earlier runs keep their places.
        for run in np.flatnonzero(is_short & (shapes.owner == row))[::-1]:
            start, size, width = shapes.start[run] - offset, shapes.size[run], shapes.width[run]
            end = start + size * width
            wkb[end:end] = wkb[end - width : end] * int(fewest[run] - size)
            wkb[start - 4 : start] = int(fewest[run]).to_bytes(4, "little")
        geometries[row] = shapely.from_wkb(bytes(wkb), on_invalid="fix")
    return geometries


def made_valid(geometries: Geometries) -> Geometries:
    """Return each geometry made valid, or None where nothing of its own dimension is left."""
    result = shapely.make_valid(geometries, method="structure", keep_collapsed=False)
    lost = shapely.is_empty(result) | (
        shapely.get_dimensions(result) != shapely.get_dimensions(geometries)
    )
    result[lost | ~shapely.is_valid(result)] = None
    return np.asarray(result)
