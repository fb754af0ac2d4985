"""Part of a delivery is never taken for the whole."""

import json
import sqlite3
import struct
from contextlib import closing

import pytest

from spatial_assets import DeliveryError, check_delivery
from spatial_assets.demo import town
from spatial_assets.pipeline.refresh import refresh
from spatial_assets.resources.errors import StillArrivingError

STATIONS = town.stations(40).to_crs(4326)


def is_refused(path):
    try:
        return not check_delivery(path).passed
    except DeliveryError:
        return True


@pytest.mark.parametrize(
    "suffix", [".zip", ".gpkg", ".geojson", ".fgb", ".parquet", ".gml", ".kml", ".sqlite"]
)
def test_file_cut_off_anywhere_is_refused(tmp_path, suffix):
    path = town.deliver(STATIONS, tmp_path / f"stations{suffix}")
    whole = path.read_bytes().rstrip()
    assert check_delivery(path).features == 40
    line_ends = [i + shift for i, byte in enumerate(whole) if byte == 10 for shift in (-1, 0)][-30:]
    for length in {
        0,
        3,
        *range(50, len(whole), len(whole) // 15),
        len(whole) - 9,
        len(whole) - 1,
        *line_ends,
    }:
        path.write_bytes(whole[:length])
        assert is_refused(path), length


@pytest.mark.parametrize("part", [".shp", ".shx", ".dbf", ".prj"])
@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_shapefile_with_a_part_cut_off_is_refused_by_that_name(tmp_path, part, share):
    path = town.deliver(STATIONS, tmp_path / "stations.shp")
    whole = path.with_suffix(part).read_bytes()
    path.with_suffix(part).write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(DeliveryError, match=rf"stations\{part} is cut off"):
        check_delivery(path)


@pytest.mark.parametrize("part", [".shx", ".dbf"])
def test_shapefile_without_a_part_is_refused_by_that_name(tmp_path, part):
    path = town.deliver(STATIONS, tmp_path / "stations.shp")
    path.with_suffix(part).unlink()
    with pytest.raises(DeliveryError, match=rf"without its \{part}"):
        check_delivery(path)


@pytest.mark.parametrize(
    ("stale", "message"),
    [
        ([".dbf"], "has 30 records, but stations.shx lists 40"),
        ([".shx", ".dbf"], "more shapes than the 30"),
        ([".shp"], "beyond the end"),
    ],
)
def test_parts_of_two_exports_are_refused(tmp_path, stale, message):
    path = town.deliver(STATIONS, tmp_path / "stations.shp")
    older = town.deliver(STATIONS[:30], tmp_path / "older.shp")
    for part in stale:
        older.with_suffix(part).replace(path.with_suffix(part))
    with pytest.raises(DeliveryError, match=message):
        check_delivery(path)


def test_record_marked_as_deleted_is_not_a_loss(tmp_path):
    path = town.deliver(STATIONS, tmp_path / "stations.shp")
    dbf = bytearray(path.with_suffix(".dbf").read_bytes())
    start, length = struct.unpack_from("<HH", dbf, 8)
    dbf[start + 5 * length] = ord("*")
    path.with_suffix(".dbf").write_bytes(dbf)
    report = check_delivery(path)
    assert (report.passed, report.features) == (True, 39)


def test_file_geodatabase_with_its_table_cut_off_is_refused(tmp_path):
    STATIONS.to_file(path := tmp_path / "stations.gdb", driver="OpenFileGDB")
    assert check_delivery(path).features == 40
    table = max(path.glob("*.gdbtable"))
    table.write_bytes(table.read_bytes()[:-200])
    assert is_refused(path)


def test_geopackage_with_edits_in_its_wal_is_refused_until_closed(tmp_path):
    path = town.deliver(STATIONS, tmp_path / "stations.gpkg")
    with closing(sqlite3.connect(path, isolation_level=None)) as editor:
        editor.execute("PRAGMA journal_mode = WAL")
        editor.execute("DELETE FROM stations WHERE fid > 35")
        with pytest.raises(DeliveryError, match=r"stations\.gpkg-wal"):
            check_delivery(path)
    assert check_delivery(path).features == 35
    assert [file.name for file in tmp_path.iterdir()] == ["stations.gpkg"]


@pytest.mark.parametrize(
    "members",
    [
        {"exceededTransferLimit": True},
        {"properties": {"exceededTransferLimit": True}},
        {"numberMatched": 900, "numberReturned": 40},
        {"links": [{"rel": "next", "href": "items?offset=40"}]},
    ],
)
def test_one_page_of_a_services_reply_is_refused(tmp_path, members):
    path = tmp_path / "reply.geojson"
    path.write_text(json.dumps(json.loads(STATIONS.to_json()) | members))
    with pytest.raises(DeliveryError, match="only part of a service's reply"):
        check_delivery(path)


def test_reply_with_fewer_features_than_it_matched_is_incomplete(tmp_path):
    path = tmp_path / "reply.geojson"
    path.write_text(json.dumps(json.loads(STATIONS.to_json()) | {"numberMatched": 900}))
    assert (
        check_delivery(path).message == "The delivery declares 900 features, but 40 could be read."
    )


RING = [[1, 2], [2, 3], [3, 1], [1, 2]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type": "feature"}, "Feature 3 of a.geojson does not have"),
        ({"geometry": {"type": "Point", "coordinates": ["east", "2"]}}, "invalid 'x' coordinate"),
        ({"geometry": {"type": "Circle", "coordinates": [1, 2]}}, "Unsupported geometry type"),
        ({"geometry": {"type": "MultiPolygon", "coordinates": [[RING], RING]}}, "corrupt"),
    ],
)
def test_feature_that_gdal_would_drop_or_blank_is_refused(tmp_path, change, message):
    collection = json.loads(STATIONS.to_json())
    collection["features"][2] |= change
    (path := tmp_path / "a.geojson").write_text(json.dumps(collection))
    with pytest.raises(DeliveryError, match=message):
        check_delivery(path)


def test_blank_geometry_and_a_property_called_geometry_are_no_fault(tmp_path):
    collection = json.loads(STATIONS.to_json())
    collection["features"][2] |= {"geometry": {}, "properties": {"geometry": "point"}}
    (path := tmp_path / "a.geojson").write_text(json.dumps(collection))
    assert check_delivery(path).tally.without_geometry == 1


def test_corrupt_shape_is_not_published_as_a_row_without_geometry(tmp_path):
    path = town.deliver(town.wards(), tmp_path / "wards.shp")
    shapes = bytearray(path.read_bytes())
    shapes[148:152] = struct.pack("<I", 2**28)  # the first one's number of points
    path.write_bytes(shapes)
    with pytest.raises(DeliveryError, match="a feature is corrupt"):
        check_delivery(path)


def test_whole_reply_passes(tmp_path):
    path = tmp_path / "reply.geojson"
    members = {"numberMatched": 40, "numberReturned": 40, "exceededTransferLimit": False}
    path.write_text(json.dumps(json.loads(STATIONS.to_json()) | members))
    assert check_delivery(path).passed


def test_capped_wfs_reply_is_refused(tmp_path):
    path = town.deliver(STATIONS, tmp_path / "reply.gml")
    capped = '<ogr:FeatureCollection numberMatched="900" numberReturned="40"'
    path.write_text(path.read_text().replace("<ogr:FeatureCollection", capped))
    with pytest.raises(DeliveryError, match="numberMatched is 900"):
        check_delivery(path)


def test_file_that_is_still_open_for_writing_is_not_read(site):
    site.configure(sites={"source": "sites.csv"})
    with (site.root / "sites.csv").open("w") as copy:
        copy.write("lon,lat\n9.1,48.7\n")
        copy.flush()
        with pytest.raises(StillArrivingError):
            check_delivery(site.root / "sites.csv")
        assert "still being written" in site.cli("run", status=2)
        assert (site.published(), site.status()["incidents"]) == ({}, [])
        copy.write("9.2,48.8\n")
    site.settle()
    assert len(site.read("sites")) == 2


def test_delivery_replaced_while_it_is_taken_is_left_for_the_next_try(site, monkeypatch):
    site.deliver("stations", town.stations(100))
    # The wait for a file to settle lies between the first look at it and the copy.
    with monkeypatch.context() as patch:
        patch.setattr("time.sleep", lambda _: site.deliver("stations", town.stations(101)))
        with pytest.raises(StillArrivingError):
            refresh(site.project, "stations")
    assert (site.published(), site.status()["incidents"]) == ({}, [])
    site.settle()
    assert len(site.read("stations")) == 101


def test_partial_page_with_no_extension_is_refused(tmp_path):
    page = '{"type": "FeatureCollection", "features": [], "exceededTransferLimit": true}'
    (tmp_path / "query").write_text(page)
    with pytest.raises(DeliveryError, match="exceededTransferLimit"):
        check_delivery(tmp_path / "query")
