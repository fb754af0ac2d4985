"""Web Mercator as tiles see it: a square from 0 to 1, halved each way at every zoom."""

import numpy as np

from spatial_assets.geo.geometry.arrays import Floats, Points

# The latitude at which the square ends, north and south.
EDGE_DEGREES = 85.0511
# A tile's coordinates are whole numbers, with this many to its side.
TILE_UNITS = 4096
# The most bytes in a compressed tile. It is the usual limit, and what browsers load with ease.
TILE_BYTES = 500_000


def unit(zoom: int) -> float:
    """Return the length of one tile unit at this zoom, as a share of the square's side."""
    return 0.5**zoom / TILE_UNITS


def to_square(points: Points) -> Floats:
    """Return longitudes and latitudes as places in the square, measured from its south-west.

    A latitude beyond the edge goes to the edge.

    >>> to_square(np.array([[0, 180], [0, 90]])).round(4).tolist()
    [[0.5, 1.0], [0.5, 1.0]]
    """
    lon, lat = points
    north = np.arcsinh(np.tan(np.radians(np.clip(lat, -EDGE_DEGREES, EDGE_DEGREES))))
    return np.stack([0.5 + lon / 360, 0.5 + north / (2 * np.pi)])


def from_square(places: Floats) -> Points:
    """Return places in the square as longitudes and latitudes."""
    east, north = (places - 0.5) * 2 * np.pi
    return np.degrees([east, np.arctan(np.sinh(north))])
