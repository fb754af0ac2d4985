"""Edges as geodesics on the WGS 84 ellipsoid, as pyproj's Geod and PostGIS geography take them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pyproj import Geod

from spatial_assets.geo.geometry.arrays import Floats, Indices, Points, ranges
from spatial_assets.geo.geometry.wkb import POINT, Shapes

GEOD = Geod(ellps="WGS84")


@dataclass(frozen=True)
class Edges:
    """The edges of some shapes, each from one longitude and latitude to another."""

    start: Points
    end: Points
    run: Indices
    """The point, line or ring that each edge belongs to, as a run of the `Shapes`."""

    @classmethod
    def of(cls, shapes: Shapes) -> Self:
        """Return the edges of shapes in degrees. A point is an edge of no length.

        An edge that spans 180° of longitude or more is cut into pieces of at most a degree.
        """
        counts = np.maximum(shapes.size - 1, 1)
        starts, run = ranges(shapes.first, counts), np.repeat(np.arange(len(counts)), counts)
        points = shapes.points()
        edges = cls(points[:, starts], points[:, starts + (shapes.role[run] != POINT)], run)
        # A geodesic would take the short way round, which a published edge never does.
        span = np.abs(edges.end[0] - edges.start[0])
        if not (span >= 180).any():
            return edges
        edge, a, b = _pieces(np.where(span >= 180, np.ceil(span), 1).astype(np.int64))
        start, step = edges.start[:, edge], (edges.end - edges.start)[:, edge]
        return cls(start + a * step, start + b * step, run[edge])

    def lengths_m(self) -> Floats:
        """Return the geodesic length of each edge."""
        return geodesics_m(self.start, self.end)

    def no_longer_than(self, most_m: float) -> Self:
        """Return the edges with each that is over `most_m` cut into equal parts of its geodesic."""
        rough_m = np.abs(self.end - self.start).sum(axis=0) * 112_000
        if not (rough_m > most_m).any():
            return self
        bearing, _, length = (np.reshape(v, -1) for v in GEOD.inv(*self.start, *self.end))
        edge, a, b = _pieces(np.maximum(np.ceil(length / most_m), 1).astype(np.int64))
        start, end = self.start[:, edge], self.end[:, edge]
        for points, share, inner in ((start, a, a > 0), (end, b, b < 1)):
            along = edge[inner]
            lon, lat = self.start[:, along]
            moved = GEOD.fwd(lon, lat, bearing[along], length[along] * share[inner])
            points[:, inner] = np.reshape(moved[:2], (2, -1))
        return type(self)(start, end, self.run[edge])


def _pieces(counts: Indices) -> tuple[Indices, Floats, Floats]:
    """Cut each edge into `counts` pieces. Return each piece's edge, start and end fraction."""
    edge = np.repeat(np.arange(len(counts)), counts)
    number = ranges(np.zeros_like(counts), counts)
    return edge, number / counts[edge], (number + 1) / counts[edge]


def geodesics_m(start: Points, end: Points) -> Floats:
    """Return the distance on the ellipsoid from each start to its end, both given in degrees."""
    return np.asarray(GEOD.inv(*start, *end)[2], float).reshape(-1)


def to_space(points: Points) -> Floats:
    """Return longitudes and latitudes as Earth-centred coordinates in metres, of shape (n, 3)."""
    lon, lat = np.radians(points)
    normal = GEOD.a / np.sqrt(1 - GEOD.es * np.sin(lat) ** 2)
    level = normal * np.cos(lat)
    return np.column_stack(
        [level * np.cos(lon), level * np.sin(lon), normal * (1 - GEOD.es) * np.sin(lat)]
    )


def from_space(space: Floats) -> Points:
    """Return the longitude and latitude of Earth-centred points on or near the ellipsoid."""
    x, y, z = space.T
    return np.degrees([np.arctan2(y, x), np.arctan2(z, (1 - GEOD.es) * np.hypot(x, y))])


def to_ground(space: Floats) -> Floats:
    """Return the point of the ellipsoid above or below each Earth-centred point."""
    return to_space(from_space(space))


def norms(vectors: Floats) -> Floats:
    """Return the length of each row of an array of vectors."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))
