"""Find the edges of one feature whose boxes meet, by a sweep over many features at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from checks.geometry.arrays import Indices, ranges
from checks.geometry.rings import TINY, Rings

# Whole arrays are compared until a smaller share of the edges than this reaches any further.
SPARSE_SHARE, MOST_PASSES = 0.1, 16
# A ring with more partners than this for each edge after that, such as a comb, is given up.
MOST_PARTNERS = 8
_END = 2**32 - 1


class NearEdges(NamedTuple):
    """Every such pair, but for those with consecutive numbers, which may be left out."""

    i: Indices
    j: Indices
    crowded: Indices
    """The rings that were given up."""


def near_edges(rings: Rings) -> NearEdges:
    (west, east), (south, north) = _spans(rings, 0), _spans(rings, 1)
    # Outlines run one way for a while, which makes the stable sort twice as fast as the other.
    order = np.argsort(west, kind="stable")[: -len(rings.size)]
    west, east, south, north = (each.take(order) for each in (west, east, south, north))
    edges, firsts, seconds = order.astype(np.uint32), [], []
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
    ring = rings.holding(order[wide])
    is_crowded = np.bincount(ring, partners, len(rings.size)) > MOST_PARTNERS * rings.size
    partners[is_crowded[ring]] = 0
    i, j = np.repeat(wide, partners), ranges(wide + gap + 1, partners)
    near = np.flatnonzero((south.take(j) <= north.take(i)) & (north.take(j) >= south.take(i)))
    i, j = np.concatenate([*firsts, i[near]]), np.concatenate([*seconds, j[near]])
    return NearEdges(order[i], order[j], np.flatnonzero(is_crowded))


def _spans(rings: Rings, axis: int) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Each edge's lower and upper end, as whole numbers on a line with the features side by side.

    Rounding keeps the order of numbers, so edges that overlap still do.
    """
    leading, room = rings.leading, (_END - 1) // rings.points.shape[1]
    low = np.minimum.reduceat(rings.bounds[axis], leading)
    length = np.maximum.reduceat(rings.bounds[axis + 2], leading) - low
    size = np.add.reduceat(rings.size, leading)
    along = rings.points[axis] - np.repeat(low, size)
    along *= np.repeat((size * room - 2) / (length + np.sqrt(TINY)), size)
    ends = along.astype(np.uint32)
    ends += np.repeat((rings.first[leading] * room).astype(np.uint32), size)
    following = np.roll(ends, -1)
    lower = np.minimum(ends, following)
    lower[rings.last] = _END  # no edge begins there, so these sort last
    return lower, np.maximum(ends, following)
