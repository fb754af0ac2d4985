"""The project that opens the page on configuration, and the examples that read its layers."""

import shutil
from datetime import UTC, datetime

import geopandas
import pytest
import shapely

from spatial_assets.demo import town
from tests.support.manual import commands, configure, example, run_command, run_python, substituted
from tests.support.shapes import moved
from tests.support.site import Site

ANALYSIS = """
def catchments(stations, boroughs):
    return stations.set_geometry(stations.to_crs(27700).buffer(300))
"""


def in_london(layer):
    return moved(layer, lambda xy: xy + (73_000, -110_000))  # noqa: RUF005 (an array)


STATIONS = in_london(town.stations()).to_crs(4326)


@pytest.fixture(scope="module")
def london(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("london"))
    incoming = site.root / "incoming"
    town.deliver(in_london(town.wards()), incoming / "boroughs.zip")
    town.deliver(STATIONS, incoming / "stations.geojson")
    for layer, rows in (("paths", 5), ("streets", 50)):
        in_london(town.streets()[:rows]).to_file(incoming / "roads.gpkg", layer=layer)
    (site.root / "analysis.py").write_text(ANALYSIS)
    configure(site, example("configuration.md", "stations_by_borough"))
    site.settle()
    return site


def today():
    return datetime.now(UTC).date()


def test_opening_example_publishes_every_layer_and_export(london):
    assert set(london.states().values()) == {"ok"}
    assert {"boroughs.gpkg", "boroughs.fgb", "map.pmtiles"} < london.published().keys()
    assert len(london.read("streets")) == 50
    assert london.read("station_distances")[["ward", "street", "distance_m"]].notna().all(axis=None)
    assert london.read("borough_sizes")["area_m2"].sum() == pytest.approx(town.SIDE**2, rel=0.01)
    assert london.read("catchments").contains(STATIONS).all()


def test_python_api_checks_a_file_and_reads_a_layer(london):
    shutil.copy(london.root / "incoming" / "stations.geojson", london.root)
    names, printed = run_python(london.root, example("cli.md", "check_delivery"))
    assert printed.startswith("True ")
    assert len(names["stations"]) == len(STATIONS)


def test_pystac_finds_the_version_and_its_file(london):
    _, printed = run_python(london.root, example("catalog.md", "pystac"))
    file = london.root / "published" / "stations.parquet"
    assert printed == f"{london.versions()['stations']} {file}\n"


def test_versions_are_read_by_date_and_by_id(london):
    ours = {"2024-03-01": today(), "6cf4fd": london.versions()["stations"][:6]}
    names, _ = run_python(london.root, substituted(example("catalog.md", "as_of="), ours))
    assert (names["march"].crs, [*names["march"]]) == ("EPSG:27700", ["docks", "geometry"])
    inside = STATIONS[STATIONS.intersects(shapely.box(-0.2, 51.49, -0.1, 51.53))]
    assert 0 < len(inside) < len(STATIONS)
    assert names["centre"]["station"].tolist() == inside["station"].tolist()


def test_version_is_exported_by_date(london):
    (words,) = commands(substituted(example("catalog.md", "--as-of"), {"2024-03-01": today()}))
    run_command(london.root, words)
    assert len(geopandas.read_file(london.root / words[-1])) == len(STATIONS)
