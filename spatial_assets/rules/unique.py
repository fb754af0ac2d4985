"""`unique`, and a layer's `key`: no two rows have the same values in some columns."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from checks.core.scan import MOST_REASONS, Batch
from checks.geometry.arrays import Indices, Mask
from resources.errors import ConfigError
from resources.formats.features import GEOMETRY
from resources.formats.row_keys import value_hashes
from spatial_assets.fields import Names
from spatial_assets.rules.base import Breach, Rule, RuleCheck, column_named, quoted_values
from spatial_assets.rules.context import RuleContext

_MIX = np.uint64(0x9E3779B97F4A7C15)


class UniqueRule(Rule):
    unique: Names

    kind = "unique"
    needs_values: ClassVar[bool] = False
    """Otherwise, as in SQL, a row with a null is not compared."""

    @property
    def demand(self) -> str:
        return f"no two rows have the same {' and '.join(self.unique)}"

    def check(self, name: str, context: RuleContext) -> "UniqueCheck":
        return UniqueCheck(name, self, context)


class KeyRule(UniqueRule):
    needs_values = True

    @property
    def demand(self) -> str:
        return f"each row has its own {' and '.join(self.unique)}"


@dataclass
class UniqueCheck(RuleCheck[UniqueRule]):
    """Only a hash of each row stays in memory. The values of those that collide are read back."""

    _hashes: list[np.ndarray] = field(default_factory=list)
    _lacking: list[Mask] = field(default_factory=list)
    _writer: pa.RecordBatchFileWriter | None = None

    @cached_property
    def _file(self) -> Path:
        return self.context.new_folder() / "values.arrow"

    def inspect(self, batch: Batch) -> None:
        columns = [self._column(name, batch) for name in self.rule.unique]
        values = pa.record_batch(columns, [str(number) for number in range(len(columns))])
        if self._writer is None:
            self._writer = self.context.stack.enter_context(
                pa.ipc.new_file(str(self._file), values.schema)
            )
        self._writer.write_batch(values)
        hashes, lacking = np.zeros(len(values), np.uint64), np.zeros(len(values), bool)
        for column in columns:
            hashes = hashes * _MIX + _hashes(column)
            lacking |= _is_lacking(column, blank_counts=self.rule.needs_values)
        self._hashes.append(hashes)
        self._lacking.append(lacking)

    def _column(self, name: str, batch: Batch) -> pa.Array:
        if name.lower() == GEOMETRY:
            return batch.delivered.column()
        values = column_named(name, batch)
        values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
        values = getattr(values, "storage", values)
        if pa.types.is_nested(values.type):
            raise ConfigError(f'Column "{name}" holds lists or records, which cannot be compared.')
        return pc.add(values, 0.0) if pa.types.is_floating(values.type) else values  # -0 is 0

    def breach(self, count: int) -> Breach:
        hashes, lacking = np.concatenate(self._hashes), np.concatenate(self._lacking)
        self._hashes.clear()
        ordered = np.sort(hashes[~lacking])
        repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        rows = lacking.copy() if self.rule.needs_values else np.zeros(count, bool)
        missing = f"it has no {' or no '.join(self.rule.unique)}"
        reasons = dict.fromkeys(np.flatnonzero(rows)[:MOST_REASONS].tolist(), missing)
        title = "Some records have no identifier"
        if len(repeated):
            suspects = np.flatnonzero(np.isin(hashes, repeated) & ~lacking)
            twins, told = self._twins(suspects)
            rows[twins], reasons = True, reasons | told
            title = "Some records are there more than once" if len(twins) else title
        request = (
            "Please give each record its own, or remove the extra ones, and send the file again."
        )
        return Breach(rows, reasons, title, request)

    def _twins(self, suspects: Indices) -> tuple[Indices, dict[int, str]]:
        """Every one of them is at fault, since nothing says which is right."""
        assert self._writer
        self._writer.close()
        with pa.memory_map(str(self._file)) as file:
            wanted = np.zeros(sum(map(len, self._lacking)), bool)
            wanted[suspects] = True
            columns = [
                c.combine_chunks() for c in pa.ipc.open_file(file).read_all().filter(wanted).columns
            ]
            groups = np.zeros(len(suspects), np.int64)
            for column in columns:
                codes = np.asarray(column.dictionary_encode().indices)
                groups = np.unique(groups * len(suspects) + codes, return_inverse=True)[1]
            sizes = np.bincount(groups)[groups]
            at = np.flatnonzero(sizes > 1)
            first = at[:MOST_REASONS]
            values = [
                *quoted_values(self.rule.unique, (c.take(first) for c in columns), len(first))
            ]
        told = (f"{text} in {size:,} rows" for text, size in zip(values, sizes[first], strict=True))
        return suspects[at], dict(zip(suspects[first].tolist(), told, strict=True))


def _hashes(values: pa.Array) -> np.ndarray:
    from pandas.util import hash_array

    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return np.asarray(hash_array(np.asarray(values.fill_null(0))))
    return value_hashes(values)


def _is_lacking(values: pa.Array, *, blank_counts: bool) -> Mask:
    lacking = pc.is_null(values, nan_is_null=True)
    if blank_counts and values.type in (pa.string(), pa.large_string()):
        lacking = pc.equal(pc.utf8_trim_whitespace(values), "").fill_null(True)
    return np.asarray(lacking)
