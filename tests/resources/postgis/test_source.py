import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal

import psycopg2
import pyarrow.parquet as pq
import pytest
import shapely
from pyproj import CRS, Transformer

from spatial_assets.resources.errors import DeliveryError, ServiceError
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.resources.sources.postgis import TableSource
from tests.support.postgres import PASSWORD, query
from tests.support.servers import wait_for

STOPS = """
CREATE TABLE stops AS SELECT n AS id, ST_SetSRID(ST_MakePoint(452000 + 37 * n, 288000 + n * n), {})
AS geom FROM generate_series(1, 50) n
"""


@pytest.fixture
def snapshot(url, tmp_path):
    numbers = itertools.count()
    return lambda layer=None: TableSource(url, layer).snapshot(tmp_path / str(next(numbers)))


def rows_of(snapshot):
    return pq.read_table(snapshot.path).to_pylist()


def crs_of(snapshot):
    with geoparquet.read(snapshot.path) as features:
        assert not features.crs_is_assumed
        return features.crs and CRS(features.crs)


VALUES = [
    ("E'\\uFEFFa,\"b\"\\r\\n\\\\.'", '\ufeffa,"b"\r\n\\.'),
    ("''", ""),
    ("9007199254740993", 2**53 + 1),
    ("0.1::float8 + 0.2", 0.1 + 0.2),
    ("'-Infinity'::float8", float("-inf")),
    ("false", False),
    ("12345678901234567890.123", Decimal("12345678901234567890.123")),
    ("'NaN'::numeric", "NaN"),
    ("1e40", "1" + "0" * 40),
    ("date '2024-02-29'", date(2024, 2, 29)),
    ("date 'infinity'", "infinity"),
    ("time '01:02:03.000004'", time(1, 2, 3, 4)),
    ("timestamp '2024-03-31 01:30:00.5'", datetime(2024, 3, 31, 1, 30, 0, 500000)),
    ("timestamptz '2024-01-01 05:45+05:45'", datetime(2024, 1, 1, tzinfo=UTC)),
    ("interval '1 month 2 seconds'", "P1MT2S"),
    ("'\\x00ff'::bytea", b"\x00\xff"),
    ("""'{"a": 1}'::jsonb""", '{"a": 1}'),
    ("ARRAY[9007199254740993, NULL]", [2**53 + 1, None]),
    ("ARRAY[true, false]", [True, False]),
    ("ARRAY['a\"b', 'NULL', NULL]", ['a"b', "NULL", None]),
    ("ARRAY[[1, 2], [3, 4]]", "[[1,2],[3,4]]"),
]


def test_every_kind_of_value_is_read_exactly(url, snapshot):
    columns = ", ".join(f'{literal} AS "c""{n}%"' for n, (literal, _) in enumerate(VALUES))
    query(url, f"CREATE TABLE things AS SELECT {columns}, NULL::geometry AS shape")
    expected = [*(value for _, value in VALUES), None]
    assert [[*row.values()] for row in rows_of(snapshot())] == [expected]
    query(url, "INSERT INTO things DEFAULT VALUES")
    assert [[*row.values()] for row in rows_of(snapshot())] == [expected, [None] * len(expected)]


def test_geometry_is_left_untouched_for_the_gate(url, snapshot):
    shapes = [
        "POINT ZM (1 2 3 4)",
        "POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))",
        "CIRCULARSTRING (0 0, 1 1, 2 0)",
        "POINT EMPTY",
        None,
    ]
    query(url, "CREATE TABLE shapes AS SELECT unnest(%s)::geometry AS geom", [shapes])
    stored = query(url, "SELECT ST_AsBinary(geom, 'NDR') FROM shapes")
    found = [row["geometry"] for row in rows_of(snapshot())]
    assert len(found) == len(shapes)
    assert set(found) == {wkb and bytes(wkb) for (wkb,) in stored}


@pytest.mark.parametrize("key", ["", ", ADD PRIMARY KEY (id)"])
def test_same_rows_give_the_same_hash_however_they_are_stored(url, snapshot, monkeypatch, key):
    monkeypatch.setattr("spatial_assets.resources.postgis.reading.GROUP_BYTES", 500)
    query(url, STOPS.format(27700) + "; ALTER TABLE stops ADD encode text DEFAULT 'x'" + key)
    first = snapshot()
    assert pq.read_metadata(first.path).num_row_groups > 1
    assert [row["id"] for row in rows_of(first)] == [*range(1, 51)]
    query(url, "UPDATE stops SET id = id WHERE id < 20")
    assert snapshot().content_hash == first.content_hash
    query(url, "UPDATE stops SET geom = ST_Translate(geom, 1e-9, 0) WHERE id = 20")
    assert snapshot().content_hash != first.content_hash


def test_crs_is_that_of_the_rows_whatever_the_column_says(url, snapshot):
    query(url, STOPS.format(27700))
    assert crs_of(snapshot()).to_epsg() == 27700
    query(url, "UPDATE stops SET geom = ST_SetSRID(geom, 0)")
    assert crs_of(snapshot()) is None
    query(url, "INSERT INTO spatial_ref_sys (srid, srtext) VALUES (990001, %s)", [CRS(2056).srs])
    query(url, "UPDATE stops SET geom = ST_SetSRID(geom, 990001)")
    assert crs_of(snapshot()).to_epsg() == 2056


def test_empty_table_and_geography_have_their_declared_crs(url, snapshot):
    query(url, "CREATE TABLE vacant (id int, geom geometry(Point, 3857))")
    query(url, "CREATE TABLE round AS SELECT 'POINT (1 2)'::geography AS g")
    assert (rows_of(snapshot("vacant")), crs_of(snapshot("vacant")).to_epsg()) == ([], 3857)
    assert crs_of(snapshot("round")).to_epsg() == 4326


@pytest.mark.parametrize("srid", [27700, 28992, 31467, 3044, 3857, 7405])
def test_stock_srid_is_its_epsg_code_whatever_shift_its_text_has(url, snapshot, srid):
    query(url, STOPS.format(srid))
    assert crs_of(snapshot()) == CRS(srid)


@pytest.mark.parametrize(
    ("stock", "own"),
    [('"false_easting",400000', '"false_easting",390000'), ("TOWGS84[446.448", "TOWGS84[346.448")],
)
def test_edited_definition_of_an_srid_beats_its_code(url, site, stock, own):
    edit = "UPDATE spatial_ref_sys SET srtext = replace(srtext, %s, %s) WHERE srid = 27700"
    [(definition,)] = query(url, edit + " RETURNING srtext", [stock, own])
    query(url, STOPS.format(27700))
    site.configure(stops={"source": url})
    site.settle()
    expected = Transformer.from_crs(definition, 4326, always_xy=True).transform(452037, 288001)
    assert site.read("stops").geometry[0].coords[0] == pytest.approx(expected, abs=1e-8)


def test_geography_has_spherical_edges_and_geometry_has_not(url, snapshot):
    line = "'SRID=4326;LINESTRING (0 50, 60 50)'"
    query(url, f"CREATE TABLE ways AS SELECT {line}::geography AS arc, {line}::geometry AS flat")
    edges = []
    for layer in ("ways(arc)", "ways(flat)"):
        geo = json.loads(pq.read_schema(snapshot(layer).path).metadata[b"geo"])
        edges.append(geo["columns"]["geometry"].get("edges", "planar"))
    assert edges == ["spherical", "planar"]


def test_second_geometry_column_waits_for_a_choice_and_is_then_kept(url, site):
    query(url, STOPS.format(27700) + "; ALTER TABLE stops ADD sign geometry")
    query(url, "UPDATE stops SET sign = 'SRID=3857;POINT (1 2)'")
    site.configure(stops={"source": url, "layer": "stops"})
    assert "public.stops(geom), public.stops(sign)" in site.settle(status=2)
    site.configure(stops={"layer": "stops(geom)"})
    site.settle()
    sign = shapely.from_wkb(site.read("stops")["sign"][0])
    assert (sign.wkt, shapely.get_srid(sign)) == ("POINT (1 2)", 3857)


def test_widest_table_is_read_in_an_order_of_its_own(url, snapshot):
    columns = ", ".join(f"true AS c{n}" for n in range(1597))
    query(
        url,
        f"CREATE TABLE wide AS SELECT {columns}, word, n, NULL::geometry AS geom"
        " FROM unnest(ARRAY['a', 'B']) word, unnest(ARRAY[10, 9]) n",
    )
    rows = rows_of(snapshot())
    assert [(row["word"], row["n"]) for row in rows] == [("B", 9), ("B", 10), ("a", 9), ("a", 10)]
    assert len(rows[0]) == 1600


def test_table_of_a_missing_schema_is_not_taken_from_public(url, tmp_path):
    query(url, STOPS.format(27700))
    address = url + "?options=-csearch_path%3Dgis"
    with pytest.raises(ServiceError, match='schema "gis"'):
        TableSource(address, "stops").stamp()
    assert len(rows_of(TableSource(address, "public.stops").snapshot(tmp_path))) == 50


def test_mixed_srids_are_counted_and_refused(url, snapshot):
    query(url, STOPS.format(27700) + "; UPDATE stops SET geom = ST_SetSRID(geom, 0) WHERE id < 3")
    with pytest.raises(DeliveryError, match="48 in SRID 27700, 2 in SRID 0"):
        snapshot()


def test_several_tables_are_listed_and_each_can_be_chosen(url, snapshot):
    query(
        url,
        STOPS.format(27700) + '; CREATE SCHEMA "Open Data"; CREATE TABLE plain (id int);'
        'CREATE VIEW "Open Data".stops AS SELECT * FROM stops WHERE id <= 5;'
        "CREATE MATERIALIZED VIEW two AS SELECT geom, geom AS other FROM stops LIMIT 2",
    )
    listed = r"Open Data.stops, public.stops, public.two\(geom\), public.two\(other\)"
    with pytest.raises(DeliveryError, match=listed + ". Choose one with `layer:`"):
        snapshot()
    with pytest.raises(DeliveryError, match="has no spatial table"):
        snapshot("stops; DROP TABLE stops")
    choices = ["stops", "public.STOPS", "Open Data.stops", "two(other)"]
    assert [len(rows_of(snapshot(layer))) for layer in choices] == [50, 50, 5, 2]


def test_look_notices_an_edit_behind_a_view_and_claims_no_proof(url):
    query(url, STOPS.format(27700) + "; CREATE VIEW shown AS SELECT * FROM stops")
    counted = "SELECT pg_stat_get_tuples_inserted('stops'::regclass)"
    wait_for(lambda: query(url, counted) == [(50,)], "the statistics")
    table = TableSource(url, "shown")
    before = table.stamp()
    assert not before.exact
    assert table.stamp() == before
    query(url, "UPDATE stops SET id = 0 WHERE id = 1")
    wait_for(lambda: table.stamp() != before, "the hint to change")
    assert PASSWORD not in repr(table)


def test_reload_under_way_is_read_whole_and_never_as_empty(url, snapshot):
    query(url, STOPS.format(27700))
    waiting = "SELECT 1 FROM pg_locks WHERE relation = 'stops'::regclass AND NOT granted"
    with ThreadPoolExecutor(1) as pool, closing(psycopg2.connect(url)) as publisher:
        publisher.cursor().execute("TRUNCATE stops; INSERT INTO stops SELECT generate_series(1, 7)")
        reading = pool.submit(snapshot)
        wait_for(lambda: query(url, waiting), "the snapshot to wait")
        publisher.commit()
        assert len(rows_of(reading.result())) == 7


def test_table_goes_through_the_gate_and_is_not_judged_twice(url, site):
    query(url, STOPS.format(27700))
    site.configure(stops={"source": url})
    site.settle()
    published = site.read("stops")
    assert published.to_crs(27700).geometry.x.round().tolist() == [
        452000 + 37 * n for n in range(1, 51)
    ]
    rows = site.ledger_rows()
    site.settle()
    assert site.ledger_rows() == rows

    query(url, "UPDATE stops SET geom = ST_SetSRID(geom, 4326)")
    output = site.cli("run", status=1)
    assert "out_of_domain" in output
    assert "EPSG:27700" in output
    assert PASSWORD not in output
    assert site.read("stops").equals(published)
