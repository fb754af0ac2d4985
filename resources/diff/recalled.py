"""Keep a sample of the diff that a recalled version made, and find it again in later deliveries.

The sample outlives the version's file, so it cannot be compared row by row. Each changed row gives
keys instead: one for its place, and one for each value that it has there. A table's row has no
place, so its key stands in for one, or else all its values do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from spatial_assets.geo.cells import NEIGHBOURS, cells_of
from spatial_assets.geo.geometry.arrays import SCRAMBLE, Keys, Mask, is_in, spread
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.columns import row_ids
from spatial_assets.resources.diff.comparison import compare
from spatial_assets.resources.diff.pairing import copy_numbers
from spatial_assets.resources.formats.artifacts.row_keys import value_hashes
from spatial_assets.resources.formats.core.features import GEOMETRY, AnyCase
from spatial_assets.resources.formats.geoparquet.geoparquet import read_bounds
from spatial_assets.wording import counted, listed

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
_NONE = np.empty(0, np.uint64)


@dataclass(frozen=True)
class Rows:
    """An artifact's rows, as the cell of each and the hashes of its values."""

    artifact: Artifact
    key: Sequence[str] = ()
    """The `key` that the recalled version had."""

    @cached_property
    def cells(self) -> Keys:
        """The grid cell of each row or, in a table, a hash of what the row is known by."""
        if self.artifact.report.has_geometry:
            return np.concatenate([_NONE, *map(cells_of, read_bounds(self.artifact.path))])

        names, key = self.artifact.attributes.names, AnyCase(self.key)
        others = {*names} - row_ids(self.artifact)
        cells, every_row = (
            np.zeros(len(self.artifact), np.uint64),
            np.ones(len(self.artifact), bool),
        )
        for name in sorted([name for name in names if name in key] or others):
            cells = cells * SCRAMBLE + self.values(name, every_row)
        return cells

    @property
    def columns(self) -> list[str]:
        """The names of the attributes, and of the geometry."""
        return [*self.artifact.attributes.names, GEOMETRY]

    def values(self, column: str, rows: Mask) -> Keys:
        """Return a column's hashes in these rows.

        For `PLACES`, return each row's number within its cell, so that a doubled row is a change.
        """
        if column == PLACES:
            return np.asarray(copy_numbers(self.cells)[rows])
        batches = self.artifact.batches_of(np.flatnonzero(rows), [column])
        return np.concatenate([_NONE, *(value_hashes(batch[column]) for batch in batches)])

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
        if not rows.any() or (column != PLACES and column not in these.columns):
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


def sample_of_diff(old: Artifact | None, new: Artifact) -> dict[str, Any]:
    """Return a pair of `KeySample`s, gained and lost, for `PLACES` and each column that changed.

    If `old` is None, every place counts as gained.
    """
    after = Rows(new, new.report.key)
    if old is None:
        gained = KeySample.only_in(after, None, PLACES, np.ones(len(new), bool))
        return {PLACES: (gained, KeySample(0, [], []))}

    before = Rows(old, after.key)
    # A version may be recalled for the smallest of changes, such as ids that were renumbered.
    were_changed, are_changed = compare(old, new, exactly=True).changed_rows

    # The diff may have called any of a cell's rows the changed one, so all of them are tried.
    gained = KeySample.only_in(after, before, PLACES, after.near(after.cells[are_changed]))
    lost = KeySample.only_in(before, after, PLACES, before.near(before.cells[were_changed]))
    change = {PLACES: (gained, lost)}

    stayed, stays = after.near(before.cells), before.near(after.cells)
    for column in dict.fromkeys([*after.columns, *before.columns]):
        if column in after.columns and column in before.columns:
            news, olds = stayed & are_changed, stays & were_changed
        else:
            news, olds = stayed, stays
        gained = KeySample.only_in(after, before, column, news)
        change[column] = gained, KeySample.only_in(before, after, column, olds)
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
                about = f"about {counted(round(max(kept, still_lost)), 'row')}"
                is_gain_of_table = kept >= still_lost and not delivery.artifact.report.has_geometry
                return about if is_gain_of_table else f"{what} of {about}"
            undone += changed - kept - still_lost
        elif kept and kept >= VALUES_REPEATED * gained.rows(foreign & gained.placed_in(delivery)):
            again[column] = kept
        elif restored >= VALUES_REPEATED * lost.rows(held):
            undone += restored

    # If more was put right than is repeated, what is repeated was the honest part.
    if not again or sum(again.values()) < undone:
        return None
    return "the values of " + listed([f'"{column}"' for column in again])
