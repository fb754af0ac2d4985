"""The one pass: read, reproject, measure and stage every feature, a batch at a time."""

import csv
import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from checks.arrays import Bounds, Mask, total_bounds
from checks.completeness import Tally
from checks.extent import Extent, hemispheres
from checks.footprint import to_marks
from checks.frames import Frame
from checks.schema import Column
from checks.survey import Flag, Survey
from checks.validity import Flaw
from checks.wkb import NotPlainError, Shapes
from resources import limits
from resources.errors import DeliveryError
from resources.formats.features import Features
from spatial_assets import progress
from spatial_assets.gate import footprints
from spatial_assets.gate.placing import Placed, nulls, place
from spatial_assets.gate.sampling import Sample, sketch

ARTIFACT, FLAWS = "data.parquet", "flaws.csv"
# A chunk's arrays should stay in the processor's cache.
CHUNK_BYTES = 2 * 2**20
# More threads than this wait for the one that reads.
THREADS = min(os.cpu_count() or 1, 8)
IN_FLIGHT_BYTES = 4 * THREADS * CHUNK_BYTES
MOST_EXAMPLES = 20


@dataclass(frozen=True)
class Correction:
    """A person's word on how some rows are really to be read."""

    frame: Frame
    rows: Mask


@dataclass(frozen=True)
class Handling:
    frame: Frame | None
    corrections: Sequence[Correction] = ()
    expected: Extent | None = None
    mend: bool = False
    set_aside: Mask | None = None
    write: bool = True


@dataclass(frozen=True)
class Pass:
    survey: Survey
    tally: Tally
    columns: list[Column]
    types: set[int]
    flaws: list[Flaw]
    """The first few that remain. `FLAWS` lists them all, and the mended ones."""
    had_curves: bool


@dataclass(frozen=True)
class _Chunk:
    first_row: int
    attributes: list[pa.Array]
    delivered: Shapes
    placed: Placed
    had_curves: bool


def stream(features: Features, handling: Handling, folder: Path) -> Pass:
    """Writes the artifact, its footprint and its flaws to `folder`, and scratch files beside it."""
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack, ThreadPoolExecutor(THREADS) as pool:
        collector = _Collector(features, handling, folder, stack)
        pending: deque[tuple[Future[_Chunk], int]] = deque()
        first_row = 0
        for batch, size in _slices(features.batches):
            while pending and (
                pending[0][0].done() or sum(s for _, s in pending) + size > IN_FLIGHT_BYTES
            ):
                collector.add(pending.popleft()[0].result())
            pending.append((pool.submit(_process, batch, first_row, handling), size))
            first_row += len(batch)
        while pending:
            collector.add(pending.popleft()[0].result())
        collector.finish()
    return collector.result()


def _slices(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[pa.RecordBatch, int]]:
    for batch in filter(len, batches):
        ends = np.cumsum(np.asarray(pc.binary_length(batch.columns[-1]).fill_null(0)))
        pieces = max(round(ends[-1] / CHUNK_BYTES), 1)
        cuts = np.searchsorted(ends, np.arange(1, pieces) * ends[-1] / pieces) + 1
        start = 0
        for stop in np.unique([*cuts, len(batch)]).tolist():
            piece = batch.slice(start, stop - start)
            yield piece, piece.nbytes
            start = stop


def plain_shapes(wkb: pa.Array) -> tuple[Shapes, bool]:
    """With straight edges, and whether any were curved."""
    try:
        return Shapes.scan(wkb), False
    except NotPlainError:
        from resources.formats.curves import straightened

        plain = [straightened(value) if value else (None, False) for value in wkb.to_pylist()]
    try:
        return Shapes.scan(pa.array([value for value, _ in plain], pa.binary())), any(
            c for _, c in plain
        )
    except NotPlainError:
        raise DeliveryError(
            "A geometry collection holds surfaces of a kind that cannot be published."
        ) from None


def _process(batch: pa.RecordBatch, first_row: int, handling: Handling) -> _Chunk:
    shapes, had_curves = plain_shapes(batch.columns[-1])
    if shapes.size.sum() > limits.VERTICES_PER_FEATURE:
        vertices = np.bincount(shapes.owner, shapes.size)
        if vertices.max() > limits.VERTICES_PER_FEATURE:
            raise DeliveryError(
                f"Feature {first_row + vertices.argmax() + 1:,} has {int(vertices.max()):,} "
                f"vertices, past the limit of {limits.VERTICES_PER_FEATURE:,}."
            )
    window = slice(first_row, first_row + len(batch))
    if handling.set_aside is not None:
        rows = np.flatnonzero(handling.set_aside[window])
        shapes = shapes.replaced(rows, nulls(len(rows)))

    def placed_in(frame: Frame | None, part: Shapes) -> Placed:
        return place(part, frame, handling.expected, mend=handling.mend)

    if not handling.corrections:
        return _Chunk(
            first_row, batch.columns[:-1], shapes, placed_in(handling.frame, shapes), had_curves
        )
    frames = [handling.frame, *(correction.frame for correction in handling.corrections)]
    chosen = np.zeros(len(batch), int)
    for number, correction in enumerate(handling.corrections, 1):
        chosen[np.flatnonzero(correction.rows[window])] = number
    placed = placed_in(None, nulls(len(batch)))
    for number in np.unique(chosen):
        rows = np.flatnonzero(chosen == number)
        placed = placed.merged(rows, placed_in(frames[number], shapes.take(rows)))
    return _Chunk(first_row, batch.columns[:-1], shapes, placed, had_curves)


class _Collector:
    """Takes chunks in order. What it keeps of each row goes to disk, so memory stays flat."""

    def __init__(
        self, features: Features, handling: Handling, folder: Path, stack: ExitStack
    ) -> None:
        self._features, self._handling, self._folder = features, handling, folder
        self._paths = (
            folder / footprints.FIRSTS,
            folder / footprints.CENTRES,
            folder.with_name(f"{folder.name}.xy"),
            folder.with_name(f"{folder.name}.flags"),
        )
        for path in self._paths:
            path.unlink(missing_ok=True)  # an earlier pass may still have them mapped
        self._spills = [stack.enter_context(path.open("wb")) for path in self._paths]
        # A second pass does not see the rows set aside, so it keeps the first one's log.
        log = folder / FLAWS if handling.set_aside is None else Path(os.devnull)
        self._flaw_log = csv.writer(stack.enter_context(log.open("w", newline="")))
        self._flaw_log.writerow(["row", "repaired", "reason", "longitude", "latitude"])
        self._writer = None
        if handling.write:
            from resources.formats.geoparquet import Writer

            self._writer = Writer(folder / ARTIFACT, features.attributes)
            stack.callback(self._writer.abandon)
        self._delivered: Bounds = np.full((4, 1), np.nan)
        self._cover: Bounds = np.full((4, 1), np.nan)
        self._samples = Sample(), Sample()
        self._filled = np.zeros(len(features.attributes), bool)
        self._types: set[int] = set()
        self._flaws: list[Flaw] = []
        self._read = self._written = 0
        self._had_curves = False

    def add(self, chunk: _Chunk) -> None:
        placed, attributes = chunk.placed, chunk.attributes
        centres = to_marks((placed.bounds[:2] + placed.bounds[2:]) / 2)
        per_row: list[np.ndarray] = [placed.marks, centres, placed.firsts.T, placed.flags]
        for spill, values in zip(self._spills, per_row, strict=True):
            spill.write(values.tobytes())
        self._delivered = total_bounds(np.hstack([self._delivered, placed.delivered]))
        self._cover = hemispheres(np.hstack([self._cover, placed.cover]))
        for sample, shapes in zip(self._samples, (chunk.delivered, placed.shapes), strict=True):
            sample.add(chunk.first_row, shapes)
        self._filled |= np.array([column.null_count < len(column) for column in attributes], bool)
        self._types.update(np.flatnonzero(np.bincount(placed.shapes.types)).tolist())
        self._had_curves |= chunk.had_curves
        for flaw in sorted(placed.flaws, key=lambda flaw: flaw.row):
            repaired = bool(placed.flags[flaw.row] & Flag.MENDED)
            self._flaw_log.writerow(
                [chunk.first_row + flaw.row + 1, repaired, flaw.reason, *flaw.location]
            )
            if not repaired and len(self._flaws) < MOST_EXAMPLES:
                self._flaws.append(replace(flaw, row=chunk.first_row + flaw.row))

        wkb, bounds = placed.shapes.column(), placed.bounds
        self._read += len(wkb)
        if self._handling.set_aside is not None:
            kept = ~self._handling.set_aside[chunk.first_row : self._read]
            attributes, wkb, bounds = (
                [a.filter(kept) for a in attributes],
                wkb.filter(kept),
                bounds[:, kept],
            )
        if self._writer:
            self._writer.write(attributes, wkb, bounds)
        self._written += len(wkb)
        progress.advance(self._read, self._features.declared)

    def finish(self) -> None:
        self._types.discard(0)
        if self._writer:
            self._written = self._writer.finish(self._types)

    def result(self) -> Pass:
        delivered, placed = self._samples
        outlines = shapely.geometrycollections(sketch(placed.geometries()))
        (self._folder / footprints.SKETCH).write_bytes(shapely.to_wkb(outlines))
        survey = Survey(
            frame=self._handling.frame,
            flags=footprints.mapped(self._paths[3], "u2"),
            firsts=footprints.mapped(self._paths[2], "f8").reshape(-1, 2).T,
            footprint=footprints.load(self._folder, Extent.around(self._cover)),
            bounds=self._delivered,
            sample_rows=delivered.rows,
            sample=delivered.geometries(),
        )
        aside = 0 if self._handling.set_aside is None else int(self._handling.set_aside.sum())
        tally = Tally(
            self._features.declared,
            self._read,
            self._written,
            aside,
            survey.count(Flag.NO_GEOMETRY) - aside,
        )
        fields = zip(self._features.attributes, self._filled.tolist(), strict=True)
        columns = [replace(Column.of(field), filled=filled) for field, filled in fields]
        return Pass(survey, tally, columns, self._types, self._flaws, self._had_curves)
