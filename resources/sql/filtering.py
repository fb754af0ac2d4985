"""Apply `where`: leave rows out before the gate checks them, and count them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.batches import joined
from spatial_assets.resources.formats.core.features import GEOMETRY, DecimalStyle, Features
from spatial_assets.resources.sql.conditions import Condition
from spatial_assets.resources.sql.engine import running_engine
from spatial_assets.wording import counted


@contextmanager
def filtered(features: Features, where: str | None, timeout: timedelta) -> Iterator[Features]:
    """Give the features with only the rows for which `where` is true.

    A row that a bad value or an unreadable position leaves undecided is kept, for the gate to
    report. The batches must be read within the block, since the engine ends with it.
    """
    if where is None or features.stated_count == 0:  # an empty GeoJSON file has no columns to name
        yield features
        return
    with running_engine() as engine:
        empty = pa.RecordBatch.from_pylist([], features.attributes)
        declared, _ = _as_declared(features, empty, empty.schema.names)
        has_commas = features.decimal_style is DecimalStyle.COMMA
        condition = Condition(
            engine, "where", where, declared.schema, timeout, decimal_comma=has_commas
        )
        if GEOMETRY in condition.columns and not features.has_geometry:
            raise ConfigError("`where` uses the geometry, and `geometry: none` makes it a table.")
        yield _kept(features, condition)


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
                f"For {counted(undecided, 'row')} `where` is null, so it leaves "
                f"{'that' if undecided == 1 else 'those'} out too."
            )

    return replace(
        features,
        batches=joined(batches()),
        numbering=numbering,
        unreadable=unreadable,
    )
