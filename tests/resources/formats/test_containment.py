"""A delivery cannot reach other files or the network, nor exhaust the machine."""

import http.server
import json
import sqlite3
import threading
import zipfile
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import shapely

from spatial_assets import DeliveryError, check_delivery
from spatial_assets.demo import town
from spatial_assets.resources import gdal, limits
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.reading import open_features
from tests.support.shapes import frame

STATIONS = town.stations(5).to_crs(4326)


@pytest.fixture
def private(tmp_path):
    return town.deliver(STATIONS, tmp_path / "elsewhere" / "private.gpkg")


@pytest.fixture
def server():
    """Notes every request that it gets."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.asked, listening.url = [], f"http://127.0.0.1:{listening.server_port}"
        threading.Thread(target=listening.serve_forever, args=[0.02], daemon=True).start()
        yield listening
        listening.shutdown()


@pytest.mark.parametrize("name", ["a.vrt", "a.geojson", "a.gml", "a.dat"])
def test_vrt_under_any_name_reads_no_other_file(tmp_path, private, name):
    layer = f'<OGRVRTLayer name="private"><SrcDataSource>{private}</SrcDataSource></OGRVRTLayer>'
    vrt = f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"
    (path := tmp_path / name).write_text(vrt)
    with pytest.raises(DeliveryError):
        check_delivery(path)
    assert pyogrio.read_info(path)["features"] == 5  # the rest of the process has its drivers back


@pytest.mark.parametrize("link", ["stations.gpkg", "stations.dbf"])
def test_link_out_of_the_delivery_folder_is_refused(site, private, link):
    source = town.deliver(STATIONS, site.root / "in" / link.replace(".dbf", ".shp"))
    (source.parent / link).unlink()
    (source.parent / link).symlink_to(private)
    site.configure(stations={"source": str(source)})
    assert "link that leaves its folder" in site.cli("run", status=2)
    assert not list(site.root.glob(".spatial-assets/snapshots/**/*"))


def test_link_within_the_folder_is_followed(site):
    newest = town.deliver(STATIONS, site.root / "in" / "2026.gpkg")
    newest.with_name("latest.gpkg").symlink_to(newest.name)
    site.configure(stations={"source": "in/latest.gpkg"})
    assert "5 features" in site.cli("run")


def test_links_in_gml_and_geojson_are_not_fetched(tmp_path, server):
    gml = town.deliver(STATIONS, tmp_path / "a.gml")
    gml.with_suffix(".xsd").unlink()
    schema = f"{server.url}/wfs?SERVICE=WFS&amp;REQUEST=DescribeFeatureType&amp;TYPENAME=a"
    gml.write_text(gml.read_text().replace(" a.xsd", f" {schema}"))
    assert check_delivery(gml).features == 5
    linked = {"crs": {"type": "link", "properties": {"href": f"{server.url}/crs", "type": "proj4"}}}
    (geojson := tmp_path / "a.geojson").write_text(
        json.dumps(linked | json.loads(STATIONS.to_json()))
    )
    assert check_delivery(geojson).verdict == "undeclared"
    assert server.asked == []


@pytest.mark.parametrize(
    "entry", ["../escaped.txt", "a/../../escaped.txt", "..\\escaped.txt", "/escaped.txt"]
)
def test_zip_cannot_write_outside_its_folder(tmp_path, entry):
    path = town.deliver(STATIONS, tmp_path / "a.zip")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(entry, "x")
    with pytest.raises(DeliveryError, match="points outside it"):
        check_delivery(path)


def test_zip_with_too_many_entries_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for number in range(limits.ZIP_ENTRIES + 1):
            archive.writestr(str(number), "")
    with pytest.raises(DeliveryError, match="more than 20,000 entries"):
        check_delivery(path)


def test_zip_that_would_swell_past_the_limit_is_refused_unopened(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", "{}")
        archive.filelist[0].file_size = 2**31
    with pytest.raises(DeliveryError, match=r"more than its limit of 1\.0 GiB"):
        check_delivery(path)


@pytest.mark.parametrize("vertices", [limits.VERTICES_PER_FEATURE + 1, 11_000_000])
def test_feature_past_the_vertex_limit_is_refused(tmp_path, vertices):
    line = shapely.linestrings(np.linspace((9, 48), (10, 49), vertices))
    frame([line]).to_file(path := tmp_path / "a.fgb", SPATIAL_INDEX="NO")
    with pytest.raises(DeliveryError, match="limit of 5,000,000"):
        check_delivery(path)


def test_feature_past_the_vertex_limit_has_its_delivered_number_despite_a_filter(site, monkeypatch):
    monkeypatch.setattr(limits, "VERTICES_PER_FEATURE", 10)
    layer = frame([shapely.linestrings(np.linspace((9, 48), (10, 49), n)) for n in (2, 2, 11)])
    site.deliver("lines", layer.assign(wanted=[0, 1, 1]), where="wanted = 1")
    assert "Feature 3 has 11 vertices" in site.settle(status=2)


SMALL_READ_BYTES = 40_000


@pytest.fixture
def lines(tmp_path, monkeypatch):
    """A GeoPackage of four times the read limit, and no one feature near it."""
    monkeypatch.setattr(limits, "READ_BYTES", SMALL_READ_BYTES)
    monkeypatch.setitem(gdal._GUARD_OPTIONS, "OGR_ARROW_MEM_LIMIT", str(SMALL_READ_BYTES))
    layer = frame([shapely.linestrings(np.linspace((9, 48), (10, 49), 100))] * 100)
    layer["row"] = range(100)
    layer.to_file(path := tmp_path / "lines.gpkg", SPATIAL_INDEX="NO")
    return path


def alter(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@pytest.mark.parametrize(
    ("change", "first_row"),
    [
        ("", 0),
        ("DELETE FROM lines WHERE fid = 1", 1),
        ("UPDATE lines SET fid = 500 WHERE fid = 100", 0),
        ("DROP TABLE gpkg_ogr_contents", 0),
        ("ALTER TABLE lines RENAME TO t; CREATE VIEW lines AS SELECT * FROM t", 0),
        ("ALTER TABLE lines RENAME TO t; CREATE VIEW lines AS SELECT geom, row FROM t", 0),
    ],
)
def test_geopackage_is_read_whole_in_batches_within_the_limit(lines, change, first_row):
    alter(lines, change)
    with open_features(lines, ReadOptions(layer="lines")) as features:
        batches = list(features.batches)
    assert [row for batch in batches for row in batch["row"].to_pylist()] == [
        *range(first_row, 100)
    ]
    assert max(batch["geometry"].nbytes for batch in batches) <= SMALL_READ_BYTES


def test_geopackage_with_a_thousand_text_columns_can_be_measured(lines):
    columns = ", ".join(f"'x' AS c{number}" for number in range(1001))
    alter(
        lines, f"ALTER TABLE lines RENAME TO t; CREATE VIEW lines AS SELECT geom, {columns} FROM t"
    )
    with open_features(lines, ReadOptions(layer="lines")) as features:
        assert sum(map(len, features.batches)) == 100


@pytest.mark.parametrize("fid", [100, 500])
def test_geopackage_value_past_the_read_limit_is_refused(lines, fid):
    alter(
        lines,
        "ALTER TABLE lines ADD scan BLOB;"
        f"UPDATE lines SET fid = {fid}, scan = zeroblob({SMALL_READ_BYTES + 1}) WHERE fid = 100",
    )
    with pytest.raises(DeliveryError, match="a feature is past the limit"):
        check_delivery(lines)
