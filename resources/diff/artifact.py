"""One side of a comparison, read a batch at a time."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spatial_assets.checks.core.report import Report
from spatial_assets.geo.geometry.arrays import Floats, Indices
from spatial_assets.geo.geometry.extent import DEGREE_M
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.geoparquet import geoparquet

Boxes: TypeAlias = Floats
"""Shape (3, n): the longitude and latitude of each centre, and about how many metres it spans."""

# A batch has so few rows that it stays in the processor's cache.
BATCH_ROWS = 8192
# How much of each side is held at a time. Comparing geometry takes some twenty times its size.
PIECE_BYTES = 8 * 2**20
# Each piece is an open file, of which a process may have 256 on some systems.
MOST_OPEN_PIECES = 100


@dataclass(frozen=True)
class Artifact:
    """The GeoParquet file of one side of a comparison, with the gate's report on it."""

    path: Path
    report: Report

    @cached_property
    def attributes(self) -> pa.Schema:
        """The schema of the file's columns, without the geometry."""
        with geoparquet.read(self.path) as features:
            return features.attributes

    @cached_property
    def _metadata(self) -> pq.FileMetaData:
        return pq.read_metadata(self.path)

    def __len__(self) -> int:
        return int(self._metadata.num_rows)

    @property
    def row_bytes(self) -> float:
        """The mean size of a row, uncompressed."""
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        return float(sum(group.total_byte_size for group in groups) / max(len(self), 1))

    @property
    def attribute_bytes(self) -> float:
        """The mean size of a row without its geometry, estimated from the first row group."""
        if not len(self):
            return 0
        group = self._metadata.row_group(0)
        columns = map(group.column, range(group.num_columns))
        sizes = [c.total_uncompressed_size for c in columns if c.path_in_schema != GEOMETRY]
        return float(sum(sizes) / max(group.num_rows, 1))

    def batches(self, columns: Sequence[str]) -> Iterator[tuple[slice, pa.RecordBatch]]:
        """Yield these columns in batches, as pairs of a slice of row numbers and their batch."""
        start = 0
        with pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False) as file:
            for group in range(file.num_row_groups):
                for batch in geoparquet.read_columns(file, columns, BATCH_ROWS, group):
                    yield slice(start, start + len(batch)), batch
                    start += len(batch)

    def batches_of(self, rows: Indices, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yield these rows, whose positions must ascend. Only their row groups are read."""
        start = 0
        with pq.ParquetFile(self.path, buffer_size=2**20, pre_buffer=False) as file:
            for group in range(file.num_row_groups):
                end = start + self._metadata.row_group(group).num_rows
                wanted = rows[slice(*np.searchsorted(rows, [start, end]))] - start
                batches = geoparquet.read_columns(file, columns, BATCH_ROWS, group)
                while len(wanted):
                    batch = next(batches)
                    yield batch.take(wanted[wanted < len(batch)])
                    wanted = wanted[wanted >= len(batch)] - len(batch)
                start = end

    def take(self, rows: Indices, columns: Sequence[str]) -> pa.Table:
        """Return these rows of some attributes. The rows' positions must ascend."""
        batches = [*self.batches_of(rows, columns)] if columns else []
        return pa.Table.from_batches(batches) if batches else self.attributes.empty_table()

    def boxes(self, rows: Indices) -> Boxes:
        """Return the centre and span of these rows' bounds, with NaN where there is no geometry."""
        boxes, order, start = np.empty((3, len(rows))), np.argsort(rows), 0
        ascending = rows[order]
        for bounds in geoparquet.read_bounds(self.path) if len(rows) else ():
            here = slice(*np.searchsorted(ascending, [start, start + bounds.shape[1]]))
            low, high = np.split(bounds[:, ascending[here] - start], 2)
            boxes[:2, order[here]] = (low + high) / 2
            boxes[2, order[here]] = np.hypot(*(high - low)) * DEGREE_M
            start += bounds.shape[1]
        return boxes

    def pieces(self, rows: Indices, columns: Sequence[str], size: int) -> Iterator[pa.RecordBatch]:
        """Yield these rows in the order given, `size` at a time. Row -1 is all nulls."""
        schema = pa.schema([*self.attributes, (GEOMETRY, pa.binary())])
        schema = pa.schema([schema.field(name).with_nullable(True) for name in columns])
        for start in range(0, len(rows), size * MOST_OPEN_PIECES):
            yield from self._sorted(rows[start : start + size * MOST_OPEN_PIECES], schema, size)

    def _sorted(self, rows: Indices, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        """Yield the rows as `pieces` does, for at most `MOST_OPEN_PIECES` pieces.

        One pass deals the rows out to a file for each piece, so any order fits in memory.
        """
        order = np.argsort(rows, kind="stable")
        ascending = rows[order]
        with tempfile.TemporaryDirectory() as scratch:
            paths = [f"{scratch}/{start}" for start in range(0, len(rows), size)]
            with ExitStack() as stack:
                sinks = [stack.enter_context(pa.OSFile(path, "w")) for path in paths]
                files = [stack.enter_context(pa.ipc.new_stream(sink, schema)) for sink in sinks]
                for window, batch in self.batches(schema.names):
                    here = slice(*np.searchsorted(ascending, [window.start, window.stop]))
                    numbers, wanted = order[here] // size, ascending[here] - window.start
                    for number in np.unique(numbers):
                        files[number].write(batch.take(wanted[numbers == number]).cast(schema))

            for number, path in enumerate(paths):
                wanted = rows[number * size : (number + 1) * size]
                stored = np.searchsorted(np.sort(wanted[wanted >= 0]), wanted)
                with pa.OSFile(path) as file:
                    table = pa.ipc.open_stream(file).read_all()
                taken = table.take(pa.array(stored, mask=wanted < 0))
                yield pa.record_batch([column.combine_chunks() for column in taken.columns], schema)


def side_by_side(
    old: Artifact,
    old_rows: Indices,
    old_columns: Sequence[str],
    new: Artifact,
    new_rows: Indices,
    new_columns: Sequence[str],
) -> Iterator[tuple[slice, pa.RecordBatch, pa.RecordBatch]]:
    """Yield pairs of rows in pieces: a slice of the lists, its old rows, and its new rows."""
    size = int(PIECE_BYTES / max(old.row_bytes, new.row_bytes, 1)) + 1
    olds, news = old.pieces(old_rows, old_columns, size), new.pieces(new_rows, new_columns, size)
    for number, (before, after) in enumerate(zip(olds, news, strict=True)):
        yield slice(number * size, (number + 1) * size), before, after
