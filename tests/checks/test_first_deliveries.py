"""With no baseline, a wrong CRS is shown by a layer's columns, its neighbours or a place name."""

import numpy as np
import pytest
import shapely

from spatial_assets import ConfigError, check_delivery
from tests.support.shapes import frame, moved, plots, relabelled, scatter, spliced, swapped

LEEDS = (-1.7, 53.7, -1.4, 53.9)
VIENNA = (16.2, 48.1, 16.5, 48.3)
DENVER = (-105.1, 39.6, -104.8, 39.85)
FAULTS = {
    "zone": (VIENNA, "Wien", lambda g: relabelled(g.to_crs(32633), 32634), 32633),
    "swap": (VIENNA, "Austria", swapped, 4326),
    "state plane": (DENVER, "Denver", lambda g: relabelled(g.to_crs(2232), 2231), 2232),
    "no label": (LEEDS, "Leeds", lambda g: relabelled(g.to_crs(27700), None), 27700),
    "datum": (LEEDS, None, lambda g: relabelled(g.to_crs(4277), 4326), 4277),
}


@pytest.fixture
def check(saved):
    def check(layer, *beside, **options):
        return check_delivery(saved(layer), beside=[*map(saved, beside)], **options)

    return check


def with_columns(layer, truth=None, names=("Longitude", "Latitude"), decimals=6):
    inside = (layer if truth is None else truth).representative_point()
    return layer.assign(**{names[0]: inside.x.round(decimals), names[1]: inside.y.round(decimals)})


def roads_to(layer):
    """They end on every twentieth vertex."""
    ends = shapely.get_coordinates(layer.geometry)[::20]
    return frame(shapely.linestrings(np.stack([ends + 0.002, ends], axis=1)), layer.crs)


def names(report, code):
    best = report.candidates[0]
    return report.conclusive and f"EPSG:{code}" in (best.crs, *best.equivalents)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow_cases
def test_each_kind_of_evidence_stops_a_fault_and_names_it(check, fault):
    box, place, spoil, code = FAULTS[fault]
    truth = plots(200, box)
    wrong = spoil(truth)
    reports = [check(with_columns(wrong, truth)), check(wrong, roads_to(truth))]
    for report in reports + ([check(wrong, near=place)] if place else []):
        assert not report.passed
        assert names(report, code), report.message
    assert check(with_columns(truth), roads_to(truth), near=place).passed


@pytest.mark.parametrize("fault", ["zone", "state plane", "no label", "datum"])
def test_columns_of_degrees_are_evidence_under_any_heading_and_in_any_order(check, fault):
    box, _, spoil, code = FAULTS[fault]
    truth = plots(200, box)
    for headings in (("b", "a"), ("a", "b")):
        wrong = with_columns(spoil(truth), truth, headings).sort_index(axis="columns")
        assert names(check(wrong), code)
    assert check(with_columns(truth, names=("b", "a"))).passed


POINTS = scatter(200, LEEDS)
STALE = spliced(POINTS, moved(POINTS, lambda xy: xy + 0.01), slice(0, None, 8))
HARMLESS_COLUMNS = {
    "rounded": with_columns(POINTS, decimals=1),
    "heights on a slope": POINTS.assign(top=POINTS.geometry.x * 9, foot=POINTS.geometry.y / 3),
    "zero": POINTS.assign(lon=0.0, lat=0.0),
    "stale": with_columns(POINTS, STALE),
    "a head office": POINTS.assign(lon=-0.12, lat=51.5),
    "without their minus": POINTS.assign(lon=-POINTS.geometry.x, lat=POINTS.geometry.y),
    "in the grid's own datum": with_columns(POINTS.to_crs(27700), POINTS.to_crs(4277)),
    "in the datum it came from": with_columns(POINTS, POINTS.to_crs(4277)),
    "under each other's heading": with_columns(POINTS, names=("lat", "lon")),
    "of the other end too": with_columns(
        with_columns(POINTS, names=("from_lon", "from_lat")), swapped(POINTS), ("to_lon", "to_lat")
    ),
}


@pytest.mark.parametrize("kind", HARMLESS_COLUMNS)
def test_untidy_columns_raise_no_alarm(check, kind):
    assert check(HARMLESS_COLUMNS[kind]).passed


def test_columns_of_text_count_too(check):
    wrong = with_columns(swapped(POINTS), POINTS, ("INTPTLON10", "INTPTLAT10"))
    text = wrong.assign(
        INTPTLON10=wrong.INTPTLON10.astype(str), INTPTLAT10="+" + wrong.INTPTLAT10.astype(str)
    )
    assert check(text).verdict == "axis_swapped"


def test_columns_fault_only_the_rows_that_are_wrong(check):
    mixed = spliced(POINTS, POINTS.to_crs(4277), slice(150, None))
    report = check(with_columns(mixed, POINTS))
    assert report.offending_rows == [*range(151, 201)]
    assert names(report, 4277)


def test_grids_of_round_numbers_in_two_zones_raise_no_alarm(check):
    cells = np.mgrid[0:30, 0:30].reshape(2, -1).T * 1000 + (400_000, 5_600_000)
    west, east = (
        frame(shapely.points(cells[part]), zone)
        for part, zone in ((slice(600), 32632), (slice(300, None), 32633))
    )
    assert check(west, east).passed


def test_layer_that_only_borders_its_neighbour_is_put_beside_it(check):
    border = [(16.3 + 0.003 * np.sin(n), 48.1 + 0.0051 * n) for n in range(40)]
    west, east = (frame([shapely.Polygon([*border, (x, 48.3), (x, 48.1)])]) for x in (16.1, 16.5))
    report = check(relabelled(west.to_crs(32633), 32634), east)
    assert names(report, 32633)
    assert "It may be 1.parquet that is wrong." in report.message


def test_neighbour_at_sea_is_the_one_that_is_blamed(check):
    truth = plots(100, VIENNA)
    report = check(truth, swapped(roads_to(truth)))
    assert (report.passed, report.conclusive) == (False, False)
    assert "probably 1.parquet that is wrong" in report.message


def test_layer_may_spread_far_from_its_town_but_not_leap(check):
    region = scatter(300, (14, 47, 18, 49))
    assert check(region, near="Vienna").passed
    report = check(spliced(region, swapped(region), slice(30)), near="Vienna")
    assert (report.verdict, report.offending) == ("axis_swapped", 30)


def test_wrong_zone_that_stays_within_a_countrys_box_is_caught(check):
    south = scatter(50, (24.5, 60.3, 26.5, 60.9)).to_crs(32635)
    assert check(south, near="Finland").passed
    assert check(relabelled(south, 32636), near="Finland").verdict == "displaced"


def test_extent_leads_with_the_repair_unless_the_layer_has_only_grown(check):
    truth = plots(200, DENVER)
    report = check(relabelled(truth.to_crs(2232), 2231), expect_bbox=(-105.3, 39.5, -104.6, 40))
    assert report.verdict == "displaced"
    assert names(report, 2232)
    assert (
        check(truth.to_crs(2232), expect_bbox=(-105.3, 39.5, -104.95, 40)).verdict
        == "outside_expected"
    )


def test_place_that_many_crss_fit_names_none(check):
    report = check(relabelled(plots(50, DENVER).to_crs(32613), None), near="US")
    assert not report.conclusive
    assert "A smaller `near` or `extent`" in report.message


def test_unclear_place_is_an_error_of_the_argument(check):
    with pytest.raises(ConfigError, match='near: "Springfield" may be'):
        check(POINTS, near="Springfield")


def test_real_mislabelled_layer_is_stopped_in_three_ways(real_layer):
    wrong = real_layer("denver_mislabelled.zip")
    assert "St. John's, Canada" in check_delivery(wrong).whereabouts
    hints = {
        "beside": [real_layer("denver_blocks.zip")],
        "near": "Denver, US",
        "expect_bbox": (-105.3, 39.5, -104.5, 40),
    }
    for name, hint in hints.items():
        assert names(check_delivery(wrong, **{name: hint}), 2877)
    assert names(check_delivery(real_layer("chicago_nocrs.zip"), near="Chicago"), 3435)


def test_wrong_zone_that_puts_a_wind_farm_in_a_city_is_still_stopped(check):
    turbines = scatter(60, (3.7, 52.3, 3.9, 52.45))
    wrong = relabelled(turbines.to_crs(32631), 32632)
    for report in (check(with_columns(wrong, turbines)), check(wrong, turbines)):
        assert names(report, 32631)


@pytest.mark.parametrize("box", [(32.7, 39.8, 33, 40), (7.2, 60, 7.6, 60.3), (2, 56, 3, 57)])
def test_swapped_headings_get_no_repair_that_would_misplace_the_layer(check, box):
    assert not check(with_columns(scatter(50, box), names=("lat", "lon"))).conclusive


def test_sound_layer_shows_up_a_neighbour_in_the_wrong_zone(check):
    truth = plots(100, VIENNA)
    report = check(truth[:60], relabelled(truth[40:].to_crs(32633), 32634))
    assert (report.passed, report.conclusive) == (False, False)
    assert "probably 1.parquet that is wrong" in report.message


def test_small_grid_and_its_twin_in_the_next_zone_raise_no_alarm(check):
    cells = shapely.points(np.mgrid[0:8, 0:8].reshape(2, -1).T * 5000 + (400_000, 4_400_000))
    here, there = frame(cells, 32613), frame(cells, 32614).to_crs(4326)
    assert check(here, there).passed
    assert check(there, here).passed


def test_neighbour_is_not_doubted_where_the_named_place_sides_with_it(check):
    layer = plots(200, VIENNA)
    wrong = relabelled(layer.to_crs(32633), 32634)
    assert "that is wrong" in check(wrong, layer).message
    report = check(wrong, layer, near="Wien")
    assert names(report, 32633)
    assert "that is wrong" not in report.message


def test_gauss_krueger_is_named_by_its_better_known_code(check):
    layer = plots(200, (6.9, 50.9, 7.0, 51.0))
    report = check(relabelled(layer.to_crs(31466), 25832), layer)
    assert report.candidates[0].crs == "EPSG:31466"
