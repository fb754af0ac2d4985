"""Apply `where` and computed columns to a delivery, before the gate checks its rows."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TypeVar

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.batches import joined
from spatial_assets.resources.formats.core.features import (
    GEOMETRY,
    GEOMETRY_FIELD,
    DecimalStyle,
    Features,
)
from spatial_assets.resources.formats.core.selection import computed_name
from spatial_assets.resources.sql.conditions import Condition, Expression
from spatial_assets.resources.sql.engine import Engine
from spatial_assets.wording import counted

Kind = TypeVar("Kind", bound=Expression)


@dataclass(frozen=True)
class RowSql:
    """Applies a source's SQL to its delivery: `where`, and the `sql` of its columns.

    Both see the delivered columns, in the types that the features' `selection` declares.
    """

    engine: Engine
    timeout: timedelta

    def filtered(self, features: Features, where: str) -> Features:
        """Return the features with only the rows for which `where` is true.

        A row that a bad value or an unreadable position leaves undecided is kept, for the gate to
        report.
        """
        return _kept(features, self._compiled(Condition, "where", where, features))

    def computed(self, features: Features, texts: Mapping[str, str]) -> Features:
        """Return the features with one more attribute for each of these expressions, by name."""
        expressions = {
            computed_name(name): self._compiled(Expression, f"columns.{name}", text, features)
            for name, text in texts.items()
        }

        def extended(batch: pa.RecordBatch) -> pa.RecordBatch:
            result = batch
            for name, expression in expressions.items():
                values = expression.evaluate(_as_declared(features, batch, expression.columns)[0])
                values = values.cast(pa.string()) if pa.types.is_null(values.type) else values
                result = result.add_column(result.num_columns - 1, name, values)
            return result

        empty = extended(pa.RecordBatch.from_pylist([], features.attributes.append(GEOMETRY_FIELD)))
        attributes = pa.schema(list(empty.schema)[:-1])
        return replace(features, attributes=attributes, batches=map(extended, features.batches))

    def _compiled(self, kind: type[Kind], setting: str, text: str, features: Features) -> Kind:
        empty = pa.RecordBatch.from_pylist([], features.attributes)
        declared, _ = _as_declared(features, empty, empty.schema.names)
        has_commas = features.decimal_style is DecimalStyle.COMMA
        compiled = kind(
            self.engine, setting, text, declared.schema, self.timeout, decimal_comma=has_commas
        )
        if GEOMETRY in compiled.columns and not features.has_geometry:
            raise ConfigError(f"`{setting}` uses the geometry, but the layer is a table.")
        return compiled


def _as_declared(
    features: Features, batch: pa.RecordBatch, names: Collection[str]
) -> tuple[pa.RecordBatch, Mask]:
    """Return the batch with these columns cast as `columns` says, and the rows where that fails."""
    is_bad = np.zeros(len(batch), bool)
    for position, name in enumerate(batch.schema.names):
        if features.selection and name in names:
            values, fails = features.selection.as_declared(name, batch[name])
            batch, is_bad = batch.set_column(position, name, values), is_bad | fails
    return batch, is_bad


def _kept(features: Features, condition: Condition) -> Features:
    numbering = Numbering()
    unreadable: dict[int, str] = {}

    def batches() -> Iterator[pa.RecordBatch]:
        delivered = passed = undecided = 0
        for batch in features.batches:
            declared, is_bad = _as_declared(features, batch, condition.columns)
            holds = condition.evaluate(declared)
            # A row that only a bad value leaves undecided goes on to the gate, which names it.
            kept = np.asarray(holds.fill_null(False)) | (is_bad & np.asarray(holds.is_null()))
            faulty = np.fromiter(features.unreadable, int)
            here = faulty[(faulty >= delivered) & (faulty < delivered + len(batch))] - delivered
            # The condition cannot test a position that could not be read, so its row goes on too.
            if GEOMETRY in condition.columns:
                kept[here] = True

            positions = passed + np.cumsum(kept) - 1
            for row in here[kept[here]]:
                unreadable[int(positions[row])] = features.unreadable[int(delivered + row)]
            numbering.add(kept)
            undecided += int((np.asarray(holds.is_null()) & ~kept).sum())
            delivered, passed = delivered + len(batch), passed + int(kept.sum())
            yield batch.filter(kept)

        if undecided:
            features.notes.append(
                f"For {counted(undecided, 'row')} `where` is null, so "
                f"{'that row is' if undecided == 1 else 'those rows are'} left out too."
            )

    return replace(
        features,
        batches=joined(batches()),
        numbering=numbering,
        unreadable=unreadable,
    )
