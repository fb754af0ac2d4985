"""Wrong CRSs of every kind are caught and named, and honest changes are left alone."""

import itertools

import numpy as np
import pandas as pd
import pytest
import shapely

from spatial_assets import check_delivery
from spatial_assets.checks.core.declaration import same_crs
from tests.support.shapes import frame, moved, plots, relabelled, scatter, spliced, swapped

LEEDS = (-1.7, 53.7, -1.4, 53.9)
VIENNA = (16.2, 48.1, 16.5, 48.3)
BROOKLYN = (-74.03, 40.58, -73.86, 40.73)
CHICAGO = (-91.0, 41.0, -88.0, 42.0)


@pytest.fixture
def check(saved):
    def check(layer, baseline=None, **options):
        return check_delivery(
            saved(layer), baseline=None if baseline is None else saved(baseline), **options
        )

    return check


def padded(box):
    return (box[0] - 0.04, box[1] - 0.02, box[2] + 0.07, box[3] + 0.03)


def follow_up(layer):
    """In another order, with a tenth gone."""
    return layer.sample(frac=0.9, random_state=1).reset_index(drop=True)


FAULTS = {
    "metres as degrees": (
        LEEDS,
        lambda g: relabelled(g.to_crs(27700), 4326),
        "out_of_domain",
        27700,
    ),
    "degrees as metres": (LEEDS, lambda g: relabelled(g, 27700), "out_of_area", 4326),
    "degrees as Web Mercator": (VIENNA, lambda g: relabelled(g, 3857), "out_of_area", 4326),
    "wrong zone": (VIENNA, lambda g: relabelled(g.to_crs(32633), 32634), "displaced", 32633),
    "wrong hemisphere": (VIENNA, lambda g: relabelled(g.to_crs(32633), 32733), "displaced", 32633),
    "metres as feet": (BROOKLYN, lambda g: relabelled(g.to_crs(32118), 2263), None, 32118),
    "swapped degrees": (VIENNA, swapped, "axis_swapped", 4326),
    "swapped metres": (LEEDS, lambda g: swapped(g.to_crs(32630)), "axis_swapped", 32630),
    "a distant zone, unlabelled": (
        VIENNA,
        lambda g: relabelled(g.to_crs(32632), None),
        "undeclared",
        32632,
    ),
}


@pytest.mark.parametrize("evidence", ["baseline", "extent"])
@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_caught_and_its_true_crs_named_first(check, fault, evidence):
    box, spoil, verdict, truth = FAULTS[fault]
    layer = plots(200, box)
    known = {"baseline": layer} if evidence == "baseline" else {"expect_bbox": padded(box)}
    report = check(spoil(follow_up(layer)), **known)
    assert not report.passed
    assert verdict in (report.verdict, None)
    assert (report.offending, report.sustained) == (180, True)
    best = report.candidates[0]
    assert same_crs(best.crs, f"EPSG:{truth}")
    assert best.swap_axes == (verdict == "axis_swapped")
    assert best.exact == (evidence == "baseline")


PARTIAL = {
    "Web Mercator": (lambda g: g.to_crs(3857), "EPSG:3857"),
    "swap": (swapped, "EPSG:4326"),
    "old datum": (lambda g: g.to_crs(4277), "EPSG:4277"),
}


@pytest.mark.parametrize("make", [plots, scatter])
@pytest.mark.parametrize("fault", PARTIAL)
def test_exactly_the_offending_rows_are_named_among_honest_edits(check, fault, make):
    spoil, truth = PARTIAL[fault]
    layer = make(400, LEEDS)
    delivery = spliced(follow_up(layer), make(360, LEEDS, seed=9), np.arange(1, 360, 25))
    rows = np.arange(0, 360, 10)
    report = check(spliced(delivery, spoil(delivery), rows), baseline=layer)
    assert report.offending_rows == (rows + 1).tolist()
    assert report.candidates[0].crs == truth
    assert "sustained change" in report.message


def test_one_bad_record_is_called_stray(check):
    layer = scatter(300, LEEDS)
    report = check(spliced(layer, layer.to_crs(3857), [41]))
    assert (report.verdict, report.offending_rows, report.sustained) == (
        "out_of_domain",
        [42],
        False,
    )
    assert "stray record (row 42)" in report.message
    assert report.candidates[0].crs == "EPSG:3857"


@pytest.mark.parametrize("crs", [4326, 27700, 3857, 32630])
def test_placeholder_at_the_origin_is_caught_with_nothing_to_compare(check, crs):
    layer = scatter(50, LEEDS).to_crs(crs)
    report = check(spliced(layer, frame([shapely.Point(0, 0)] * 50), [3, 17]))
    assert (report.passed, report.offending_rows, report.sustained) == (False, [4, 18], False)
    assert "placeholder" in report.message


def test_swap_that_shows_in_only_some_rows_is_laid_on_them_all(check):
    report = check(swapped(scatter(100, CHICAGO)))
    assert (report.verdict, report.offending) == ("axis_swapped", 100)


def test_longitudes_to_360_are_named(check):
    report = check(moved(scatter(40, (-20, 10, 20, 20)), lambda xy: xy % (360, 999)))
    assert (report.verdict, report.candidates[0].wrap) == ("out_of_domain", True)
    assert 0 < report.offending < 40
    assert "0..360" in report.message


def test_datum_shift_is_found_although_the_export_reordered_the_vertices(check):
    layer = plots(150, LEEDS)
    rotated = frame(
        [shapely.Polygon(np.roll(p.exterior.coords[:-1], 3, axis=0)[::-1]) for p in layer.geometry]
    )
    report = check(relabelled(rotated.to_crs(4277), 4326), baseline=layer)
    assert (report.verdict, report.candidates[0].crs) == ("displaced", "EPSG:4277")


def test_datum_shift_is_found_where_points_are_denser_than_the_shift(check):
    layer = scatter(200_000, (-1.56, 53.79, -1.52, 53.81))
    report = check(relabelled(follow_up(layer).to_crs(4277), 4326), baseline=layer)
    assert (report.verdict, report.offending, report.candidates[0].crs) == (
        "displaced",
        180_000,
        "EPSG:4277",
    )


@pytest.mark.parametrize("offset", [(60, -25), (3000, 1500)])
def test_common_offset_is_displacement_although_no_crs_explains_it(check, offset):
    layer = scatter(200, LEEDS).to_crs(27700)
    report = check(moved(follow_up(layer), lambda xy: xy + offset), baseline=layer)
    assert (report.verdict, report.offending, report.candidates) == ("displaced", 180, [])
    assert "It may be the last good version that is wrong" in report.message


def test_layer_that_left_its_place_is_displaced_unless_its_extent_allows_it(check):
    before, after = scatter(50, LEEDS), scatter(50, VIENNA, seed=1)
    assert check(after, baseline=before).verdict == "displaced"
    assert check(after, baseline=before, expect_bbox=(-10, 35, 30, 60)).passed


def grid(columns, rows, step):
    x, y = np.meshgrid(np.array(columns) * step, np.array(rows) * step)
    return frame(shapely.points(x.ravel() - 1.6, y.ravel() + 53.7))


def jittered(layer, degrees, seed=3):
    return moved(layer, lambda xy: xy + np.random.default_rng(seed).normal(0, degrees, xy.shape))


def rounded(layer):
    return moved(layer, lambda xy: xy.round(3))


FLEET = scatter(500, LEEDS)
HONEST = {
    "grows to another city": (FLEET, pd.concat([FLEET, scatter(300, VIENNA)])),
    "grows in place": (FLEET[:100], FLEET),
    "shrinks": (FLEET, FLEET[:300]),
    "is all new": (FLEET, scatter(500, LEEDS, seed=5)),
    "is surveyed again": (FLEET, jittered(FLEET, 1e-4)),
    "drives about": (FLEET, jittered(FLEET, 3e-3)),
    "drives on one heading": (FLEET, moved(jittered(FLEET, 3e-4), lambda xy: xy + 0.001)),
    "drives about, rounded": (rounded(FLEET), rounded(jittered(FLEET, 1e-3))),
    "is one vehicle": (FLEET[:1], scatter(1, VIENNA)),
    "has a block dragged": (
        FLEET,
        spliced(FLEET, moved(FLEET, lambda xy: xy + 5e-4), np.arange(6)),
    ),
    "is a window on a grid": (
        grid(range(10), range(10), 0.001),
        grid(range(2, 12), range(10), 0.001),
    ),
    "is exported in another CRS": (FLEET, FLEET.to_crs(27700)),
    "is exported with another datum shift": (FLEET, moved(FLEET, lambda xy: xy + 2e-5)),
    "is rounded": (FLEET, moved(FLEET, lambda xy: xy.round(4))),
}


@pytest.mark.parametrize("change", HONEST)
def test_no_alarm_when_an_honest_layer(check, change):
    before, after = HONEST[change]
    report = check(after, baseline=before)
    assert report.passed, report.message


ODD = {
    "crosses the antimeridian": frame(
        shapely.points([(179.5, -17), (-179.5, -17), (178, -18)])
    ).to_crs(3460),
    "is a global grid": frame(
        shapely.points(list(itertools.product(range(-180, 181, 30), range(-90, 91, 30))))
    ),
    "covers the globe in Mollweide": scatter(500, (-179, -89, 179, 89)).to_crs("ESRI:54009"),
    "lies two zones away": scatter(50, (-17, 27.7, -14, 29)).to_crs(25830),
    "spills over its zone at the equator": scatter(80, (12, 3, 15, 5)).to_crs(32632),
    "is Guam in NAD83": scatter(20, (144.6, 13.2, 145, 13.7)).to_crs(4269),
    "has a custom projection": scatter(300, LEEDS).to_crs(
        "+proj=aeqd +lat_0=53.8 +lon_0=-1.55 +datum=WGS84"
    ),
    "starts at the origin": frame(shapely.points([(0, 0), (1, 1), (2, 1)])),
}


@pytest.mark.parametrize("oddity", ODD)
def test_no_alarm_when_a_first_delivery(check, oddity):
    report = check(ODD[oddity])
    assert report.passed, report.message


def test_honest_change_of_crs_is_a_warning_unless_another_was_promised(check):
    report = check(FLEET.to_crs(27700), baseline=FLEET)
    assert report.warnings == ["The declared CRS changed from EPSG:4326 to EPSG:27700."]
    assert check(FLEET.to_crs(27700), crs=4326).verdict == "crs_changed"


def test_accept_is_not_said_to_keep_the_promised_crs_when_it_would_take_the_label(check):
    nowhere = FLEET.to_crs(27700).translate(4e7, 4e7).to_frame("geometry")
    report = check(relabelled(nowhere, 25832), crs=27700)
    assert report.verdict == "crs_changed"
    assert "still be read in the CRS" not in report.message


@pytest.mark.parametrize("crs", [4326, 32630, 27700])
def test_stale_extent_is_not_taken_for_a_wrong_crs(check, crs):
    report = check(FLEET.to_crs(crs), expect_bbox=VIENNA)
    assert (report.verdict, report.conclusive) == ("outside_expected", False)


def test_matching_extent_overrides_the_area_of_use(check):
    far_north = scatter(20, (10, 78, 12, 79)).to_crs(27700)
    assert check(far_north).verdict == "out_of_area"
    assert check(far_north, expect_bbox=(9, 77, 13, 80)).passed


def test_message_says_when_the_evidence_is_too_thin(check):
    unlabelled = relabelled(scatter(50, VIENNA).to_crs(32633), None)
    assert "cannot be named" in check(unlabelled).message
    assert "cannot separate this CRS from" in check(unlabelled, expect_bbox=padded(VIENNA)).message


def test_publishers_real_mislabel_is_named(real_layer):
    report = check_delivery(
        real_layer("denver_mislabelled.zip"), baseline=real_layer("denver_blocks.zip")
    )
    assert (report.verdict, report.candidates[0].crs) == ("displaced", "EPSG:2877")


def test_real_file_without_a_crs_is_named_from_a_rough_extent(real_layer):
    report = check_delivery(real_layer("chicago_nocrs.zip"), expect_bbox="-88,41.6,-87.5,42.1")
    assert (report.verdict, report.candidates[0].crs) == ("undeclared", "EPSG:3435")


def test_added_rows_in_another_local_crs_are_caught(check):
    city = (-87.8, 41.7, -87.6, 42.0)
    layer = scatter(300, city)
    report = check(
        spliced(layer.to_crs(3435), layer.to_crs(32616), np.arange(200, 300)), baseline=layer[:200]
    )
    assert (report.verdict, report.offending) == ("displaced", 100)


def test_lost_minus_sign_is_caught(check):
    layer = scatter(100, BROOKLYN)
    report = check(spliced(layer, moved(layer, np.abs), np.arange(20)), baseline=layer)
    assert (report.verdict, report.offending) == ("displaced", 20)


def test_growth_by_a_zones_width_is_no_wrong_zone(check):
    state = scatter(400, (-84, 34, -76, 36.5))
    assert check(state.to_crs(26917), baseline=state.cx[:-81.5, :]).passed


def test_swap_in_utm_is_named_with_nothing_to_compare(check):
    report = check(swapped(scatter(30, VIENNA).to_crs(32633)))
    assert (report.verdict, report.candidates[0].crs) == ("axis_swapped", "EPSG:32633")


def test_grads_from_paris_are_named(check):
    layer = scatter(60, (2, 48, 3, 49))
    assert (
        check(relabelled(layer.to_crs(4807), 4326), baseline=layer).candidates[0].crs == "EPSG:4807"
    )


def test_vertex_on_the_rim_of_a_world_map_has_a_place(check):
    rim = frame(shapely.points([(180, y) for y in range(-85, 86, 5)]))
    assert check(rim.to_crs("ESRI:54030")).passed
    assert check(rim.to_crs("ESRI:54009")).passed


def test_crs_that_only_esri_lists_is_named(check):
    layer = plots(80, CHICAGO)
    report = check(relabelled(layer.to_crs("ESRI:102004"), 4326), baseline=layer)
    assert (report.candidates[0].crs, report.candidates[0].exact) == ("ESRI:102004", True)
