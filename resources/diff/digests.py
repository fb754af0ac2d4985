"""The hashes that stand for each row in memory: of its key, its geometry and its attributes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import compress
from typing import TypeVar

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.bookkeeping import bookkeeping
from spatial_assets.geo import hashing
from spatial_assets.geo.geometry.arrays import Keys
from spatial_assets.resources.diff import values
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.sides import Sides
from spatial_assets.resources.formats.core.features import GEOMETRY

T = TypeVar("T")
Fields = Sequence[tuple[pa.Field, pa.Field]]
"""Fields of one artifact, each with the field of the other artifact that it is compared with."""


@dataclass(frozen=True)
class Digests:
    """The hashes of each row of an artifact."""

    geometry: Keys
    """The hash of the geometry's bytes, so the same shape may have several hashes."""
    attributes: Keys
    """The hash of the compared attributes, which is 0 where they are all null or empty."""
    substance: Keys
    """The same without the bookkeeping columns, which change by themselves when a row moves."""


def digests_of(sides: Sides) -> tuple[Digests, Digests]:
    """Return the hashes of the old side's rows, and those of the new side's."""
    return _of_both(_digests, sides, sides.columns.compared)


def keys_of(sides: Sides) -> tuple[Keys | None, Keys | None]:
    """Return a hash of each row's key, for the old side and for the new.

    A side gets None if its key repeats, or is null or empty in any row.
    """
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
    automatic = bookkeeping(name for pair in fields for name in (pair[0].name, pair[1].name))
    is_data = [automatic.isdisjoint((ours.name, theirs.name)) for ours, theirs in fields]
    substance = attributes if all(is_data) else np.empty_like(attributes)
    for rows, batch in artifact.batches([*(ours.name for ours, _ in fields), GEOMETRY]):
        geometry[rows] = hashing.of_bytes(batch[GEOMETRY])
        hashes = [*_hashes(batch, fields)]
        attributes[rows] = hashing.combined(hashes, len(batch))
        if substance is not attributes:
            substance[rows] = hashing.combined(compress(hashes, is_data), len(batch))
    return Digests(geometry, attributes, substance)


def _keys(artifact: Artifact, fields: Fields) -> Keys | None:
    keys = np.empty(len(artifact), np.uint64)
    for rows, batch in artifact.batches([ours.name for ours, _ in fields]):
        columns = [*_hashes(batch, fields)]
        if not all(column.all() for column in columns):
            return None
        keys[rows] = hashing.combined(columns, len(batch))
    ascending = np.sort(keys)
    return None if (ascending[1:] == ascending[:-1]).any() else keys
