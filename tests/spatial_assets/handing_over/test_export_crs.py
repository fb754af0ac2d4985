"""Exports in another CRS than the published one."""

import re

import dagster as dg
import geopandas
import numpy as np
import pyproj
import pytest
import shapely
from geopandas import GeoDataFrame

from spatial_assets import ConfigError, read_layer
from spatial_assets.demo import town
from spatial_assets.gate import stream
from tests.support.daemon import Daemon

WARDS, STATIONS = town.wards(), town.stations()


def exported(site, name):
    return geopandas.read_file(site.root / "published" / f"{name}.gpkg")


def numbers(layer):
    return layer.get_coordinates().to_numpy().tolist()


def gap(ours, theirs):
    return np.abs(np.subtract(numbers(ours), numbers(theirs))).max()


def frame(*shapes, crs):
    return GeoDataFrame({"n": range(len(shapes))}, geometry=[*shapes], crs=crs)


@pytest.fixture
def agency(site):
    site.settings["export_crs"] = town.GRID
    return site


def test_layer_delivered_in_it_keeps_its_numbers_through_every_kind_of_layer(agency):
    agency.root.mkdir()
    (agency.root / "edits.py").write_text(
        "def nudged(layer):\n"
        "    layer.loc[0, 'geometry'] = layer.geometry.translate(0.001)[0]\n"
        "    return layer[::-1]\n"
    )
    agency.deliver("wards", WARDS, exports=["gpkg"])
    agency.deliver("stations", STATIONS)
    agency.deliver("clinics", town.clinics().to_crs(32630))
    agency.deliver("halts", STATIONS[:7].translate(9, 9).to_frame("geometry").to_crs(4326))
    agency.configure(
        placed={"join": {"left": "stations", "right": "wards"}},
        sizes={"measure": "placed", "exports": ["gpkg"]},
        all={"union": ["clinics", "halts", "stations"], "exports": ["gpkg"]},
        edited={"python": "edits:nudged", "inputs": ["stations"], "exports": ["gpkg"]},
    )
    agency.settle()
    assert exported(agency, "wards").crs == town.GRID
    assert numbers(exported(agency, "wards")) == numbers(WARDS)
    assert numbers(exported(agency, "sizes").sort_values("station")) == numbers(STATIONS)
    parts = dict([*exported(agency, "all").groupby("origin")])
    assert numbers(parts["stations"]) == numbers(STATIONS)
    assert gap(parts["clinics"], town.clinics().to_crs(32630).to_crs(town.GRID)) < 1e-6
    assert gap(parts["halts"], agency.read("halts").to_crs(town.GRID)) < 1e-6
    edited = exported(agency, "edited")[::-1]
    assert numbers(edited[1:]) == numbers(STATIONS[1:])
    assert gap(edited[:1], STATIONS[:1]) == pytest.approx(68, abs=1)
    assert agency.read("wards").crs == 4326


def test_function_that_projects_back_gets_the_delivered_numbers_and_keeps_its_edits(site):
    """At 174° east, PROJ's way from NAD27 is not the reverse of its way there."""
    places = shapely.points([(-150, 61), (-149, 62), (177.5, 52), (-170.3, 57.1)])
    wells = GeoDataFrame({"n": range(4)}, geometry=places, crs=4267).to_crs(2964)
    site.deliver("wells", wells)
    (site.root / "edits.py").write_text(
        "def back(layer):\n"
        "    layer = layer.to_crs(2964)\n"
        "    layer.loc[0, 'geometry'] = layer.geometry.set_precision(0.01)[0]\n"
        "    return layer\n"
    )
    site.configure(back={"python": "edits:back", "inputs": ["wells"]})
    site.settle()
    assert gap(site.read("wells").to_crs(2964), wells) > 100
    result = read_layer("back", site.config, crs=2964)
    assert numbers(result[1:]) == numbers(wells[1:])
    assert numbers(result[:1]) == numbers(result[:1].set_precision(0.01)) != numbers(wells[:1])
    assert numbers(site.read("back")[1:]) == numbers(site.read("wells")[1:])


def test_feature_that_only_reaches_beyond_the_datum_shifts_takes_the_nearest(site):
    cable = frame(shapely.LineString([(-170.3, 57.1), (-150, 61)]), crs=4326)
    site.deliver("cable", cable, exports=["gpkg"], export_crs=2964)
    assert "1 feature reached beyond the area of every datum shift" in site.cli("run")
    site.configure(again={"source": str(site.root / "copy.gpkg")})
    exported(site, "cable").to_file(site.root / "copy.gpkg")
    site.settle()
    assert gap(site.read("again").boundary.to_crs(3338), cable.boundary.to_crs(3338)) < 0.01


def test_rows_keep_their_attributes_past_filtered_and_set_aside_ones(agency, monkeypatch):
    monkeypatch.setattr(stream, "CHUNK_BYTES", 256)
    stations = STATIONS.copy()
    stations.loc[[3, 50], "geometry"] = [shapely.Point(0, 0), None]
    settings = {"where": "station <> 10", "quarantine_up_to": 0.05, "exports": ["gpkg"]}
    agency.deliver("same", stations, **settings)
    agency.deliver("other", stations, **settings, export_crs=25830)
    agency.settle()
    kept = stations.drop([3, 9])
    for name, wanted in (("same", kept), ("other", kept.to_crs(25830))):
        assert exported(agency, name)["station"].tolist() == kept["station"].tolist()
        assert numbers(exported(agency, name)) == numbers(wanted)


def test_only_repaired_rows_differ_and_they_are_valid(agency):
    wards = WARDS.copy()
    bow = np.array([(0, 0), (90, 90), (90, 0), (0, 90)]) + np.array([town.WEST, town.SOUTH])
    wards.loc[4, "geometry"] = shapely.Polygon(bow)
    agency.deliver("wards", wards, invalid="repair", exports=["gpkg"])
    agency.settle()
    result = exported(agency, "wards")
    assert numbers(result.drop(4)) == numbers(WARDS.drop(4))
    assert result.is_valid.all()
    assert result.area[4] == pytest.approx(90 * 45)


def test_shape_that_the_crs_would_break_is_made_valid_and_counted(site):
    """The hole lies between a long edge's curve on the map and its chord."""
    shell = [(0, 50), (9, 50), (9, 55), (0, 55)]
    holed = shapely.Polygon(shell, [[(4.4, 50.01), (4.6, 50.01), (4.5, 50.5)]])
    assert not frame(holed, crs=4326).to_crs(25831).is_valid[0]
    site.deliver("zone", frame(holed, crs=4326), exports=["gpkg"], export_crs=25831)
    assert "1 feature had to be made valid in EPSG:25831" in site.cli("run")
    assert exported(site, "zone").is_valid.all()


@pytest.mark.parametrize("crs", [3857, 4720])
def test_shape_across_the_antimeridian_is_cut_and_not_torn(site, crs):
    island = frame(shapely.box(179.9, -16.9, 180.1, -16.8), crs=4326).to_crs(3460)
    site.deliver("island", island, exports=["gpkg"], export_crs=crs)
    site.settle()
    parts = exported(site, "island").explode()
    assert len(parts) == 2
    assert parts.to_crs(3460).area.sum() == pytest.approx(island.area[0], rel=1e-3)


@pytest.mark.parametrize(
    ("layer", "crs", "fault"),
    [
        (WARDS, 2264, "row 1 lies over 1,500 km from where that CRS is used"),
        (frame(shapely.Point(9, 9), shapely.Point(9, -90), crs=4326), 3857, "row 2 has no place"),
        (WARDS, 3026, "no shift to its datum there"),
        (frame(shapely.box(-35, 60, -25, 65), crs=4326), 3832, "row 1 .* across its edge"),
    ],
)
def test_crs_that_cannot_hold_the_layer_is_refused_and_holds_up_no_other_file(
    site, layer, crs, fault
):
    site.deliver("zone", layer, exports=["gpkg", "geojson"], export_crs=crs)
    assert f"EPSG:{crs} cannot hold zone" in site.settle(status=2)
    assert sorted(site.published()) == ["zone.geojson", "zone.parquet"]
    with pytest.raises(ConfigError, match=fault):
        read_layer("zone", site.config, crs=crs)
    site.configure(zone={"export_crs": None})
    site.settle()
    assert exported(site, "zone").crs == 4326


def test_export_that_keeps_failing_does_not_keep_the_sensors_from_the_layers_below(site):
    site.deliver("wards", WARDS, exports=["gpkg"], export_crs=2264)
    site.configure(sizes={"measure": "wards"})
    site.step("wards")
    with dg.DagsterInstance.ephemeral() as instance:
        (request,) = Daemon(site, instance).tick("drift")
    assert request.asset_selection == [dg.AssetKey("sizes")]


def test_changing_it_rewrites_the_exports_and_rebuilds_nothing(site):
    site.deliver("wards", WARDS, exports=["gpkg", "geojson"])
    site.configure(sizes={"measure": "wards"})
    site.settle()
    before, rows = site.published(), site.ledger_rows()
    site.settings["export_crs"] = 27700
    site.configure()
    assert site.states() == {"wards": "stale", "sizes": "ok"}
    assert "wards: wrote wards.gpkg in EPSG:27700." in site.cli("run")
    assert numbers(exported(site, "wards")) == numbers(WARDS)
    assert [name for name, now in site.published().items() if now != before[name]] == ["wards.gpkg"]
    assert site.ledger_rows() == rows
    site.configure(wards={"export_crs": "WGS 84"})
    site.settle()
    assert numbers(exported(site, "wards")) == numbers(site.read("wards"))


def test_lost_delivery_stops_the_export_and_is_not_passed_off_by_way_of_wgs84(site):
    delivery = site.deliver("wards", WARDS)
    site.settle()
    delivery.unlink()
    for file in site.root.glob(".spatial-assets/snapshots/wards/*/*"):
        file.unlink()
    assert "as it was delivered is lost" in site.cli(
        "export", "wards", "-o", site.root / "a.gpkg", "--crs", 27700, status=2
    )


@pytest.mark.parametrize(
    ("settings", "sentence"),
    [
        (
            {"rules": {"a": {"sql": "ST_Area(geometry) > 1", "crs": 7405}}},
            "Give its horizontal part, EPSG:27700",
        ),
        ({"export_crs": "+proj=utm +zone=17 +ellps=GRS80"}, "which datum it is on"),
        ({"export_crs": "+proj=utm +zone=17 +ellps=GRS80 +towgs84=0,0,0"}, "which datum it is on"),
        ({"export_crs": "national"}, "not a CRS"),
        ({"export_table": "wards"}, "needs `postgis` among `exports`"),
        ({"exports": ["postgis"], "export_table": "gis.wards"}, "as `export_schema`"),
        ({"exports": ["postgis"], "export_table": "other"}, 'exported to table "other" too'),
    ],
)
def test_setting_that_cannot_work_is_refused(site, settings, sentence):
    site.settings["postgis"] = "postgresql://127.0.0.1:1/none"
    site.configure(other={"source": "b.gpkg", "exports": ["postgis"]})
    site.configure(wards={"source": "a.gpkg", **settings})
    assert sentence in site.cli("status", status=2)


def test_export_crs_may_state_its_own_shift_and_is_then_placed_by_it(site):
    crs = pyproj.CRS("+proj=utm +zone=30 +ellps=intl +towgs84=-87,-98,-121").to_wkt("WKT1_GDAL")
    named = re.sub(r'DATUM\["[^"]*"', 'DATUM["European_Datum_1950"', crs)
    site.deliver("stations", town.stations().to_crs(4326), exports=["gpkg"], export_crs=named)
    site.settle()
    exported = geopandas.read_file(site.root / "published" / "stations.gpkg")
    expected = town.stations().to_crs(4326).to_crs(crs)
    assert np.allclose(exported.get_coordinates(), expected.get_coordinates(), rtol=0, atol=0.01)
    assert b"TOWGS84[-87,-98,-121" in site.published()["stations.gpkg"]
