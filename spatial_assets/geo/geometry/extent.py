"""Boxes and distances on the globe, the antimeridian included."""

import math
from typing import NamedTuple, Self

import numpy as np

from spatial_assets.geo.geometry.arrays import Bounds, Floats, Mask, Points, as_bounds, total_bounds

EARTH_RADIUS_M = 6_371_000.0
DEGREE_M = EARTH_RADIUS_M * math.pi / 180
# A point on the edge of a box must not fall outside it by floating-point error.
EDGE_M = 1e-3
# At a pole a degree of longitude has no length, and nothing can be divided by that.
LEAST_COSINE = 1e-6


class Extent(NamedTuple):
    """A box in degrees. It crosses the antimeridian if `west > east`."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def around(cls, bounds: Bounds) -> Self | None:
        """Return the extent that holds all these boxes, or None if there are none.

        It crosses the antimeridian if that makes it narrower.
        """
        west, south, east, north = total_bounds(bounds)[:, 0].tolist()
        if math.isnan(west):
            return None
        western, eastern = hemispheres(bounds).T
        if east - west > 180 and western[2] + 360 - eastern[0] < east - west:
            west, east = float(eastern[0]), float(western[2])
        return cls(west, south, east, north)

    @property
    def width(self) -> float:
        """The degrees of longitude from the west side eastwards to the east side."""
        return self.east - self.west + 360 * (self.west > self.east)

    @property
    def centre(self) -> Points:
        """The longitude and latitude of the middle, of shape (2, 1)."""
        return np.array([[wrapped(self.west + self.width / 2)], [(self.south + self.north) / 2]])

    @property
    def sides_m(self) -> tuple[float, float]:
        """The width at the middle latitude, and the height."""
        across = self.width * math.cos(math.radians(self.centre[1, 0]))
        return across * DEGREE_M, (self.north - self.south) * DEGREE_M

    @property
    def diagonal_m(self) -> float:
        """The rough length of the diagonal, from `sides_m`."""
        return math.hypot(*self.sides_m)

    def grown(self, margin_m: float) -> "Extent":
        """Return the extent with a margin on every side, up to the whole globe.

        >>> Extent(179, 0, 180, 0).grown(DEGREE_M)
        Extent(west=178.0, south=-1.0, east=-179.0, north=1.0)
        """
        up = margin_m / DEGREE_M
        across = up / max(math.cos(math.radians(self.centre[1, 0])), LEAST_COSINE)
        west, east = wrapped(np.array([self.west - across, self.east + across])).tolist()
        if self.width + 2 * across >= 360:
            west, east = -180, 180
        return Extent(west, max(self.south - up, -90), east, min(self.north + up, 90))

    def as_bounds(self) -> Bounds:
        """Return the extent as one box, or as two if it crosses the antimeridian."""
        if self.west <= self.east:
            return np.array([self], float).T
        return np.array([self._replace(east=180), self._replace(west=-180)], float).T

    def gaps_m(self, bounds: Bounds) -> Floats:
        """Return about how far each box lies outside this extent, or 0 if they touch."""
        west, south, east, north = bounds
        with np.errstate(invalid="ignore", over="ignore"):
            apart = np.abs(wrapped((west + east) / 2 - self.centre[0]))
            across = np.maximum(apart - (east - west + self.width) / 2, 0)
            up = np.maximum(np.maximum(south - self.north, self.south - north), 0)
            latitude = (np.clip((south + north) / 2, self.south, self.north) + south) / 2
            return np.asarray(np.hypot(across * np.cos(np.radians(latitude)), up) * DEGREE_M)

    def holds(self, points: Points, margin_m: float = 0) -> Mask:
        """Return which points lie in the extent, or within `margin_m` of it."""
        return self.gaps_m(as_bounds(points)) <= margin_m + EDGE_M

    def holds_all(self, bounds: Bounds) -> bool:
        """Whether the one box round all these boxes lies inside the extent."""
        west, south, east, north = total_bounds(bounds)[:, 0]
        inside = (west - self.west) % 360 + east - west <= self.width or self.width >= 360
        return bool(inside and self.south <= south and north <= self.north)


def hemispheres(bounds: Bounds) -> Bounds:
    """Return two boxes, round what lies west and what lies east of Greenwich.

    They are all that `Extent.around` needs. The box of an empty side is NaN.
    """
    whole = total_bounds(bounds)
    if not whole[0, 0] < 0 <= whole[2, 0]:
        pair = [whole, np.full((4, 1), np.nan)]
        return np.hstack(pair if whole[0, 0] < 0 else pair[::-1])
    western = total_bounds(bounds[:, bounds[0] < 0])
    eastern = total_bounds(bounds[:, bounds[2] >= 0])
    western[2], eastern[0] = np.minimum(western[2], 0), np.maximum(eastern[0], 0)
    return np.hstack([western, eastern])


def wrapped(longitudes: Floats | float) -> Floats:
    """Return longitudes brought into the range from -180 up to, but not including, 180.

    >>> wrapped(np.array([190.0, -10.0])).tolist()
    [-170.0, -10.0]
    """
    return np.asarray((longitudes + 180) % 360 - 180)


def offsets_m(origins: Points, targets: Points) -> Points:
    """Return the metres east and north from each origin to its target, which must be near."""
    east = wrapped(targets[0] - origins[0]) * np.cos(np.radians(origins[1]))
    return np.stack([east * DEGREE_M, (targets[1] - origins[1]) * DEGREE_M])


def shifted(points: Points, offset_m: Points) -> Points:
    """Return longitudes and latitudes moved by some metres east and north."""
    east = offset_m[0] / np.maximum(np.cos(np.radians(points[1])), LEAST_COSINE)
    return np.stack([points[0] + east / DEGREE_M, points[1] + offset_m[1] / DEGREE_M])


def in_space(points: Points) -> Floats:
    """Return longitudes and latitudes as points on a sphere, in metres and of shape (n, 3).

    A k-d tree of such points sees no antimeridian and no poles. A point that is not finite is put
    at the Earth's centre.
    """
    lon, lat = np.radians(np.where(np.isfinite(points), points, 0))
    unit = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    unit[~np.isfinite(points).all(axis=0)] = 0
    return np.asarray(unit * EARTH_RADIUS_M)


def distances_m(a: Points, b: Points) -> Floats:
    """Return the great-circle distance between each pair of longitudes and latitudes."""
    chords = np.linalg.norm(in_space(a) - in_space(b), axis=1) / (2 * EARTH_RADIUS_M)
    return np.asarray(2 * EARTH_RADIUS_M * np.arcsin(np.minimum(chords, 1)))
