"""What one version of a layer changed, and whether a later delivery does the same again.

No ids or row order are needed. Each row gives keys: one for its place, and one for each value that
it has there. A change is the keys that were gained and lost.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from spatial_assets.geo.footprint import STEPS_PER_DEGREE, Marks
from spatial_assets.geo.geometry.arrays import SCRAMBLE, Bounds, Indices, Mask, is_in, spread
from spatial_assets.wording import counted, listed

Keys = NDArray[np.uint64]

# A cell is half a metre wide. A place matches the cells around it too, so rounding to five decimals
# is no change.
CELL_DEGREES = 5e-6
# The most samples that are kept of each kind of change, so that a recall is cheap to keep for ever.
MOST_SAMPLES = 200
# The share of the changed places that makes a repeat. A corrected delivery keeps the few honest
# edits that came with a fault, and no more.
PLACES_REPEATED = 1 / 3
# The share of a column's changed values that makes a repeat. It is well above the half that a
# column of yes and no repeats by chance.
VALUES_REPEATED = 0.8

PLACES = ""
"""The name that stands for the rows' places, wherever a column's name is expected."""
NEIGHBOURS = [np.int64(x + (y << 32)).view(np.uint64) for x, y in product((0, -1, 1), repeat=2)]
"""What to add to a cell to get itself, and each of the eight cells around it."""


def cells_of(bounds: Bounds) -> Keys:
    """Return the grid cell of each feature, as one integer, or 0 if the feature has no place.

    The cell is that of the centre of its bounds, which stays put when an export reorders vertices.
    """
    centres = (bounds[:2] + bounds[2:]) / 2
    x, y = np.nan_to_num((centres + 181) / CELL_DEGREES).astype(np.uint64)
    return np.asarray((y << np.uint64(32)) | x)


def cells_at(marks: Marks) -> Keys:
    """Return the grid cell of each of a footprint's marks, or 0 for a mark that is nowhere."""
    halves = np.ascontiguousarray(marks).view(np.uint32)
    return np.asarray((halves // round(CELL_DEGREES * STEPS_PER_DEGREE)).view(np.uint64))


def neighbours_among(cells: Keys, others: Keys) -> tuple[Indices, Indices]:
    """Return how many of the others lie in or next to each cell, and the position of one of them.

    The position means nothing where the count is 0.
    """
    order = np.argsort(others)
    ordered = others[order]
    counts, positions = np.zeros((2, len(cells)), np.int64)
    for step in NEIGHBOURS:
        first, end = (np.searchsorted(ordered, cells + step, side) for side in ("left", "right"))
        counts += end - first
        positions[end > first] = order[first[end > first]]
    return counts, positions


@dataclass(frozen=True)
class Rows:
    """The rows of a version or a delivery, as the cell of each and the hashes of its values."""

    cells: Keys
    columns: Collection[str]
    hashes: Callable[[str, Mask], Keys]
    """A function that takes a column's name and a mask of rows, and hashes those values."""

    @cached_property
    def _ranks(self) -> Keys:
        """Each row's number among the rows of its cell, so that a doubled row is a change."""
        order = np.argsort(self.cells, kind="stable")
        ordered, ranks = self.cells[order], np.empty(len(order), np.uint64)
        ranks[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
        return ranks

    def values(self, column: str, rows: Mask) -> Keys:
        """Return a column's hashes in these rows; for `PLACES`, their numbers in their cells."""
        return self._ranks[rows] if column == PLACES else self.hashes(column, rows)

    def near(self, cells: Keys) -> Mask:
        """Return which rows lie in one of these cells, or next to one."""
        return _among(self.cells, np.uint64(0), cells * SCRAMBLE)

    def has(self, column: str, cells: Keys, values: Keys) -> Mask:
        """Return, for each cell and value, whether a row in or next to the cell has the value."""
        if column != PLACES and column not in self.columns:
            return np.zeros(len(cells), bool)
        rows = np.ones(len(self.cells), bool)
        if len(cells) <= MOST_SAMPLES:  # so few are near that the rest are not worth hashing
            rows = np.isin(self.cells, np.add.outer(cells, NEIGHBOURS))
        return _among(cells, values, self.cells[rows] * SCRAMBLE + self.values(column, rows))


def _among(cells: Keys, values: Keys | np.uint64, keys: Keys) -> Mask:
    """Return which pairs of a cell and a value are among the keys, trying adjacent cells too."""
    ordered, found = np.sort(keys), np.zeros(len(cells), bool)
    values = np.broadcast_to(values, cells.shape)
    for step in NEIGHBOURS:
        rows = np.flatnonzero(~found)
        wanted = (cells[rows] + step) * SCRAMBLE + values[rows]
        found[rows] = is_in(wanted, ordered)
    return found


class KeySample(NamedTuple):
    """A sample of the keys that were gained or lost in one column."""

    total: int
    """How many keys were gained or lost in all."""
    cells: list[int]
    values: list[int]

    @classmethod
    def only_in(cls, these: Rows, others: Rows | None, column: str, rows: Mask) -> Self:
        """Return a sample of a column's keys that the `rows` of `these` have and `others` lack."""
        if column != PLACES and column not in these.columns:
            return cls(0, [], [])
        cells, values = these.cells[rows], these.values(column, rows)
        if others:
            lacking = ~others.has(column, cells, values)
            cells, values = cells[lacking], values[lacking]
        taken = spread(np.arange(len(cells)), MOST_SAMPLES)
        return cls(len(cells), cells[taken].tolist(), values[taken].tolist())

    def found_in(self, rows: Rows, column: str) -> Mask:
        """Return which samples the rows have, with the same value in the same place."""
        return rows.has(column, np.array(self.cells, np.uint64), np.array(self.values, np.uint64))

    def placed_in(self, rows: Rows) -> Mask:
        """Return which samples have one of the rows in their place, whatever its values."""
        cells = np.array(self.cells, np.uint64)
        return rows.has(PLACES, cells, np.zeros_like(cells))

    def rows(self, which: Mask) -> float:
        """Return how many of the layer's rows the chosen samples stand for."""
        return self.total * float(which.mean()) if self.total else 0


def change_between(before: Rows | None, after: Rows) -> dict[str, Any]:
    """Return a pair of `KeySample`s, gained and lost, for `PLACES` and each column that changed.

    If `before` is None, every place counts as gained.
    """
    every = np.ones(len(after.cells), bool)
    gained = KeySample.only_in(after, before, PLACES, every)
    if before is None:
        return {PLACES: (gained, KeySample(0, [], []))}
    lost = KeySample.only_in(before, after, PLACES, np.ones(len(before.cells), bool))
    change = {PLACES: (gained, lost)}
    stayed, stays = after.near(before.cells), before.near(after.cells)
    for column in dict.fromkeys([*after.columns, *before.columns]):
        gained = KeySample.only_in(after, before, column, stayed)
        change[column] = gained, KeySample.only_in(before, after, column, stays)
    return {column: pair for column, pair in change.items() if pair[0].total or pair[1].total}


def repeated(change: Mapping[str, Any], delivery: Rows, baseline: Rows | None) -> str | None:
    """Describe the part of a change that a delivery makes again, or return None if there is none.

    Whatever the baseline already has of the change was let through by a person, and does not count.
    """
    again: dict[str, float] = {}
    undone = 0.0
    for column, pair in change.items():
        gained, lost = (KeySample(*sample) for sample in pair)
        foreign = np.ones(len(gained.cells), bool)
        held = np.zeros(len(lost.cells), bool)
        if baseline:
            foreign, held = ~gained.found_in(baseline, column), lost.found_in(baseline, column)

        kept = gained.rows(foreign & gained.found_in(delivery, column))
        restored = lost.rows(held & lost.found_in(delivery, column))

        if column == PLACES:
            # A row that moved is both lost and gained. Only a net loss is a change of its own.
            net = max(1 - gained.total / lost.total, 0) if lost.total else 0
            still_lost = net * (lost.rows(held) - restored)
            # A part of the recalled rows is as wrong as all of them, if it is all that came.
            changed = min(gained.rows(foreign), len(delivery.cells)) + net * lost.rows(held)
            if (kept or still_lost) and kept + still_lost >= PLACES_REPEATED * changed:
                what = "the positions" if kept >= still_lost else "the loss"
                return f"{what} of about {counted(round(max(kept, still_lost)), 'row')}"
            undone += changed - kept - still_lost
        elif kept and kept >= VALUES_REPEATED * gained.rows(foreign & gained.placed_in(delivery)):
            again[column] = kept
        elif restored >= VALUES_REPEATED * lost.rows(held):
            undone += restored

    # If more was put right than is repeated, what is repeated was the honest part.
    if not again or sum(again.values()) < undone:
        return None
    return "the values of " + listed([f'"{column}"' for column in again])
