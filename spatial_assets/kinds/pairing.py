"""What `join` and `nearest` share: a streamed left side, and a right side held in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from checks.core.check import Check
from checks.core.report import Report
from checks.crs.interpretation import WGS84
from checks.geometry.arrays import Indices
from checks.geometry.wkb import Shapes
from checks.match_rate import MATCH_RATE, MatchRate
from resources.formats import geoparquet
from resources.formats.dataframes import read_table
from resources.formats.features import GEOMETRY, Features, free_name
from spatial_assets.fields import Model, Share
from spatial_assets.kinds.base import FeatureLayer

BATCH_BYTES = 8 * 2**20
# About what a row's attributes add to its geometry.
ROW_BYTES = 64


class Pair(Model):
    left: str
    right: str


class MatchingLayer(FeatureLayer):
    max_match_drop: Share = 0.5

    follows_inputs = True

    def checks(self, last: Report | None = None) -> list[Check]:
        before = last.match_rate if last else None
        return [*super().checks(), MatchRate(self.max_match_drop, self.allow_empty, before)]


class Pairs(NamedTuple):
    left: Indices
    right: Indices
    extra: Sequence[np.ndarray] = ()


def qualified(fields: pa.Schema, layer: str, taken: Sequence[str]) -> list[pa.Field]:
    """With the layer's name before each name that is taken."""
    names, result = [*taken, *fields.names], []
    for field in fields:
        clashes = free_name(field.name, taken) != field.name
        names.append(free_name(f"{layer}_{field.name}", names) if clashes else field.name)
        result.append(field.with_name(names[-1]).with_nullable(True))
    return result


class Pairing(ABC):
    extra_columns: tuple[str, ...] = ()

    def __init__(self, pair: Pair, left: Path, right: Path, *, keep_unmatched: bool) -> None:
        self._pair, self._left, self._keep_unmatched = pair, left, keep_unmatched
        table = read_table(right)
        self.right = Shapes.scan(table[GEOMETRY].cast(pa.large_binary()).combine_chunks())
        self._right_attributes = table.drop_columns(GEOMETRY).combine_chunks()

    @abstractmethod
    def pairs(self, left: Shapes, first_row: int) -> Pairs:
        """Ordered by left row, then by right row."""

    @contextmanager
    def open(self) -> Iterator[Features]:
        with geoparquet.read(self._left) as left:
            ours = qualified(left.attributes, self._pair.left, self.extra_columns)
            taken = [*self.extra_columns, *(field.name for field in ours)]
            theirs = qualified(self._right_attributes.schema, self._pair.right, taken)
            schema = pa.schema(
                [*ours, *theirs, *((name, pa.float64()) for name in self.extra_columns)]
            )
            measures: dict[str, float] = {}
            batches = self._batches(left, [*schema.names, GEOMETRY], measures)
            yield Features(schema, batches, WGS84, measures=measures)

    def _batches(
        self, left: Features, names: list[str], measures: dict[str, float]
    ) -> Iterator[pa.RecordBatch]:
        first_row = located = matched = 0
        for batch in left.batches:
            shapes = Shapes.scan(batch[GEOMETRY])
            rows, partners, extra = self.pairs(shapes, first_row)
            lonely = np.flatnonzero(np.bincount(rows, minlength=len(batch)) == 0)
            first_row += len(batch)
            located += len(shapes.leading)
            matched += len(batch) - len(lonely)
            if self._keep_unmatched:
                at = np.searchsorted(rows, lonely)
                rows, partners = np.insert(rows, at, lonely), np.insert(partners, at, -1)
                extra = [np.insert(values, at, np.nan) for values in extra]
            # One large polygon can match a million points, and is repeated for each.
            sizes = np.cumsum(np.diff(shapes.offsets)[rows] + ROW_BYTES) // BATCH_BYTES
            for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(sizes)) + 1):
                absent = partners[part] < 0
                *ours, wkb = batch.take(rows[part]).columns
                theirs = [
                    c.take(pa.array(partners[part], mask=absent)).combine_chunks()
                    for c in self._right_attributes.columns
                ]
                added = [pa.array(values[part], mask=absent) for values in extra]
                yield pa.RecordBatch.from_arrays([*ours, *theirs, *added, wkb], names)
        if located and len(self.right):
            measures[MATCH_RATE] = matched / located
