"""`unique`, and a layer's `key`: no two rows have the same values in some columns."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.checks.core.scan import MOST_REASONS, Batch
from spatial_assets.geo import hashing
from spatial_assets.geo.geometry.arrays import Indices, Keys, Mask
from spatial_assets.layers.rules.base import (
    Breach,
    Rule,
    RuleCheck,
    column_named,
    in_prose,
    quoted_values,
)
from spatial_assets.layers.rules.context import RuleContext
from spatial_assets.layers.settings.fields import Names
from spatial_assets.resources.diff import values
from spatial_assets.resources.diff.outlines import Outlines, are_same
from spatial_assets.resources.diff.pairing import are_single
from spatial_assets.resources.diff.sides import VERBATIM_M
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.batches import is_bytes
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.writing.values import is_text

# Of a value that is longer than this, only so many characters are kept, with a digest.
LONG_BYTES, START = 200, 50


class UniqueRule(Rule):
    """A rule that no two rows have the same values in all of the columns in `unique`."""

    unique: Names

    kind = "unique"
    needs_values: ClassVar[bool] = False
    """Whether a null or blank value breaks the rule. If not, a row with a null is not compared."""

    @property
    def demand(self) -> str:
        """The clause "no two rows have the same …", with the columns' names."""
        return f"no two rows have the same {in_prose(self.unique)}"

    def check(self, name: str, context: RuleContext) -> "UniqueCheck":
        """Return a check that finds the rows whose values repeat."""
        return UniqueCheck(name, self, context)


class KeyRule(UniqueRule):
    """The rule that a layer's `key` amounts to: its values are unique, and no row lacks one."""

    needs_values = True

    @property
    def demand(self) -> str:
        """The clause "each row has its own …", with the columns' names."""
        return f"each row has its own {in_prose(self.unique)}"


@dataclass
class UniqueCheck(RuleCheck[UniqueRule]):
    """The check of a `unique` rule or a `key`.

    Each row's values and a hash of them wait on disk. Values are read back only where hashes
    repeat.
    """

    _writer: pa.RecordBatchFileWriter | None = None
    _crs: str | None = None

    @property
    def _are_shapes(self) -> list[bool]:
        return [name.lower() == GEOMETRY for name in self.rule.unique]

    @cached_property
    def _file(self) -> Path:
        return self.context.new_folder() / "values.arrow"

    def inspect(self, batch: Batch) -> None:
        """Write each row's values to disk, with their hash and whether any value is lacking."""
        columns = [self._column(name, batch) for name in self.rule.unique]
        count = len(batch.delivered)
        # The same shape may be written in many ways, but always has the same bounds.
        hashed = [c for c, is_shape in zip(columns, self._are_shapes, strict=True) if not is_shape]
        if any(self._are_shapes):
            hashed += [pa.array(side + 0.0) for side in batch.delivered.bounds()]
            if batch.crs is None:
                raise ConfigError("The layer is a table, and has no geometry.")
            self._crs = batch.crs

        hashes = hashing.combined((values.hashes(each, each.type) for each in hashed), count)
        lacking = np.any([_is_lacking(each, self.rule.needs_values) for each in columns], axis=0)
        kept = {
            str(number): column if is_shape else _shortened(column)
            for number, (column, is_shape) in enumerate(zip(columns, self._are_shapes, strict=True))
        }
        rows = pa.record_batch({"hash": hashes, "lacking": lacking} | kept)

        if self._writer is None:
            self._writer = self.context.stack.enter_context(
                pa.ipc.new_file(str(self._file), rows.schema)
            )
        self._writer.write_batch(rows)

    def _column(self, name: str, batch: Batch) -> pa.Array:
        """Return a column, or the published WKB for "geometry", in a form that can be compared."""
        if name.lower() == GEOMETRY:
            return batch.published.column()
        column = column_named(name, batch)
        column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        column = getattr(column, "storage", column)
        if pa.types.is_nested(column.type):
            raise ConfigError(f'Column "{name}" holds lists or records, which cannot be compared.')
        return pc.add(column, 0.0) if pa.types.is_floating(column.type) else column  # -0 is 0

    def breach(self, count: int) -> Breach:
        """Return every row whose values repeat, and for a `key` every row that lacks a value."""
        assert self._writer
        self._writer.close()
        with pa.memory_map(str(self._file)) as file:
            table = pa.ipc.open_file(file).read_all()
            hashes, lacking = (table[name].to_numpy() for name in ("hash", "lacking"))
            suspects = np.flatnonzero(~lacking)[~are_single(hashes[~lacking])]
            rows = lacking & self.rule.needs_values
            missing = f"it lacks a value for {in_prose(self.rule.unique, 'or')}"
            reasons = dict.fromkeys(np.flatnonzero(rows)[:MOST_REASONS].tolist(), missing)
            twins, told = self._twins(table.drop_columns(["hash", "lacking"]), suspects, hashes)

        rows[twins] = True
        return Breach(
            rows,
            reasons | told,
            "Some records are there more than once" if told else "Some records have no identifier",
            "Please give each record its own, or remove the extra ones, and send the file again.",
        )

    def _twins(
        self, table: pa.Table, suspects: Indices, hashes: Keys
    ) -> tuple[Indices, dict[int, str]]:
        """Return the suspects whose values really repeat, and reasons for the first by position.

        The suspects are the rows whose hashes repeat. All the rows that share values are at fault,
        since nothing says which of them is right.
        """
        wanted, groups = np.zeros(len(table), bool), np.zeros(len(suspects), np.int64)
        if not len(suspects):
            return suspects, {}
        wanted[suspects] = True
        columns = [column.combine_chunks() for column in table.filter(wanted).columns]
        for column, is_shape in zip(columns, self._are_shapes, strict=True):
            if is_shape:
                codes = _shape_codes(Outlines.of(column, self._crs), hashes[suspects])
            else:
                codes = np.asarray(column.dictionary_encode().indices)
            groups = np.unique(groups * len(suspects) + codes, return_inverse=True)[1]

        sizes = np.bincount(groups)[groups]
        at = np.flatnonzero(sizes > 1)
        first = at[:MOST_REASONS]
        shown = (each.take(first) for each in columns)
        texts = quoted_values(self.rule.unique, shown, len(first), for_bytes="the same")
        told = (f"{text} in {size:,} rows" for text, size in zip(texts, sizes[first], strict=True))
        return suspects[at], dict(zip(suspects[first].tolist(), told, strict=True))


def _shortened(column: pa.Array) -> pa.Array:
    """Return a column in which a long value is replaced by its start and its SHA-256.

    The values still differ where they did, and a message quotes only the start.
    """
    if not is_bytes(column.type):
        return column
    is_long = pc.greater(pc.binary_length(column), LONG_BYTES).fill_null(False)
    if not is_long.true_count:
        return column
    long_values = column.filter(is_long)
    digests = [hashlib.sha256(value.as_buffer()).hexdigest() for value in long_values]
    cut = pc.utf8_slice_codeunits if is_text(column.type) else pc.binary_slice
    start = cut(long_values, 0, START)
    nothing = pa.scalar("").cast(column.type)
    short = pc.binary_join_element_wise(start, pa.array(digests).cast(column.type), nothing)
    return pc.replace_with_mask(column, is_long, short)


def _shape_codes(shapes: Outlines, hashes: Keys) -> Indices:
    """Return for each row the position of the first row that `diff` would call the same shape.

    Only rows with the same hash are compared.
    """
    codes, left = np.arange(len(hashes)), np.arange(len(hashes))
    while len(left):
        _, first, group = np.unique(hashes[left], return_index=True, return_inverse=True)
        firsts = left[first][group]
        left, firsts = left[left != firsts], firsts[left != firsts]
        if len(left):
            same = are_same(shapes.take(firsts), shapes.take(left), VERBATIM_M)
            codes[left[same]], left = firsts[same], left[~same]
    return codes


def _is_lacking(column: pa.Array, blank_counts: bool) -> Mask:
    lacking = pc.is_null(column, nan_is_null=True)
    if blank_counts and column.type in (pa.string(), pa.large_string()):
        lacking = pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)
    return np.asarray(lacking)
