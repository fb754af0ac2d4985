"""Compare a bounded sample of two artifacts, which costs little on a layer of any size.

Columns and values are matched as in the full comparison. Rows are found by their footprint, so
geometry is read only for its heights.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.comparison import Comparison, OldPlaces, Pairs, Sample, Values
from spatial_assets.geo import hashing
from spatial_assets.geo.cells import NEIGHBOURS, cells_at, neighbours_among
from spatial_assets.geo.footprint import NOWHERE, Marks, among, from_marks, to_marks
from spatial_assets.geo.geometry.arrays import Floats, Indices, Keys, Mask, is_in, spread
from spatial_assets.geo.geometry.mapped import blocks, picked
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.resources.diff import pairing, values
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.columns import PairedColumns
from spatial_assets.resources.diff.renamed import renamed_columns
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.geoparquet import geoparquet

# A layer of up to this many rows is compared whole, unless its attributes take more bytes.
MOST_ROWS, MOST_BYTES = 20_000, 32 * 2**20
# A larger layer is sampled in this many runs of rows, since Parquet is read a row group at a time.
RUNS = 8
# So many columns are tried as a key. Each try reads one column of the earlier version.
MOST_KEYS_TRIED = 4
# A column that serves as a key has a different value in this share of the rows.
DISTINCT_SHARE = 0.9
# A key must find more than this share of the rows again. Measurements find fewer by chance.
PAIRED_SHARE = 1 / 3
# A table that has grown by less than this has too few copies of its rows for them to be a mistake.
GROWN_FACTOR = 1.1


@dataclass(frozen=True)
class _Side:
    """One artifact, with the centres of its rows and the columns that are compared."""

    artifact: Artifact
    centres: Marks
    fields: dict[str, tuple[str, pa.DataType]]
    """By a column's name in the delivery: its name here, and its type on the other side."""

    def runs(self, most: int) -> Indices:
        """Return the positions of `most` rows, in `RUNS` evenly spaced runs."""
        count, length = len(self.artifact), max(most // RUNS, 1)
        if count <= most:
            return np.arange(count)
        starts = np.linspace(0, count - length, RUNS).astype(np.int64)
        return np.unique(np.add.outer(starts, np.arange(length)))

    def rows_near(self, cells: Keys) -> Mask:
        """Return which rows lie in one of these cells, or next to one."""
        wanted = np.unique(np.add.outer(cells[cells != 0], NEIGHBOURS))
        return among(self.centres, wanted, key=cells_at)

    def sample(self, rows: Indices) -> Sample:
        """Read these rows, whose positions must ascend."""
        names = [name for name, _ in self.fields.values()]
        table, columns = self.artifact.take(rows, names), {}
        for name, (own_name, other_type) in self.fields.items():
            array = table[own_name].combine_chunks()
            columns[name] = Values(array, _keys(array, other_type))
        return Sample(rows, picked(self.centres, rows), self._heights(rows), columns)

    def _heights(self, rows: Indices) -> Floats:
        if not self.artifact.report.has_heights:
            return np.full(len(rows), np.nan)
        batches = self.artifact.batches_of(rows, [GEOMETRY])
        return np.concatenate([[], *(Shapes.scan(b[GEOMETRY]).highest() for b in batches)])

    def keys(self, columns: Sequence[str]) -> Iterator[Keys]:
        """Yield a hash of each row's values in these columns, a batch at a time."""
        fields = [self.fields[name] for name in columns]
        for _, batch in self.artifact.batches([name for name, _ in fields]):
            yield _together([_keys(batch[name], other_type) for name, other_type in fields])


class SampledComparison(Comparison):
    """A sample of the same places in two artifacts.

    Args:
        old_centres: The centres in the old side's footprint, if it has one.
        key: The layer's `key`, if it has one.
        is_volatile: Whether a column is one that is not to be compared.
    """

    def __init__(
        self,
        old: Artifact,
        old_centres: Marks | None,
        new: Artifact,
        new_centres: Marks,
        key: Sequence[str],
        is_volatile: Callable[[str], bool],
    ) -> None:
        columns = PairedColumns.of(old, new, key).without_volatile(is_volatile)
        self.key = [pair.new.name for pair in columns.key]
        before = {b.name: (a.name, b.type) for a, b in columns.compared}
        now = {b.name: (b.name, a.type) for a, b in columns.compared}
        self._old = _Side(old, _centres_by_row(old, old_centres), before)
        self._new = _Side(new, new_centres, now)
        self.old_count, self.new_count = len(old), len(new)

        sides = self._old, self._new
        row_bytes = max(old.attribute_bytes, new.attribute_bytes, 1)
        most = min(MOST_ROWS, int(MOST_BYTES / row_bytes) + 1)
        rows = [np.arange(len(side.artifact)) for side in sides if len(side.artifact) <= most]
        if len(rows) < len(sides):
            runs = [side.runs(most // 4) for side in sides]
            # Very many rows may share one place.
            near = [np.flatnonzero(each)[: 2 * most] for each in self._rows_like(runs)]
            rows = [*map(np.union1d, runs, near)]
        self.old, self.new = self._old.sample(rows[0]), self._new.sample(rows[1])
        self.in_place = self._in_place()

    def _rows_like(self, runs: list[Indices]) -> list[Mask]:
        """Return which old and which new rows lie in the places of these old and new rows."""
        sides = self._old, self._new
        cells = cells_at(np.concatenate([*map(picked, (s.centres for s in sides), runs)]))
        return [side.rows_near(cells) for side in sides]

    def _in_place(self) -> Pairs:
        before, now = cells_at(self.old.centres), cells_at(self.new.centres)
        counts, partners = neighbours_among(now, before)
        news = np.flatnonzero((now != 0) & (counts == 1) & (neighbours_among(now, now)[0] == 1))
        return _pairs(self.old.take(partners[news]), self.new.take(news))

    @cached_property
    def by_identity(self) -> Pairs:
        """Pair by the first likely key whose pairs agree in their other columns, or by order.

        In a live feed no pairs may agree. A key then serves all the same, unless it is serial.
        """
        otherwise = self._by_order(0)
        for columns in self._likely_keys():
            if (pairs := self._by_columns(columns)) is None:
                continue
            if pairs.mostly_agree({*self.machine_ids, *columns}):
                return pairs
            is_serial = self.new.columns[columns[0]].is_serial(self.new_count)
            if not (len(otherwise) or is_serial):
                otherwise = pairs

        in_order = self._by_order(len(self.new) if self.old_count == self.new_count else 0)
        return in_order if len(in_order) and in_order.mostly_agree(self.machine_ids) else otherwise

    def _by_order(self, count: int) -> Pairs:
        return _pairs(self._old.sample(self.new.rows[:count]), self.new.take(np.arange(count)))

    def _by_columns(self, columns: list[str]) -> Pairs | None:
        """Pair the rows with unique values in these columns, or return None if too few pair."""
        keys = _together([self.new.columns[name].keys for name in columns])
        news = np.flatnonzero((keys != 0) & pairing.are_single(keys))
        olds, found = _rows_with(self._old.keys(columns), keys[news])
        if len(olds) <= PAIRED_SHARE * min(len(self.new), self.old_count):
            return None
        return _pairs(self._old.sample(olds), self.new.take(news[found]))

    def _likely_keys(self) -> Iterator[list[str]]:
        """Yield the `key`, the columns in which rows differ, several together, and then ids."""
        if self.key:
            yield [*self.key]
        columns = {n: each for n, each in self.new.columns.items() if n not in self.machine_ids}
        varied = [n for n in columns if columns[n].distinct > DISTINCT_SHARE * len(self.new)]
        # A measurement may change with its shape, so text goes first.
        varied.sort(key=lambda name: columns[name].text is None)
        yield from ([name] for name in varied[:MOST_KEYS_TRIED])
        if len(others := [name for name in columns if name not in varied]) > 1:
            yield others
        yield from ([name] for name in sorted(self.machine_ids)[:MOST_KEYS_TRIED])

    @cached_property
    def old_places(self) -> OldPlaces:
        """Look for up to `MOST_ROWS` of the earlier version's places in the whole delivery."""
        marks = spread(self._old.centres, MOST_ROWS)
        cells = cells_at(marks := marks[marks != NOWHERE])
        near = zip(blocks(self._new.centres), blocks(self._new.rows_near(cells)), strict=True)
        present = np.concatenate([np.unique(cells_at(block[rows])) for block, rows in near])
        return OldPlaces(from_marks(marks), neighbours_among(cells, present)[0] == 0)

    def renamed(self, gone: Sequence[str], added: Sequence[str]) -> dict[str, str]:
        """Compare the columns in the paired rows or, if there are none, row by row."""
        olds, news = self.pairs.old.rows, self.pairs.new.rows
        if not len(olds):
            olds = news = np.arange(min(self.old_count, self.new_count, MOST_ROWS))
        return renamed_columns(self._old.artifact, olds, gone, self._new.artifact, news, added)

    def are_as_frequent(self, column: str, keys: Keys) -> Mask:
        """Count the values in the whole column, on each side."""
        wanted, which = np.unique(keys, return_inverse=True)

        def counts(side: _Side) -> Indices:
            found = np.zeros(len(wanted), np.int64)
            for batch in side.keys([column]):
                at = np.searchsorted(wanted, batch[is_in(batch, wanted)])
                found += np.bincount(at, minlength=len(wanted))
            return found

        before = counts(self._old)
        # Regenerated ids are all new, which spares reading the delivery's column.
        return np.asarray(before == counts(self._new) if before.any() else before > 0)[which]


class TableComparison(SampledComparison):
    """A sample of two tables. A row has no place there, so it is known by its values."""

    def _rows_like(self, runs: list[Indices]) -> list[Mask]:
        """Return which rows have the values of these rows, so that copies of a row show.

        That takes a pass over both tables, which is spared unless the table has grown enough.
        """
        sides, columns = (self._old, self._new), self._old.sample(runs[0]).columns
        names = [name for name, each in columns.items() if not each.is_machine_id(self.old_count)]
        if not names or self.new_count < GROWN_FACTOR * self.old_count:
            return [np.zeros(0, bool)] * len(sides)
        keys = [np.concatenate([*side.keys(names)]) for side in sides]
        wanted = np.unique(np.concatenate([*map(np.take, keys, runs)]))
        return [is_in(each, wanted) for each in keys]

    @cached_property
    def old_places(self) -> OldPlaces:
        """Look for the earlier version's sampled rows in the delivery, by their likeliest key."""
        pairs = self.by_identity
        kept = (c for c in self._likely_keys() if not any(pairs.changed[n].any() for n in c))
        are_gone = np.zeros(len(self.old), bool)
        if columns := next(kept, None):
            keys = _together([self.old.columns[name].keys for name in columns])
            wanted = np.unique(keys)
            found = [batch[is_in(batch, wanted)] for batch in self._new.keys(columns)]
            are_gone = ~np.isin(keys, np.concatenate(found))
        return OldPlaces(np.full((2, len(are_gone)), np.nan), are_gone)


def _keys(array: pa.Array, other: pa.DataType) -> Keys:
    return values.hashes(array, other) if len(array) else np.empty(0, np.uint64)


def _together(columns: list[Keys]) -> Keys:
    """Return one hash for each row. A lone column keeps its own, so that it matches a sample's."""
    return columns[0] if len(columns) == 1 else hashing.combined(columns, len(columns[0]))


def _centres_by_row(artifact: Artifact, centres: Marks | None) -> Marks:
    """Return the centre of each of an artifact's rows, from its footprint if that has just those.

    A footprint also has an entry for each row that was set aside, and may have been lost.
    """
    if centres is not None and len(centres) == len(artifact):
        return centres
    bounds = geoparquet.read_bounds(artifact.path)
    return np.concatenate([to_marks((b[:2] + b[2:]) / 2) for b in bounds])


def _rows_with(batches: Iterator[Keys], wanted: Keys) -> tuple[Indices, Indices]:
    """Return the row of each wanted key that occurs exactly once, and that key's position."""
    order = np.argsort(wanted)
    ordered, start = wanted[order], 0
    rows, counts = np.zeros((2, len(wanted)), np.int64)
    for batch in batches:
        hits = np.flatnonzero(is_in(batch, ordered))
        which = order[np.searchsorted(ordered, batch[hits])]
        rows[which], start = start + hits, start + len(batch)
        np.add.at(counts, which, 1)
    found = np.flatnonzero(counts == 1)
    found = found[np.argsort(rows[found])]
    return rows[found], found


def _pairs(old: Sample, new: Sample) -> Pairs:
    changed = {}
    for name, after in new.columns.items():
        before = old.columns[name]
        changed[name] = before.keys != after.keys
        if len(rows := np.flatnonzero(changed[name])):
            changed[name][rows] = values.differ(before.array.take(rows), after.array.take(rows))
    return Pairs(old, new, changed)
