"""Two ways to prove polygons valid by arithmetic. Neither can show that a polygon is invalid."""

import numpy as np

from spatial_assets.geo.geometry.arrays import Indices, Mask, ranges
from spatial_assets.geo.geometry.near_edges import near_edges
from spatial_assets.geo.geometry.rings import MARGIN, TINY, Rings, turns

# Each ring of a feature is compared with each other, so GEOS is quicker where there are more.
MOST_RINGS = 8


def star_shaped(rings: Rings) -> Mask:
    """Return which rings go once round their centre and never turn back.

    Such a ring cannot cross itself.
    """
    first, last, bounds = rings.first, rings.last, rings.bounds
    x, y = rings.points - np.repeat((bounds[:2] + bounds[2:]) / 2, rings.size, axis=1)
    turn = np.zeros(len(x))
    np.multiply(x[:-1], y[1:], out=turn[:-1])
    turn[:-1] -= y[:-1] * x[1:]
    turn[last] = turn[first]  # the step to the next ring is no edge

    below = y < 0
    rises = np.zeros(len(x), bool)
    np.greater(below[:-1], below[1:], out=rises[:-1])
    rises[last] = False

    margin = MARGIN * (bounds[2:] - bounds[:2]).prod(axis=0) + TINY
    turn *= np.repeat(np.sign(turn[first]), rings.size)
    one_way = np.minimum.reduceat(turn, first) > margin
    once = np.add.reduceat(rises, first, dtype=np.int32) == 1
    return np.asarray(one_way & once)


def doubtful_features(rings: Rings, wanted: Mask) -> Indices:
    """Return the features of the `wanted` rings that cannot be proved valid, perhaps repeated.

    In all the other features, edges meet only end to end, and the only ring that lies within
    another is a hole within its own shell.
    """
    rings = rings.deduplicated(wanted)
    i, j, crowded = near_edges(rings)
    doubtful = np.flatnonzero(rings.size < 4), crowded, _spiked(rings), _meeting(rings, i, j)
    return rings.owner.take(np.concatenate([*doubtful, _misplaced(rings)]))


def _spiked(rings: Rings) -> Indices:
    """Return the rings in which an edge may run back along the edge before it."""
    steps = np.empty_like(rings.points)
    np.subtract(rings.points[:, 1:], rings.points[:, :-1], out=steps[:, :-1])
    steps[:, rings.last] = steps[:, rings.first]  # a ring's first edge follows its last
    dx, dy = steps
    is_sharp = np.append(dx[:-1] * dx[1:] + dy[:-1] * dy[1:] <= 0, False)
    is_sharp[rings.last] = False
    sharp = np.flatnonzero(is_sharp)
    return rings.run_of(sharp[turns(steps.take(sharp, 1), steps.take(sharp + 1, 1)) == 0])


def _meeting(rings: Rings, i: Indices, j: Indices) -> Indices:
    """Return the rings in which edges `i` and `j` may meet, although they are not neighbours."""
    i, j = np.minimum(i, j), np.maximum(i, j)
    ring = rings.run_of(i)
    are_neighbours = (j == i + 1) | ((i == rings.first[ring]) & (j == rings.last[ring] - 1))
    i, j, ring = (each[~are_neighbours] for each in (i, j, ring))
    a, b, c, d = (rings.points.take(vertices, 1) for vertices in (i, i + 1, j, j + 1))
    are_apart = turns(b - a, c - a) * turns(b - a, d - a) > 0
    are_apart |= turns(d - c, a - c) * turns(d - c, b - c) > 0
    return np.asarray(ring[~are_apart])


def _misplaced(rings: Rings) -> Indices:
    """Return the holes that may be outside their shell, and the rings that may be in any other.

    Where no edges meet, one vertex shows on which side a whole ring lies.
    """
    numbers, counts = np.arange(len(rings.size)), np.diff(rings.leading, append=len(rings.size))
    siblings = np.repeat(counts, counts)
    inner, outer = np.repeat(numbers, siblings), ranges(np.repeat(rings.leading, counts), siblings)
    ours, theirs = rings.bounds[:, inner], rings.bounds[:, outer]
    may_hold = ((theirs[:2] <= ours[:2]) & (ours[2:] <= theirs[2:])).all(axis=0) & (inner != outer)
    inner, outer = inner[may_hold], outer[may_hold]
    is_inside, is_sure = _within(rings, rings.first[inner], outer)

    own_shell = np.maximum.accumulate(np.where(rings.is_shell, numbers, 0))
    is_own = outer == own_shell[inner]
    is_placed = rings.is_shell.copy()
    is_placed[inner[is_inside & is_own]] = True
    is_placed[inner[~is_sure | (is_inside & ~is_own)]] = False
    return np.flatnonzero(~is_placed)


def _within(rings: Rings, vertices: Indices, outer: Indices) -> tuple[Mask, Mask]:
    """Return whether each vertex is inside its `outer` ring, and whether that answer is sure.

    It counts the edges that pass to the east of the vertex.
    """
    y, counts = rings.points[1], rings.size[outer] - 1
    edges, pair = ranges(rings.first[outer], counts), np.repeat(np.arange(len(outer)), counts)
    level = np.repeat(y[vertices], counts)
    ends_above = y.take(edges + 1) > level
    across = np.flatnonzero((y.take(edges) > level) != ends_above)
    edges, pair = edges[across], pair[across]
    a, b, vertex = (rings.points.take(each, 1) for each in (edges, edges + 1, vertices[pair]))
    side = turns(b - a, vertex - a)
    crossings = np.bincount(pair[(side > 0) == ends_above[across]], minlength=len(outer))
    return crossings % 2 == 1, np.bincount(pair[side == 0], minlength=len(outer)) == 0
