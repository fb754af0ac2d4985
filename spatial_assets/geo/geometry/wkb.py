"""Read and rewrite the coordinates of a whole WKB column without building geometries."""

import struct
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray

from spatial_assets.geo.geometry.arrays import (
    Bounds,
    Floats,
    Geometries,
    Indices,
    Mask,
    Points,
    ranges,
)
from spatial_assets.geo.geometry.runs import Runs

# The roles of a run of vertices.
POINT, LINE, SHELL, HOLE = 1, 2, 3, 4
_POLYGON, _COLLECTION = 3, 7
_NAMES = "Point LineString Polygon MultiPoint MultiLineString MultiPolygon GeometryCollection"
_VERTEX_BYTES = (16, 24, 24, 32)  # XY, XYZ, XYM, XYZM
_HEADER, _COUNT = struct.Struct("<BII"), struct.Struct("<I")
_FLAT_POINT = np.dtype([("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])

# The deepest nesting of collections within collections, multi-geometries included. Real data has
# two or three levels. GDAL refuses more than this, and GEOS recurses until the process crashes.
MOST_NESTING = 32
# A turn of the walk in NumPy takes 40 µs at least, and a part in plain Python 0.65 µs.
FEWEST_WALKED_TOGETHER = 64


class NotPlainError(ValueError):
    """Some feature is not little-endian ISO WKB of the seven straight-edged types."""


class TooDeepError(ValueError):
    """Some feature has collections nested more than `MOST_NESTING` deep."""


def type_name(code: int) -> str:
    """Return the name of an ISO WKB type code.

    >>> type_name(1002)
    'LineString Z'
    """
    return _NAMES.split()[code % 1000 - 1] + ("", " Z", " M", " ZM")[code // 1000]


def _at_any_byte(data: NDArray[np.uint8], dtype: str) -> NDArray[Any]:
    """Return a view whose entry `i` is the value that starts at byte `i`."""
    count = max(len(data) - np.dtype(dtype).itemsize + 1, 0)
    return np.ndarray((count,), dtype, data.data, strides=(1,))


@dataclass(frozen=True)
class Shapes(Runs):
    """A WKB column, and where its runs of vertices (points, lines and rings) lie in it.

    Methods that take `points` want one for each vertex, in the order of `points()`. They may be in
    another CRS than the column.
    """

    data: NDArray[np.uint8]
    offsets: Indices
    """Each feature's first byte in `data`, and then the end of the last feature."""
    types: Indices
    """Each feature's WKB type code; 0 for null."""
    start: Indices
    """Each run's first byte. Runs are in order, and none is empty."""
    size: Indices
    width: Indices
    """The bytes in one vertex of each run."""
    role: Indices
    """What each run is: `POINT`, `LINE`, `SHELL` or `HOLE`."""
    owner: Indices

    @classmethod
    def scan(cls, column: pa.Array) -> Self:
        """Find the runs of vertices in an Arrow column of WKB.

        Raises:
            NotPlainError: A feature is cut short, curved, or not little-endian ISO WKB.
            TooDeepError: A feature's collections are nested too deeply.
        """
        column = column.cast(pa.large_binary())
        _, offset_buffer, data_buffer = column.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(column) + 1, column.offset * 8)
        data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]

        present = np.diff(offsets) > 0
        if column.null_count:
            present &= column.is_valid().to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(present)

        try:
            if len(rows) == len(column) and _are_flat_points(data, offsets):
                ones = np.ones(len(rows), np.int64)
                return cls(data, offsets, ones, offsets[:-1] + 5, ones, 16 * ones, ones, rows)
            runs = _lone_runs(data, offsets, rows)
            if runs is None:
                runs = _find_runs(data, offsets, rows)
        except (IndexError, struct.error):
            raise NotPlainError from None

        types = np.zeros(len(column), np.int64)
        types[rows] = _at_any_byte(data, "<u4")[offsets[rows] + 1]
        return cls(data, offsets, types, *runs)

    @classmethod
    def of(cls, geometries: Geometries) -> Self:
        """Return the shapes of an array of shapely geometries."""
        wkb = shapely.to_wkb(geometries, flavor="iso", byte_order=1)
        return cls.scan(pa.array(wkb, pa.large_binary()))

    def __len__(self) -> int:
        return len(self.types)

    @property
    def located(self) -> int:
        """The number of features that have a vertex."""
        return len(self) if self._one_run_each else len(self.leading)

    @cached_property
    def _one_run_each(self) -> bool:
        return len(self.owner) == len(self) and bool((self.owner[1:] > self.owner[:-1]).all())

    @cached_property
    def _coordinates(self) -> Indices | slice:
        """The first byte of each vertex: a slice if possible, which is five times as fast."""
        step = _FLAT_POINT.itemsize
        if len(self.data) == step * len(self.role) and (self.role == POINT).all():
            return slice(5, None, step)
        return self._positions

    @cached_property
    def _positions(self) -> Indices:
        if not (self.size > 1).any():
            return self.start
        uniform = (self.width == self.width[0]).all()
        return ranges(self.start, self.size, int(self.width[0]) if uniform else self.width)

    def points(self) -> Points:
        """Return the x and y of every vertex, run after run."""
        pairs = _at_any_byte(self.data, "<c16")[self._coordinates]
        return np.stack([pairs.real, pairs.imag])

    def run_bounds(self, points: Points) -> Bounds:
        """Return the box round each run, given all the vertices."""
        if points.shape[1] == len(self.size):
            return np.concatenate([points, points])
        low = np.minimum.reduceat(points, self.first, axis=1)
        return np.concatenate([low, np.maximum.reduceat(points, self.first, axis=1)])

    def bounds(self) -> Bounds:
        """Return the box round each feature, or NaN for a feature with no vertex."""
        return self.feature_bounds(self.run_bounds(self.points()))

    def feature_bounds(self, run_bounds: Bounds) -> Bounds:
        """Return the box round each feature, given the boxes of the runs."""
        if self._one_run_each:
            return run_bounds
        bounds = np.full((4, len(self)), np.nan)
        located = self.owner[self.leading]
        bounds[:2, located] = np.minimum.reduceat(run_bounds[:2], self.leading, axis=1)
        bounds[2:, located] = np.maximum.reduceat(run_bounds[2:], self.leading, axis=1)
        return bounds

    def first_vertices(self, points: Points) -> Points:
        """Return each feature's first vertex among `points`, or NaN for a feature with none."""
        if self._one_run_each:
            return points if points.shape[1] == len(self) else points.take(self.first, axis=1)
        firsts = np.full((2, len(self)), np.nan)
        firsts[:, self.owner[self.leading]] = points.take(self.first[self.leading], axis=1)
        return firsts

    def features_with(self, runs: Mask | Indices) -> Mask:
        """Return which features have any of these runs."""
        found = np.zeros(len(self), bool)
        found[self.owner[runs]] = True
        return found

    def moved(self, points: Points) -> Self:
        """Return the same shapes with new x and y. Z and M are untouched."""
        pairs = np.empty(points.shape[1], "<c16")
        pairs.real, pairs.imag = points
        data = self.data.copy()
        _at_any_byte(data, "<c16")[self._coordinates] = pairs
        moved = copy(self)  # which keeps the cached positions of the vertices
        object.__setattr__(moved, "data", data)
        return moved

    @cached_property
    def _heights(self) -> tuple[Indices, Indices]:
        """The first byte of the Z of each vertex that has one, and the feature of that vertex."""
        runs = np.flatnonzero(self.types[self.owner] // 1000 % 2 & (self.width > _VERTEX_BYTES[0]))
        positions = ranges(self.start[runs] + _VERTEX_BYTES[0], self.size[runs], self.width[runs])
        return positions, np.repeat(self.owner[runs], self.size[runs])

    def highest(self) -> Floats:
        """Return each feature's greatest Z, or NaN for a feature with none."""
        (positions, owners), found = self._heights, np.full(len(self), np.nan)
        np.fmax.at(found, owners, _at_any_byte(self.data, "<f8")[positions])
        return found

    def with_heights_scaled(self, factor: float) -> Self:
        """Return the same shapes with every Z multiplied by a factor."""
        data = self.data.copy()
        _at_any_byte(data, "<f8")[self._heights[0]] *= factor
        return replace(self, data=data)

    def subdivided(self, edges: Indices, fractions: Floats) -> Self:
        """Return the shapes with a vertex added at a fraction of the way along each given edge.

        An edge is named by its first vertex. The edges, and the fractions of one edge, must ascend.
        Every ordinate is interpolated, Z and M too.
        """
        runs = self.run_of(edges)
        width = self.width[runs]
        ordinates = ranges(self._positions[edges], width // 8, 8)
        share, step = np.repeat(fractions, width // 8), np.repeat(width, width // 8)
        values = _at_any_byte(self.data, "<f8")
        # Symmetric in the two ends, so that neighbours get the same vertex on a shared edge.
        added = values[ordinates] * (1 - share) + values[ordinates + step] * share

        size = self.size + np.bincount(runs, minlength=len(self.size))
        data = self.data.copy()
        _at_any_byte(data, "<u4")[self.start[runs] - 4] = size[runs]
        data = np.insert(data, np.repeat(self._positions[edges] + width, width), added.view("u1"))

        growth = np.concatenate([[0], np.cumsum((size - self.size) * self.width)])
        offsets = self.offsets + growth[np.searchsorted(self.start, self.offsets)]
        return replace(self, data=data, offsets=offsets, start=self.start + growth[:-1], size=size)

    def column(self) -> pa.Array:
        """Return the WKB as an Arrow `binary` array, or as `large_binary` from 2 GiB on."""
        column = self._large_column()
        return column if self.offsets[-1] >= 2**31 - 1 else column.cast(pa.binary())

    def _large_column(self) -> pa.Array:
        valid = np.packbits(self.types > 0, bitorder="little")
        buffers = [pa.py_buffer(values) for values in (valid, self.offsets, self.data)]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    def wkb_of(self, rows: Indices) -> pa.Array:
        """Return the WKB of these rows, as an Arrow `large_binary` array."""
        return self._large_column().take(rows)

    def take(self, rows: Indices) -> Self:
        """Return the shapes of these rows, in the order given."""
        return self.scan(self.wkb_of(rows))

    def replaced(self, rows: Indices, others: Self) -> Self:
        """Return the shapes with these rows replaced by `others`, which has one for each."""
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(rows))
        both = pa.concat_arrays([self._large_column(), others._large_column()])
        return self.scan(both.take(order))

    def geometries(self, rows: Indices | None = None, on_invalid: str = "ignore") -> Geometries:
        """Return these rows, or all rows, as shapely geometries.

        `on_invalid` goes to `shapely.from_wkb`. By default, a row that GEOS cannot parse is None.
        """
        column = self._large_column() if rows is None else self.wkb_of(rows)
        with np.errstate(invalid="ignore"):
            parsed = shapely.from_wkb(column.to_numpy(zero_copy_only=False), on_invalid=on_invalid)
        return np.asarray(parsed)


def _are_flat_points(data: NDArray[np.uint8], offsets: Indices) -> bool:
    """Whether every feature is a 2D point that is not empty."""
    if not len(data) or (np.diff(offsets) != _FLAT_POINT.itemsize).any():
        return False
    points = data.view(_FLAT_POINT)
    is_point = (points["order"] == 1) & (points["type"] == POINT)
    return bool(is_point.all() and not np.isnan(points["x"]).any())


def _lone_runs(
    data: NDArray[np.uint8], offsets: Indices, owner: Indices
) -> Sequence[Indices] | None:
    """Return the runs with no walk through the WKB, or None if the features need a walk.

    They need none if all are 2D lines, or all are 2D polygons without holes.
    """
    words, at = _at_any_byte(data, "<u4"), offsets[owner]
    kind = int(words[at[0] + 1]) if len(at) else 0
    if kind not in (LINE, SHELL) or (words[at] != 1 + (kind << 8)).any() or data[at + 4].any():
        return None

    start = at + 1 + 4 * kind
    if (start > offsets[owner + 1]).any():
        return None
    size = words[start - 4].astype(np.int64)
    if (start + 16 * size != offsets[owner + 1]).any() or not size.all():
        return None
    if kind == SHELL and (words[at + 5] != 1).any():
        return None

    return start, size, np.full_like(at, 16), np.full_like(at, kind), owner


def _find_runs(data: NDArray[np.uint8], offsets: Indices, owner: Indices) -> Sequence[Indices]:
    """Return the start, size, width, role and owner of each run that is not empty, in order."""
    turns, left_over = _walk_together(data, offsets, owner)
    runs = np.concatenate([np.empty((5, 0), np.int64), *turns], axis=1)
    if len(left_over):
        done = runs.compress(~np.isin(runs[-1], left_over, kind="table"), axis=1)
        runs = np.concatenate([done, _walk_singly(data, offsets, left_over)], axis=1)

    start, size, _, role, _ = runs
    filled = size > 0
    points = np.flatnonzero(role == POINT)
    values = _at_any_byte(data, "<f8")
    filled[points] = ~(np.isnan(values[start[points]]) & np.isnan(values[start[points] + 8]))
    if len(turns) > 1 or (turns and len(left_over)) or not filled.all():
        kept = np.flatnonzero(filled)
        runs = runs.take(kept[np.argsort(start[kept], kind="stable")], axis=1)
    return list(runs)


def _walk_together(
    data: NDArray[np.uint8], offsets: Indices, owner: Indices
) -> tuple[list[Indices], Indices]:
    """Walk all features at once, a point, line or ring per turn, while that pays.

    A collection's members simply follow its header, so the walk needs no stack. Returns each
    turn's runs, and the features to walk singly: the longest, and any that may be too deep.
    """
    words = _at_any_byte(data, "<u4")
    at, end = offsets[owner], offsets[owner + 1]
    rings, width = np.zeros_like(at), np.zeros_like(at)
    turns, collections = [], np.zeros(len(offsets), np.int64)
    while len(owner) >= FEWEST_WALKED_TOGETHER:
        role = np.full(len(owner), HOLE)
        new = np.flatnonzero(rings == 0) if rings.any() else slice(None)
        header = at[new]
        dimensions, kind = np.divmod(words[header + 1], 1000)
        if ((data[header] != 1) | (kind < POINT) | (kind > _COLLECTION)).any():
            raise NotPlainError
        collections[owner[new][kind > _POLYGON]] += 1
        width[new] = np.take(_VERTEX_BYTES, dimensions)
        rings[new] = np.where(kind == _POLYGON, words[header + 5], kind <= LINE)
        role[new] = kind
        at[new] = header + np.where(kind <= LINE, 5, 9)

        has_run = rings > 0
        counted = has_run & (role != POINT)
        size = np.where(counted, words[np.where(counted, at, 0)], has_run).astype(np.int64)
        start = at + 4 * counted
        at = start + size * width
        if (at > end).any():
            raise NotPlainError

        rings = rings - has_run
        turns.append(np.stack([start, size, width, role, owner]))
        going = at < end
        if rings[~going].any():
            raise NotPlainError
        owner, at, end, rings, width = (a[going] for a in (owner, at, end, rings, width))
    return turns, np.union1d(owner, np.flatnonzero(collections > MOST_NESTING))


def _walk_singly(data: NDArray[np.uint8], offsets: Indices, owners: Indices) -> Indices:
    found = [_runs_of(data.data, int(offsets[row]), int(offsets[row + 1])) for row in owners]
    runs = np.concatenate(found)
    return np.vstack([runs.T, np.repeat(owners, [len(part) for part in found])])


def _runs_of(data: memoryview, at: int, end: int) -> Indices:
    """Return the start, size, width and role of each run of one feature."""
    runs: list[int] = []
    unread = [1]  # the feature itself, then the members to come of each open collection
    while at < end:
        order, code, count = _HEADER.unpack_from(data, at)
        kind, width = code % 1000, _VERTEX_BYTES[code // 1000]
        if order != 1 or not POINT <= kind <= _COLLECTION:
            raise NotPlainError

        while len(unread) > 1 and not unread[-1]:
            unread.pop()
        unread[-1] -= 1

        if kind == POINT:
            runs += at + 5, 1, width, POINT
            at += 5 + width
        elif kind == LINE:
            runs += at + 9, count, width, LINE
            at += 9 + count * width
        elif kind == _POLYGON:
            at += 9
            for ring in range(count):
                (size,) = _COUNT.unpack_from(data, at)
                runs += at + 4, size, width, HOLE if ring else SHELL
                at += 4 + size * width
        else:
            if len(unread) > MOST_NESTING:
                raise TooDeepError
            unread.append(count)
            at += 9

    if at > end:
        raise NotPlainError
    return np.fromiter(runs, np.int64, len(runs)).reshape(-1, 4)
