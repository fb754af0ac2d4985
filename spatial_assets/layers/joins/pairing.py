"""What `join` and `nearest` share: a streamed left side, and a right side held in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.check import Check
from spatial_assets.checks.core.report import Report
from spatial_assets.checks.match_rate import GROWTH, MATCH_RATE, MatchRate
from spatial_assets.geo.geometry.arrays import Indices
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.layers.base import FeatureLayer, LayerInputs
from spatial_assets.layers.settings.fields import Model, Share
from spatial_assets.resources import limits
from spatial_assets.resources.formats.core.batches import (
    is_bytes,
    joined,
    read_ahead,
    row_bytes,
    runs,
)
from spatial_assets.resources.formats.core.features import GEOMETRY, Features, free_name
from spatial_assets.resources.formats.geoparquet import geoparquet

# The most left rows that are paired at once.
MOST_ROWS = 65_536


class Pair(Model):
    """The names of the two layers that a `join` or a `nearest` pairs."""

    left: str
    right: str


class MatchingLayer(FeatureLayer):
    """A layer that pairs left rows with right rows, and is checked on how many find a match."""

    max_match_drop: Share = 0.5
    """The share of the last good version's match rate by which the rate may fall."""
    min_match_rate: Share = 0
    """The lowest share of the left rows that must find a match."""

    follows_inputs = True

    def checks(self, last: Report | None = None) -> list[Check]:
        """Return the standard checks, and the check of the match rate."""
        before = last.match_rate if last else None
        return [
            *super().checks(),
            MatchRate(self.max_match_drop, self.min_match_rate, self.allow_empty, before),
        ]


class Pairs(NamedTuple):
    """Matches between left and right rows. Each array has one entry for each match."""

    left: Indices
    """The position of the left row within its batch."""
    right: Indices
    """The position of the right row within the whole right layer."""
    extra: Sequence[np.ndarray] = ()
    """The values for each of `Pairing.extra_columns`."""


class _Paired(NamedTuple):
    """A batch of left rows, with their geometry and their matches."""

    batch: pa.RecordBatch
    shapes: Shapes
    pairs: Pairs


def qualified(fields: pa.Schema, layer: str, taken: Sequence[str]) -> list[pa.Field]:
    """Return the fields as nullable, with `layer` and "_" before each name that is in `taken`."""
    names, result = [*taken, *fields.names], []
    for field in fields:
        clashes = free_name(field.name, taken) != field.name
        names.append(free_name(f"{layer}_{field.name}", names) if clashes else field.name)
        result.append(field.with_name(names[-1]).with_nullable(True))
    return result


class RightSide:
    """The right layer, held in memory.

    Text that repeats within a batch is held once, and no column is limited to 2 GiB.
    """

    def __init__(self, artifact: Path) -> None:
        wkb, sizes = [pa.array([], pa.large_binary())], [np.empty(0, np.int64)]
        with geoparquet.read(artifact) as features:
            self.attributes = features.attributes
            chunks = [[_packed(pa.array([], field.type))] for field in self.attributes]
            for batch in features.batches:
                *columns, geometry = batch.columns
                wkb.append(geometry.cast(pa.large_binary()))
                sizes.append(row_bytes(columns, len(batch)))
                for held, column in zip(chunks, columns, strict=True):
                    held.append(_packed(column))
        self._columns = [pa.concat_arrays(chunks.pop(0)) for _ in self.attributes]
        self.shapes = Shapes.scan(pa.concat_arrays(wkb))
        self.row_bytes = np.concatenate(sizes)

    def take(self, rows: pa.Array) -> list[pa.Array]:
        """Return the attribute columns of these rows. A null position gives a row of nulls."""
        columns = zip(self._columns, self.attributes.types, strict=True)
        return [column.take(rows).cast(type_) for column, type_ in columns]


def _packed(column: pa.Array) -> pa.Array:
    """Return a column of text or bytes dictionary-encoded, with 64-bit offsets."""
    if not is_bytes(column.type):
        return column
    is_text = column.type in (pa.string(), pa.large_string())
    return column.cast(pa.large_string() if is_text else pa.large_binary()).dictionary_encode()


class Pairing(ABC):
    """The rows of a `join` or a `nearest`. A subclass gives `pairs`, and `open` streams them.

    With `keep_unmatched`, a left row that has no partner is kept, with nulls on the right.
    """

    extra_columns: tuple[str, ...] = ()
    """The names of the columns of numbers that are added after both sides' attributes."""
    max_growth = np.inf
    """How many times the size of its inputs a large result may be, before it is stopped."""
    rows_at_once = MOST_ROWS
    """How many left rows `pairs` is given. `pairs` may change this as it learns how many match."""

    def __init__(self, pair: Pair, layer_inputs: LayerInputs, *, keep_unmatched: bool) -> None:
        self._left, right = layer_inputs.files
        self._pair, self._keep_unmatched = pair, keep_unmatched
        self._right_side, self._delivered = RightSide(right), layer_inputs.in_common_crs()
        self.right = self._right_side.shapes

    def exact_right(self) -> Shapes:
        """Return the right side's geometry, for testing exactly what meets what.

        It is as delivered if both sides were delivered in one CRS, and otherwise as published.
        """
        return self._delivered[1].shapes(0, len(self.right)) if self._delivered else self.right

    def exact_left(self, left: Shapes, first_row: int) -> Shapes:
        """Return the geometry of a left batch in the same CRS as `exact_right`."""
        if self._delivered is None:
            return left
        return self._delivered[0].shapes(first_row, first_row + len(left))

    @abstractmethod
    def pairs(self, left: Shapes, first_row: int) -> Pairs:
        """Return the matches of a batch of left rows, ordered by left row and then by right row.

        `left` is in EPSG:4326, and `first_row` is the position of its first row in the left layer.
        """

    @contextmanager
    def open(self) -> Iterator[Features]:
        """Open the paired rows as features, with both sides' attributes and the left geometry."""
        # One thread reads the left rows, the next pairs them, and the caller's builds the result.
        with (
            geoparquet.read(self._left) as left,
            closing(read_ahead(left.batches)) as left_batches,
            closing(read_ahead(self._paired(left_batches))) as paired,
        ):
            ours = qualified(left.attributes, self._pair.left, self.extra_columns)
            taken = [*self.extra_columns, *(field.name for field in ours)]
            theirs = qualified(self._right_side.attributes, self._pair.right, taken)
            schema = pa.schema(
                [*ours, *theirs, *((name, pa.float64()) for name in self.extra_columns)]
            )
            measures: dict[str, float] = {}
            batches = self._batches(paired, left.stated_count, [*schema.names, GEOMETRY], measures)
            rows = joined(batches)
            yield Features(schema, rows, WGS84, measures=measures, are_valid=True)

    def _paired(self, left_batches: Iterator[pa.RecordBatch]) -> Iterator[_Paired]:
        """Pair the left rows in batches of at most `rows_at_once`, which may change meanwhile."""
        first_row = 0
        for batch in left_batches:
            while len(batch):
                piece = batch.slice(0, self.rows_at_once)
                batch = batch.slice(len(piece))
                shapes = Shapes.scan(piece[GEOMETRY])
                yield _Paired(piece, shapes, self.pairs(shapes, first_row))
                first_row += len(piece)

    def _batches(
        self,
        paired: Iterator[_Paired],
        left_count: int | None,
        names: list[str],
        measures: dict[str, float],
    ) -> Iterator[pa.RecordBatch]:
        """Yield the paired rows, and at the end put the match rate in `measures`.

        If the result grows past `max_growth`, this stops early and puts the growth there instead.
        """
        # A row without a partner has the partner -1, which indexes the 0 that is appended here.
        right_bytes = np.append(self._right_side.row_bytes, 0)
        right_total = int(_bulk(self.right).sum())
        read = located = matched = left_total = written = 0

        for batch, shapes, (rows, partners, extra) in paired:
            is_matched = np.zeros(len(batch), bool)
            is_matched[rows] = True
            read += len(batch)
            located += shapes.located
            matched += int(np.count_nonzero(is_matched))
            if self._keep_unmatched:
                lonely = np.flatnonzero(~is_matched)
                at = np.searchsorted(rows, lonely)
                rows, partners = np.insert(rows, at, lonely), np.insert(partners, at, -1)
                extra = [np.insert(values, at, np.nan) for values in extra]

            # One large polygon can match a million points, and is repeated for each.
            bulk = _bulk(shapes)
            left_total, written = left_total + int(bulk.sum()), written + int(bulk[rows].sum())
            growth = written / (left_total * (left_count or 0) / read + right_total)
            if written > limits.GROWTH_COUNTS_FROM_BYTES and growth > self.max_growth:
                measures[GROWTH] = growth
                return

            for run in runs(row_bytes(batch.columns, len(batch))[rows] + right_bytes[partners]):
                absent = partners[run] < 0
                *ours, wkb = batch.take(rows[run]).columns
                theirs = self._right_side.take(pa.array(partners[run], mask=absent))
                added = [pa.array(values[run], mask=absent) for values in extra]
                yield pa.RecordBatch.from_arrays([*ours, *theirs, *added, wkb], names)

        if located and len(self.right):
            measures[MATCH_RATE] = matched / located


def _bulk(shapes: Shapes) -> Indices:
    """Return the bytes that each row counts for in `max_growth`: its WKB and a fixed amount."""
    return np.diff(shapes.offsets) + limits.ROW_BYTES
