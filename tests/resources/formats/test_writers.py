"""Each file export holds what was published, says what it changed, or is refused."""

import codecs
import csv
import json
import re
import resource
import sqlite3
import subprocess
import zipfile
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import geopandas
import numpy as np
import pandas
import pyarrow as pa
import pyogrio
import pytest
import shapely
from hypothesis import given, settings
from pyproj import CRS

from spatial_assets import check_delivery
from spatial_assets.demo import town
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.resources import gdal
from spatial_assets.resources.errors import ConfigError, ServiceError
from spatial_assets.resources.exports.registry import EXPORTS
from spatial_assets.resources.formats.artifacts.extract import Adjustments, Extract
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.resources.formats.shapefile import writer as shapefile
from spatial_assets.resources.formats.tables.writer import ADDED_APOSTROPHE
from spatial_assets.resources.formats.writing.geometry_text import as_wkt
from tests.support.reading import columns_of
from tests.support.servers import program
from tests.support.shapes import any_column

KINDS = ["gpkg", "fgb", "shp", "geojson", "csv"]
NAN, INF = float("nan"), float("inf")
MOMENT = datetime(2026, 3, 1, 12, 30, 5, 250_000)
TRIANGLE = "((0 0, 1 0, 0 1, 0 0))"
PAIR = f"MULTIPOLYGON ({TRIANGLE}, ((5 0, 6 0, 5 1, 5 0)))"
CUSTOM_CRS = "+proj=laea +lat_0=50 +lon_0=9 +ellps=GRS80"


def extract_of(folder, geometries=None, crs="EPSG:4326", **columns):
    table = pa.table(columns)
    geometries = ["POINT (9 48)"] * len(table) if geometries is None else geometries
    if isinstance(geometries, list):
        geometries = shapely.from_wkt(np.array(geometries, object))
    writer, shapes = (
        geoparquet.GeoParquetWriter(folder / "version.parquet", table.schema),
        Shapes.of(geometries),
    )
    attributes = [column.combine_chunks() for column in table.columns]
    writer.write(attributes, shapes.column(), np.zeros((4, len(shapes))))
    writer.finish([])
    return Extract(folder / "version.parquet", crs)


def save(kind, extract, layer="things"):
    path = extract.artifact.with_name(f"any.stem{EXPORTS[kind].suffix}")
    path.unlink(missing_ok=True)
    return path, EXPORTS[kind].save(extract, path, layer)


def ogrinfo(path):
    """As Debian's older GDAL sees it, which must have nothing to warn of."""
    run = subprocess.run([program("ogrinfo"), "-ro", "-al", path], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout


def table_of(path):
    with gdal.guarded():  # GDAL's quicker FlatGeobuf reader garbles rows without geometry
        table = pyogrio.read_arrow(path)[1]
    return table.sort_by("row") if "row" in table.column_names else table


def wkts_of(path):
    return shapely.to_wkt(shapely.from_wkb(table_of(path).columns[-1].to_pylist())).tolist()


def features_of(path):
    return json.loads(path.read_bytes(), parse_constant=pytest.fail)["features"]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, strict=True))


def awkward_doubles(count):
    numbers = np.random.default_rng(0).integers(0, 2**64, count, np.uint64).view(float)
    return np.append(
        numbers[np.isfinite(numbers)], [0.1 + 0.2, 5e-324, 1e22, -1.2345678901234567e-6]
    )


def bits(numbers):
    return np.asarray(numbers, float).view(np.uint64).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_coordinates_and_numbers_read_back_bit_for_bit(tmp_path, kind):
    rng, numbers = np.random.default_rng(1), awkward_doubles(1000)
    shape = (len(numbers), 2, 3)
    xyz = rng.uniform(-9, 9, shape) * 10.0 ** rng.integers(-20, 2, shape)
    xyz[0, 0] = 0.1 + 0.2, -0.0, 5e-324
    rows = np.arange(len(numbers))
    whole = 10**17 + rows
    extract = extract_of(tmp_path, shapely.linestrings(xyz), row=rows, real=numbers, whole=whole)
    path, _ = save(kind, extract)
    if kind == "csv":
        found = {name: [row[name] for row in rows_of(path)] for name in ("WKT", "real", "whole")}
        lines = shapely.from_wkt(found["WKT"])
    else:
        found, lines = table_of(path).to_pydict(), shapely.from_wkb(table_of(path).columns[-1])
    assert bits(shapely.get_coordinates(lines, include_z=True)) == bits(xyz.reshape(-1, 3))
    assert bits(found["real"]) == bits(numbers)
    assert list(map(int, found["whole"])) == whole.tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_ordinary_layer_needs_no_adjustment_and_every_reader_takes_it(tmp_path, kind):
    columns = {"name": ["Köln €"], "lit": [True], "lanes": [2], "width": [1.5]}
    path, adjustments = save(kind, extract_of(tmp_path, **columns))
    assert adjustments == Adjustments()
    assert "name (String) = Köln €" in ogrinfo(path)
    assert check_delivery(path).features == 1
    assert columns_of(path)["name"] == geopandas.read_file(path)["name"].tolist() == ["Köln €"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("geometries", [[], [None, "POLYGON EMPTY"], [None, "POINT (1 2)"]])
def test_layer_without_attributes_rows_or_geometry_keeps_its_count(tmp_path, kind, geometries):
    path, adjustments = save(kind, extract_of(tmp_path, geometries))
    assert len(rows_of(path) if kind == "csv" else table_of(path)) == len(geometries)
    assert f"Feature Count: {len(geometries)}" in ogrinfo(path)
    is_nulled = "POLYGON EMPTY" in geometries and kind not in ("gpkg", "csv")
    assert ("Empty geometries are null." in adjustments.notes) == is_nulled


@pytest.mark.parametrize("kind", KINDS)
def test_rows_stay_together_across_batches(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(geoparquet, "MOST_BATCH_ROWS", 2)
    points, words = [f"POINT ({n} 1)" for n in range(5)], ["a" * n or None for n in range(5)]
    path, _ = save(kind, extract_of(tmp_path, points, row=range(5), word=words))
    assert wkts_of(path) == points
    assert [word or None for word in table_of(path)["word"].to_pylist()] == words


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("kind", "first"),
    [*((kind, "POINT (0 0)") for kind in KINDS), ("fgb", None), ("fgb", "POINT Z (0 0 1)")],
)
def test_file_that_ran_out_of_room_is_never_passed_as_whole(tmp_path, kind, first):
    points = [first, *(f"POINT ({n % 90} 1)" for n in range(1500))]
    extract = extract_of(tmp_path, points, row=range(len(points)))
    size = save(kind, extract)[0].stat().st_size
    for room in (0, size // 2, size * 7 // 8, size - 30, size - 1):
        with pytest.raises(ServiceError), room_for(room):
            save(kind, extract)


@pytest.mark.parametrize("kind", ["gpkg", "fgb"])
@pytest.mark.parametrize(
    ("given", "type_", "found"),
    [
        ([f"POLYGON {TRIANGLE}"], "Polygon", None),
        ([f"POLYGON {TRIANGLE}", PAIR], "Multi Polygon", [f"MULTIPOLYGON ({TRIANGLE})", PAIR]),
        (["POINT Z (1 2 3)", None], "3D Point", None),
        (["POINT (1 2)", PAIR], "Unknown (any)", None),
    ],
)
def test_geometry_column_has_the_layers_real_type(tmp_path, kind, given, type_, found):
    path, adjustments = save(kind, extract_of(tmp_path, given, row=range(len(given))))
    assert f"Layer name: things\nGeometry: {type_}\n" in ogrinfo(path)
    assert wkts_of(path) == (found or given)
    assert any("of one part" in note for note in adjustments.notes) == bool(found)


def test_geopackage_keeps_each_rows_dimensions_and_flatgeobuf_says_that_it_cannot(tmp_path):
    extract = extract_of(tmp_path, ["POINT (1 2)", "MULTIPOINT Z (1 2 3)"], row=[0, 1])
    path, _ = save("gpkg", extract)
    assert wkts_of(path) == ["MULTIPOINT ((1 2))", "MULTIPOINT Z ((1 2 3))"]
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT geometry_type_name, z FROM gpkg_geometry_columns"
        assert database.execute(query).fetchall() == [("MULTIPOINT", 2)]  # 2 is "optional"
    path, adjustments = save("fgb", extract)
    assert wkts_of(path) == ["MULTIPOINT Z ((1 2 0))", "MULTIPOINT Z ((1 2 3))"]
    assert "Rows that had no Z have a Z of 0." in adjustments.notes
    path, _ = save("fgb", extract_of(tmp_path, ["POINT (1 2)", "POINT M (1 2 3)"]))
    assert "POINT M (1 2 0)" in ogrinfo(path)


@pytest.mark.parametrize("kind", ["gpkg", "fgb", "shp", "csv"])
def test_measures_are_kept(tmp_path, kind):
    line = "LINESTRING ZM (0 0 1 2,1 1 3 4)"
    assert f"  {line}\n" in ogrinfo(save(kind, extract_of(tmp_path, [line]))[0])


@pytest.mark.parametrize("kind", KINDS)
def test_dates_that_no_format_can_spell_are_recorded(tmp_path, kind):
    far = {"day": pa.array([2**31 - 1], pa.date32()), "at": pa.array([2**62], pa.timestamp("ms"))}
    _, adjustments = save(kind, extract_of(tmp_path, **far))
    assert 'Dates outside the years 1 to 9999 are null: "day", "at".' in adjustments.notes


@pytest.mark.parametrize("kind", ["gpkg", "fgb", "shp"])
@pytest.mark.parametrize("crs", ["27700", CRS(31467).to_wkt(), "EPSG:7405", CUSTOM_CRS])
def test_crs_is_stored_with_its_code_if_it_has_one(tmp_path, kind, crs):
    path, _ = save(kind, extract_of(tmp_path, ["POINT (1 2)"], crs))
    found = pyogrio.read_info(path)["crs"]
    if crs == CUSTOM_CRS:
        assert CRS(found).coordinate_operation.params[0].value == 50
    else:
        assert found == f"EPSG:{CRS(crs).to_epsg()}"


def test_geopackage_records_each_change_and_older_gdal_does_not_warn(tmp_path):
    extract = extract_of(
        tmp_path,
        exact=[MOMENT, None],
        fine=[MOMENT.replace(microsecond=999_999, tzinfo=UTC), None],
        far=pa.array([0, 3_000_000], pa.date32()),
        lit=[True, None],
        depth=[NAN, -0.0],
        Depth=[INF, 1],
        price=[Decimal("1.10"), None],
        tags=[[NAN, 1], None],
        text=["a\0b", ""],
    )
    path, adjustments = save("gpkg", extract, "gpkg_sites")
    assert adjustments.renamed == {"Depth": "Depth_1"}
    assert sorted(adjustments.notes) == [
        'Dates outside the years 1 to 9999 are null: "far".',
        'Decimals, times of day and unsigned 64-bit integers are text: "price".',
        'Lists and records are JSON text: "tags".',
        'NUL characters are U+FFFD: "text".',
        'NaN and infinity are null: "tags".',
        'NaN is null: "depth".',
        'Negative zero is zero: "depth".',
        'The table is "layer_gpkg_sites", since GeoPackage reserves the name.',
        'Times are cut to milliseconds: "fine".',
    ]
    shown = ogrinfo(path)
    for value in ("12:30:05.250\n", "12:30:05.999+00", "(Boolean)) = 1", "a\ufffdb", "[null, 1.0]"):
        assert value in shown


def test_flatgeobuf_records_its_dates_and_its_order(tmp_path):
    _, adjustments = save("fgb", extract_of(tmp_path, day=[date(2026, 3, 1), None], real=[NAN, 1]))
    assert adjustments.notes == [
        'Dates read as midnight: "day".',
        "Rows are in the order of the spatial index.",
    ]


def test_shapefile_keeps_values_or_records_what_became_of_them(tmp_path):
    extract = extract_of(
        tmp_path,
        text=["é" * 127, "", None, " a "],
        lit=[True, False, None, True],
        day=[date(1, 2, 3), None, None, None],
        at=[MOMENT.replace(microsecond=1, tzinfo=UTC), None, None, None],
        huge=[2**63 - 1, -(2**63), None, 1],
        real=[NAN, -INF, None, 5],
        raw=[b"\0\xff", None, None, None],
        tags=[["a"], [], None, None],
    )
    path, adjustments = save("shp", extract)
    assert table_of(path).drop_columns("wkb_geometry").to_pydict() == {
        "text": ["é" * 127, None, None, "a"],
        "lit": [True, False, None, True],
        "day": [date(1, 2, 3), None, None, None],
        "at": ["2026-03-01T12:30:05.000001Z", None, None, None],
        "huge": [str(2**63 - 1), str(-(2**63)), None, "1"],
        "real": [None, None, None, 5],
        "raw": ["00ff", None, None, None],
        "tags": ['["a"]', "[]", None, None],
    }
    named = re.findall(r'"(\w+)"', " ".join(adjustments.notes))
    assert sorted(named) == ["at", "huge", "raw", "real", "tags", "text", "text"]
    assert ogrinfo(path).count("day (Date) = (null)") == 3
    assert columns_of(path)["lit"] == [True, False, None, True]


def test_shapefile_names_are_distinct_recorded_and_the_same_without_their_neighbours(tmp_path):
    names = ["population_2020", "population_2021", "population", "Population", "aößößößöß", ""]
    path, adjustments = save("shp", extract_of(tmp_path, **{n: [i] for i, n in enumerate(names)}))
    renamed, found = adjustments.renamed, columns_of(path)
    assert [found[renamed.get(name, name)] for name in names] == [[i] for i in range(len(names))]
    assert renamed.keys() == set(names) - {"population"}
    with zipfile.ZipFile(path) as archive:
        suffixes = ["shp", "shx", "dbf", "prj", "cpg", "fields.txt"]
        assert archive.namelist() == [f"things.{suffix}" for suffix in suffixes]
        legend = archive.read("things.fields.txt").decode().splitlines()
    assert legend == [f'{short} = "{name}"' for name, short in renamed.items()]
    _, alone = save("shp", extract_of(tmp_path, population_2021=[1]))
    assert alone.renamed == {"population_2021": renamed["population_2021"]}


def test_shapefile_holds_no_date_that_would_change_its_bytes(tmp_path):
    extract = extract_of(tmp_path, [PAIR, "GEOMETRYCOLLECTION EMPTY"], name=["a", "b"])
    path, _ = save("shp", extract)
    first = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        assert {entry.date_time for entry in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}
        assert archive.read("things.dbf")[1:4] == bytes([80, 1, 1])
    assert save("shp", extract)[0].read_bytes() == first


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        ({"remark": ["a", "b", "é" * 128]}, '"remark" has 256 in row 3'),
        ({f"c{n}": [1] for n in range(256)}, "255 columns, and the layer has 256"),
        ({"geometries": ["POINT (1 2)", None, PAIR]}, r"only areas.*MultiPolygon \(first in row 3"),
        ({"geometries": ["GEOMETRYCOLLECTION (POINT (1 2))"]}, "no geometry collections"),
        ({"geometries": ["POINT (1 2)", "POINT Z (1 2 3)"]}, r"Point Z \(first in row 2"),
        ({"a": [1], "crs": "+proj=ob_tran +o_proj=longlat +o_lat_p=40 +datum=WGS84"}, ".prj"),
        ({"a": [1], "crs": "+proj=tmerc +ellps=bessel +towgs84=598,73,418"}, ".prj"),
    ],
)
def test_shapefile_refuses_by_name_what_it_cannot_hold(tmp_path, monkeypatch, layer, reason):
    monkeypatch.setattr(geoparquet, "MOST_BATCH_ROWS", 2)
    with pytest.raises(ConfigError, match=f"{reason}.*gpkg instead"):
        save("shp", extract_of(tmp_path, **layer))


@pytest.mark.parametrize(
    ("part", "wkt", "text"),
    [
        ("shp", PAIR, "a"),
        ("shp", "LINESTRING ZM (0 0 1 2, 1 1 3 4)", "a"),
        ("shp", "POINT Z (1 2 3)", "a"),
        ("dbf", "POINT (1 2)", "a" * 200),
    ],
)
def test_shapefile_is_refused_just_past_its_size_limit(tmp_path, monkeypatch, part, wkt, text):
    extract = extract_of(tmp_path, [wkt, None], text=[text, None])
    with zipfile.ZipFile(save("shp", extract)[0]) as archive:
        size = archive.getinfo(f"things.{part}").file_size
    monkeypatch.setattr(shapefile, "MOST_PART_BYTES", size)
    save("shp", extract)
    monkeypatch.setattr(shapefile, "MOST_PART_BYTES", size - 1)
    with pytest.raises(ConfigError, match=f"{part} holds at most 2 GB.*first 2 rows"):
        save("shp", extract)


def test_geojson_geometry_follows_rfc_7946(tmp_path):
    clockwise = "POLYGON ((0 0, 0 9, 9 0, 0 0), (1 1, 2 1, 1 2, 1 1))"
    others = (
        "POINT ZM (1 2 3 4)",
        "POINT M (1 2 4)",
        "POINT Z (1 2 NaN)",
        "MULTIPOINT (EMPTY, (1 2))",
    )
    collection = f"GEOMETRYCOLLECTION (POINT EMPTY, {clockwise})"
    path, adjustments = save("geojson", extract_of(tmp_path, [clockwise, *others, collection]))
    polygon, *points, collected = (feature["geometry"] for feature in features_of(path))
    rings = [[[0, 0], [9, 0], [0, 9], [0, 0]], [[1, 1], [1, 2], [2, 1], [1, 1]]]
    assert polygon == {"type": "Polygon", "coordinates": rings}
    assert [point["coordinates"] for point in points] == [[1, 2, 3], [1, 2], [1, 2], [[1, 2]]]
    assert collected == {"type": "GeometryCollection", "geometries": [polygon]}
    assert sorted(note.split()[0] for note in adjustments.notes) == ["Empty", "M", "Rings", "Z"]
    assert "crs" not in json.loads(path.read_bytes())
    assert "Feature Count: 6" in ogrinfo(path)


def test_geojson_properties_are_strict_json_and_stay_nested(tmp_path):
    text = "".join(map(chr, range(130))) + "€\u2028😀"
    exact = {'a"b': [text, None, ""], "owner": [{"ids": [1, None], "at": {"x": 1.5}}, None, None]}
    extract = extract_of(
        tmp_path,
        **exact,
        real=[NAN, -INF, 5],
        pairs=pa.array([None, [(1, "a"), (2, None)], []], pa.map_(pa.int8(), pa.string())),
        times=[[time(8, 30)], [], None],
        wait=[timedelta(seconds=1), None, None],
        kind=pa.array(["x", None, "x"]).dictionary_encode(),
    )
    path, adjustments = save("geojson", extract)
    rows = [feature["properties"] for feature in features_of(path)]
    assert {name: [row[name] for row in rows] for name in rows[0]} == exact | {
        "real": [None, None, 5],
        "pairs": [None, [[1, "a"], [2, None]], []],
        "times": [["08:30:00.000000"], [], None],
        "wait": [10**6, None, None],
        "kind": ["x", None, "x"],
    }
    assert isinstance(rows[2]["real"], float)
    assert adjustments.notes == [
        'NaN and infinity are null: "real".',
        'Durations are counts of us: "wait".',
    ]


def test_geojson_is_refused_in_another_crs(tmp_path):
    with pytest.raises(ConfigError, match="always in WGS 84"):
        save("geojson", extract_of(tmp_path, ["POINT (1 2)"], "EPSG:27700"))


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(any_column(origin=(0.1, -1e-9), scale=1 / 3))
def test_wkt_gives_any_geometry_back(geometries):
    notes = []
    texts = as_wkt(Shapes.of(geometries), notes.append).to_pylist()
    assert notes == []
    found = shapely.from_wkt(np.array(texts, object))
    assert shapely.to_wkb(found).tolist() == shapely.to_wkb(geometries).tolist()


@pytest.mark.parametrize(
    ("crs", "headings"),
    [("EPSG:4326", '"longitude","latitude","wkt_1","X"'), ("EPSG:27700", '"x","y","wkt_1","X_1"')],
)
def test_csv_has_coordinates_for_points_and_tells_null_from_empty_text(tmp_path, crs, headings):
    points = ["POINT (-1.5 2)", "POINT EMPTY", None]
    extract = extract_of(tmp_path, points, crs, wkt=['a,"b"\n', "", None], X=[-3, None, 0])
    path, adjustments = save("csv", extract)
    lines = [
        f'"WKT",{headings}',
        '"POINT (-1.5 2.0)",-1.5,2.0,"a,""b""\n",-3',
        '"POINT EMPTY",,,"",',
        ",,,,0",
    ]
    assert path.read_bytes() == codecs.BOM_UTF8 + "\r\n".join([*lines, ""]).encode()
    assert adjustments.renamed == {"wkt": "wkt_1"} | ({"X": "X_1"} if "X_1" in headings else {})


def test_no_csv_cell_or_heading_can_become_a_formula_and_the_text_can_be_restored(tmp_path):
    rng, letters = np.random.default_rng(0), list("=+-@\t\r\n;'\" \xa0\x1c\u3000,a1")
    texts = ["".join(rng.choice(letters, size)) for size in rng.integers(0, 8, 3000)]
    same = {"safe": "a-b; c", "price": Decimal("-1.50"), "real": -INF}
    columns = {"=A1": texts} | {name: [value] * len(texts) for name, value in same.items()}
    path, adjustments = save("csv", extract_of(tmp_path, **columns))
    rows = rows_of(path)
    cells = [row["'=A1"] for row in rows]
    assert [ADDED_APOSTROPHE.sub("", cell) for cell in cells] == texts
    assert not any(cell.startswith(("\t", "\r")) for cell in cells)
    for piece in re.split(r"[;\t\r\n]", ";".join(cells)):
        assert not piece.replace('"', "").lstrip().startswith(tuple("=+-@")), piece
    assert [rows[0][name] for name in same] == ["a-b; c", "-1.50", "'-inf"]
    assert adjustments.renamed == {"=A1": "'=A1"}
    assert [note.rpartition(": ")[2] for note in adjustments.notes] == ['"=A1".', '"real".']


@pytest.mark.parametrize("suffix", ["gpkg", "fgb"])
def test_times_in_the_last_second_of_1969_are_exported_as_they_are(site, suffix):
    times = pandas.to_datetime([-1, -999, -1001], unit="ms", utc=True)
    site.deliver("sites", town.stations(3).assign(seen=times), ".parquet", exports=[suffix])
    site.settle()
    exported = pyogrio.read_dataframe(site.root / "published" / f"sites.{suffix}")
    assert exported.sort_values("station")["seen"].tolist() == times.tolist()
