"""Whether the geometries of pairs of rows are the same, and how far apart they are if not."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import shapely
from pyproj import Geod

from spatial_assets.geo.geometry.arrays import Floats, Geometries, Indices, Mask, Points, ranges
from spatial_assets.geo.geometry.extent import (
    DEGREE_M,
    EARTH_RADIUS_M,
    LEAST_COSINE,
    in_space,
    offsets_m,
    wrapped,
)
from spatial_assets.geo.geometry.wkb import LINE, SHELL, Shapes
from spatial_assets.geo.proj.interpretation import Interpretation, is_known

# The gate never touches Z or M, so they differ only by a format's rounding.
HEIGHT_TOLERANCE = 0.01
# A vertex that the gate added lies between long edges, which turn by less than this (radians).
STRAIGHT, LONG_EDGE_M = 1e-4, 50.0
# GEOS's Hausdorff distance tries every vertex against every edge.
MOST_TRIED_PAIRS = 250_000
_GEOD = Geod(ellps="WGS84")


@dataclass(frozen=True)
class Outlines:
    """The points, lines and rings of some rows, and the CRS in which their edges were straight.

    The coordinates are longitude and latitude. A run is the vertices of one point, line or ring.
    """

    shapes: Shapes
    crs: str | None

    @classmethod
    def of(cls, wkb: pa.Array, crs: str | None) -> Self:
        """Scan a column of WKB in degrees, whose edges were straight in `crs`."""
        return cls(Shapes.scan(wkb), crs)

    def take(self, rows: Indices) -> Self:
        """Return the outlines of just these rows."""
        return type(self)(self.shapes.take(rows), self.crs)

    @cached_property
    def points(self) -> Points:
        """The longitude and latitude of every vertex."""
        return self.shapes.points()

    @cached_property
    def owner(self) -> Indices:
        """The row that each vertex belongs to."""
        return np.repeat(self.shapes.owner, self.shapes.size)

    @cached_property
    def counts(self) -> Indices:
        """The number of vertices in each row."""
        return np.bincount(self.owner, minlength=len(self.shapes))

    @cached_property
    def centres(self) -> Points:
        """The centre of each row's bounds."""
        bounds = self.shapes.feature_bounds(self.shapes.run_bounds(self.points))
        return np.asarray((bounds[:2] + bounds[2:]) / 2)

    @cached_property
    def heights(self) -> Floats:
        """The Z and M of each vertex, with 0 for none, which is what some formats write."""
        found = np.zeros((2, len(self.owner)))
        if len(rows := np.flatnonzero(self.shapes.types > 1000)):
            geometries = self.shapes.geometries(rows, on_invalid="ignore")
            ordinates = shapely.get_coordinates(geometries, include_z=True, include_m=True)
            parsed = rows[~shapely.is_missing(geometries)]
            found[:, np.isin(self.owner, parsed)] = np.nan_to_num(ordinates[:, 2:].T)
        return found

    @cached_property
    def edges_m(self) -> Floats:
        """The metres from each vertex to the next, and 0 from the last vertex of a run."""
        lengths = np.hypot(*offsets_m(self.points, np.roll(self.points, -1, axis=1)))
        lengths[self.shapes.last] = 0
        return np.asarray(lengths)

    def greatest(self, values: Floats) -> Floats:
        """Return the greatest value in each row, and at least 0, given a value for each vertex."""
        found = np.zeros(len(self.shapes))
        np.maximum.at(found, self.owner, values)
        return found

    def have_none(self, vertices: Mask | Indices) -> Mask:
        """Return which rows have none of these vertices."""
        return np.asarray(np.bincount(self.owner[vertices], minlength=len(self.shapes)) == 0)

    def dimensions(self) -> Floats:
        """Return each row's highest kind of part: 0 for none, 1 point, 2 line or 3 polygon."""
        return self.greatest(np.repeat(np.minimum(self.shapes.role, SHELL), self.shapes.size) * 1.0)

    def lengths_m(self) -> Floats:
        """Return the total length of each row's lines and rings, in metres."""
        return np.asarray(np.bincount(self.owner, self.edges_m, len(self.shapes)), float)

    def headings(self) -> Points:
        """Return the sum of the steps from start to end of each row's lines, in degrees."""
        shapes = self.shapes
        steps = (self.points[:, shapes.last] - self.points[:, shapes.first]) * (shapes.role == LINE)
        return np.stack([np.bincount(shapes.owner, step, len(shapes)) for step in steps])

    def corners(self) -> Mask:
        """Return which vertices are corners: all but those along an edge that is straight in `crs`.

        Such an edge bends in any other CRS.
        """
        found = np.ones(len(self.owner), bool)
        shorter_m = np.minimum(self.edges_m, np.roll(self.edges_m, 1))
        at = np.flatnonzero(shorter_m > 0)
        if len(at) and self.crs and is_known(self.crs):
            to_own = Interpretation(self.crs).from_lonlat
            a, b, c = ([1, 1j] @ to_own(self.points[:, at + step]) for step in (-1, 0, 1))
            # Between short edges it must turn less, or many small turns could hide a curve.
            least = STRAIGHT * np.minimum(shorter_m[at] / LONG_EDGE_M, 1)
            with np.errstate(invalid="ignore"):
                found[at] = ~(np.abs(np.angle((c - b) * np.conj(b - a))) < least)
        return found

    def bends(self) -> Mask:
        """Return which vertices have a Z or M that does not follow from their neighbours'."""
        behind, ahead = np.roll(self.edges_m, 1), self.edges_m
        before, after = (np.roll(self.heights, step, axis=1) for step in (1, -1))
        share = behind / np.maximum(behind + ahead, HEIGHT_TOLERANCE)
        off = np.abs(before + (after - before) * share - self.heights)
        is_level = off <= HEIGHT_TOLERANCE * (1 + np.abs(after - before) * (ahead > LONG_EDGE_M))
        return np.asarray((np.minimum(behind, ahead) == 0) | ~is_level.all(axis=0))


def are_same(old: Outlines, new: Outlines, tolerance_m: float) -> Mask:
    """Return which pairs of rows have the same geometry, to within `tolerance_m`.

    Z and M count. The order of parts, the start and direction of rings, and vertices along an edge
    do not.
    """
    same: Mask = (old.counts == 0) & (new.counts == 0)
    rows = np.flatnonzero((old.counts > 0) & (old.dimensions() == new.dimensions()))
    alike = rows[old.counts[rows] == new.counts[rows]]
    same[alike] = _have_same_vertices(old.take(alike), new.take(alike), tolerance_m)
    if len(rows := rows[~same[rows]]):
        same[rows] = _have_same_course(old.take(rows), new.take(rows), tolerance_m)
    return same


def distances_m(old: Outlines, new: Outlines) -> Floats:
    """Return the most metres by which a vertex of each pair lies from the other's outline.

    Vertices along a straight edge are left out. It is NaN if either row has no geometry.
    """
    found = np.full(len(old.shapes), np.nan)
    if len(rows := np.flatnonzero((old.counts > 0) & (new.counts > 0))):
        old, new = old.take(rows), new.take(rows)
        found[rows] = np.maximum(_farthest_m(old, new), _farthest_m(new, old))
    return found


def _have_same_vertices(old: Outlines, new: Outlines, tolerance_m: float) -> Mask:
    """Return which pairs agree vertex for vertex, which is all that most changes of CRS need."""
    is_off = np.hypot(*offsets_m(old.points, new.points)) > tolerance_m
    is_off |= (np.abs(old.heights - new.heights) > HEIGHT_TOLERANCE).any(axis=0)
    is_off[np.setxor1d(old.shapes.last, new.shapes.last, assume_unique=True)] = True
    return old.have_none(is_off)


def _have_same_course(old: Outlines, new: Outlines, tolerance_m: float) -> Mask:
    """Return which pairs trace the same outline.

    The order of parts, the start and direction of rings, and vertices along edges do not count.
    """
    # The vertices may agree and yet be joined otherwise, or a line be reversed.
    length, slack_m = old.lengths_m(), tolerance_m * (old.counts + new.counts)
    same = np.abs(length - new.lengths_m()) <= slack_m + length * length / EARTH_RADIUS_M / 4
    turn = np.hypot(*offsets_m(old.centres, old.centres + wrapped(new.headings() - old.headings())))
    runs = np.bincount(old.shapes.owner, minlength=len(old.shapes))
    same &= turn <= 2 * tolerance_m * runs
    if old.heights.any() or new.heights.any():
        same &= _has_heights_of(old, new, tolerance_m) & _has_heights_of(new, old, tolerance_m)

    is_near = np.zeros(len(same), bool)
    small = np.flatnonzero(same & (old.counts * new.counts <= MOST_TRIED_PAIRS))
    ours, theirs = (_lines(each, old.centres)[small] for each in (old, new))
    is_near[small] = shapely.hausdorff_distance(ours, theirs) * DEGREE_M <= tolerance_m
    rows = np.flatnonzero(same & ~is_near)
    is_near[rows] = distances_m(old.take(rows), new.take(rows)) <= tolerance_m
    return is_near


def _has_heights_of(ours: Outlines, theirs: Outlines, tolerance_m: float) -> Mask:
    """Return for each row whether every vertex at which our Z or M bends is one of theirs too."""
    from scipy.spatial import KDTree

    def scaled(each: Outlines) -> Floats:
        ground, up = in_space(each.points) / tolerance_m, each.heights.T / HEIGHT_TOLERANCE
        return np.column_stack([each.owner * 2.0, ground, up])

    bends = ours.bends()
    gaps, _ = KDTree(scaled(theirs)).query(scaled(ours)[bends], p=np.inf, distance_upper_bound=1)
    return ours.have_none(np.flatnonzero(bends)[np.isinf(gaps)])


def _farthest_m(ours: Outlines, theirs: Outlines) -> Floats:
    """Return for each row how many metres our farthest corner lies from their outline.

    The nearest point is found in a plane, and the distance to it on the ellipsoid.
    """
    corners, lines = ours.corners(), _lines(theirs, ours.centres)
    shapely.prepare(lines[theirs.counts > 100])
    rows, flat = ours.owner[corners], _flat(ours, ours.centres)[:, corners]
    links = shapely.shortest_line(lines[rows], shapely.points(*flat))
    nearest = shapely.get_coordinates(links)[::2]  # each starts on the line
    lon, lat = nearest[:, 0] / _cosines(ours.centres)[rows], np.clip(nearest[:, 1], -90, 90)
    gaps = np.zeros(len(corners))
    x, y = ours.points[:, corners].tolist()
    gaps[corners] = _GEOD.inv(x, y, lon.tolist(), lat.tolist())[2]
    return ours.greatest(gaps)


def _cosines(centres: Points) -> Floats:
    return np.asarray(np.maximum(np.cos(np.radians(centres[1])), LEAST_COSINE))


def _flat(outlines: Outlines, centres: Points) -> Points:
    """Return the vertices on a plane whose unit is a degree of latitude both ways.

    Each row is put on the same side of the antimeridian as its entry in `centres`.
    """
    turns = np.round((outlines.centres[0] - centres[0]) / 360)[outlines.owner]
    lon, lat = outlines.points
    return np.stack([(lon - 360 * turns) * _cosines(centres)[outlines.owner], lat])


def _lines(outlines: Outlines, centres: Points) -> Geometries:
    """Return each row as one flat MultiLineString, in which a point is a line of no length."""
    shapes = outlines.shapes
    sizes = np.maximum(shapes.size, 2)
    vertices = ranges(shapes.first, sizes, (shapes.size > 1).astype(np.int64))
    runs = np.repeat(np.arange(len(sizes)), sizes)
    lines = shapely.linestrings(_flat(outlines, centres).T[vertices], indices=runs)
    return np.asarray(shapely.multilinestrings(lines, indices=shapes.owner))
