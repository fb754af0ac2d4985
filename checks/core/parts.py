"""The parts of a delivery that comes as many files, or of a union."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Part:
    """One file of a delivery, or one layer of a union, with its number of rows."""

    name: str
    series: str | None
    """Its name without dates and versions, which change from one delivery to the next.

    A layer of a union has none. It is not delivered, so no delivery can lose it.
    """
    rows: int
    start: str = ""
    """A digest of its first rows."""


def parts_with(numbers: Sequence[int], parts: Sequence[Part]) -> list[tuple[str, int]]:
    """Return the name of each row's part, and the row's number within that part.

    `numbers` run through the whole delivery. Both kinds of number count from 1.

    >>> parts_with([2, 3], [Part("a", "a", 2), Part("b", "b", 0), Part("c", "c", 5)])
    [('a', 2), ('c', 1)]
    """
    before = np.cumsum([0, *(part.rows for part in parts)])
    found = np.searchsorted(before, numbers) - 1
    return [(parts[n].name, int(row - before[n])) for n, row in zip(found, numbers, strict=True)]


def gone(before: Sequence[Part], now: Sequence[Part]) -> list[str]:
    """Return the names of the parts that had rows, and have neither rows now nor a successor.

    A successor is a part of the same series. But if the baseline had several parts of one series,
    their dates tell different parts apart, so none succeeds another.

    >>> gone([Part("n_1.gpkg", "n", 5), Part("s_1.gpkg", "s", 1)], [Part("n_2.gpkg", "n", 5)])
    ['s_1.gpkg']
    """
    filled, had = [part for part in now if part.rows], Counter(part.series for part in before)
    present = {part.name for part in filled}
    succeeded = {part.series for part in filled if had[part.series] == 1}
    return [
        p.name for p in before if p.rows and p.name not in present and p.series not in succeeded
    ]


def doubled(before: Sequence[Part], now: Sequence[Part]) -> list[str]:
    """Return the names of the parts that seem to be copies or versions of one part.

    Copies have as many rows and the same first rows. Versions share a series that had at most one
    part before. But if the whole delivery is of one series, its parts are taken for periods of
    time.

    >>> doubled([], [Part("n_v1", "n", 5), Part("n_v2", "n", 5), Part("s_v1", "s", 1)])
    ['n_v1', 'n_v2']
    """
    had, has = (Counter(part.series for part in parts) for parts in (before, now))
    twice = {series for series in has if len(has) > 1 and has[series] > 1 >= had[series]}
    contents = Counter((part.rows, part.start) for part in now if part.rows and part.start)
    return [p.name for p in now if p.series in twice or contents[p.rows, p.start] > 1]
