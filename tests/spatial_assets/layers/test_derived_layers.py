"""Joins, distances and areas, held against geopandas and pyproj's Geod."""

import sys
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Geod

from spatial_assets.demo import town
from spatial_assets.pipeline.refresh import refresh
from tests.support.manual import ROOT
from tests.support.shapes import frame, moved, plots, scatter

GEOD = Geod(ellps="WGS84")
STATIONS = town.stations().to_crs(4326)


def derived(site, definition, **sources):
    for name, layer in sources.items():
        site.deliver(name, layer, ".parquet")
    site.configure(result=definition)
    for name in (*sources, "result"):
        plan = refresh(site.project, name)
        assert plan.state(name) == "ok", plan.reason(name)
    return site.read("result")


def boxes(count, seed):
    corners = np.random.default_rng(seed).integers(10, 20, (count, 2, 2))
    return shapely.box(*corners.min(axis=1).T, *(corners.max(axis=1) + 1).T)


@pytest.mark.parametrize(
    "predicate",
    ["intersects", "within", "contains", "covers", "covered_by", "touches", "crosses", "overlaps"],
)
@pytest.mark.slow_cases
def test_join_pairs_the_rows_that_geopandas_pairs(site, predicate):
    points = shapely.points(np.random.default_rng(1).integers(20, 44, (150, 2)) / 2)
    lines = shapely.linestrings(
        np.random.default_rng(2).integers(10, 20, (20, 2, 2)) + np.array([[0], [0.5]])
    )
    left, right = (
        frame([*points, *boxes(20, 3), *lines, None]),
        frame([*boxes(25, 4), *points[:9], *lines[:9], None]),
    )
    result = derived(
        site, {"join": {"left": "a", "right": "b", "predicate": predicate}}, a=left, b=right
    )
    expected = left.sjoin(right, predicate=predicate)
    assert result[["n", "b_n"]].to_numpy().tolist() == sorted(
        expected[["n_left", "n_right"]].to_numpy().tolist()
    )


@pytest.mark.parametrize("predicate", ["intersects", "within", "covered_by", "touches"])
@pytest.mark.parametrize("piled", [0, 300])
@pytest.mark.slow_cases
def test_points_on_edges_and_corners_pair_as_in_geopandas(site, predicate, piled):
    points = shapely.points(np.random.default_rng(1).integers(16, 48, (900, 2)) / 2)
    left = frame([*points, None, shapely.Point(), shapely.Point(12, 12, 5)])
    ring = shapely.box(9, 9, 22, 22).difference(shapely.box(10, 10, 20, 20))
    scattered = shapely.MultiPolygon([shapely.box(8, 8, 9, 9), shapely.box(22, 22, 23, 23)])
    line = shapely.LineString([(10, 10), (20, 20)])
    pile = [shapely.box(14, 14, 15, 15)] * piled
    right = frame([*boxes(25, 4), ring, None, scattered, line, *points[:9], *pile])
    result = derived(
        site, {"join": {"left": "a", "right": "b", "predicate": predicate}}, a=left, b=right
    )
    expected = left.sjoin(right, predicate=predicate)[["n_left", "n_right"]].to_numpy().tolist()
    assert result[["n", "b_n"]].to_numpy().tolist() == sorted(expected)


def test_left_join_keeps_unmatched_rows_and_exact_integers(site):
    right = frame([shapely.box(10, 10, 11, 11)], id=[2**53 + 1])
    left = frame([shapely.Point(20, 20), shapely.Point(10.5, 10.5), None], id=[1, 2, 3])
    result = derived(site, {"join": {"left": "a", "right": "b", "how": "left"}}, a=left, b=right)
    assert result["id"].tolist() == [1, 2, 3]
    assert result["b_id"].fillna(0).tolist() == [0, 2**53 + 1, 0]


REGIONS = {
    "town": (10, 50, 10.1, 50.1),
    "arctic": (-180, 80, 180, 89.9),
    "continent": (-10, 30, 60, 70),
    "antimeridian": (175, -20, 185, -15),
}


def within_180(layer):
    return moved(layer, lambda xy: np.column_stack([(xy[:, 0] + 180) % 360 - 180, xy[:, 1]]))


def brute_force_m(points, targets):
    (ax, ay), (bx, by) = points.T, targets.T
    return GEOD.inv(*np.broadcast_arrays(ax[:, None], ay[:, None], bx, by))[2]


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.slow_cases
def test_nearest_point_and_its_distance_are_right_on_the_ellipsoid(site, region):
    left, right = (within_180(scatter(count, REGIONS[region], count)) for count in (300, 25))
    result = derived(site, {"nearest": {"left": "a", "right": "b"}}, a=left, b=right)
    expected = brute_force_m(*(shapely.get_coordinates(layer.geometry) for layer in (left, right)))
    assert result["b_n"].tolist() == expected.argmin(axis=1).tolist()
    np.testing.assert_allclose(result["distance_m"], expected.min(axis=1), rtol=1e-6)


def geodesic(line, count):
    (a, b) = line.coords
    return np.array(GEOD.npts(*a, *b, count, initial_idx=0, terminus_idx=0))


@pytest.mark.parametrize("box", [(10, 69, 10.5, 69.2), (0, 40, 40, 65)])
def test_distance_to_a_line_is_to_its_nearest_point_and_not_to_a_vertex(site, box):
    ends = shapely.get_coordinates(scatter(8, box, 1).geometry).reshape(-1, 2, 2)
    left, right = scatter(12, box, 2), frame(shapely.linestrings(ends))
    result = derived(site, {"nearest": {"left": "a", "right": "b"}}, a=left, b=right)
    along = np.vstack([geodesic(line, 20_000) for line in right.geometry])
    expected = brute_force_m(shapely.get_coordinates(left.geometry), along)
    np.testing.assert_allclose(result["distance_m"], expected.min(axis=1), rtol=1e-3)
    assert result["b_n"].tolist() == (expected.argmin(axis=1) // 20_000).tolist()


def test_distance_between_areas_is_between_their_edges_and_nought_inside(site):
    right = frame([shapely.box(10, 60, 10.1, 60.1), shapely.Point(11, 60.05)])
    left = frame([shapely.box(10.02, 60.02, 10.03, 60.03), shapely.box(10.9, 59, 10.99, 61), None])
    result = derived(site, {"nearest": {"left": "a", "right": "b"}}, a=left, b=right)
    assert result["distance_m"][:2].tolist() == pytest.approx(
        [0, GEOD.inv(10.99, 60.05, 11, 60.05)[2]], rel=1e-4
    )
    assert result["distance_m"].isna().tolist() == [False, False, True]


def test_nearest_within_one_layer_is_another_row_and_respects_within_m(site):
    points = frame(
        shapely.points([(10, 60), (10.015, 60), (10, 60.01)]), ref=["origin", "east", "north"]
    )
    result = derived(site, {"nearest": {"left": "a", "right": "a", "within_m": 1000}}, a=points)
    assert result["a_ref"].fillna("none").tolist() == ["east", "origin", "none"]
    assert result["distance_m"][0] == pytest.approx(837.0, abs=0.05)


def test_areas_and_lengths_are_those_of_geod(site):
    holed = shapely.box(-10, 35, 40, 70) - shapely.box(0, 40, 10, 50)
    shapes = [
        holed,
        shapely.box(10, 85, 60, 89),
        *plots(20, (10, -70, 11, 70)).geometry,
        shapely.box(10, 50, 10.00001, 50.00001),
    ]
    shapes += [shapely.LineString([(-9, 38), (60, 70)]), shapely.Point(5, 5)]
    result = derived(site, {"measure": "a"}, a=frame(shapes))
    areas = [
        GEOD.geometry_area_perimeter(g)[0] if g.area else 0 for g in shapely.orient_polygons(shapes)
    ]
    lengths = [GEOD.geometry_length(g.boundary if g.area else g) for g in shapes]
    np.testing.assert_allclose(result["area_m2"], areas, rtol=1e-4)
    np.testing.assert_allclose(result["length_m"], lengths, rtol=1e-9)


@pytest.mark.parametrize(
    ("crs", "box"),
    [
        (32760, (800_000, 8_130_000, 840_000, 8_160_000)),
        (3031, (-4e5, -3e5, 5e5, 6e5)),
        (3857, (1_113_000, 8_399_000, 1_114_000, 8_400_000)),
    ],
)
def test_size_is_the_grounds_across_the_antimeridian_round_a_pole_and_in_mercator(site, crs, box):
    layer = frame([shapely.box(*box)], crs)
    ring = layer.segmentize(100).to_crs(4326).get_coordinates()
    area, length = GEOD.polygon_area_perimeter(ring["x"], ring["y"])
    result = derived(site, {"measure": "a"}, a=layer)
    assert result[["area_m2", "length_m"]].iloc[0].tolist() == pytest.approx(
        [abs(area), length], rel=1e-4
    )


def test_join_whose_match_rate_collapses_is_blocked_and_names_the_changed_input(site):
    site.deliver("stations", STATIONS)
    site.deliver("wards", town.wards(), max_loss=1)
    site.configure(placed={"join": {"left": "stations", "right": "wards"}})
    site.settle()
    files = site.published()["placed.parquet"]
    site.deliver("wards", town.wards()[:2])
    output = site.settle(status=1)
    assert "placed: rejected (join_match_rate). The match rate fell from 100.0%" in output
    assert "Changed since the last good version: wards." in output
    assert site.published()["placed.parquet"] == files
    site.cli("accept", "placed")
    site.settle()
    assert set(site.read("placed")["ward"]) == set(town.WARDS[:2])


def test_empty_join_of_full_inputs_is_blocked_unless_allowed(site):
    site.deliver("stations", scatter(20, (10, 50, 11, 51)))
    site.deliver("wards", town.wards())
    site.configure(placed={"join": {"left": "stations", "right": "wards"}})
    assert "No row found a match" in site.settle(status=1)
    site.configure(placed={"allow_empty": True})
    site.settle()
    assert site.read("placed").columns.tolist() == ["n", "ward", "geometry"]


@pytest.fixture
def analysis(site, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    site.deliver("stations", STATIONS)
    site.configure(catchments={"python": "analysis:catchments", "inputs": ["stations"]})

    def write(body, head=""):
        (site.root / "analysis.py").write_text(f"{head}\ndef catchments(stations):\n    {body}\n")

    return write


BUFFER = "return stations.set_geometry(stations.to_crs(27700).buffer({}))"


def test_function_may_use_any_crs_and_editing_it_or_its_imports_makes_it_stale(site, analysis):
    analysis(BUFFER.format("radii.WALK"), "import radii")
    for radius in (400, 500):
        (site.root / "radii.py").write_text(f"WALK = {radius}\n")
        assert site.states()["catchments"] in ("never_built", "stale")
        site.settle()
        assert site.read("catchments").to_crs(27700).area.mean() == pytest.approx(
            np.pi * radius**2, rel=0.01
        )


@pytest.mark.parametrize(
    ("module", "file", "line", "imported"),
    [
        ("jobs.roads.build", "jobs/roads/build.py", "from ..radii import WALK", "jobs/radii.py"),
        ("jobs.build", "jobs/build.py", "from . import WALK", "jobs/__init__.py"),
        ("jobs", "jobs/__init__.py", "from .radii import WALK", "jobs/radii.py"),
    ],
)
@pytest.mark.slow_cases
def test_edit_of_a_relative_import_makes_it_stale(site, module, file, line, imported):
    site.deliver("stations", STATIONS)
    site.configure(catchments={"python": f"{module}:catchments", "inputs": ["stations"]})
    (site.root / file).parent.mkdir(parents=True)
    (site.root / file).write_text(
        f"{line}\ndef catchments(stations):\n    return stations.assign(walk=WALK)\n"
    )
    for radius in (400, 1500):
        (site.root / imported).write_text(f"WALK = {radius}\n")
        site.settle()
        assert set(site.read("catchments")["walk"]) == {radius}


FAULTY = [
    ("return stations.set_geometry(stations.buffer(400))", 1, "rejected (out_of_domain)"),
    ("return stations.set_geometry(stations.buffer(4))", 1, "in the wrong unit"),
    ("return stations.set_crs(None, allow_override=True)", 1, "rejected (undeclared)"),
    (
        "return stations['nowhere']",
        2,
        "error. python: analysis:catchments failed at analysis.py, line 3: KeyError",
    ),
    ("return stations.assign(nothing=[{}] * len(stations))", 2, "catchments: error."),
    ("import os; os._exit(0)", 2, "ended its process with status 0, and gave no result"),
    ("import os; os.kill(os.getpid(), 9)", 2, "was ended by signal 9"),
    ("return len(stations)", 2, "gave int, not a GeoDataFrame"),
]


def test_faulty_function_is_stopped_and_stops_nothing_else(site, analysis):
    analysis(BUFFER.format(400))
    site.settle()
    before = site.published()["catchments.parquet"]
    for day, (body, status, message) in enumerate(FAULTY):
        analysis(body)
        site.deliver("wards", town.wards().assign(day=day))
        assert message in site.cli("run", status=status)
        assert site.published()["catchments.parquet"] == before
        assert set(site.read("wards")["day"]) == {day}
    analysis(BUFFER.format(300))
    site.settle()


def test_function_imports_the_users_own_resources_from_any_folder(site, analysis, monkeypatch):
    # pytest has put the repository on the path, and with it our own folder of that name.
    monkeypatch.setattr(sys, "path", [each for each in sys.path if Path(each) != ROOT])
    analysis("return stations.assign(owner=OWNER)", "from resources import OWNER")
    (site.root / "resources.py").write_text("OWNER = 'the GIS team'")
    site.settle()
    assert set(site.read("catchments")["owner"]) == {"the GIS team"}


def test_functions_bins_and_named_index_become_columns(site, analysis):
    analysis(
        "return stations.assign(size=pandas.cut(stations.docks, 2)).dissolve('size')",
        "import pandas",
    )
    site.settle()
    assert site.read("catchments")["size"].tolist() == ["(9.981, 19.5]", "(19.5, 29.0]"]


def test_functions_second_geometry_becomes_text_with_all_its_digits(site, analysis):
    analysis("return stations.assign(centre=stations.geometry)")
    site.settle()
    result = site.read("catchments")
    centres = shapely.from_wkt(result["centre"].to_numpy())
    assert shapely.equals_exact(centres, result.geometry.to_numpy(), 1e-13).all()


def test_empty_layer_gives_empty_results_of_every_kind(site):
    site.deliver("a", STATIONS[:0], allow_empty=True)
    site.deliver("b", town.wards())
    site.configure(
        joined={"join": {"left": "a", "right": "b"}},
        near={"nearest": {"left": "b", "right": "a"}},
        sizes={"measure": "a"},
        map={"tiles": ["a"]},
    )
    site.settle()
    assert [len(site.read(name)) for name in ("joined", "near", "sizes")] == [0, 9, 0]
    assert pyogrio.read_dataframe(site.root / "published" / "map.pmtiles", layer="a").empty
