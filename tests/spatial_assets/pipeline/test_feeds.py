"""A feed changes from day to day. Only a fault stops it."""

import geopandas
import numpy as np
import pytest
import shapely
import yaml
from pyproj import Transformer

from spatial_assets import check_delivery
from spatial_assets.demo import town
from tests.support.shapes import frame, moved, relabelled, scatter, swapped

BOX = (-76.7, 39.2, -76.5, 39.4)
STOPS = scatter(60, BOX)


@pytest.fixture
def after(tmp_path):
    def check(before, now, suffix=".geojson"):
        paths = [tmp_path / f"{name}{suffix}" for name in ("before", "now")]
        for layer, path in zip((before, now), paths, strict=True):
            if suffix == ".geojson":
                path.write_text(layer.to_json(na="drop", drop_id=True))
            else:
                town.deliver(layer, path)
        return check_delivery(paths[1], baseline=paths[0])

    return check


def with_rows(layer, *points):
    return geopandas.pd.concat([layer, frame(shapely.points(points))], ignore_index=True)


def with_row(layer, row, point):
    layer = layer.copy()
    layer.loc[row, "geometry"] = shapely.Point(point)
    return layer


def said(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("before", "now", "passes"), [(7, 3, True), (12, 2, True), (40, 19, False)]
)
def test_fall_of_a_few_rows_is_no_loss(after, before, now, passes):
    report = after(STOPS[:before], STOPS[:now])
    assert report.passed is passes
    assert f"last good version has {before}" in (report.warnings[0] if passes else report.message)


def mirrored(layer, rows):
    layer = layer.copy()
    layer.loc[rows, "geometry"] = layer.geometry[rows].scale(-1, 1, origin=(0, 0))
    return layer


@pytest.mark.parametrize("count", [25, 60])
def test_one_stray_in_the_baseline_lets_no_more_through(after, count):
    report = after(mirrored(STOPS, [0]), mirrored(STOPS, [*range(count)]))
    assert (report.verdict, report.offending >= count - 1) == ("displaced", True)
    assert "longitude has the wrong sign" in report.message


def test_one_stray_in_the_baseline_does_not_hide_a_layer_that_left(after):
    elsewhere = scatter(60, (76.5, 39.2, 76.7, 39.4), seed=7)
    report = after(mirrored(STOPS, [0]), elsewhere)
    assert (report.verdict, report.conclusive) == ("displaced", False)


def test_stray_whose_sign_is_restored_is_a_correction(after):
    assert after(mirrored(STOPS, [0]), STOPS).passed


@pytest.mark.parametrize(("count", "passes"), [(3, True), (40, False)])
def test_baseline_vouches_for_about_as_many_placeholders_as_it_has(after, count, passes):
    assert after(with_rows(STOPS, (0, 0)), with_rows(STOPS, *[(0, 0)] * count)).passed is passes


def test_stricter_max_loss_counts_every_row(site):
    site.deliver("stops", STOPS[:7], max_loss=0)
    site.settle()
    site.deliver("stops", STOPS[:6])
    assert "allows a fall of 0%" in said(site.settle(status=1))


@pytest.mark.parametrize(
    ("filled", "suffix", "passes"),
    [(2, ".geojson", True), (30, ".geojson", False), (2, ".gpkg", False)],
)
def test_property_of_a_few_rows_may_go_with_them(after, filled, suffix, passes):
    report = after(STOPS.assign(note=["x"] * filled + [None] * (60 - filled)), STOPS, suffix)
    assert report.passed is passes
    assert report.warnings == ['Column "note" is gone.'] * passes


@pytest.mark.parametrize(("filled", "blank"), [(60, None), (60, ""), (20, None), (2, None)])
def test_column_that_was_filled_may_not_be_wiped(after, filled, blank):
    before = STOPS.assign(owner=["x"] * filled + [None] * (60 - filled))
    report = after(before, STOPS.assign(owner=blank), ".gpkg")
    assert report.passed is (filled == 2)
    assert f'"owner" is empty, where {filled} rows' in " ".join([report.message, *report.warnings])


def test_finding_that_was_accepted_twice_names_the_setting_that_ends_it(site):
    site.deliver("stops", STOPS.assign(a=1, b=2, c=3))
    site.settle()
    for columns in ({"a": 1, "b": 2}, {"a": 1}):
        site.deliver("stops", STOPS.assign(**columns))
        assert "volatile_columns" not in site.settle(status=1)
        accepted = said(site.cli("accept", "stops"))
        site.settle()
    assert '`volatile_columns: ["b"]`' in accepted

    site.deliver("stops", STOPS)
    advice = said(site.settle(status=1)).partition("accepted 2 times")[2]
    site.configure(stops=yaml.safe_load(advice.split("`")[1]))
    site.settle()

    site.deliver("stops", STOPS[:9])
    assert "times" not in site.settle(status=1)  # another cause


def test_cluster_beside_one_vanished_place_is_one_coincidence(after):
    gone = STOPS.geometry[0]
    x, y = Transformer.from_crs(4326, 4267, always_xy=True).transform(gone.x, gone.y)
    cluster = np.add((x, y), np.random.default_rng(0).uniform(3e-6, 6e-6, (5, 2)))
    twice = with_rows(STOPS, (gone.x + 4e-6, gone.y + 4e-6))
    assert after(twice, with_rows(STOPS[1:], *cluster)).passed


def test_publisher_may_put_a_stray_row_right_but_not_wrong(after):
    strays = STOPS.copy()
    strays.loc[[5, 9], "geometry"] = swapped(STOPS).geometry[[5, 9]]
    one_left = with_row(strays, 5, STOPS.geometry[5])
    assert after(strays, one_left).passed
    assert after(one_left, strays).verdict == "axis_swapped"


@pytest.mark.parametrize("kept", [0, 1])
def test_swap_is_seen_after_a_tiny_baseline(after, kept):
    report = after(STOPS[:1], geopandas.pd.concat([STOPS[:kept], swapped(STOPS[1:])]))
    assert (report.verdict, report.offending, report.conclusive) == ("axis_swapped", 59, True)
    assert after(STOPS[:1], STOPS).passed
    assert after(STOPS[:1], moved(STOPS, lambda xy: np.add(xy, (-10, 2)))).passed


@pytest.mark.parametrize(("really", "taken_for"), [(26985, 2248), (2248, 26985), (26918, 26917)])
def test_conversion_from_the_wrong_crs_is_named(after, really, taken_for):
    converted = relabelled(STOPS.to_crs(really), taken_for).to_crs(4326)
    report = after(STOPS, converted.sample(50, random_state=0))
    assert (report.passed, report.misconverted, report.candidates) == (False, True, [])
    named = [int(word[5:]) for word in report.message.split() if word.startswith("EPSG:")]
    undone = relabelled(converted.to_crs(named[0]), named[1]).to_crs(4326)
    assert np.abs(undone.get_coordinates() - STOPS.get_coordinates()).max().max() < 1e-6
    assert named == [taken_for, really] or really == 26918  # WGS 84's zones do as well


def test_layer_that_has_only_moved_is_not_called_misconverted(after):
    report = after(STOPS, scatter(60, (-80.7, 38.2, -80.5, 38.4), seed=1))
    assert (report.verdict, report.misconverted) == ("displaced", False)


def test_lone_row_that_jumps_far_earns_a_warning(after):
    stations = scatter(60, (6, 47, 15, 55))
    x, y = stations.geometry[7].coords[0]
    jumped = with_row(stations, 7, (x, y + 3))
    for now in (jumped, with_rows(jumped[:50], (8, 49), (9, 50))):
        report = after(stations, now)
        assert report.passed
        assert report.warnings == ["Row 8 seems to have jumped 334 km since the last good version."]
    assert not after(stations, with_row(stations, 7, (x, y + 0.1))).warnings
    assert not after(stations, with_rows(stations.drop(index=[3, 9]), (8, 49))).warnings


def test_property_that_was_text_stays_text_when_all_its_values_look_like_dates(after):
    report = after(
        STOPS.assign(since=["unknown"] + ["2026-03-01"] * 59), STOPS.assign(since="2026-03-01")
    )
    assert (report.passed, report.text_columns) == (True, ["since"])
