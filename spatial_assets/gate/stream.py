"""The streaming pass: read, reproject, measure and write every feature, a batch at a time."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.checks.core.check import Check
from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.checks.core.scan import Scan
from spatial_assets.gate.collecting import Chunk, Collector
from spatial_assets.gate.handling import Handling
from spatial_assets.gate.reprojection import Reprojected, nulls, reproject
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import Interpretation
from spatial_assets.resources import limits
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.features import Features
from spatial_assets.resources.formats.core.plain_shapes import plain_shapes

# The bytes of WKB in a chunk. With smaller chunks the threads wait for the GIL more often, and
# larger ones take more memory.
CHUNK_BYTES = 4 * 2**20
# More than eight threads would only wait for the thread that reads.
THREADS = min(os.cpu_count() or 1, 8)
IN_FLIGHT_BYTES = 3 * THREADS * CHUNK_BYTES

Result = TypeVar("Result")


class Pass(NamedTuple):
    """The outcome of one pass: what it saw, and the checksums of the files hashed on the way."""

    scan: Scan
    checksums: dict[str, str]


def stream(
    features: Features, handling: Handling, folder: Path, checks: Sequence[Check] = ()
) -> Pass:
    """Pass over the features once, show each batch to the checks, and return what was seen.

    The footprint and the log of flaws are written to `folder`, as is the artifact if `handling`
    asks for it. Scratch files are written beside that folder.
    """
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        collector = Collector(features, handling, folder, checks, stack)
        process = partial(_process, handling, features.numbering)
        chunks = map_in_order(process, slices(features.batches))
        for chunk in stack.enter_context(closing(chunks)):
            collector.add(chunk)
        collector.finish()
    pa.default_memory_pool().release_unused()  # or later steps would add to the peak memory
    return Pass(collector.result(), collector.checksums())


def map_in_order(
    work: Callable[[pa.RecordBatch, int], Result], batches: Iterator[pa.RecordBatch]
) -> Generator[Result, None, None]:
    """Run `work` on each batch in a pool of threads, and yield the results in the batches' order.

    `work` is given a batch and the position of its first row. Only about `IN_FLIGHT_BYTES` of
    batches are pending at once, which bounds the memory.
    """
    with ThreadPoolExecutor(THREADS) as pool:
        pending: deque[tuple[Future[Result], int]] = deque()
        first_row = 0
        for batch in batches:
            size = batch.nbytes
            while pending and (
                pending[0][0].done() or sum(s for _, s in pending) + size > IN_FLIGHT_BYTES
            ):
                yield pending.popleft()[0].result()
            if first_row:
                pending.append((pool.submit(copy_context().run, work, batch, first_row), size))
            else:
                # The first batch is done in this thread. PROJ takes 40 ms to set up in a new one,
                # which a small layer is thus spared.
                yield work(batch, first_row)
            first_row += len(batch)
        while pending:
            yield pending.popleft()[0].result()


def slices(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield the batches that are not empty, cut into pieces of about `CHUNK_BYTES` of WKB."""
    for batch in filter(len, batches):
        if batch.columns[-1].nbytes <= CHUNK_BYTES:
            yield batch
            continue
        ends = np.cumsum(np.asarray(pc.binary_length(batch.columns[-1]).fill_null(0)))
        pieces = max(round(ends[-1] / CHUNK_BYTES), 1)
        cuts = np.searchsorted(ends, np.arange(1, pieces) * ends[-1] / pieces) + 1
        start = 0
        for stop in np.unique([*cuts, len(batch)]).tolist():
            yield batch.slice(start, stop - start)
            start = stop


def _process(
    handling: Handling, numbering: Numbering, batch: pa.RecordBatch, first_row: int
) -> Chunk:
    """Reproject one batch, reading each row by the last repair that covers it, if any.

    Rows that are set aside get a null geometry. A feature with too many vertices raises a
    `DeliveryError`.
    """
    shapes, had_curves = plain_shapes(batch.columns[-1])
    if shapes.size.sum() > limits.VERTICES_PER_FEATURE:
        vertices = np.bincount(shapes.owner, shapes.size)
        if vertices.max() > limits.VERTICES_PER_FEATURE:
            [number] = numbering.of([first_row + int(vertices.argmax())])
            raise DeliveryError(
                f"Feature {number:,} has {int(vertices.max()):,} "
                f"vertices, past the limit of {limits.VERTICES_PER_FEATURE:,}."
            )

    window = slice(first_row, first_row + len(batch))
    if handling.set_aside is not None:
        rows = np.flatnonzero(handling.set_aside[window])
        shapes = shapes.replaced(rows, nulls(len(rows)))

    def placed_in(interpretation: Interpretation | None, part: Shapes) -> Reprojected:
        return reproject(
            part,
            interpretation,
            handling.expected,
            make_valid=handling.make_valid,
            edges=handling.edges,
            are_valid=handling.are_valid,
        )

    if not handling.row_repairs:
        return Chunk(
            first_row,
            batch.columns[:-1],
            shapes,
            placed_in(handling.interpretation, shapes),
            had_curves,
        )

    interpretations = [
        handling.interpretation,
        *(repair.interpretation for repair in handling.row_repairs),
    ]
    chosen = np.zeros(len(batch), int)
    for number, repair in enumerate(handling.row_repairs, 1):
        chosen[np.flatnonzero(repair.rows[window])] = number
    placed = placed_in(None, nulls(len(batch)))
    for number in np.unique(chosen):
        rows = np.flatnonzero(chosen == number)
        placed = placed.merged(rows, placed_in(interpretations[number], shapes.take(rows)))
    return Chunk(first_row, batch.columns[:-1], shapes, placed, had_curves)
