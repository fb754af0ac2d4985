"""All that is held of each row: a hash of its key, and then two of its content."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from spatial_assets.geo.changes import Keys
from spatial_assets.resources.diff import hashing, values
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.sides import Sides
from spatial_assets.resources.formats.core.features import GEOMETRY

T = TypeVar("T")
Fields = Sequence[tuple[pa.Field, pa.Field]]
"""Each of an artifact's own, with the one that it is compared with."""


@dataclass(frozen=True)
class Digests:
    geometry: Keys
    """Of its bytes, so the same shape may have several."""
    attributes: Keys
    """0 where they are all null or empty."""


def digests_of(sides: Sides) -> tuple[Digests, Digests]:
    return _of_both(_digests, sides, sides.columns.compared)


def keys_of(sides: Sides) -> tuple[Keys | None, Keys | None]:
    """None for a side on which the key repeats, or is null or empty."""
    return _of_both(_keys, sides, sides.columns.key)


def _of_both(read: Callable[[Artifact, Fields], T], sides: Sides, pairs: Fields) -> tuple[T, T]:
    with ThreadPoolExecutor(1) as pool:
        old = pool.submit(read, sides.old, pairs)
        new = read(sides.new, [(b, a) for a, b in pairs])
        return old.result(), new


def _hashes(batch: pa.RecordBatch, fields: Fields) -> Iterator[Keys]:
    return (values.hashes(batch[ours.name], theirs.type) for ours, theirs in fields)


def _digests(artifact: Artifact, fields: Fields) -> Digests:
    geometry, attributes = np.empty((2, len(artifact)), np.uint64)
    for rows, batch in artifact.batches([*(ours.name for ours, _ in fields), GEOMETRY]):
        geometry[rows] = hashing.of_bytes(batch[GEOMETRY])
        attributes[rows] = hashing.combined(_hashes(batch, fields), len(batch))
    return Digests(geometry, attributes)


def _keys(artifact: Artifact, fields: Fields) -> Keys | None:
    keys = np.empty(len(artifact), np.uint64)
    for rows, batch in artifact.batches([ours.name for ours, _ in fields]):
        columns = [*_hashes(batch, fields)]
        if not all(column.all() for column in columns):
            return None
        keys[rows] = hashing.combined(columns, len(batch))
    ascending = np.sort(keys)
    return None if (ascending[1:] == ascending[:-1]).any() else keys
