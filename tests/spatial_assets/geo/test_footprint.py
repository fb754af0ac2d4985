import numpy as np
import pytest

from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.checks.crs.jumps import jumps
from spatial_assets.geo.footprint import MOST_SORTED, NOWHERE, differences, to_marks
from spatial_assets.geo.geometry.arrays import spread, spread_rows
from spatial_assets.geo.geometry.mapped import BLOCK, picked


def marks(count, seed=0):
    return to_marks(np.random.default_rng(seed).uniform(10, 10.1, (2, count)).round(5))


@pytest.mark.parametrize("count", [0, 1, 5000, MOST_SORTED + 1])
def test_differences_are_those_of_two_sets_in_any_order(count):
    before = marks(count)
    before[::97] = NOWHERE
    now = np.concatenate([marks(50, seed=1), before[:40:-1]])
    new, vanished = differences(before, now)
    doubtful = np.concatenate([now[:50], before[:41]])
    only_now, only_before = (
        [mark for mark in doubtful if mark and mark in ours and mark not in theirs]
        for ours, theirs in ((now, before), (before, now))
    )
    assert np.array_equal(new, np.isin(now, np.array([NOWHERE, *only_now], np.uint64)))
    assert vanished.tolist() == sorted(only_before)


def test_row_that_jumps_is_found_among_the_edits_of_a_large_layer():
    before = marks(2 * BLOCK)
    now = before.copy()
    now[::100] = marks(len(now[::100]), seed=1)
    now[BLOCK + 6] = to_marks(np.array([[10.0], [13.0]]))[0]
    now = now[3:]
    (warning,) = jumps(before, now, *differences(before, now), Numbering())
    assert warning.message.startswith(f"Row {BLOCK + 4:,} seems to have jumped 3")


def test_rows_picked_from_a_file_come_in_the_order_asked_for(tmp_path):
    values = np.random.default_rng(0).random((3 * BLOCK, 2))
    values.tofile(tmp_path / "xy")
    mapped = np.memmap(tmp_path / "xy", float, "r").reshape(-1, 2).T
    for count in (0, 1000):
        rows = np.random.default_rng(1).integers(0, len(values), count)
        assert np.array_equal(picked(mapped, rows), values[rows].T)


def test_rows_of_a_long_mask_are_spread_as_their_positions_would_be():
    rows = np.random.default_rng(0).random(3 * BLOCK) < 0.01
    rows[BLOCK : 2 * BLOCK] = False
    assert np.array_equal(spread_rows(rows, 500), spread(np.flatnonzero(rows), 500))
