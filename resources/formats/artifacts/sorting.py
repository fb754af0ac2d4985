"""Sort more rows than fit in memory: sort them in runs, keep the runs on disk, and merge them."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from spatial_assets.geo.geometry.arrays import Indices
from spatial_assets.resources.formats.core.batches import row_bytes, runs

# A run is sorted in memory. The merge holds a run's worth, and one piece of every run.
RUN_BYTES, PIECE_BYTES = 32 * 2**20, 2**18
SORTED_BATCH_BYTES = 2**18


def sorted_batches(
    batches: Iterable[tuple[pa.RecordBatch, Indices]], scratch: Path
) -> Iterator[pa.RecordBatch]:
    """Yield the rows of the batches in the order of their keys. Each batch comes with its keys.

    Rows with equal keys keep their order.
    """
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        path = Path(folder) / "runs.arrow"
        if first_keys := _write_runs(_with_keys(batches), path):
            for table in _merged(path, first_keys):
                yield from _pieces(table.select(range(2, table.num_columns)), SORTED_BATCH_BYTES)


def _with_keys(batches: Iterable[tuple[pa.RecordBatch, Indices]]) -> Iterator[pa.RecordBatch]:
    """Yield each batch with two columns in front: the key, and the row's position to break ties."""
    start = 0
    for batch, keys in batches:
        positions = np.arange(start, start := start + len(batch))
        yield batch.add_column(0, "key", pa.array(keys)).add_column(1, "at", pa.array(positions))


def _write_runs(batches: Iterator[pa.RecordBatch], path: Path) -> list[tuple[int, int]]:
    """Write sorted runs to a file in pieces, and return each piece's first key and position."""
    first_keys: list[tuple[int, int]] = []
    if not (run := _next_run(batches)):
        return first_keys
    with pa.ipc.new_file(str(path), run[0].schema) as file:
        while run:
            for piece in _pieces(_sorted(run), PIECE_BYTES):
                first_keys.append((piece[0][0].as_py(), piece[1][0].as_py()))
                file.write_batch(piece)
            run = _next_run(batches)
    return first_keys


def _next_run(batches: Iterator[pa.RecordBatch]) -> list[pa.RecordBatch]:
    run, size = [], 0
    while size < RUN_BYTES and (batch := next(batches, None)) is not None:
        run.append(batch)
        size += batch.nbytes
    return run


def _merged(path: Path, first_keys: list[tuple[int, int]]) -> Iterator[pa.Table]:
    """Read the pieces in the order of their first rows, and yield rows as they become final.

    A row is final once it comes before the first row of every piece that is still unread.
    """
    held: list[pa.RecordBatch] = []
    fresh_bytes = 0
    with pa.OSFile(str(path)) as file:
        pieces = pa.ipc.open_file(file)
        for number in sorted(range(len(first_keys)), key=first_keys.__getitem__):
            if fresh_bytes >= RUN_BYTES:
                table, (key, position) = _sorted(held), first_keys[number]
                keys, positions = table[0].to_numpy(), table[1].to_numpy()
                final = int(((keys < key) | ((keys == key) & (positions < position))).sum())
                yield table[:final]
                held, fresh_bytes = table[final:].to_batches(), 0
            held.append(pieces.get_batch(number))
            fresh_bytes += held[-1].nbytes
    yield _sorted(held)


def _sorted(batches: list[pa.RecordBatch]) -> pa.Table:
    table = pa.Table.from_batches(batches)
    return table.take(np.lexsort([table[1].to_numpy(), table[0].to_numpy()]))


def _pieces(table: pa.Table, size: int) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, table.to_batches()):
        for rows in runs(row_bytes(batch.columns, len(batch)), size):
            yield batch[rows]
