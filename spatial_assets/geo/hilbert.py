"""Number places along a Hilbert curve, so that places with close numbers lie close together."""

import numpy as np

from spatial_assets.geo.geometry.arrays import Bounds, Indices

# The curve covers the globe, so that a stray feature cannot make it coarser. A cell is 2.4 m wide.
LEVELS = 24
NOWHERE = 4**LEVELS
"""The number of a row that has no geometry, which comes after every place."""


def hilbert_numbers(bounds: Bounds) -> Indices:
    """Return the position along the curve of the centre of each box, which is in degrees."""
    centres = (bounds[:2] + bounds[2:]) / 2
    cells = (np.nan_to_num(centres) + 180) / 360 * 2**LEVELS
    x, y = np.clip(cells, 0, 2**LEVELS - 1).astype(np.int32)
    return np.where(np.isnan(centres[0]), NOWHERE, along_curve(x, y, LEVELS))


def along_curve(x: Indices, y: Indices, levels: int) -> Indices:
    """Return the position of each cell along the curve through a square of 2**levels cells a side.

    >>> along_curve(np.array([0, 0, 1, 1]), np.array([0, 1, 1, 0]), levels=1).tolist()
    [0, 1, 2, 3]
    """
    positions = np.zeros(len(x), np.int64)
    for level in reversed(range(levels)):
        east, north = (x >> level) & 1, (y >> level) & 1
        positions = 4 * positions + ((3 * east) ^ north)
        # In the two southern quarters, the curve is mirrored in a diagonal.
        mirrored_x, mirrored_y = y ^ -east, x ^ -east
        x, y = np.where(north, x, mirrored_x), np.where(north, y, mirrored_y)
    return positions
