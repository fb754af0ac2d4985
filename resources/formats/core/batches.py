"""Keep Arrow batches small, however long or often repeated their values are."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.geo.geometry.arrays import Indices

# Large enough to amortise a batch's overhead, and small enough that several fit in memory.
BATCH_BYTES, MOST_BATCH_ROWS = 8 * 2**20, 65_536

T = TypeVar("T")


def is_bytes(type_: pa.DataType) -> bool:
    """Whether the type is text or binary, whose values can be of any length."""
    return type_ in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def without_views(type_: pa.DataType) -> pa.DataType:
    """Return the type with plain text and binary in place of Arrow's view types.

    Arrow cannot yet filter or measure its view types.
    """
    if pa.types.is_list(type_):
        return pa.list_(type_.value_field.with_type(without_views(type_.value_type)))
    if pa.types.is_struct(type_):
        return pa.struct([field.with_type(without_views(field.type)) for field in type_])
    if pa.types.is_string_view(type_):
        return pa.string()
    return pa.binary() if pa.types.is_binary_view(type_) else type_


def row_bytes(columns: Iterable[pa.Array], rows: int) -> Indices:
    """Return roughly how many bytes each row takes in these columns."""
    sizes = np.zeros(rows, np.int64)
    for column in columns:
        if is_bytes(column.type):
            sizes += np.asarray(pc.binary_length(column).fill_null(0)) + 4
        else:
            sizes += column.nbytes // max(rows, 1)
    return sizes


def runs(sizes: Indices, size: int | None = None) -> list[slice]:
    """Return slices of consecutive rows whose `sizes` add up to about `size` bytes each.

    `size` defaults to `BATCH_BYTES`.
    """
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // (size or BATCH_BYTES))) + 1
    return [slice(a, b) for a, b in pairwise([0, *cuts.tolist(), len(sizes)])]


def read_ahead(batches: Iterator[T]) -> Generator[T, None, None]:
    """Yield the batches, while another thread reads the next one.

    Close this generator before closing the file that the batches come from.
    """
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield the batches with small ones joined, since each batch has a fixed cost in the gate."""
    held: list[pa.RecordBatch] = []
    size = rows = 0
    for batch in batches:
        held.append(batch)
        size, rows = size + batch.nbytes, rows + len(batch)
        if size >= BATCH_BYTES / 2 or rows >= MOST_BATCH_ROWS / 2:
            yield held[0] if len(held) == 1 else pa.concat_batches(held)
            held, size, rows = [], 0, 0
    if held:
        yield pa.concat_batches(held)
