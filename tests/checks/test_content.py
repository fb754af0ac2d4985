"""Each everyday mistake is stopped and named, and each honest change passes."""

import uuid

import numpy as np
import pandas as pd
import pytest
import shapely

from spatial_assets import check_delivery
from spatial_assets.resources.diff import sampled
from tests.support.wells import WELLS, moved, with_heights

COUNT = len(WELLS)
CHANCE = np.random.default_rng(5)
HEIGHTS = CHANCE.uniform(20, 300, COUNT).round(2)
TENTH = np.arange(COUNT) % 10 == 3


@pytest.fixture(params=["whole", "sampled"])
def judge(request, tmp_path, monkeypatch):
    if request.param == "sampled":  # as a layer of millions is
        monkeypatch.setattr(sampled, "MOST_ROWS", 400)

    def judge(after, before=WELLS):
        for name, frame in ("before", before), ("after", after):
            frame.to_parquet(tmp_path / f"{name}.parquet", index=False)
        return check_delivery(tmp_path / "after.parquet", baseline=tmp_path / "before.parquet")

    return judge


def content(report):
    return next(result for result in report.checks if result.check == "content")


def misread(written, read):
    return WELLS.assign(name=[n.encode(written, "replace").decode(read) for n in WELLS["name"]])


def with_shapes_of(order):
    return WELLS.set_geometry(WELLS.geometry.array[order])


def shuffled(frame):
    return frame.sample(frac=1, random_state=1)


def with_new_ids(frame):
    ids = [str(uuid.UUID(bytes=CHANCE.bytes(16))) for _ in range(len(frame))]
    labels = [f"wells.{n}" for n in range(len(frame))]
    return frame.assign(
        serial=range(len(frame)), label=labels, guid=ids, hash=[i[-12:] for i in ids]
    )


def ranked(column):
    share = WELLS[column].rank(method="first") / COUNT
    return WELLS.assign(fifth=np.ceil(5 * share), percentile=share)


def smoothly_shifted(xy):
    return xy + 0.004 + 0.001 * np.sin(8 * xy[:, ::-1])


MISTAKES = {
    "blank": (WELLS.assign(depth=WELLS["depth"].where(TENTH)), "blank_column", '"depth" has gone'),
    "blank as text": (
        WELLS.assign(name=WELLS["name"].where(TENTH, "<Null>")),
        "blank_column",
        'now has "<Null>"',
    ),
    "blank, surveyed again and reordered": (
        shuffled(moved(WELLS, lambda xy: xy + 3e-5).assign(depth=WELLS["depth"].where(TENTH))),
        "blank_column",
        '"depth" has gone',
    ),
    "exchanged": (
        WELLS.assign(depth=WELLS["flow"], flow=WELLS["depth"]),
        "exchanged_columns",
        '"depth" and "flow" have exchanged',
    ),
    "feet": (
        WELLS.assign(depth=(WELLS["depth"] * 3.28).round()),
        "changed_unit",
        "from metres to feet",
    ),
    "thousands": (WELLS.assign(flow=WELLS["flow"] / 1000), "changed_unit", "divided by 1,000"),
    "slid by a row": (with_shapes_of(np.roll(range(COUNT), 1)), "slid_attributes", '"name"'),
    "sorted apart": (with_shapes_of(np.argsort(WELLS["depth"])), "slid_attributes", '"name"'),
    "twice": (pd.concat([WELLS, WELLS]), "doubled_rows", "there twice"),
    "three times, mixed": (shuffled(pd.concat([WELLS] * 3)), "doubled_rows", "there 3 times"),
    "cut off": (WELLS[:1000], "round_limit", "exactly 1,000 rows"),
    "a side missing": (WELLS[WELLS.geometry.x < 7.2], "missing_ground", "east of the rest"),
    "UTF-8 as Windows": (misread("utf-8", "cp1252"), "garbled_text", "MÃ¼hle"),
    "Windows as DOS": (misread("cp1252", "cp850"), "garbled_text", "M³hle"),
    "Western as Cyrillic": (misread("cp1252", "cp1251"), "garbled_text", "Mьhle"),
    "no-data number": (WELLS.assign(flow=-9999.0), "blank_column", "now has -9999"),
    "a round factor": (WELLS.assign(flow=WELLS["flow"] * 1.6), "changed_unit", "by 1.6, as"),
    "letters lost": (misread("ascii", "ascii"), "garbled_text", "M?hle"),
    "rounded": (moved(WELLS, lambda xy: xy.round(3)), "rounded_coordinates", "have been rounded"),
    "cut short": (
        moved(WELLS, lambda xy: np.trunc(xy * 1e3) / 1e3),
        "rounded_coordinates",
        "have been rounded",
    ),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_mistake_is_stopped_and_named_and_nothing_else_is(judge, case):
    delivery, kind, words = MISTAKES[case]
    result = content(judge(delivery))
    assert [finding.split("/")[1] for finding in result.findings] == [kind]
    assert words in result.message


@pytest.mark.parametrize(
    ("after", "words"),
    [
        (WELLS, "heights are gone"),
        (with_heights(WELLS, 0), "heights are zero"),
        (with_heights(WELLS, HEIGHTS / 0.3048), "from metres to feet"),
    ],
    ids=["gone", "zero", "feet"],
)
def test_heights_that_went_wrong_are_stopped(judge, after, words):
    result = content(judge(after, with_heights(WELLS, HEIGHTS)))
    assert (result.passed, words in result.message) == (False, True)
    assert f"Row 1 had the height {HEIGHTS[0]:g}," in result.message


def test_copies_with_ids_of_their_own_are_still_copies(judge):
    report = judge(with_new_ids(pd.concat([WELLS, WELLS])), with_new_ids(WELLS))
    assert "there twice" in content(report).message


HONEST = {
    "reordered, with new ids": (with_new_ids(WELLS), with_new_ids(shuffled(WELLS))),
    "ranked anew": (WELLS.assign(rank=range(COUNT)), WELLS.assign(rank=CHANCE.permutation(COUNT))),
    "measured again": (WELLS, WELLS.assign(flow=CHANCE.gamma(2, 10, COUNT).round(1))),
    "new quintiles and percentiles": (ranked("depth"), ranked("flow")),
    "Cyrillic mended": (misread("cp1252", "cp1251"), WELLS),
    "the last row deleted": (WELLS[:101], WELLS[:100]),
    "dearer": (WELLS, WELLS.assign(depth=WELLS["depth"] * 1.09)),
    "open and closed": (
        WELLS.assign(is_open=TENTH, is_closed=~TENTH),
        WELLS.assign(is_open=~TENTH, is_closed=TENTH),
    ),
    "a tenth gone": (WELLS, WELLS[~TENTH]),
    "grown": (WELLS[WELLS.geometry.x < 7.1], WELLS),
    "grown by rows with no values": (
        WELLS[:300],
        WELLS.assign(depth=WELLS["depth"].where(WELLS.index < 300)),
    ),
    "a second reading at each well": (
        WELLS,
        pd.concat([WELLS, WELLS.assign(flow=WELLS["flow"] + 1)]),
    ),
    "copies taken out": (pd.concat([WELLS[:1000]] * 2), WELLS[:1000]),
    "text mended": (misread("utf-8", "cp1252"), WELLS),
    "accents dropped": (WELLS, WELLS.assign(name=WELLS["name"].str.replace("ü", "ue"))),
    "five decimals": (WELLS, moved(WELLS, lambda xy: xy.round(5))),
    "in another CRS": (WELLS, WELLS.to_crs(25832)),
    "heights of zero dropped": (with_heights(WELLS, 0), WELLS),
    "a fleet on one heading": (
        WELLS,
        moved(WELLS, lambda xy: xy + 0.004 * CHANCE.uniform(0.7, 1.3, (len(xy), 1))),
    ),
}


@pytest.mark.parametrize("case", HONEST)
def test_honest_change_passes(judge, case):
    before, after = HONEST[case]
    report = judge(after, before)
    assert report.passed, report.message


def test_change_that_is_only_large_gets_a_warning_with_its_figures(judge):
    report = judge(WELLS.assign(depth=WELLS["depth"] + 1)[CHANCE.permutation(COUNT) >= 400])
    assert report.passed
    (warning,) = report.warnings
    assert 'most rows have a new value in "depth" (100%)' in warning
    assert "of the features have gone or moved. There were 1,200 rows, and now 800." in warning


def test_new_ids_and_a_nudge_get_no_warning(judge):
    nudged = moved(with_new_ids(WELLS), lambda xy: xy + 2e-5)
    assert judge(nudged, with_new_ids(WELLS)).warnings == []


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: shuffled(with_new_ids(frame))[:1100],
        lambda frame: frame[["geometry"]],
        lambda frame: frame.set_geometry(shapely.buffer(frame.geometry.array, 1e-4, quad_segs=2)),
    ],
    ids=["in order", "reordered, with new ids", "no attributes", "polygons"],
)
def test_rows_that_move_together_are_displaced_although_no_crs_explains_it(judge, change):
    report = judge(change(moved(WELLS, smoothly_shifted)), change(WELLS))
    assert (report.verdict, report.cause, report.candidates) == ("displaced", "moved together", [])


def test_shift_is_seen_although_renumbered_ids_pair_the_wrong_rows(judge):
    plain = WELLS[["flow", "use", "geometry"]].assign(floors=CHANCE.integers(1, 30, COUNT))
    after = moved(plain, smoothly_shifted)[3:]
    report = judge(after.assign(id=range(len(after))), plain.assign(id=range(COUNT)))
    assert report.cause == "moved together"


def test_four_decimals_stop_polygons_and_only_warn_of_points(judge):
    def rounded(frame):
        return moved(frame, lambda xy: xy.round(4))

    report = judge(rounded(WELLS))
    assert (report.passed, "have been rounded" in report.warnings[0]) == (True, True)
    plots = WELLS.set_geometry(shapely.buffer(WELLS.geometry.array, 1e-3, quad_segs=1))
    assert judge(rounded(plots), plots).reason == "content"


@pytest.mark.parametrize(("before", "passes"), [(700, False), (520, True)])
def test_small_limit_counts_only_if_much_of_the_file_has_gone(judge, before, passes):
    assert judge(WELLS[:500], WELLS[:before]).passed == passes
