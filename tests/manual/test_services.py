"""Examples of web sources, each with a server of the tests' own in place of example.org."""

import shutil

import pytest

from spatial_assets.demo import town
from tests.support.ftp import ftp_server
from tests.support.manual import configure, example, substituted
from tests.support.services.arcgis import ArcGis
from tests.support.services.ogcapi import OgcApi
from tests.support.services.socrata import Socrata
from tests.support.services.wfs import Wfs
from tests.support.shapes import scatter
from tests.support.web import publisher

SHOWN = "https://example.org"
POINTS = town.stations(30)


class Cadastre(ArcGis):
    path = "/arcgis/rest/services/Cadastre/FeatureServer/0"


class Planning(ArcGis):
    kind, path = "MapServer", "/arcgis/rest/services/Planning/MapServer/0"


class Addresses(ArcGis):
    path = "/arcgis/rest/services/Addresses/FeatureServer/0"


@pytest.fixture(autouse=True)
def _direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def counts(site):
    return {name: layer["features"] for name, layer in site.status()["layers"].items()}


def test_one_line_reads_each_kind_of_service(site, tmp_path):
    town.deliver(town.wards(), tmp_path / "ftp" / "geo" / "tracts.zip")
    with (
        Cadastre(POINTS[:21]) as cadastre,
        Planning(POINTS[:22], others=["Zoning"]) as planning,
        Wfs(POINTS[:23], others=["trees"]) as wfs,
        OgcApi(POINTS[:24], others=["lakes"]) as ogc,
        Socrata(POINTS[:25], path="/Housing/Permits/abcd-1234") as socrata,
        ftp_server(tmp_path / "ftp") as ftp,
    ):
        ours = {
            SHOWN + Cadastre.path: cadastre.url,
            f"{SHOWN}/arcgis": f"{planning.origin}/arcgis",
            f"{SHOWN}/geoserver/ows": f"{wfs.origin}/wfs",
            "parks:": "town:",
            f"{SHOWN}/ogc": f"{ogc.origin}/ogc",
            SHOWN: socrata.origin,
            "ftp://example.org": ftp,
        }
        configure(site, substituted(example("recipes.md", "ftp://"), ours))
        site.settle()
    expected = {"parcels": 21, "zoning": 22, "trees": 23, "lakes": 24, "permits": 25, "tracts": 9}
    assert counts(site) == expected


def test_socrata_gets_its_token(site, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "made-up-token")
    with Socrata(POINTS) as server:
        configure(site, substituted(example("recipes.md", "APP_TOKEN"), {SHOWN: server.origin}))
        site.settle()
    assert {request.headers["X-App-Token"] for request in server.requests} == {"made-up-token"}
    assert site.project.layer("permits").poll_every.total_seconds() == 3600


def test_arcgis_gets_its_token(site, monkeypatch):
    monkeypatch.setenv("TOKEN", "made-up-token")
    with Cadastre(POINTS) as server:
        configure(site, substituted(example("services.md", "X-Esri"), {SHOWN: server.origin}))
        site.settle()
    sent = {request.headers["X-Esri-Authorization"] for request in server.requests}
    assert sent == {"Bearer made-up-token"}


def test_sheets_in_a_folder_and_counties_in_a_zip_become_one_layer_each(site, tmp_path):
    streets, counties = town.streets(), tmp_path / "counties"
    for number, part in enumerate((streets[:20], streets[20:])):
        town.deliver(part, site.root / "incoming" / f"sheet_{number}.gpkg")
        town.deliver(part, counties / f"county{number}_roads.shp")
    town.deliver(town.wards(), counties / "county0_wards.shp")
    shutil.make_archive(counties, "zip", counties)
    with publisher() as server:
        server.offer("/counties.zip", counties.with_suffix(".zip").read_bytes())
        configure(site, substituted(example("recipes.md", "sheet_*"), {SHOWN: server.origin}))
        site.settle()
    assert counts(site) == {"contours": len(streets), "roads": len(streets)}


def test_union_of_two_publishers_does_not_wait_for_the_second(site):
    north = scatter(20, (-73.95, 40.8, -73.85, 40.9)).assign(ADDR_NUM=7, STREET="Elm Street")
    with Addresses(north) as server:
        configure(site, substituted(example("recipes.md", "union:"), {SHOWN: server.origin}))
        site.settle(status=2)
        assert counts(site) == {"north": 20, "south": None, "addresses": 20}
        (site.root / "incoming").mkdir()
        (site.root / "incoming" / "south.csv").write_text(
            "HouseNo,Road,x,y\n007,Ash Road,995000,170000\n"
        )
        site.settle()
    rows = site.read("addresses")[["number", "street", "origin"]].drop_duplicates()
    assert rows.to_numpy().tolist() == [["7", "Elm Street", "north"], ["007", "Ash Road", "south"]]
