"""Find the edges of one feature whose boxes meet, by a sweep over many features at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spatial_assets.geo.geometry.arrays import Floats, Indices, ranges
from spatial_assets.geo.geometry.rings import TINY, Rings

# Whole arrays are compared until a smaller share of the edges than this reaches any further.
SPARSE_SHARE, MOST_PASSES = 0.08, 32
# If more pairs than this remain for each edge, as in a comb, the rings with most are given up.
MOST_PARTNERS = 8
MOST_VERTICES = 2**15
"""The most vertices that a feature may have, so that 16 bits tell its edges apart."""
_END = 2**32 - 1


class NearEdges(NamedTuple):
    """The pairs of edges, `i` and `j`, that belong to one feature and whose boxes meet.

    Pairs with consecutive numbers may be left out.
    """

    i: Indices
    j: Indices
    crowded: Indices
    """The rings that had too many pairs, and whose pairs are therefore not all listed."""


def near_edges(rings: Rings) -> NearEdges:
    """Return the pairs of edges within each feature whose boxes meet."""
    west, east, south, north = _spans(rings)
    # Outlines run one way for a while, which makes the stable sort twice as fast as the default.
    order = np.argsort(west, kind="stable")[: rings.points.shape[1] - len(rings.size)]
    west, east, south, north = (each.take(order) for each in (west, east, south, north))

    edges, firsts, seconds = order.astype(np.uint16), [], []
    for gap in range(1, MOST_PASSES + 1):
        reaches = west[gap:] <= east[:-gap]
        meet = reaches & (south[gap:] <= north[:-gap]) & (north[gap:] >= south[:-gap])
        meet &= edges[gap:] - edges[:-gap] + 1 > 2  # unsigned, so over 1 apart either way
        firsts.append(np.flatnonzero(meet))
        seconds.append(firsts[-1] + gap)
        if np.count_nonzero(reaches) <= SPARSE_SHARE * len(edges):
            break

    wide = np.flatnonzero(reaches)
    partners = np.searchsorted(west, east[wide], side="right") - wide - gap - 1
    crowded = wide[:0]
    if partners.sum() > MOST_PARTNERS * len(order):
        crowded = rings.run_of(order[wide[partners > MOST_PARTNERS]])
        partners[partners > MOST_PARTNERS] = 0

    i, j = np.repeat(wide, partners), ranges(wide + gap + 1, partners)
    near = np.flatnonzero((south.take(j) <= north.take(i)) & (north.take(j) >= south.take(i)))
    i, j = np.concatenate([*firsts, i[near]]), np.concatenate([*seconds, j[near]])
    return NearEdges(order[i], order[j], crowded)


def _spans(rings: Rings) -> tuple[NDArray[Any], ...]:
    """Return the west, east, south and north of each edge's box, in whole numbers.

    The features are laid side by side from west to east. Rounding keeps the order of numbers, so
    boxes that meet still do.
    """
    leading, room = rings.leading, (_END - 1) // rings.points.shape[1]
    size = np.add.reduceat(rings.size, leading)
    low = np.minimum.reduceat(rings.bounds[:2], leading, axis=1)
    sides = np.maximum.reduceat(rings.bounds[2:], leading, axis=1) - low + np.sqrt(TINY)

    def scaled(axis: int, length: Indices | int) -> Floats:
        values = rings.points[axis] - np.repeat(low[axis], size)
        values *= np.repeat(length / sides[axis], size)
        return np.asarray(values)

    x, y = scaled(0, size * room - 2).astype(np.uint32), scaled(1, 2**16 - 2).astype(np.uint16)
    x += np.repeat((rings.first[leading] * room).astype(np.uint32), size)
    west = np.minimum(x[:-1], x[1:])
    west[rings.last[:-1]] = _END  # no edge begins there, so these sort last
    return west, np.maximum(x[:-1], x[1:]), np.minimum(y[:-1], y[1:]), np.maximum(y[:-1], y[1:])
