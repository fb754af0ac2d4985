"""Whether geometries are valid, and how to make valid those that are not."""

from dataclasses import dataclass

import numpy as np
import shapely

from checks.geometry.arrays import Bounds, Geometries, Mask, Points
from checks.geometry.wkb import LINE, POINT, SHELL, Shapes

# An edge must turn by this much more than rounding could account for, or GEOS decides.
MARGIN = 1e-9
# Plots and buildings with no more are often star-shaped. On long outlines the test is wasted.
FEW_VERTICES = 64


@dataclass(frozen=True)
class Flaw:
    row: int
    reason: str
    location: tuple[float, float]

    def __str__(self) -> str:
        return f"{self.reason} at {self.location[0]:.6f}, {self.location[1]:.6f}"


def invalid(shapes: Shapes, points: Points, run_bounds: Bounds) -> Mask:
    """Which features are invalid. Their coordinates are finite."""
    found = np.zeros(len(shapes), bool)
    doubtful = np.flatnonzero(~plainly_valid(shapes, points, run_bounds))
    if len(doubtful):
        found[doubtful] = ~shapely.is_valid(shapes.geometries(doubtful))
    return found


def plainly_valid(shapes: Shapes, points: Points, run_bounds: Bounds) -> Mask:
    """Features that arithmetic proves valid, at a fifth of the cost of asking GEOS."""
    if (shapes.role == POINT).all():
        return np.ones(len(shapes), bool)
    west, south, east, north = run_bounds
    proved = (shapes.role == POINT) | ((shapes.role == LINE) & ((west < east) | (south < north)))
    alone = np.bincount(shapes.owner, minlength=len(shapes))[shapes.owner] == 1
    lone_shells = (shapes.role == SHELL) & alone & (shapes.size >= 4)
    if shapes.size[lone_shells & (shapes.size <= FEW_VERTICES)].sum() > points.shape[1] / 4:
        proved |= lone_shells & _star_shaped(shapes, points, run_bounds)
    return ~shapes.features_with(~proved)


def _star_shaped(shapes: Shapes, points: Points, run_bounds: Bounds) -> Mask:
    """Closed runs that go once round their centre, never turning back, so cannot self-intersect."""
    x, y = points - np.repeat((run_bounds[:2] + run_bounds[2:]) / 2, shapes.size, axis=1)
    first, last = shapes.first, shapes.last
    turn = np.zeros(len(x))
    np.multiply(x[:-1], y[1:], out=turn[:-1])
    turn[:-1] -= y[:-1] * x[1:]
    turn[last] = turn[first]  # the step to the next run is no edge
    below = y < 0
    rises = np.zeros(len(x), bool)
    np.greater(below[:-1], below[1:], out=rises[:-1])
    rises[last] = False
    margin = MARGIN * (run_bounds[2:] - run_bounds[:2]).prod(axis=0) + 1e-300
    turn *= np.repeat(np.sign(turn[first]), shapes.size)
    one_way = np.minimum.reduceat(turn, first) > margin
    once = np.add.reduceat(rises, first, dtype=np.int32) == 1
    closed = (points.take(first, axis=1) == points.take(last, axis=1)).all(axis=0)
    return np.asarray(one_way & once & closed)


def flaws(shapes: Shapes) -> list[Flaw]:
    """Why and where each of these invalid features fails."""
    starts = shapes.first_vertices(shapes.points())
    # GEOS cannot parse the first kind, and sees the second only after it was cut into valid parts.
    unsaid = {None: "Unclosed ring or too few points", "Valid Geometry": "Self-intersection"}
    found = []
    for row, text in enumerate(shapely.is_valid_reason(shapes.geometries())):
        reason, _, place = unsaid.get(text, text).partition("[")
        x, y = map(float, place.rstrip("]").split()[:2]) if place else starts[:, row].tolist()
        found.append(Flaw(row, reason, (x, y)))
    return found


def made_valid(geometries: Geometries) -> Geometries:
    """Valid geometries of the same dimension; None where nothing of that dimension is left."""
    result = shapely.make_valid(geometries, method="structure", keep_collapsed=False)
    lost = shapely.is_empty(result) | (
        shapely.get_dimensions(result) != shapely.get_dimensions(geometries)
    )
    result[lost | ~shapely.is_valid(result)] = None
    return np.asarray(result)
