"""Web Mercator as tiles see it: a square from 0 to 1, halved each way at every zoom."""

import numpy as np

from spatial_assets.geo.geometry.arrays import Floats, Points

# Where the square ends, north and south.
EDGE_DEGREES = 85.0511
# A tile's coordinates are whole numbers, with this many to its side.
TILE_UNITS = 4096
# Compressed. It is the usual limit, and what browsers load with ease.
TILE_BYTES = 500_000


def unit(zoom: int) -> float:
    return 0.5**zoom / TILE_UNITS


def to_square(points: Points) -> Floats:
    """What lies beyond the edge goes to the edge.

    >>> to_square(np.array([[0, 180], [0, 90]])).round(4).tolist()
    [[0.5, 1.0], [0.5, 1.0]]
    """
    lon, lat = points
    north = np.arcsinh(np.tan(np.radians(np.clip(lat, -EDGE_DEGREES, EDGE_DEGREES))))
    return np.stack([0.5 + lon / 360, 0.5 + north / (2 * np.pi)])


def from_square(places: Floats) -> Points:
    east, north = (places - 0.5) * 2 * np.pi
    return np.degrees([east, np.arctan(np.sinh(north))])
