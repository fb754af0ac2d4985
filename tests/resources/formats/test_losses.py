"""What GDAL would drop or alter is made good, or stops the delivery by name."""

import json
import sqlite3
from contextlib import closing
from datetime import date

import pytest
import shapely

from spatial_assets import DeliveryError, check_delivery
from spatial_assets.demo import town
from spatial_assets.resources import gdal
from spatial_assets.resources.formats import gdal_reader
from spatial_assets.resources.formats.core import searching
from spatial_assets.resources.formats.geojson import values as geojson
from spatial_assets.resources.formats.gml.guard import require_one_crs
from spatial_assets.resources.formats.gml.review import require_declared_numbers
from spatial_assets.resources.formats.reading import layer_names
from tests.support.reading import columns_of
from tests.support.shapes import frame

POINT = {"type": "Point", "coordinates": [9, 48]}


def collection(folder, *changes, suffix=".geojson"):
    features = [{"type": "Feature", "properties": {}, "geometry": POINT} | c for c in changes]
    whole = json.dumps({"type": "FeatureCollection", "features": features}, indent=1)
    lines = "\n".join(map(json.dumps, features))
    (path := folder / f"a{suffix}").write_text(whole if suffix == ".geojson" else lines)
    return path


@pytest.mark.parametrize("suffix", [".geojson", ".geojsonl"])
@pytest.mark.parametrize(
    ("ids", "kept"),
    [
        ([5, 5, -1], [5, 5, -1]),
        ([1.5, 2], [1.5, 2]),
        ([7, None, "x"], ["7", None, "x"]),
        ([2**70, 1], [str(2**70), "1"]),
        ([0, 1, 2], None),
    ],
)
def test_feature_ids_are_kept_unless_they_are_row_numbers(tmp_path, suffix, ids, kept):
    path = collection(tmp_path, *({"id": i} for i in ids), suffix=suffix)
    assert columns_of(path).get("id") == kept


@pytest.mark.parametrize(
    ("ids", "own", "numbered"),
    [([7, 8], ["a", None], [7, 8]), (["x", -2.5], [1, 2], ["x", "-2.5"]), ([7, 8], [7, 8], None)],
)
def test_feature_ids_and_a_property_called_id_stay_apart(tmp_path, ids, own, numbered):
    features = ({"id": i, "properties": {"id": o}} for i, o in zip(ids, own, strict=True))
    found = columns_of(collection(tmp_path, *features))
    assert (found["id"], found.get("id_1")) == (own, numbered)


def test_ids_stay_with_their_rows_across_blocks_and_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(geojson, "_BLOCK", 150)
    monkeypatch.setattr("spatial_assets.resources.formats.gdal_reader.MOST_BATCH_ROWS", 7)
    features = ({"id": -n, "properties": {"n": -n, "gap": float("nan")}} for n in range(50))
    found = columns_of(collection(tmp_path, *features))
    assert found["id"] == found["n"]


@pytest.mark.parametrize(
    ("coordinates", "wkt"),
    [
        ([["9", "48.5"], [9, 49]], "LINESTRING (9 48.5, 9 49)"),
        ([[9, 48, 1, None], [9, 49, 2, None]], "LINESTRING Z (9 48 1, 9 49 2)"),
    ],
)
def test_quoted_numbers_and_unset_measures_are_read(tmp_path, coordinates, wkt):
    line = {"type": "LineString", "coordinates": coordinates}
    blank = {"geometry": {"type": "Point", "coordinates": []}}
    path = collection(tmp_path, {"geometry": line, "properties": {"coordinates": ["1"]}}, blank)
    assert columns_of(path) == {"coordinates": [["1"], None], "geometry": [wkt, None]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"properties": {"n": 2**64}}, 'Column "n" holds 18446744073709551616 in feature 2'),
        ({"properties": {"n": 2**53 + 1}}, 'Column "n" holds 9007199254740993 in feature 2'),
        ({"geometry": POINT | {"coordinates": [9, 48, 1, 2]}}, "Feature 2 .* more than three"),
        ({"geometry": {"type": "LineString", "coordinates": [[9, 48], []]}}, "coord dimension"),
    ],
)
def test_loss_is_refused_every_time_though_gdal_may_warn_only_once(tmp_path, change, message):
    path = collection(tmp_path, {"properties": {"n": 0.5}}, change)
    for _ in range(2):
        with pytest.raises(DeliveryError, match=message):
            columns_of(path)


def test_harmless_warnings_cannot_crowd_out_a_loss(tmp_path):
    unclosed = {"geometry": {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 1]]]}}
    circle = {"geometry": POINT | {"type": "Circle"}}
    with pytest.raises(DeliveryError, match="Unsupported geometry"):
        columns_of(collection(tmp_path, *[unclosed] * gdal.MOST_WARNINGS, circle))


def altered(path, script):
    layer = frame(shapely.points([(9, 48), (9, 49)]), n=[1, 2])
    driver = "GPKG" if path.suffix == ".gpkg" else "SQLite"
    layer.to_file(path, layer="t", driver=driver, SPATIAL_INDEX="NO", GEOMETRY_NAME="shape")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    return path


@pytest.mark.parametrize(
    ("declared", "stored", "value"),
    [
        ("VARCHAR(9)", "'007'", "007"),
        ("NUMERIC(5, 2)", "1.25", 1.25),
        ("BIGINT", "5000000000", 5_000_000_000),
        ("MEDIUMINT", "5000000000", 5_000_000_000),
        ("INTEGER", "1.5", 1.5),
        ("INTEGER", "''", None),
        ("REAL", "'wide'", "wide"),
        ("DATE", "'soon'", "soon"),
        ("DATE", "'2026/03/01'", date(2026, 3, 1)),
    ],
)
def test_geopackage_value_is_kept_whatever_its_column_declares(tmp_path, declared, stored, value):
    script = f"ALTER TABLE t ADD v {declared}; UPDATE t SET v = {stored} WHERE n = 2;"
    path = altered(tmp_path / "a.gpkg", script + "PRAGMA application_id = 0")
    assert columns_of(path)["v"] == [None, value]


SECOND = """
ALTER TABLE t ADD label BLOB;
INSERT INTO geometry_columns SELECT 't', 'label', 1, 2, srid, 'WKB' FROM geometry_columns;
"""


def test_second_geometry_column_is_refused_until_one_is_chosen(tmp_path):
    fill = f"UPDATE t SET label = X'{shapely.Point(1, 2).wkb_hex}' WHERE n = 2"
    path = altered(tmp_path / "a.sqlite", SECOND + fill)
    assert sorted(layer_names(path)) == ["t:label", "t:shape"]
    for layer in (None, "t"):
        with pytest.raises(DeliveryError, match=r"geometry columns: (t:(label|shape)(, )?){2}\."):
            columns_of(path, layer=layer)
    assert columns_of(path, layer="t:label")["geometry"] == [None, "POINT (1 2)"]


def test_geometry_column_that_no_row_fills_needs_no_choice(tmp_path):
    path = altered(tmp_path / "a.sqlite", SECOND)
    for layer in (None, "t:shape"):
        assert columns_of(path, layer=layer)["geometry"] == ["POINT (9 48)", "POINT (9 49)"]


def test_geopackages_unregistered_geometry_is_left_out_only_on_request(tmp_path):
    path = altered(tmp_path / "a.gpkg", "ALTER TABLE t ADD label POINT; UPDATE t SET label = shape")
    with pytest.raises(DeliveryError, match="columns: shape, label"):
        columns_of(path)
    assert columns_of(path, layer="t:shape")["n"] == [1, 2]


def gml(folder, *features):
    box = "<gml:lowerCorner>0 0</gml:lowerCorner><gml:upperCorner>9 9</gml:upperCorner>"
    members = "".join(
        f"<gml:featureMember><a:Site><gml:boundedBy><gml:Envelope>{box}</gml:Envelope>"
        "</gml:boundedBy>"
        + "".join(
            f'<a:{name}><gml:Point srsName="EPSG:25832"><gml:pos>{x} 0</gml:pos></gml:Point>'
            f"</a:{name}>"
            for name, x in properties
        )
        + "</a:Site></gml:featureMember>"
        for properties in features
    )
    spaces = 'xmlns:gml="http://www.opengis.net/gml" xmlns:a="urn:example:a"'
    text = f"<a:FeatureCollection {spaces}>{members}</a:FeatureCollection>"
    (path := folder / "a.gml").write_text(text)
    return path


def test_gml_with_two_geometry_properties_is_refused_until_one_is_chosen(tmp_path):
    path = gml(tmp_path, [("door", 1)], [("door", 2), ("label", 3)])
    with pytest.raises(DeliveryError, match="Site:door, Site:label"):
        columns_of(path)
    assert columns_of(path, layer="Site:door")["geometry"] == ["POINT (1 0)", "POINT (2 0)"]
    assert columns_of(path, layer="Site:label")["geometry"] == [None, "POINT (3 0)"]


def test_gml_with_one_geometry_a_feature_needs_no_choice(tmp_path):
    path = gml(tmp_path, [("door", 1)], [("label", 3)])
    assert columns_of(path)["geometry"] == ["POINT (1 0)", "POINT (3 0)"]


def test_gml_property_with_several_geometries_is_refused(tmp_path):
    with pytest.raises(DeliveryError, match='several geometries in "door"'):
        columns_of(gml(tmp_path, [("door", 1), ("door", 2)]))


FIXES = '<{0} lat="48" lon="9"/><{0} lat="49" lon="9"/>'
WAYPOINT = '<wpt lat="48" lon="9"><name>w</name>{}</wpt>'
TRACK = f"<trk><name>t</name><trkseg>{FIXES.format('trkpt')}</trkseg></trk>"
ROUTE = f"<rte><name>r</name>{FIXES.format('rtept')}</rte>"


def gpx(folder, body):
    space = 'version="1.1" xmlns="http://www.topografix.com/GPX/1/1"'
    (path := folder / "a.gpx").write_text(f'<?xml version="1.0"?><gpx {space}>{body}</gpx>')
    return path


@pytest.mark.parametrize(("body", "name"), [(WAYPOINT.format(""), "w"), (TRACK, "t"), (ROUTE, "r")])
def test_gpx_with_one_filled_layer_needs_no_choice(tmp_path, body, name):
    assert columns_of(gpx(tmp_path, body))["name"] == [name]


def test_gpx_with_several_filled_layers_lists_them(tmp_path):
    path = gpx(tmp_path, WAYPOINT.format("") + TRACK)
    with pytest.raises(DeliveryError, match=r"several layers: waypoints, tracks\."):
        columns_of(path)
    assert len(columns_of(path, layer="track_points")["geometry"]) == 2


def test_gpx_keeps_every_link(tmp_path):
    path = gpx(tmp_path, WAYPOINT.format("".join(f'<link href="{n}"/>' for n in "abc")))
    assert columns_of(path)["link3_href"] == ["c"]


def test_value_that_gdal_cuts_short_stops_the_delivery_by_column(tmp_path):
    with pytest.raises(DeliveryError, match=r"lost or altered.* '1,5' of field waypoints\.ele"):
        columns_of(gpx(tmp_path, WAYPOINT.format("<ele>1,5</ele>")))


@pytest.mark.parametrize(("old", "new"), [(">3<", ">3.5<"), (">1.25<", ">1,25<")])
def test_gml_number_that_breaks_its_schema_is_not_cut(tmp_path, old, new):
    path = tmp_path / "a.gml"
    frame([shapely.Point(9, 48)] * 2, lanes=[3, 4], width=[1.25, None]).to_file(path)
    assert check_delivery(path).passed
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(DeliveryError, match=f"{new[:-1]} is not the kind of number"):
        check_delivery(path)


@pytest.mark.parametrize("position", ['lat="50,5" lon="8"', 'lat="50 S" lon="8"', 'lat="" lon=""'])
def test_gpx_position_that_is_no_plain_number_is_refused(tmp_path, position):
    with pytest.raises(DeliveryError, match=f"not two plain numbers: <wpt {position}"):
        columns_of(gpx(tmp_path, WAYPOINT.format("") + f"<wpt {position}/>"))


@pytest.mark.parametrize(
    ("values", "read"),
    [
        ([True, 2, None], ["true", "2", None]),
        ([1, "01", 1.1], ["1", "01", "1.1"]),
        ([True, False], [True, False]),
    ],
)
def test_geojson_values_of_mixed_types_keep_their_spelling(tmp_path, values, read):
    path = collection(tmp_path, *({"properties": {"größe": v, "n": 1}} for v in values))
    assert columns_of(path)["größe"] == read


def test_gml_on_one_line_has_one_crs_wherever_its_blocks_end(tmp_path, monkeypatch):
    path = tmp_path / "one_line.gml"
    path.write_bytes(b'<gml:Point srsName="urn:ogc:def:crs:EPSG::25832"/>' * 40)
    monkeypatch.setattr(searching, "_BLOCK", 67)
    require_one_crs(path, path.name)
    path.write_bytes(path.read_bytes() + b'<gml:Point srsName="EPSG:4326"/>' * 3)
    with pytest.raises(DeliveryError, match="several CRSs"):
        require_one_crs(path, path.name)


def test_gml_on_one_line_has_sound_numbers_wherever_its_blocks_end(tmp_path, monkeypatch):
    path = tmp_path / "one_line.gml"
    path.write_bytes(b"<ogr:lanes>12</ogr:lanes>" * 80)
    monkeypatch.setattr(searching, "_BLOCK", 67)
    require_declared_numbers(path, [("lanes", "OFTInteger")])


@pytest.mark.parametrize("suffix", [".gpkg", ".sqlite"])
def test_feature_ids_with_a_gap_after_the_first_batch_are_kept(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(gdal_reader, "MOST_BATCH_ROWS", 10)
    column, ids = "fid" if suffix == ".gpkg" else "ogc_fid", [*range(1, 30), 31]
    options = {"spatial_index": False} if suffix == ".gpkg" else {"driver": "SQLite"}
    town.stations(30).to_file(path := tmp_path / f"a{suffix}", **options)
    assert column not in columns_of(path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"UPDATE a SET {column} = 31 WHERE {column} = 30")
    assert columns_of(path)[column] == ids


def test_gml_of_lines_and_multi_curves_keeps_its_heights(tmp_path):
    positions = '<gml:posList srsDimension="3">1 2 5 3 4 6</gml:posList>'
    line = f"<gml:LineString>{positions}</gml:LineString>"
    shapes = [line, f"<gml:MultiCurve><gml:curveMember>{line}</gml:curveMember></gml:MultiCurve>"]
    members = (f"<gml:featureMember><k><g>{each}</g></k></gml:featureMember>" for each in shapes)
    (path := tmp_path / "a.gml").write_text(
        '<gml:FeatureCollection xmlns:gml="http://www.opengis.net/gml">'
        f"{''.join(members)}</gml:FeatureCollection>"
    )
    assert [
        each.endswith(("(1 2 5, 3 4 6)", "(1 2 5, 3 4 6))"))
        for each in columns_of(path)["geometry"]
    ] == [True] * 2


def test_geojson_text_goes_on_after_a_nul(tmp_path):
    point = {"type": "Point", "coordinates": [9, 48]}
    feature = {"type": "Feature", "geometry": point, "properties": {"a": "Caf\0e", "b": "Nord"}}
    (path := tmp_path / "a.geojson").write_text(json.dumps(feature))
    assert columns_of(path) == {"a": ["Caf\0e"], "b": ["Nord"], "geometry": ["POINT (9 48)"]}
