"""Rows that have all moved together, by an offset that changes slowly from place to place.

No CRS that PROJ knows explains such a shift. China's GCJ-02 is one, and a badly fitted
transformation is another.
"""

import numpy as np
from scipy.spatial import KDTree

from spatial_assets.checks.core.comparison import LEAST_ROWS, Comparison
from spatial_assets.checks.crs.displacement import DEPARTED_M
from spatial_assets.checks.crs.matching import LEAST_SHIFT_M
from spatial_assets.geo.footprint import NOWHERE, from_marks
from spatial_assets.geo.geometry.extent import Extent, in_space, offsets_m

# This share of the rows must have moved, and in about the same direction.
TOGETHER_SHARE = 0.85
# The offsets of neighbouring rows differ by at most `SMOOTH_SHARE` of their length, and by at most
# `NEIGHBOURLY_SHARE` of the difference between two random rows. A fleet on one heading fails the
# second test.
SMOOTH_SHARE, NEIGHBOURLY_SHARE = 0.2, 0.6
# Offsets that differ by less than this share of their length are as good as one.
SAME_SHARE = 0.01


def smooth_shift_m(comparison: Comparison, was: Extent) -> float | None:
    """Return how far the rows have typically moved if they moved together, or else None.

    `was` is the baseline's extent. A move far beyond that extent is left to `displacement.py`,
    since the layer's owner may have allowed such a move.
    """
    if len(comparison.in_place) > (1 - TOGETHER_SHARE) * len(comparison.new):
        return None
    pairs = comparison.by_identity
    # Along a track, the rows of one day lie a smooth offset from those of the day before. But
    # they are other rows, with other values.
    if not pairs.mostly_agree(comparison.machine_ids):
        return None

    _, rows = np.unique(pairs.old.centres, return_index=True)
    rows = rows[(pairs.old.centres[rows] != NOWHERE) & (pairs.new.centres[rows] != NOWHERE)]
    if len(rows) < LEAST_ROWS:
        return None
    before = from_marks(pairs.old.centres[rows])
    offsets = offsets_m(before, from_marks(pairs.new.centres[rows]))

    typical = np.median(offsets, axis=1, keepdims=True)
    length_m, spread_m = float(np.hypot(*typical)[0]), np.hypot(*(offsets - typical))
    is_a_shift = LEAST_SHIFT_M <= length_m <= max(2 * was.diagonal_m, DEPARTED_M)
    if not is_a_shift or (spread_m < length_m).mean() < TOGETHER_SHARE:
        return None

    points = in_space(before)
    nearest = KDTree(points).query(points, [2])[1][:, 0]
    others = np.random.default_rng(0).permutation(len(rows))
    near_m, any_m = (np.median(np.hypot(*(offsets - offsets[:, at]))) for at in (nearest, others))
    limit_m = min(SMOOTH_SHARE * length_m, NEIGHBOURLY_SHARE * any_m)
    return length_m if near_m <= max(limit_m, SAME_SHARE * length_m) else None
