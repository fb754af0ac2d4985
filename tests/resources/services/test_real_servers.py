"""MapServer, pygeoapi and QGIS Server, each with a cap below the layer's size."""

import pytest
import shapely

from spatial_assets.demo import town
from spatial_assets.resources.errors import ServiceError
from tests.support.fetching import fetch, rows_of
from tests.support.services import mapserver, pygeoapi, qgis

STATIONS = town.stations(250).assign(gid=range(250), zip="00420", depth=0.5)
STATIONS = STATIONS[["gid", "zip", "depth", "geometry"]]
LAYERS = {
    "stations": STATIONS,
    "degrees": STATIONS.to_crs(4258),
    "wards": town.wards().to_crs(3035),
}


def assert_same(read, frame):
    assert read.crs == frame.crs
    assert shapely.hausdorff_distance(read.geometry.array, frame.geometry.array).max() < 1e-5
    for name in frame.columns.drop("geometry"):
        assert read[name].tolist() == frame[name].tolist()


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.slow_cases
def test_mapserver_wfs_gives_every_feature_past_its_cap(tmp_path, ids):
    with mapserver.mapserver(tmp_path, LAYERS, cap=100, ids=ids) as url:
        for name, frame in LAYERS.items():
            key = frame.columns[0]
            assert_same(fetch(url, layer=name).frame, frame.sort_values(key))


def test_mapserver_wfs_1_1_has_its_axes_told_by_its_box(tmp_path, monkeypatch):
    run = mapserver._run

    def as_old_server(program, config, request):
        request.query_string = request.query_string.replace("2.0.0,", "")
        return run(program, config, request)

    monkeypatch.setattr(mapserver, "_run", as_old_server)
    with mapserver.mapserver(tmp_path, LAYERS, cap=100) as url:
        for name in ("stations", "degrees"):
            assert_same(fetch(url, layer=name).frame, LAYERS[name])


def test_mapserver_ogc_api_that_repeats_its_first_page_gives_no_layer(tmp_path):
    with mapserver.mapserver(tmp_path, LAYERS, cap=100) as url:
        collections = mapserver.ogc_api(url) + "/collections"
        with pytest.raises(ServiceError, match="gives its first page again"):
            fetch(collections, layer="stations")
        assert len(fetch(collections, layer="wards").frame) == len(LAYERS["wards"])


def test_wfs_that_answers_in_another_crs_under_the_old_label_is_blocked_and_named(site, tmp_path):
    with mapserver.mapserver(tmp_path / "server", {"stations": STATIONS}) as url:
        site.configure(stations={"source": url})
        site.settle()
        version = site.versions()
        site.settle()
        assert site.ledger_rows()["arrivals"] == 1
        mapserver.rewrite(tmp_path / "server", "stations", town.mislabelled(STATIONS, 3857, 27700))
        assert "repair stations --crs EPSG:3857" in site.settle(status=1)
        assert site.versions() == version
        site.cli("repair", "stations", "--crs", "EPSG:3857")
        site.settle()
    assert site.read("stations").to_crs(27700).distance(STATIONS).max() < 0.01


def test_pygeoapi_gives_every_feature_in_its_storage_crs(tmp_path):
    with pygeoapi.pygeoapi(tmp_path, LAYERS, cap=100) as url:
        for name, frame in LAYERS.items():
            assert_same(fetch(f"{url}/collections/{name}?f=html").frame, frame)
        read = fetch(url, service="ogcapi", layer="stations").frame
    assert rows_of(read, ["gid"]) == rows_of(STATIONS, ["gid"])


def test_qgis_server_whose_address_names_its_project_gives_every_feature(tmp_path):
    frame = town.stations(1250).to_crs(4326)
    with qgis.qgis_server(tmp_path, "stations", frame) as url:
        read = fetch(url).frame
    assert_same(read, frame)
