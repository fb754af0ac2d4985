"""Which deliveries repeat what a recalled version changed."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from spatial_assets.resources.diff.recalled import Rows, repeated, sample_of_diff

RNG = np.random.default_rng(0)


def table(count, first=0):
    x, y = RNG.uniform((-1.2, 52.4), (-1.1, 52.5), (count, 2)).T
    return pd.DataFrame(
        {"x": x, "y": y, "name": [f"n{first + n}" for n in range(count)], "open": "yes"}
    )


@pytest.fixture
def artifact(published):
    def artifact(frame):
        points = gpd.points_from_xy(frame.x, frame.y, crs=4326)
        attributes = frame.drop(columns=["x", "y"]).reset_index(drop=True)
        return published(gpd.GeoDataFrame(attributes, geometry=points))

    return artifact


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
def test_delivery_repeats_a_recalled_change_only_if_it_has_most_of_it(case, artifact):
    good, bad, delivery, expected = CASES[case]
    before = None if good is None else artifact(good)
    change = sample_of_diff(before, artifact(bad))
    found = repeated(change, Rows(artifact(delivery)), None if good is None else Rows(before))
    assert (found and found.partition(" of about")[0]) == expected


def test_what_the_baseline_already_has_does_not_count(artifact):
    bad = artifact(plus(GOOD, FAKES))
    change = sample_of_diff(artifact(GOOD), bad)
    assert repeated(change, Rows(artifact(plus(GOOD, FAKES, HONEST))), Rows(bad)) is None


def test_order_types_and_last_digits_are_no_change(artifact):
    old = GOOD.assign(size=np.arange(1000))
    new = old.assign(x=old.x + 1e-12, size=old["size"].astype(float))[::-1]
    assert sample_of_diff(artifact(old), artifact(new)) == {}


def test_what_the_diff_would_overlook_may_be_the_reason_for_a_recall(artifact):
    old = artifact(GOOD.assign(OBJECTID=np.arange(1000)))
    renumbered = artifact(GOOD.assign(OBJECTID=np.arange(1000)[::-1]))
    rounded = artifact(GOOD.assign(OBJECTID=np.arange(1000)).round(6))
    assert [*sample_of_diff(old, renumbered)] == ["OBJECTID"]
    assert [*sample_of_diff(old, rounded)] == ["geometry"]
