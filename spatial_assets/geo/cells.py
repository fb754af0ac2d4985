"""A grid of half-metre cells, by which a row is found again in the same place."""

from itertools import product

import numpy as np

from spatial_assets.geo.footprint import STEPS_PER_DEGREE, Marks
from spatial_assets.geo.geometry.arrays import Bounds, Indices, Keys

# A place matches the cells around it too, so rounding to five decimals is no change. The ledger
# keeps cells for recalled versions, so their size is part of the stored format.
CELL_DEGREES = 5e-6
NEIGHBOURS = [np.int64(x + (y << 32)).view(np.uint64) for x, y in product((0, -1, 1), repeat=2)]
"""What to add to a cell to get itself, and each of the eight cells around it."""


def cells_of(bounds: Bounds) -> Keys:
    """Return the grid cell of each feature, as one integer, or 0 if the feature has no place.

    The cell is that of the centre of its bounds, which stays put when an export reorders vertices.
    """
    centres = (bounds[:2] + bounds[2:]) / 2
    x, y = np.nan_to_num((centres + 181) / CELL_DEGREES).astype(np.uint64)
    return np.asarray((y << np.uint64(32)) | x)


def cells_at(marks: Marks) -> Keys:
    """Return the grid cell of each of a footprint's marks, or 0 for a mark that is nowhere."""
    halves = np.ascontiguousarray(marks).view(np.uint32)
    return np.asarray((halves // round(CELL_DEGREES * STEPS_PER_DEGREE)).view(np.uint64))


def neighbours_among(cells: Keys, others: Keys) -> tuple[Indices, Indices]:
    """Return how many of the others lie in or next to each cell, and the position of one of them.

    The position means nothing where the count is 0.
    """
    order = np.argsort(others)
    ordered = others[order]
    counts, positions = np.zeros((2, len(cells)), np.int64)
    for step in NEIGHBOURS:
        first, end = (np.searchsorted(ordered, cells + step, side) for side in ("left", "right"))
        counts += end - first
        positions[end > first] = order[first[end > first]]
    return counts, positions
