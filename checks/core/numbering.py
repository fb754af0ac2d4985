"""Give a row its number in the delivery, even if `where` has left out rows before it."""

from bisect import bisect_right
from collections.abc import Iterable

import numpy as np

from spatial_assets.geo.geometry.arrays import Mask


class Numbering:
    """A record of which delivered rows `where` kept, from which their numbers can be found.

    >>> numbering = Numbering()
    >>> numbering.add(np.array([False, True, False]))
    >>> numbering.add(np.array([True, True]))
    >>> numbering.of([0, 2]), numbering.filtered, Numbering().of([0, 2])
    ([2, 5], 2, [1, 3])
    """

    def __init__(self, within: "Numbering | None" = None) -> None:
        """Begin with no rows. `within` is the numbering of an earlier filter, if there was one."""
        self._within = within
        self._masks: list[Mask] = []
        self._kept_before, self._delivered_before = [0], [0]

    def add(self, kept: Mask) -> None:
        """Record which of the delivery's next rows were kept."""
        self._masks.append(kept)
        self._kept_before.append(self._kept_before[-1] + int(kept.sum()))
        self._delivered_before.append(self._delivered_before[-1] + len(kept))

    @property
    def filtered(self) -> int:
        """The number of rows that have been left out so far."""
        earlier = self._within.filtered if self._within else 0
        return earlier + self._delivered_before[-1] - self._kept_before[-1]

    def of(self, rows: Iterable[int]) -> list[int]:
        """Return the numbers in the delivery, from 1, of these positions among the kept rows."""
        if not self._masks:
            return [int(row) + 1 for row in rows]
        numbers, current, positions = [], -1, np.empty(0, int)
        for row in rows:
            if (batch := bisect_right(self._kept_before, row) - 1) != current:
                current, positions = batch, np.flatnonzero(self._masks[batch])
            position = positions[row - self._kept_before[batch]]
            numbers.append(self._delivered_before[batch] + int(position) + 1)
        return self._within.of(number - 1 for number in numbers) if self._within else numbers
