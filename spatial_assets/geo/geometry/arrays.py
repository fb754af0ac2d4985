"""Names for the arrays that the checks exchange, and small operations on those arrays."""

import zlib
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from spatial_assets.geo.geometry.mapped import blocks, picked

Mask: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Keys: TypeAlias = NDArray[np.uint64]
"""Hashes, or other values that are only compared for equality."""
Geometries: TypeAlias = NDArray[Any]
Points: TypeAlias = Floats
"""Shape (2, n): a row of x and a row of y."""
Bounds: TypeAlias = Floats
"""Shape (4, n): rows of west, south, east and north. NaN where there is no geometry."""

T = TypeVar("T", bound=np.generic)

# A mask whose mean exceeds this holds for most of its entries.
MAJORITY = 0.5
# The high bits of a product with this depend on all bits of the other factor. Stored keys use it.
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def spread(values: NDArray[T], most: int) -> NDArray[T]:
    """Return at most `most` entries of the last axis, evenly spaced and the same on every call.

    >>> spread(np.arange(10), 4).tolist()
    [0, 3, 6, 9]
    """
    count = values.shape[-1]
    if count <= most:
        return values
    return picked(values, np.linspace(0, count - 1, most).astype(np.int64))


def spread_rows(rows: Mask, most: int) -> Indices:
    """Return the positions of at most `most` of the rows in a mask, as `spread` would pick them.

    It never lists all the positions, which would take eight times the mask's memory.

    >>> spread_rows(np.arange(20) % 2 == 1, 4).tolist()
    [1, 7, 13, 19]
    """
    count = np.count_nonzero(rows)
    if count <= most:
        return np.flatnonzero(rows)
    wanted, found, start = np.linspace(0, count - 1, most).astype(np.int64), [], 0
    for block in blocks(rows):
        at = np.flatnonzero(block)
        found.append(start + at[wanted[(wanted >= 0) & (wanted < len(at))]])
        wanted, start = wanted - len(at), start + len(block)
    return np.concatenate(found)


def ranges(starts: Indices, counts: Indices, step: Indices | int = 1) -> Indices:
    """Return several `arange`s back to back, each with its own start and count.

    >>> ranges(np.array([10, 20]), np.array([2, 3])).tolist()
    [10, 11, 20, 21, 22]
    """
    before = np.cumsum(counts) - counts
    total = int(counts.sum())
    steps: Indices = (
        np.arange(0, total * step, step)
        if isinstance(step, int)
        else np.arange(total) * np.repeat(step, counts)
    )
    steps += np.repeat(starts - before * step, counts)
    return steps


def is_in(values: NDArray[T], ordered: NDArray[T]) -> Mask:
    """Return which values are in the sorted array `ordered`."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return np.asarray(ordered.take(np.searchsorted(ordered, values), mode="clip") == values)


def as_bounds(points: Points) -> Bounds:
    """Return each point as a box of no size."""
    return np.concatenate([points, points])


def total_bounds(bounds: Bounds) -> Bounds:
    """Return one box round all the boxes, of shape (4, 1). It is NaN if there are none."""
    low = np.fmin.reduce(bounds[:2], axis=1, initial=np.nan)
    high = np.fmax.reduce(bounds[2:], axis=1, initial=np.nan)
    return np.concatenate([low, high])[:, None]


def pack_rows(rows: Mask) -> bytes:
    """Return a mask of rows as compressed bits, for storing."""
    return zlib.compress(np.packbits(rows).tobytes())


def unpack_rows(packed: bytes) -> Mask:
    """Return the mask that `pack_rows` packed, with up to seven false rows added at its end."""
    return np.unpackbits(np.frombuffer(zlib.decompress(packed), np.uint8)).astype(bool)
