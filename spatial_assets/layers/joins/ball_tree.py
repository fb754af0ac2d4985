"""Quadtrees of balls on the ellipsoid, and the search of two of them for the nearest chords.

Radii are along the ground, so the triangle inequality bounds the geodesic between anything in two
balls, however far apart they are. A tree of straight lines would be kilometres out across an ocean.
"""

from collections.abc import Iterator

import numpy as np

from spatial_assets.geo.geodesy import from_space, geodesics_m, norms, to_ground
from spatial_assets.geo.geometry.arrays import Floats, Indices, Mask, Points, ranges
from spatial_assets.geo.geometry.extent import EARTH_RADIUS_M
from spatial_assets.layers.joins.chords import Chords

# At most this many pairs of balls are compared at once, so that they stay in the processor's cache.
MOST_PAIRS = 16_000
# This margin covers rounding, and a chord's depth below the ground.
SLACK_M = 0.1
# A geodesic is slow to find, so the straight line between two balls serves in its place while the
# possible error is under this share of their radii.
TOLERATED_DOUBT = 0.25
# A search that starts with a bound from this many guesses takes half the time.
GUESSES = 6
# The owner of a node whose chords belong to several rows. It is not -1, which `contenders` takes
# to mean that there is no owner to pass over.
SEVERAL_OWNERS = -2


class BallTree:
    """A tree of balls round chords, in which each node has a `centre`, `radius` and `owner`.

    Node `i` is chord `i`, and each node after the chords encloses its children. An owner is the row
    that a chord belongs to.
    """

    def __init__(self, chords: Chords, *, per_owner: bool) -> None:
        """Build a tree with one root, or with `per_owner` a tree for each owner."""
        self.chords = chords
        count = self._size = len(chords)
        self.centre, self.radius = np.empty((2 * count, 3)), np.empty(2 * count)
        self.owner = np.empty(2 * count, np.int32)
        # The children of a node are `_children[_first[node]:_first[node + 1]]`.
        self._first = np.zeros(2 * count + 1, np.int32)
        self._children = np.empty(2 * count, np.int32)

        centres = self.centre[:count] = to_ground(chords.middles)
        reach = np.maximum(norms(chords.start - centres), norms(chords.end - centres))
        self.radius[:count], self.owner[:count] = reach + _most_excess_m(reach), chords.owner

        # From the bottom up: nodes that share a cell get a parent, and then the cells double.
        cell = _z_order(from_space(centres))
        group = chords.owner if per_owner else np.zeros(count, np.int8)
        tops = np.lexsort([cell, group])
        cell, group = cell[tops], group[tops]
        # One landmark is kept for each stretch of chords with the same owner, so that guesses
        # reach past a row's own chords.
        new_owner = np.diff(chords.owner[tops], prepend=-1) != 0
        self._landmarks, self._landmark_cells = tops[new_owner], cell[new_owner]
        while (together := group[1:] == group[:-1]).any():
            starts = np.flatnonzero(np.append(True, ~together | (cell[1:] != cell[:-1])))
            counts = np.diff(starts, append=len(tops))
            shared = counts > 1
            children = tops[ranges(starts[shared], counts[shared])]
            tops, cell, group = tops[starts], cell[starts] >> 2, group[starts]
            tops[shared] = self._enclose(children, counts[shared])
        self.roots = tops

    def _enclose(self, children: Indices, counts: Indices) -> Indices:
        """Add and return a node round each group of children. `counts` are the groups' sizes."""
        nodes, starts = self._size + np.arange(len(counts)), np.cumsum(counts) - counts
        used = self._first[self._size]
        self._children[used : used + len(children)] = children
        self._first[nodes + 1] = used + starts + counts
        self._size += len(nodes)

        centres, radii, owners = self.centre[children], self.radius[children], self.owner[children]
        low = np.minimum.reduceat(centres - radii[:, None], starts)
        high = np.maximum.reduceat(centres + radii[:, None], starts)
        middles = self.centre[nodes] = to_ground((low + high) / 2)
        apart = norms(centres - np.repeat(middles, counts, axis=0))
        self.radius[nodes] = np.maximum.reduceat(apart + _most_excess_m(apart) + radii, starts)
        first, last = np.minimum.reduceat(owners, starts), np.maximum.reduceat(owners, starts)
        self.owner[nodes] = np.where(first == last, first, SEVERAL_OWNERS)
        return nodes

    def guesses(self, places: Floats) -> Iterator[Indices]:
        """Yield `GUESSES` arrays, each with a chord that is likely to be near each place.

        It is only for a tree with one root. The places are Earth-centred.
        """
        at = np.searchsorted(self._landmark_cells, _z_order(from_space(places)))
        for step in range(-GUESSES // 2, GUESSES // 2):
            yield self._landmarks.take(at + step, mode="clip")

    def is_chord(self, nodes: Indices) -> Mask:
        """Return which of the nodes are chords, and so have no children."""
        return nodes < len(self.chords)

    def opened(self, nodes: Indices, fellows: Indices) -> tuple[Indices, Indices]:
        """Return the nodes' children, and beside each child its parent's entry in `fellows`."""
        first = self._first[nodes]
        counts = (self._first[nodes + 1] - first).astype(np.int64)
        children = self._children[ranges(first.astype(np.int64), counts)]
        return children.astype(np.int64), np.repeat(fellows, counts)


def contenders(
    left: BallTree, right: BallTree, own: Indices, bound_m: Floats
) -> Iterator[tuple[Indices, Indices]]:
    """Yield pairs of left and right chords, among which is the closest pair for each left owner.

    Args:
        left: A tree with a root for each owner.
        right: A tree with one root.
        own: For each left owner, a right owner to pass over, or -1 for none.
        bound_m: For each left owner, the distance beyond which nothing is wanted. The search
            lowers it in place.
    """

    def compare(i: Indices, j: Indices) -> Mask:
        """Lower the bounds by these pairs of nodes, and return which may hold a closest pair."""
        rows, radii = left.owner[i], left.radius[i] + right.radius[j]
        least, most = _limits_m(left.centre.take(i, axis=0), right.centre.take(j, axis=0), radii)
        other: Mask = right.owner[j] != own[rows]
        np.minimum.at(bound_m, rows, np.where(other, most, np.inf))
        return other & (least <= bound_m[rows] + SLACK_M)

    if not len(right.roots):
        return
    for guess in right.guesses(left.centre[left.roots]):
        compare(left.roots, guess)

    pending = [(left.roots, np.repeat(right.roots, len(left.roots)))]
    while pending:
        i, j = pending.pop()
        if len(i) > MOST_PAIRS:
            half = len(i) // 2
            pending += [(i[half:], j[half:]), (i[:half], j[:half])]
            continue
        close = np.flatnonzero(compare(i, j))
        i, j = i[close], j[close]
        left_done, right_done = left.is_chord(i), right.is_chord(j)
        if (found := left_done & right_done).any():
            yield i[found], j[found]
        if not found.all():  # open the larger ball of each pair
            on_left = ~left_done & (right_done | (left.radius[i] > right.radius[j]))
            on_right = ~found & ~on_left
            new_i, same_j = left.opened(i[on_left], j[on_left])
            new_j, same_i = right.opened(j[on_right], i[on_right])
            pending.append((np.concatenate([new_i, same_i]), np.concatenate([same_j, new_j])))


def _limits_m(here: Floats, there: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """Return the least and the greatest distance from a point in one ball to one in the other.

    `here` and `there` are the balls' centres, and `radii` is the sum of their radii.
    """
    apart = norms(here - there)
    doubt = _most_excess_m(apart)
    far = np.flatnonzero(doubt > TOLERATED_DOUBT * radii + SLACK_M)
    apart[far], doubt[far] = geodesics_m(from_space(here[far]), from_space(there[far])), 0
    return apart - radii, apart + doubt + radii


def _most_excess_m(chords_m: Floats) -> Floats:
    """Return a bound on how much longer a geodesic is than its chord.

    For a chord c and the Earth's radius R, the excess is c³/24R² if c is short, and c³/7R² at most.
    """
    return chords_m * chords_m * chords_m / (6 * EARTH_RADIUS_M**2)


def _z_order(points: Points) -> Indices:
    """Return the number of each point's cell, 2 cm across, in a quadtree over the globe.

    Dropping the last two bits of a cell's number gives the number of its parent.
    """
    bits = ((points + 180) / 361 * 2**31).astype(np.int64)
    for shift in (16, 8, 4, 2, 1):  # moves bit n to bit 2n
        bits = (bits | bits << shift) & (2**64 - 1) // (2**shift + 1)
    return np.asarray(bits[0] << 1 | bits[1])
