"""A version's geometry in the CRS that it was delivered in, as a file that is read by row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from spatial_assets.geo.geometry.arrays import Indices
from spatial_assets.geo.geometry.wkb import Shapes

DELIVERED = "delivered.arrow"
_CRS = b"crs"
BATCH_ROWS = 4096


class DeliveredWriter:
    """Writes WKB and its CRS to an Arrow file, which `Delivered` reads."""

    def __init__(self, path: Path, crs: str) -> None:
        self._schema = pa.schema([("geometry", pa.large_binary())], {_CRS: crs})
        self._file = pa.ipc.new_file(str(path), self._schema)
        self._is_closed = False

    def write(self, wkb: pa.Array) -> None:
        """Append a batch of geometries."""
        self._file.write_batch(pa.record_batch([wkb.cast(pa.large_binary())], schema=self._schema))

    def close(self) -> None:
        """Finish the file. A second call does nothing."""
        if not self._is_closed:
            self._is_closed = True
            self._file.close()


@dataclass(frozen=True)
class Delivered:
    """A file of geometries that `DeliveredWriter` wrote, read by the positions of its rows."""

    path: Path
    rows: Indices | None = None
    """For a layer made of another layer's rows, the position of each of its rows in the file."""

    @cached_property
    def crs(self) -> str:
        """The CRS of the geometries."""
        with pa.memory_map(str(self.path)) as file:
            return str(pa.ipc.open_file(file).schema.metadata[_CRS].decode())

    @cached_property
    def _starts(self) -> Indices:
        """The position of each stored batch's first row, and then the number of rows."""
        with pa.memory_map(str(self.path)) as file:
            reader = pa.ipc.open_file(file)
            counts = [len(reader.get_batch(n)) for n in range(reader.num_record_batches)]
        return np.cumsum([0, *counts])

    def __len__(self) -> int:
        return int(self._starts[-1]) if self.rows is None else len(self.rows)

    def batches(self) -> Iterator[Shapes]:
        """Yield all the geometries in order, `BATCH_ROWS` at a time."""
        starts = range(0, len(self), BATCH_ROWS)
        return (self.shapes(start, min(start + BATCH_ROWS, len(self))) for start in starts)

    def shapes(self, start: int, stop: int) -> Shapes:
        """Return the geometries of the rows from `start` up to, but not including, `stop`."""
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Shapes:
        """Return the geometries of these rows, in the order given.

        The file is mapped anew each time, so that what has been read leaves memory.
        """
        rows = rows if self.rows is None else self.rows[rows]
        order = np.argsort(rows, kind="stable")
        groups = np.split(rows[order], np.searchsorted(rows[order], self._starts[1:-1]))
        with pa.memory_map(str(self.path)) as file:
            reader = pa.ipc.open_file(file)
            taken = [
                reader.get_batch(number).column(0).take(group - self._starts[number])
                for number, group in enumerate(groups)
                if len(group)
            ]

        wkb = pa.concat_arrays([pa.array([], pa.large_binary()), *taken])
        is_ordered = (rows[:-1] <= rows[1:]).all()
        return Shapes.scan(wkb if is_ordered else wkb.take(np.argsort(order)))


def concatenated(parts: Sequence[Delivered], folder: Path) -> Delivered:
    """Return the geometries of all the parts in turn. The parts must be in one CRS.

    Unless there is only one part, this writes a new file in `folder`.
    """
    if len(parts) == 1:
        return parts[0]
    writer = DeliveredWriter(folder / DELIVERED, parts[0].crs)
    for shapes in (shapes for part in parts for shapes in part.batches()):
        writer.write(shapes.column())
    writer.close()
    return Delivered(folder / DELIVERED)
