"""Attributes arrive as they left, in every output format."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

from spatial_assets import DeliveryError, check_delivery
from spatial_assets.demo import town
from spatial_assets.resources import gdal
from tests.support.shapes import SQUARE, frame

BIG = 2**53 + 1
MOMENT = datetime(2026, 3, 1, 12, 30, 5, 250_000)
VALUES = {
    "big": [BIG, None, -(2**62)],
    "lit": [True, None, False],
    "code": ["007", None, "Köln €"],
    "day": [date(2026, 3, 1), None, date(1969, 12, 31)],
    "zoned": [MOMENT.replace(tzinfo=UTC), None, MOMENT.replace(tzinfo=UTC)],
    "local": [MOMENT, None, MOMENT],
    "fid": [5, 5, None],
    "geom": ["a", "b", None],
    "bbox": ["c", None, "d"],
}
POINTS = shapely.to_wkb(shapely.points([(9, 48), (9.1, 48.1), (9.2, 48.2)]))


def write_parquet(path, columns, wkb=POINTS):
    geo = {
        "version": "1.1.0",
        "primary_column": "shape",
        "columns": {"shape": {"encoding": "WKB", "geometry_types": []}},
    }
    pq.write_table(
        pa.table(
            {**columns, "shape": pa.array(wkb, pa.binary())}, metadata={"geo": json.dumps(geo)}
        ),
        path,
    )


def exported(site, suffix):
    path = site.root / "published" / f"things.{suffix}"
    # pyogrio has no name for a layer of mixed types with Z.
    with gdal.guarded(), mock.patch.dict(pyogrio._geometry.GEOMETRY_TYPES, {2**31: "Unknown"}):
        table = pq.read_table(path) if suffix == "parquet" else pyogrio.read_arrow(path)[1]
    return table.sort_by("row") if "row" in table.column_names else table


def test_awkward_values_and_names_survive_in_every_format(site):
    site.configure(things={"source": "things.gpkg", "exports": ["gpkg", "fgb"]})
    table = pa.table({"row": [0, 1, 2], **VALUES, "shape": POINTS})
    names = {"FID": "asset_id", "GEOMETRY_NAME": "shape"}
    pyogrio.write_arrow(
        table,
        site.root / "things.gpkg",
        geometry_name="shape",
        geometry_type="Point",
        crs="EPSG:4326",
        layer_options=names,
    )
    site.settle()
    assert {name: exported(site, "parquet")[name].to_pylist() for name in VALUES} == VALUES
    assert exported(site, "parquet")["asset_id"].to_pylist() == [1, 2, 3]
    assert site.read("things")["big"][0] == BIG
    for suffix in ("gpkg", "fgb"):
        table = exported(site, suffix)
        for name in VALUES.keys() - {"day", "zoned", "local"}:
            assert table[name].to_pylist() == VALUES[name], (suffix, name)
        path = site.root / "published" / f"things.{suffix}"
        first = pyogrio.read_arrow(path, datetime_as_string=True, where="row = 0")[1].to_pylist()[0]
        assert str(first["day"]).startswith("2026-03-01")
        assert [datetime.fromisoformat(first[name]) for name in ("zoned", "local")] == [
            VALUES["zoned"][0],
            MOMENT,
        ]


def test_types_that_gdal_lacks_are_exact_in_parquet_and_text_in_exports(site):
    site.configure(things={"source": "things.parquet", "exports": ["gpkg", "fgb"]})
    columns = {
        "row": [0, 1, 2],
        "tags": [["a", "ü"], None, []],
        "owner": [{"id": 1}, None, {"id": 2}],
        "hash": pa.array([2**64 - 1, None, 0], pa.uint64()),
        "price": pa.array([Decimal("12345678901234567890.12"), None, None], pa.decimal128(30, 2)),
        "opens": [time(8, 30), None, None],
        "kind": pa.array(["x", "y", "x"]).dictionary_encode(),
        "Kind": [1, 2, 3],
        "geometry": ["not", "the", "shape"],
        "berlin": pa.array([MOMENT, None, None], pa.timestamp("us", "Europe/Berlin")),
    }
    write_parquet(site.root / "things.parquet", columns)
    site.settle()
    published = exported(site, "parquet").rename_columns(
        {"geometry": "wkb", "geometry_1": "geometry"}
    )
    assert published.select(list(columns)).equals(
        pq.read_table(site.root / "things.parquet", columns=list(columns))
    )
    for suffix in ("gpkg", "fgb"):
        first = exported(site, suffix).to_pylist()[0]
        assert json.loads(first["tags"]) == ["a", "ü"]
        assert (first["hash"], first["price"]) == (str(2**64 - 1), "12345678901234567890.12")
        assert (first["kind"], first["Kind_1"], first["geometry_1"]) == ("x", 1, "not")


def publish_geojson(site, properties, ids=None):
    site.configure(things={"source": "things.geojson"})
    point = {"type": "Point", "coordinates": [9, 48]}
    features = [{"type": "Feature", "properties": p, "geometry": point} for p in properties]
    features = [f | {"id": i} for f, i in zip(features, ids, strict=True)] if ids else features
    (site.root / "things.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    site.settle()
    return exported(site, "parquet").to_pydict()


def test_geojson_keeps_offsets_microseconds_lists_and_ids(site):
    zoned = ["2026-03-01T10:00:00.123456+02:00", "2026-03-01T10:00:00-05:00"]
    mixed = ["2026-03-01T10:00:00+02:00", "2026-03-01T10:00:00"]
    rows = [
        {"zoned": z, "mixed": m, "day": "2026-03-01", "lanes": [1, BIG]}
        for z, m in zip(zoned, mixed, strict=True)
    ]
    published = publish_geojson(site, rows, ids=[70, 12])
    assert published["zoned"] == [datetime.fromisoformat(text) for text in zoned]
    assert published["mixed"] == mixed  # no one type holds both
    assert (published["day"][0], published["lanes"][0], published["id"]) == (
        date(2026, 3, 1),
        [1, BIG],
        [70, 12],
    )


def test_gml_without_a_schema_keeps_leading_zeros(site):
    site.deliver(
        "things", frame([SQUARE] * 2, code=["00420", "81500"], lanes=[2, 4], width=[1.5, 2]), ".gml"
    )
    (site.root / "incoming" / "things.xsd").unlink()
    site.settle()
    assert site.read("things")[["code", "lanes", "width"]].to_numpy().tolist() == [
        ["00420", 2, 1.5],
        ["81500", 4, 2],
    ]


@pytest.mark.parametrize(
    "wkts",
    [
        ["LINESTRING ZM (9 48 300 0, 9.1 48 305 500)"],
        ["POINT M (9 48 7)", None],
        ["POINT Z (9 48 1)", "LINESTRING Z (9 48 2, 9.1 48 3)"],
        ["POINT (9 48)", None, "POLYGON ((9 48, 9.1 48, 9 48.1, 9 48))"],
    ],
)
@pytest.mark.filterwarnings("ignore:Measured .M. geometry")  # from reading the exports back
def test_heights_measures_and_missing_geometry_survive_in_every_format(site, wkts):
    site.configure(things={"source": "things.parquet", "exports": ["gpkg", "fgb"]})
    big_endian = shapely.to_wkb(shapely.from_wkt(wkts), flavor="iso", byte_order=0)
    write_parquet(site.root / "things.parquet", {"row": list(range(len(wkts)))}, big_endian)
    site.settle()
    for suffix in ("parquet", "gpkg", "fgb"):
        table = exported(site, suffix)
        wkb = table["geometry"] if suffix == "parquet" else table.columns[-1]
        assert shapely.to_wkt(shapely.from_wkb(wkb.to_pylist())).tolist() == wkts, suffix


def shapefile_in(encoding, folder, *, declared):
    frame([SQUARE], place=["Große Wiese €"]).to_file(
        path := folder / "places.shp", encoding=encoding
    )
    dbf = bytearray(path.with_suffix(".dbf").read_bytes())
    dbf[29] = 0x57 if declared == "header" else 0
    path.with_suffix(".dbf").write_bytes(dbf)
    if declared != "cpg":
        path.with_suffix(".cpg").unlink()
    return path


@pytest.mark.parametrize(
    ("encoding", "declared", "setting"),
    [
        ("utf-8", None, None),
        ("cp1252", "cpg", None),
        ("cp1252", "header", None),
        ("cp1252", None, "cp1252"),
        ("utf-8", "header", "utf-8"),
        ("iso-8859-15", None, "latin9"),
    ],
)
def test_declared_encoding_is_believed_and_the_setting_overrides_it(
    site, encoding, declared, setting
):
    site.configure(places={"source": "places.shp", "encoding": setting})
    shapefile_in(encoding, site.root, declared=declared)
    site.settle()
    assert site.read("places")["place"][0] == "Große Wiese €"


def test_text_that_does_not_decode_names_the_setting(tmp_path):
    geojson = town.deliver(frame([SQUARE], place=["Große"]), tmp_path / "places.geojson")
    geojson.write_bytes(geojson.read_text().encode("cp1252"))
    (table := tmp_path / "places.csv").write_bytes("place,lon,lat\nGroße,9,48\n".encode("cp1252"))
    for path in (shapefile_in("cp1252", tmp_path, declared=None), geojson, table):
        with pytest.raises(DeliveryError, match="`encoding:`"):
            check_delivery(path)
        assert check_delivery(path, encoding="cp1252").passed


def test_real_layer_keeps_its_accents(site, real_layer):
    site.configure(streets={"source": str(real_layer("koeln_streets.zip"))})
    site.settle()
    assert site.read("streets")["NAME"].str.contains("Mülheimer").any()


def test_geojson_ids_are_never_made_up(site):
    assert publish_geojson(site, [{"a": 1}] * 3, ids=[5, "x7", 5])["id"] == ["5", "x7", "5"]


def test_geojson_ids_that_come_and_go_do_not_stop_a_feed(site):
    assert publish_geojson(site, [{"id": 1}] * 2, ids=["a", "b"])["id_1"] == ["a", "b"]
    assert "id_1" not in publish_geojson(site, [{"id": 2}] * 2)


def test_nineteen_digits_in_a_shapefile_stay_exact(site):
    site.deliver("cells", frame([SQUARE], h3=[1234567890123456789]), ".shp")
    site.settle()
    assert site.read("cells")["h3"][0] == 1234567890123456789
