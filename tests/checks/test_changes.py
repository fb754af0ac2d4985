"""Which deliveries repeat what a recalled version changed."""

import numpy as np
import pandas as pd
import pytest

from spatial_assets.geo.changes import Rows, cells_of, change_between, repeated

RNG = np.random.default_rng(0)


def table(count, first=0):
    x, y = RNG.uniform((-1.2, 52.4), (-1.1, 52.5), (count, 2)).T
    return pd.DataFrame(
        {"x": x, "y": y, "name": [f"n{first + n}" for n in range(count)], "open": "yes"}
    )


def rows(frame):
    def hashes(column, chosen):
        return pd.util.hash_array(frame[column].astype(str).to_numpy(object)[chosen])

    bounds = frame[["x", "y", "x", "y"]].to_numpy().T
    return Rows(cells_of(bounds), [name for name in frame if name not in "xy"], hashes)


def plus(*frames):
    return pd.concat(frames, ignore_index=True)


def edited(frame, count, **values):
    return plus(frame[:count].assign(**values), frame[count:])


def tossed(frame):
    return frame.assign(open=RNG.choice(["yes", "no"], len(frame)))


GOOD, FAKES, HONEST = table(1000), table(5, 2000), table(3, 3000)
SHIFTED = GOOD.assign(x=GOOD.x + 0.0015)
GARBLED = GOOD.assign(name=GOOD.name + "?")
POSITIONS, LOSS, NAMES = "the positions", "the loss", 'the values of "name"'

# The version before, the recalled one, the next delivery, and what that repeats.
CASES = {
    "first delivery again": (None, SHIFTED, SHIFTED[::-1], POSITIONS),
    "rounded to a metre": (None, SHIFTED, SHIFTED.round(5), POSITIONS),
    "only half corrected": (None, SHIFTED, plus(GOOD[:500], SHIFTED[500:]), POSITIONS),
    "corrected": (None, SHIFTED, GOOD, None),
    "corrected, less some rows": (GOOD, SHIFTED, GOOD[50:], None),
    "fakes again, among other edits": (
        GOOD,
        plus(GOOD, FAKES),
        plus(GOOD[40:], FAKES, HONEST),
        POSITIONS,
    ),
    "fakes again, rounded otherwise": (
        GOOD,
        plus(GOOD, FAKES).round(6),
        plus(GOOD, FAKES),
        POSITIONS,
    ),
    "fakes gone": (GOOD, plus(GOOD, FAKES), plus(GOOD, HONEST), None),
    "cut off again": (GOOD, GOOD[:700], GOOD[:720], LOSS),
    "only a part of the first delivery": (None, SHIFTED, SHIFTED[:100], POSITIONS),
    "only a part, garbled again": (GOOD, GARBLED, GARBLED[:600], NAMES),
    "whole again, with its honest rows": (GOOD, plus(GOOD[:700], HONEST), plus(GOOD, HONEST), None),
    "whole again, with its honest edits": (
        GOOD,
        edited(GOOD, 4, name="a")[:700],
        edited(GOOD, 4, name="a"),
        None,
    ),
    "doubled again": (GOOD, plus(GOOD, GOOD), plus(GOOD, HONEST, GOOD), POSITIONS),
    "single again": (GOOD, plus(GOOD, GOOD), GOOD, None),
    "garbled again": (GOOD, GARBLED, plus(GARBLED, HONEST), NAMES),
    "garbled again, on another day": (
        GOOD.assign(day=1),
        edited(GOOD, 2, name="?").assign(day=2),
        edited(GOOD, 2, name="?").assign(day=3),
        NAMES,
    ),
    "names on the wrong rows again": (
        GOOD,
        GOOD.assign(name=np.roll(GOOD.name, 1)),
        GOOD.assign(name=np.roll(GOOD.name, 1))[5:],
        NAMES,
    ),
    "mended, with its honest edits": (
        GOOD,
        edited(GARBLED, 4, open="no"),
        edited(GOOD, 4, open="no"),
        None,
    ),
    "a column that changes by chance": (
        tossed(GOOD),
        tossed(plus(GOOD, FAKES)),
        tossed(GOOD),
        None,
    ),
    "a fleet that has moved on": (table(100), table(97), table(100), None),
}


@pytest.mark.parametrize("case", CASES)
def test_delivery_repeats_a_recalled_change_only_if_it_has_most_of_it(case):
    good, bad, delivery, expected = CASES[case]
    before = None if good is None else rows(good)
    found = repeated(change_between(before, rows(bad)), rows(delivery), before)
    assert (found and found.partition(" of about")[0]) == expected


def test_what_the_baseline_already_has_does_not_count():
    bad = plus(GOOD, FAKES)
    change = change_between(rows(GOOD), rows(bad))
    assert repeated(change, rows(plus(bad, HONEST)), rows(bad)) is None


def test_order_and_rounding_are_no_change():
    assert change_between(rows(GOOD), rows(GOOD[::-1].round(6))) == {}
