"""Give a column to a layer that has none, for the formats whose readers need one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from spatial_assets.resources.formats.core.features import Features
from spatial_assets.resources.formats.writing.notes import Note

_ROW_NUMBER = pa.field("FID", pa.int64())


def with_a_column(features: Features, note: Note) -> Features:
    """Return the features, with a column `FID` that counts from 0 if they have no attributes."""
    if features.attributes:
        return features
    note(f'"{_ROW_NUMBER.name}" numbers the rows, since readers need a column')
    schema = pa.schema([_ROW_NUMBER])
    return replace(features, attributes=schema, batches=_numbered(features.batches))


def _numbered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    done = 0
    for batch in batches:
        yield batch.add_column(0, _ROW_NUMBER, pa.array(done + np.arange(len(batch))))
        done += len(batch)
