"""All that is held of each row: three hashes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from checks.geometry.changes import Keys
from resources.diffing import hashing, values
from resources.diffing.artifact import Artifact
from resources.diffing.columns import Pair
from resources.diffing.sides import Sides
from resources.formats.features import GEOMETRY


@dataclass(frozen=True)
class Digests:
    geometry: Keys
    """Of its bytes, so the same shape may have several."""
    attributes: Keys
    """0 where they are all null or empty."""
    key: Keys | None
    """None unless it is unique and never null."""


def digests_of(sides: Sides) -> tuple[Digests, Digests]:
    compared, key = sides.columns.compared, sides.columns.key
    with ThreadPoolExecutor(1) as pool:
        old = pool.submit(_digests, sides.old, compared, key, is_old=True)
        new = _digests(sides.new, compared, key, is_old=False)
        return old.result(), new


def _digests(
    artifact: Artifact, compared: Sequence[Pair], key: Sequence[Pair], *, is_old: bool
) -> Digests:
    fields = [(pair.old, pair.new) if is_old else (pair.new, pair.old) for pair in compared]
    in_key = [compared.index(pair) for pair in key]
    geometry, attributes, keys = (np.empty(len(artifact), np.uint64) for _ in range(3))
    is_keyed = bool(key)
    for rows, batch in artifact.batches([*(ours.name for ours, _ in fields), GEOMETRY]):
        columns = [values.hashes(batch[ours.name], theirs.type) for ours, theirs in fields]
        geometry[rows] = hashing.of_bytes(batch[GEOMETRY])
        attributes[rows] = hashing.combined(columns, len(batch))
        if is_keyed := is_keyed and all(columns[number].all() for number in in_key):
            keys[rows] = hashing.combined([columns[number] for number in in_key], len(batch))
    if is_keyed:
        ascending = np.sort(keys)
        is_keyed = not (ascending[1:] == ascending[:-1]).any()
    return Digests(geometry, attributes, keys if is_keyed else None)
