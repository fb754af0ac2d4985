"""The closed rings of some polygons, as arrays, and which way an edge turns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from spatial_assets.geo.geometry.arrays import Bounds, Indices, Mask, Points
from spatial_assets.geo.geometry.runs import Runs

# A turn must exceed what rounding could account for by far, or it proves nothing.
MARGIN, TINY = 1e-9, 1e-300


@dataclass(frozen=True)
class Rings(Runs):
    """The rings of some polygons, end to end. An edge has the number of its first vertex.

    `points` has an entry for each vertex, and the other arrays have one for each ring.
    """

    points: Points
    size: Indices
    bounds: Bounds
    owner: Indices
    is_shell: Mask

    def deduplicated(self, wanted: Mask) -> Self:
        """Return only the `wanted` rings, without any vertex that repeats the one before it."""
        x, y = self.points
        is_repeat = np.append(False, (x[1:] == x[:-1]) & (y[1:] == y[:-1]))
        is_repeat[self.first] = False
        repeats = np.flatnonzero(is_repeat)
        if wanted.all() and not len(repeats):
            return self
        size = self.size - np.bincount(self.run_of(repeats), minlength=len(self.size))
        # A mask of the array's own shape copies whole stretches, and not number by number.
        kept = np.tile(np.repeat(wanted, self.size) & ~is_repeat, (2, 1))
        points, bounds = self.points[kept].reshape(2, -1), self.bounds[:, wanted]
        return type(self)(points, size[wanted], bounds, self.owner[wanted], self.is_shell[wanted])


def turns(u: Points, v: Points) -> NDArray[np.int8]:
    """Return the turn from each vector `u` to its `v`: 1 left, -1 right, 0 too slight to tell.

    >>> turns(np.array([[1.0, 1, 1], [0, 0, 0]]), np.array([[0.0, 0, 2], [1, -1, 0]])).tolist()
    [1, -1, 0]
    """
    left, right = u[0] * v[1], u[1] * v[0]
    doubt = MARGIN * (np.abs(left) + np.abs(right)) + TINY
    return np.asarray((left - right > doubt).view(np.int8) - (right - left > doubt).view(np.int8))
