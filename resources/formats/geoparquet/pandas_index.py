"""Make columns of the index that pandas has left in a Parquet file, unless it only numbers rows.

pandas stores an unnamed index under a name of its own. It stores an evenly spaced one, such as the
ids 101 to 140, as no column at all, but only as a range in the metadata.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spatial_assets.checks.core.columns import ASKED_FOR, ROW_ID
from spatial_assets.resources.formats.core.features import GEOMETRY, Features, free_name

# The name that `reset_index` would give it.
INDEX = "index"
_UNNAMED = re.compile(r"__index_level_\d+__")


def with_pandas_index(features: Features, path: Path, id_columns: Collection[str]) -> Features:
    """Return a file's features with pandas' index as a column, if it says more than a row number.

    An unnamed index counts as feature ids, which may come and go. `id_columns` may ask for them.
    """
    metadata, steps = pq.read_schema(path).pandas_metadata or {}, None
    for entry in metadata.get("index_columns", ()):
        if isinstance(entry, dict) and entry.get("kind") == "range":
            steps = entry.get("name"), range(entry["start"], entry["stop"], entry["step"])

    fields: dict[str | None, pa.Field] = {}
    taken = [*features.attributes.names]

    def add_ids(source: str | None, type_: pa.DataType, *, only_numbers_rows: bool) -> None:
        name = free_name(INDEX, taken)
        if not only_numbers_rows or name in id_columns:
            mark = ASKED_FOR if only_numbers_rows else b""
            fields[source] = pa.field(name, type_, metadata={ROW_ID: mark})
            taken.append(name)

    # Another program may have filtered the rows, and kept the metadata.
    if steps and len(steps[1]) == features.stated_count:
        name, ids = steps
        if name is None:
            add_ids(None, pa.int64(), only_numbers_rows=ids.start in (0, 1) and ids.step == 1)
        elif str(name) not in taken:
            fields[None] = pa.field(str(name), pa.int64())
    for field in features.attributes:
        if _UNNAMED.fullmatch(field.name):
            add_ids(field.name, field.type, only_numbers_rows=_counts_rows(path, field))
        else:
            fields[field.name] = field

    attributes = pa.schema(fields.values())
    if attributes == features.attributes:
        return features
    batches = _arranged(features.batches, fields, steps[1] if steps else range(0))
    return replace(features, attributes=attributes, batches=batches)


def _counts_rows(path: Path, field: pa.Field) -> bool:
    """Whether a column holds 0, 1, 2 and so on."""
    if not pa.types.is_integer(field.type):
        return False
    count = 0
    with pq.ParquetFile(path) as file:
        for batch in file.iter_batches(columns=[field.name]):
            values = batch.column(0).to_numpy(zero_copy_only=False)
            if not np.array_equal(values, count + np.arange(len(batch))):
                return False
            count += len(batch)
    return True


def _arranged(
    batches: Iterator[pa.RecordBatch], fields: dict[str | None, pa.Field], ids: range
) -> Iterator[pa.RecordBatch]:
    """Yield the batches with these fields, each from the column of its key, or else from `ids`."""
    names, start = [*(field.name for field in fields.values()), GEOMETRY], 0
    for batch in batches:
        own = ids[start : start + len(batch)]
        numbers = pa.array(np.arange(own.start, own.stop, own.step), pa.int64())
        columns = [numbers if source is None else batch[source] for source in fields]
        yield pa.RecordBatch.from_arrays([*columns, batch.columns[-1]], names)
        start += len(batch)
