"""Recognise a renamed column by its values."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from spatial_assets.geo.geometry.arrays import Indices, spread
from spatial_assets.resources.diff import values
from spatial_assets.resources.diff.artifact import Artifact, side_by_side
from spatial_assets.resources.formats.core.features import folded

MOST_ROWS = 500
# This leaves room for the honest edits of one delivery.
SAME_SHARE = 0.8
# Two columns may share fewer values than this by chance, such as a 0 in every row.
LEAST_DISTINCT = 2


def renamed_columns(
    old: Artifact,
    olds: Indices,
    gone: Sequence[str],
    new: Artifact,
    news: Indices,
    added: Sequence[str],
) -> dict[str, str]:
    """Return the new name of each `gone` column whose values just one of the `added` has.

    `olds` and `news` are the positions of the same rows on each side. A name that differs only in
    letter case needs no such evidence.
    """
    found = {a: b for a in gone for b in added if folded(a) == folded(b)}
    gone, added = [n for n in gone if n not in found], [n for n in added if n not in found.values()]
    if not (gone and added and len(olds)):
        return found

    some = spread(np.arange(len(olds)), MOST_ROWS)
    _, befores, afters = zip(
        *side_by_side(old, olds[some], gone, new, news[some], added), strict=True
    )
    before, after = pa.concat_batches(befores), pa.concat_batches(afters)
    pairs = [(a, b) for a in gone for b in added if _are_same(before[a], after[b])]
    of_old, of_new = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    return found | {a: b for a, b in pairs if of_old[a] == of_new[b] == 1}


def _are_same(before: pa.Array, after: pa.Array) -> bool:
    """Whether two columns agree, also in the rows that lack the first column's usual value."""
    keys, counts = np.unique(hashes := values.hashes(before, after.type), return_counts=True)
    if len(keys) < LEAST_DISTINCT:
        return False
    agree, is_unusual = ~values.differ(before, after), hashes != keys[counts.argmax()]
    return bool(min(agree.mean(), agree[is_unusual].mean()) >= SAME_SHARE)
