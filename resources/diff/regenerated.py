"""Recognise the ids that each export makes anew, as Esri's GlobalID often is."""

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.bookkeeping import is_named_row_id
from spatial_assets.checks.core.comparison import LEAST_ROWS, Values
from spatial_assets.geo import hashing
from spatial_assets.geo.geometry.arrays import MAJORITY, Indices, Keys
from spatial_assets.resources.diff import values
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.columns import ColumnPair
from spatial_assets.resources.diff.pairing import are_single, equals
from spatial_assets.resources.formats.core.features import GEOMETRY

# The first rows of two exports have enough in common, even if millions of rows were shuffled.
MOST_ROWS, MOST_BYTES = 20_000, 16 * 2**20
# One new row renumbers all those after it, which may be a small share.
RENUMBERED_SHARE = 0.1


def regenerated(old: Artifact, new: Artifact, columns: list[ColumnPair]) -> list[ColumnPair]:
    """Return the columns of UUIDs, hashes or serial ids that differ in rows that are alike.

    In a live feed most ids are new because most rows are. The rows that stay then keep their ids.
    """
    if not (len(old) and len(new)):
        return []
    _, first = next(new.batches([pair.new.name for pair in columns]))
    ids = [pair for pair in columns if _is_id(first[pair.new.name], pair.new.name, len(new))]
    if not ids:
        return []

    before = _first_rows(old, [(a.name, b.type) for a, b in columns])
    now = _first_rows(new, [(b.name, a.type) for a, b in columns])
    others = [n for n, pair in enumerate(columns) if pair not in ids]
    olds, news = _alike_rows(before, now, others)

    found = []
    for pair in ids:
        number = columns.index(pair)
        differs = before[number, olds] != now[number, news]
        is_renumbered = differs.sum() >= max(LEAST_ROWS, RENUMBERED_SHARE * len(differs))
        if is_renumbered or differs.sum() > MAJORITY * len(differs):
            found.append(pair)
    return found


def _is_id(array: pa.Array, name: str, rows: int) -> bool:
    column = Values(array, values.hashes(array, array.type))
    is_token = column.is_machine_id(rows) and not column.is_serial(rows)
    is_varied = column.distinct > MAJORITY * len(column.keys)
    return is_varied and (is_token or is_named_row_id(name))


def _first_rows(artifact: Artifact, fields: list[tuple[str, pa.DataType]]) -> Keys:
    """Return a hash of each value in the first rows, by column and row. The geometry is last."""
    count = min(len(artifact), MOST_ROWS, int(MOST_BYTES / max(artifact.row_bytes, 1)) + 1)
    table = artifact.take(np.arange(count), [*(name for name, _ in fields), GEOMETRY])
    hashes = [values.hashes(table[name].combine_chunks(), other) for name, other in fields]
    return np.stack([*hashes, hashing.of_bytes(table[GEOMETRY].combine_chunks())])


def _alike_rows(before: Keys, now: Keys, others: list[int]) -> tuple[Indices, Indices]:
    """Pair the rows that share their geometry, and their values in half of the `others` columns.

    If no rows do, pair the rows that share their values in all of those columns.
    """
    olds, news = _same(before[-1], now[-1])
    agreeing = (before[others][:, olds] == now[others][:, news]).sum(axis=0)
    if (are_alike := agreeing >= MAJORITY * len(others)).any():
        return olds[are_alike], news[are_alike]
    return _same(*(hashing.combined(side[others], side.shape[1]) for side in (before, now)))


def _same(before: Keys, now: Keys) -> tuple[Indices, Indices]:
    """Pair the rows whose hash occurs exactly once on each side."""
    partners = equals(before, now)
    news = np.flatnonzero((partners >= 0) & (now != 0) & are_single(now))
    news = news[are_single(before)[partners[news]]]
    return partners[news], news
