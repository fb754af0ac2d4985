"""Where a version's features lie, in a form that needs no feature ids and no row order."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spatial_assets.geo.geometry.arrays import SCRAMBLE, Geometries, Indices, Mask, Points, is_in
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.geometry.mapped import blocks

Marks: TypeAlias = NDArray[np.uint64]
"""One place per row, as latitude and longitude packed into an integer."""

NOWHERE = np.uint64(0)
STEPS_PER_DEGREE = 1e7  # a centimetre
# A degree beyond the globe, so that every place packs as a positive number and none as `NOWHERE`.
_LON_LIMIT, _LAT_LIMIT = 181, 91
# More marks than `MOST_SORTED` are compared a share at a time. There are few shares, since each
# takes a reading of all the marks.
MOST_SORTED, MOST_SHARE_BITS = 2**21, 3
_FILTER_BITS = 22


@dataclass(frozen=True)
class Footprint:
    """What a version keeps of where its rows lie."""

    firsts: Marks
    """The mark of each row's first vertex. These follow exactly through any change of CRS."""
    centres: Marks
    """The mark of the centre of each row's bounds, which stays put if vertices are reordered."""
    extent: Extent | None
    sketch: Geometries
    """A simplified sample of the features, for maps."""
    vertices: Marks
    """A sample of all its vertices, for other layers to be compared with."""


def to_marks(lonlat: Points) -> Marks:
    """Pack each longitude and latitude into a mark, which is `NOWHERE` if it is off the globe.

    >>> from_marks(to_marks(np.array([[-0.1275], [51.5072]]))).round(7).tolist()
    [[-0.1275], [51.5072]]
    """
    with np.errstate(invalid="ignore"):
        lon, lat = ((lonlat + _LON_LIMIT) * STEPS_PER_DEGREE + 0.5).astype(np.uint64)
    marks = (lat << np.uint64(32)) | lon
    marks[~((np.abs(lonlat[0]) <= _LON_LIMIT) & (np.abs(lonlat[1]) <= _LAT_LIMIT))] = NOWHERE
    return np.asarray(marks)


def from_marks(marks: Marks) -> Points:
    """Unpack marks into longitudes and latitudes, with NaN for `NOWHERE`."""
    steps = np.stack([marks & np.uint64(0xFFFFFFFF), marks >> np.uint64(32)])
    return np.where(marks == NOWHERE, np.nan, steps / STEPS_PER_DEGREE - _LON_LIMIT)


def differences(before: Marks, now: Marks) -> tuple[Mask, Marks]:
    """Return which rows of `now` have a mark that `before` lacks, and the marks that vanished.

    A row that is `NOWHERE` always counts as new. The vanished marks are sorted.
    """
    bits = min((max(len(before), len(now)) // MOST_SORTED).bit_length(), MOST_SHARE_BITS)
    vanished, fresh = [], []
    with ThreadPoolExecutor(2) as pool:
        for share in range(2**bits):
            earlier, later = pool.map(partial(_ordered, share=share, bits=bits), (before, now))
            gone, come = pool.map(_lacking, (earlier, later), (later, earlier))
            vanished.append(gone)
            fresh.append(come)
    new = among(now, np.sort(np.concatenate([np.array([NOWHERE]), *fresh])))
    return new, np.sort(np.concatenate(vanished))


def among(marks: Marks, ordered: Marks, key: Callable[[Marks], Marks] = np.asarray) -> Mask:
    """Return which marks are in the sorted array `ordered`, after `key` has been applied to them.

    `np.isin` takes ten times as long, and several copies of both arrays.
    """
    might_be = np.zeros(2**_FILTER_BITS, bool)
    for block in blocks(ordered):
        might_be[_hashed(block, _FILTER_BITS)] = True

    def found_in(block: Marks) -> Mask:
        found = might_be.take(_hashed(block, _FILTER_BITS))
        rows = np.flatnonzero(found)
        rows = rows[np.argsort(block[rows])]  # searching in order stays in the cache
        found[rows] = is_in(block[rows], ordered)
        return found

    return np.concatenate([found_in(key(block)) for block in blocks(marks)])


def _hashed(marks: Marks, bits: int) -> Indices:
    return np.asarray((marks * SCRAMBLE >> np.uint64(64 - bits)).view(np.int64))


def _ordered(marks: Marks, share: int, bits: int) -> Marks:
    """Return the marks whose hash of `bits` bits equals `share`, sorted and without `NOWHERE`."""
    marks = np.concatenate([b.compress(_hashed(b, bits) == share) for b in blocks(marks)])
    marks.sort()
    return marks[np.searchsorted(marks, NOWHERE, side="right") :]


def _lacking(ours: Marks, theirs: Marks) -> Marks:
    """Return the marks of `ours` that are not in `theirs`, which must be sorted."""
    return np.concatenate([block[~is_in(block, theirs)] for block in blocks(ours)])
