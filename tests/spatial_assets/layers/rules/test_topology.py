"""`coverage` and `within`."""

import re

import dagster as dg
import geopandas
import numpy as np
import pytest
import shapely
from geopandas import GeoDataFrame

from spatial_assets.demo import town
from spatial_assets.geo import coverage, coverage_edges
from tests.support.daemon import Daemon

CORNER = np.array([town.WEST, town.SOUTH])
FITS = {"fits": {"coverage": {"gap_m": 0.5}}}
IN_TOWN = {"in_town": {"within": "wards"}}


def parcels(side=6, overlap=0.0, gap=0.0):
    """Squares of 50 m. One reaches east over its neighbour, and one falls short of the next."""
    west, south = np.mgrid[0:side, 0:side].reshape(2, -1) * 50.0 + CORNER[:, None]
    east = west + 50
    east[7] += overlap
    east[22] -= gap
    shapes = shapely.box(west, south, east, south + 50)
    return GeoDataFrame({"pin": range(side**2)}, geometry=shapes, crs=town.GRID)


@pytest.mark.parametrize("crs", [town.GRID, 4326, 3857])
@pytest.mark.slow_cases
def test_planted_overlap_and_gap_are_found_and_drawn(site, quarantined, monkeypatch, crs):
    monkeypatch.setattr(coverage, "PATCH_BYTES", 800)
    site.deliver("parcels", parcels().to_crs(crs), rules=FITS, quarantine_up_to=0.9)
    site.settle()
    site.deliver("parcels", parcels(overlap=0.3, gap=0.3).to_crs(crs))
    assert "rejected (fits)" in site.settle(status=1)
    faults = quarantined("parcels", "faults_fits").to_crs(town.GRID)
    large = faults[faults.area > 1].set_index("reason")
    assert sorted(large.index) == ["a gap of 15 m²", "an overlap of 15 m²"]
    planted = {
        "an overlap of 15 m²": shapely.box(*np.add(np.tile(CORNER, 2), (100, 50, 100.3, 100))),
        "a gap of 15 m²": shapely.box(*np.add(np.tile(CORNER, 2), (199.7, 200, 200, 250))),
    }
    for reason, shape in planted.items():
        assert large.geometry[reason].symmetric_difference(shape).area < 0.2
    assert large["rows"]["an overlap of 15 m²"] == "8, 14"
    maps = [file.read_text() for file in site.root.glob(".spatial-assets/quarantine/*/*/*.svg")]
    assert any("Close up" in each and "The faults themselves" in each for each in maps)


@pytest.mark.parametrize("crs", [town.GRID, 4326, 3857])
@pytest.mark.parametrize(("gap_m", "status"), [(0.25, 0), (0.35, 1)])
def test_gap_is_measured_on_the_ground(site, crs, gap_m, status):
    boxes = shapely.box(*(np.array([[0, 0, 50, 50], [50.3, 0, 99, 50]]) + np.tile(CORNER, 2)).T)
    layer = GeoDataFrame(geometry=boxes, crs=town.GRID).to_crs(crs)
    site.deliver("parcels", layer, rules={"fits": {"coverage": {"gap_m": gap_m}}})
    site.settle(status=status)


@pytest.mark.parametrize(
    "file",
    ["london_boroughs.zip", "nc_counties.zip", "virginia_counties.zip", "denver_blocks.zip",
     "tokyo_municipalities.zip", "tasmania_units.gpkg", "koeln_districts.zip", "ny8_tracts.gpkg"],
)  # fmt: skip
@pytest.mark.slow_cases
def test_coverage_agrees_with_shapely_on_real_layers(
    site, real_layer, quarantined, monkeypatch, file
):
    monkeypatch.setattr(coverage, "PATCH_BYTES", 2**16)
    layer = geopandas.read_file(real_layer(file))
    layer = layer[layer.is_valid][["geometry"]]
    gap_m = 0 if layer.crs.is_geographic else 0.5
    width = gap_m / (unit_m := layer.crs.axis_info[0].unit_conversion_factor)
    edges = shapely.coverage_invalid_edges(layer.geometry.to_numpy(), width)
    # shapely overlooks some overlaps and small holes, which are sought here by brute force.
    shapes, wanted = layer.geometry.to_numpy(), ~shapely.is_empty(edges)
    wanted |= [shapely.relate_pattern(shapes, each, "2********").sum() > 1 for each in shapes]
    for part in shapely.get_parts(shapely.union_all(shapes)) if gap_m else ():
        for hole in map(shapely.Polygon, part.interiors):
            beside = shapely.dwithin(shapes, hole, width / 100)
            is_gap = hole.area * unit_m**2 > 1e-6 and hole.buffer(-width / 2).is_empty
            wanted |= beside & (is_gap and beside.sum() > 1)
    wanted = (np.flatnonzero(wanted) + 1).tolist()
    site.deliver("areas", layer, ".parquet", rules={"fits": {"coverage": {"gap_m": gap_m}}})
    site.settle(status=int(bool(wanted)))
    assert (quarantined("areas")["row"].tolist() if wanted else []) == wanted


def test_within_is_exact_in_a_shared_crs_even_through_derived_layers(site, quarantined):
    """Each plot has corners on the block's long edge, which no reprojection keeps there."""
    block = GeoDataFrame(geometry=[shapely.box(*CORNER, *CORNER + 1500)], crs=town.GRID)
    site.deliver("plots", parcels(30), rules={"inside": {"within": "sized"}})
    site.deliver("block", block)
    site.configure(sized={"measure": "block"})
    site.configure(areas={"measure": "plots", "rules": {"inside": {"within": "block"}, **FITS}})
    site.settle()
    assert not site.read("plots").within(site.read("block").geometry[0]).all()
    site.deliver("plots", parcels(30).set_geometry(parcels(30).translate(0.001)))
    assert "30 of 900 features break the rule inside" in site.settle(status=1)
    assert quarantined("plots", "faults_inside").area.sum() == pytest.approx(1.5, rel=1e-3)


def test_feature_may_span_several_areas_or_lie_on_their_edge_in_another_crs(site):
    site.deliver("wards", town.wards().to_crs(25830))
    site.deliver("streets", town.streets(), rules=IN_TOWN)
    site.deliver("copy", town.wards().to_crs(4326), rules=IN_TOWN)
    site.settle()
    site.deliver("wider", town.wards().buffer(5).to_frame("geometry"), rules=IN_TOWN)
    assert "a part of it lies outside" in site.settle(status=1)
    site.configure(wider={"rules": {"in_town": {"within": "wards", "tolerance_m": 7}}})
    site.settle()


def test_layer_that_a_rule_names_only_judges(site):
    site.deliver("a_stations", town.stations(), rules=IN_TOWN)
    site.deliver("wards", town.wards()[1:])
    assert "a_stations: rejected (in_town)" in site.cli("run", "a_stations", status=1)
    site.deliver("wards", town.wards())
    site.settle()
    version = site.history("a_stations")["versions"][0]
    assert version["inputs"] == {}
    site.deliver("wards", town.wards()[:-1])
    site.settle()
    assert site.stepped == {"wards"}
    site.cli("recall", "wards")
    assert site.states() == {"a_stations": "ok", "wards": "recalled"}
    site.deliver("a_stations", town.stations(121))
    assert "compares it with wards, which is frozen" in site.cli("status", status=1)
    site.settle()
    assert len(site.read("a_stations")) == 121


def test_sensors_put_the_judge_first_judge_again_and_come_to_rest(site):
    site.deliver("a_stations", town.stations())
    site.deliver("wards", town.wards()[1:])
    site.configure(a_sizes={"measure": "a_stations", "rules": IN_TOWN})
    site.deliver("a_clinics", town.clinics(), rules=IN_TOWN)
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(site, instance)
        daemon.come_to_rest(daemon.take_steps)
        assert [n for n, state in site.states().items() if state != "ok"] == [
            "a_sizes",
            "a_clinics",
        ]
        site.deliver("wards", town.wards())
        daemon.come_to_rest(daemon.take_steps)
        assert set(site.states().values()) == {"ok"}


def test_check_of_the_project_applies_rules_with_the_judge_first(site):
    site.deliver("a_stations", town.stations(), rules=IN_TOWN)
    site.deliver("wards", town.wards()[1:])
    assert "break the rule in_town" in site.cli("check", "--project", "a_stations", status=1)


def test_init_proposes_only_what_the_data_meets(site):
    incoming = site.root / "incoming"
    town.deliver(parcels().assign(OBJECTID=range(36), use="a"), incoming / "sound.zip")
    apart = parcels().set_geometry(parcels().buffer(-0.1)).assign(pin=1, size=range(36))
    town.deliver(apart, incoming / "gappy.zip")
    town.deliver(parcels(overlap=0.3).rename(columns={"pin": "OBJECTID"}), incoming / "wrong.zip")
    site.cli("init", incoming)
    site.config.write_text(re.sub(r"# (key|rules):", r"\1:", site.config.read_text()))
    layers = site.project.config.layers
    assert {name: layer.key for name, layer in layers.items() if layer.key} == {"sound": ("pin",)}
    gaps = {name: each.rules["fits"].coverage.gap_m for name, each in layers.items() if each.rules}
    assert gaps == {"sound": 0.5, "gappy": 0}
    site.settle()


@pytest.mark.parametrize("is_a_part", [False, True])
@pytest.mark.parametrize("patch_bytes", [800, coverage.PATCH_BYTES])
def test_polygon_inside_another_is_an_overlap_of_both(
    site, quarantined, monkeypatch, is_a_part, patch_bytes
):
    monkeypatch.setattr(coverage, "PATCH_BYTES", patch_bytes)
    layer = parcels()
    inner = layer.geometry[0].buffer(-20)
    layer.loc[35, "geometry"] = inner.union(layer.geometry[35]) if is_a_part else inner
    site.deliver("parcels", layer, rules=FITS)
    site.settle(status=1)
    faults = quarantined("parcels", "faults_fits")
    assert faults[["rows", "reason"]].values.tolist() == [["1, 36", "an overlap of 100 m²"]]
    assert quarantined("parcels")["row"].tolist() == [1, 36]


def test_copy_with_long_borders_lies_within_its_original_in_either_crs(site):
    county = GeoDataFrame(geometry=[shapely.box(*CORNER, *CORNER + 60_000)], crs=town.GRID)
    site.deliver("wards", county)
    site.deliver("copy", county.to_crs(4326), rules=IN_TOWN)
    site.deliver("again", county, rules={"inside": {"within": "copy"}})
    site.settle()


def test_rows_that_a_judge_had_set_aside_come_back_when_it_changes(site):
    site.deliver("wards", town.wards()[1:])
    site.deliver("stations", town.stations(), rules=IN_TOWN, quarantine_up_to=0.5)
    site.settle()
    assert len(site.read("stations")) < 120
    site.deliver("wards", town.wards())
    site.settle()
    assert len(site.read("stations")) == 120


@pytest.mark.parametrize(("gap_m", "status"), [(0.05, 0), (0.5, 1), (20, 1)])
def test_small_hole_is_a_gap_however_wide_a_gap_may_be(site, quarantined, gap_m, status):
    border = [(50, 0), (50, 20), (50, 20.4), (50, 50)]
    west = shapely.Polygon([(0, 0), *border, (0, 50)])
    east = shapely.Polygon([(99, 0), *border[:2], (50.1, 20), (50.1, 20.4), *border[2:], (99, 50)])
    layer = (
        GeoDataFrame(geometry=[west, east], crs=town.GRID).translate(*CORNER).to_frame("geometry")
    )
    site.deliver("plots", layer, rules={"fits": {"coverage": {"gap_m": gap_m}}})
    site.settle(status=status)
    if status:
        assert quarantined("plots", "faults_fits")["reason"].tolist() == ["a gap of 0.04 m²"]


@pytest.mark.parametrize("patch_bytes", [800, coverage.PATCH_BYTES])
def test_outline_over_many_parcels_faults_every_one(site, quarantined, monkeypatch, patch_bytes):
    monkeypatch.setattr(coverage, "PATCH_BYTES", patch_bytes)
    shapes = [*parcels(12).geometry, shapely.box(*CORNER, *CORNER + 600)]
    site.deliver("parcels", GeoDataFrame(geometry=shapes, crs=town.GRID), rules=FITS)
    site.settle(status=1)
    assert len(quarantined("parcels")) == len(shapes)


@pytest.mark.parametrize("gap_width", [0, 0.5])
@pytest.mark.parametrize("seed", range(4))
def test_edges_found_cell_by_cell_are_those_of_the_whole(monkeypatch, seed, gap_width):
    monkeypatch.setattr(coverage_edges, "HUB_WORK", 0)
    monkeypatch.setattr(coverage_edges, "CELL_RINGS", 10)
    random = np.random.default_rng(seed)
    west, south = np.mgrid[0:12, 0:12].reshape(2, -1) * 10.0
    blocks = shapely.box(west, south, west + 8, south + 8)
    road = shapely.Polygon(
        shapely.box(-5, -5, 125, 125).exterior, shapely.get_exterior_ring(blocks)
    )
    for at in random.choice(len(blocks), 12, replace=False):
        blocks[at] = blocks[at].buffer(random.choice([-1, -0.1, 0.1, 3]), join_style="mitre")
    field = shapely.box(125 + random.choice([-1, 0, 0.2]), -5, 200, 125)
    shapes = np.array([road, field, *blocks[5:], *blocks[-1:].repeat(3)])

    whole = shapely.coverage_invalid_edges(shapes, gap_width=gap_width)
    found = coverage_edges.invalid_edges(shapes, gap_width)
    assert (shapely.length(whole) > 0).sum() > 5
    assert shapely.length(found) == pytest.approx(shapely.length(whole))

    ground = coverage.GroundScale(1, 1)
    misfits = coverage.misfits(shapes, ground, gap_width)
    monkeypatch.setattr(coverage, "TRIM_WORK", np.inf)  # so that no polygon is a hub
    assert misfits.tolist() == coverage.misfits(shapes, ground, gap_width).tolist()


def test_within_finds_the_same_parts_outside_a_detailed_border(site, quarantined):
    border = shapely.Point(CORNER).buffer(1000, quad_segs=2000)
    centres = shapely.points(shapely.get_coordinates(border)[:-1:200])
    inland = shapely.box(*(CORNER - 5), *(CORNER + 5))
    plots = [*shapely.buffer(centres, 20), inland]
    site.deliver("wards", GeoDataFrame(geometry=[border], crs=town.GRID))
    site.deliver("plots", GeoDataFrame(geometry=plots, crs=town.GRID), rules=IN_TOWN)
    site.settle(status=1)
    outside = quarantined("plots", "faults_in_town").to_crs(town.GRID)
    expected = shapely.area(shapely.difference(plots[:-1], border))
    assert outside.area.to_numpy() == pytest.approx(expected, rel=1e-3)
