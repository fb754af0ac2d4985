"""Where a version's features lie, in a form that needs no feature ids and no row order."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from checks.geometry.arrays import Geometries, Mask, Points
from checks.geometry.extent import Extent

Marks: TypeAlias = NDArray[np.uint64]
"""One place per row, as latitude and longitude packed into an integer."""

NOWHERE = np.uint64(0)
STEPS_PER_DEGREE = 1e7  # a centimetre
# A degree beyond the globe, so that every place packs as a positive number and none as `NOWHERE`.
_LON_LIMIT, _LAT_LIMIT = 181, 91
_BLOCK = 1 << 16


@dataclass(frozen=True)
class Footprint:
    firsts: Marks
    """First vertices. These follow exactly through any change of CRS."""
    centres: Marks
    """Centres of bounds. These stay put when an export reorders vertices."""
    extent: Extent | None
    sketch: Geometries
    """A simplified sample of the features, for maps."""
    vertices: Marks
    """A sample of all its vertices, for other layers to be compared with."""


def to_marks(lonlat: Points) -> Marks:
    """
    >>> from_marks(to_marks(np.array([[-0.1275], [51.5072]]))).round(7).tolist()
    [[-0.1275], [51.5072]]
    """
    with np.errstate(invalid="ignore"):
        lon, lat = ((lonlat + _LON_LIMIT) * STEPS_PER_DEGREE + 0.5).astype(np.uint64)
    marks = (lat << np.uint64(32)) | lon
    marks[~((np.abs(lonlat[0]) <= _LON_LIMIT) & (np.abs(lonlat[1]) <= _LAT_LIMIT))] = NOWHERE
    return np.asarray(marks)


def from_marks(marks: Marks) -> Points:
    steps = np.stack([marks & np.uint64(0xFFFFFFFF), marks >> np.uint64(32)])
    return np.where(marks == NOWHERE, np.nan, steps / STEPS_PER_DEGREE - _LON_LIMIT)


def differences(before: Marks, now: Marks) -> tuple[Mask, Marks]:
    """Which rows of `now` have a mark that `before` lacks; and the marks that have vanished."""
    with ThreadPoolExecutor(2) as pool:
        earlier, later = pool.map(_ordered, (before, now))
        vanished, fresh = pool.map(
            lambda a, b: a[~_among(a, b)], (earlier, later), (later, earlier)
        )
        del earlier, later
        halves = pool.map(partial(_among, ordered=fresh), np.array_split(now, 2))
        return np.concatenate(list(halves)) | (now == NOWHERE), vanished


def _ordered(marks: Marks) -> Marks:
    marks = np.sort(marks)
    return marks[np.searchsorted(marks, NOWHERE, side="right") :]


def _among(marks: Marks, ordered: Marks) -> Mask:
    """Like `np.isin`, in blocks, because that takes several copies of both arrays."""
    found = np.zeros(len(marks), bool)
    for start in range(0, len(marks) if len(ordered) else 0, _BLOCK):
        block = marks[start : start + _BLOCK]
        # Searching in order stays in the cache, which repays a sort.
        order = np.arange(len(block)) if (block[:-1] <= block[1:]).all() else np.argsort(block)
        block = block[order]
        found[start + order] = ordered.take(np.searchsorted(ordered, block), mode="clip") == block
    return found
