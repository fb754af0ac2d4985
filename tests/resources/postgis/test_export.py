import math
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import psycopg2
import pyarrow as pa
import pytest
import shapely

from spatial_assets.demo import town
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.formats.artifacts.extract import Adjustments
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.resources.postgis import session
from tests.resources.postgis.tables import postgis_table, types_of
from tests.support.postgres import PASSWORD, query
from tests.support.servers import free_port, wait_for
from tests.support.site import Site

TEXTS = ["", "NULL", "\\N", "\\.", 'a,"b"\r\n\\.\n', " Ørsted 東京 🚲 ", "'); DROP TABLE x; --"]
INSTANT = datetime(2024, 3, 31, 0, 59, 59, 999999, UTC)
VALUES = {
    "int64": ([2**63 - 1, -(2**63), 2**53 + 1], pa.int64(), "bigint"),
    "uint64": ([2**64 - 1], pa.uint64(), "numeric"),
    "double": ([0.1 + 0.2, 5e-324, 1.7976931348623157e308, -math.inf], None, "double precision"),
    "float": ([0.5], pa.float32(), "real"),
    "decimal": ([Decimal("1234567890123456789.0123"), Decimal("1E-9")], None, "numeric"),
    "boolean": ([True, False], None, "boolean"),
    "text": (TEXTS, None, "text"),
    "category": (["a", "b", "a"], pa.dictionary(pa.int8(), pa.string()), "text"),
    "date": ([date(1, 1, 1), date(2024, 2, 29)], None, "date"),
    "time": ([time(23, 59, 59, 1)], None, "time without time zone"),
    "local": ([datetime(2024, 3, 31, 1, 30, 0, 7)], None, "timestamp without time zone"),
    "zoned": ([INSTANT], pa.timestamp("ns", "Asia/Kathmandu"), "timestamp with time zone"),
    "duration": ([timedelta(days=400, microseconds=1)], pa.duration("ns"), "interval"),
    "integers": ([[2**63 - 1, None], []], None, "bigint[]"),
    "texts": ([[*TEXTS, None, "{a}"]], None, "text[]"),
    "dates": ([[date(2024, 1, 2)]], None, "date[]"),
    "ragged": ([[[1], [2, 3]]], None, "jsonb"),
    "record": ([{"id": 2**63 - 1, "name": 'a"b'}], None, "jsonb"),
    "nothing": ([], pa.null(), "text"),
}


def test_every_kind_of_value_arrives_exactly(url, export):
    name = url.rpartition("/")[2]
    query(url, f"ALTER DATABASE {name} SET TimeZone = 'America/St_Johns'")
    rows = len(TEXTS) + 1
    padded = {key: [*v, *[None] * (rows - len(v))] for key, (v, _, _) in VALUES.items()}
    export({key: pa.array(padded[key], type_) for key, (_, type_, _) in VALUES.items()})
    for key, values in padded.items():
        assert [row[0] for row in query(url, f'SELECT "{key}" FROM places')] == values, key
    wanted = {key: sql_type for key, (_, _, sql_type) in VALUES.items()}
    assert types_of(url) == wanted | {"geom": "geometry(Point,4326)"}


def test_bytes_json_and_uuids_keep_their_types(url, export):
    key, everything = uuid.uuid4(), bytes(range(256))
    export(
        {
            "raw": [everything, b"", None],
            "tags": pa.array(['{"a": [1, null]}', "2", None], pa.json_()),
            "key": pa.array([key.bytes, None, None], pa.uuid()),
            "ratio": [math.nan, None, None],
        }
    )
    rows = query(url, "SELECT encode(raw, 'hex'), tags -> 'a', key::text, ratio::text FROM places")
    assert rows == [
        (everything.hex(), [1, None], str(key), "NaN"),
        ("", None, None, None),
        (None, None, None, None),
    ]


def test_values_that_postgres_would_round_or_refuse_arrive_as_text(url, export):
    written = export(
        {
            "moment": pa.array([1], pa.timestamp("ns", "UTC")),
            "tags": pa.array(["not json"], pa.json_()),
            "wait": pa.array([1001], pa.duration("ns")),
        }
    )
    assert query(url, "SELECT moment, tags, wait FROM places") == [
        ("1970-01-01 00:00:00.000000001Z", "not json", "1001 nanoseconds")
    ]
    noted = [note.partition(" is text, since")[0] for note in written.adjustments.notes]
    assert noted == ['Column "moment"', 'Column "tags"', 'Column "wait"']


@pytest.mark.parametrize("days", [-719_528, -800_000, 2**31 - 1])
def test_date_that_postgres_does_not_have_arrives_as_text(url, export, days):
    day = pa.array([days], pa.date32())
    export({"day": day, "days": pa.ListArray.from_arrays([0, 1], day)})
    assert query(url, "SELECT day FROM places") == [(day.cast(pa.string())[0].as_py(),)]
    assert types_of(url)["days"] == "text"


def test_text_with_a_nul_is_refused_by_column(export):
    with pytest.raises(ServiceError, match='column "name" holds a NUL'):
        export({"name": ["a\0b"]})


def test_awkward_names_each_get_a_column(url, export):
    long = "é" * 40
    kept = ["fid", "bbox", "Name", "name", 'a"b', "100%s {0}", "select", "x; DROP TABLE y", "a.b"]
    names = [*kept, "geom", "geom_1", "xmin", long + "a", long + "b"]
    for _ in range(2):
        written = export({name: [number] for number, name in enumerate(names)}, layer="Order")
    *columns, last = types_of(url, '"Order"')
    assert [*columns[:-2], last] == [*kept, "geom_2", "geom_1", "xmin_1", "geom"]
    assert query(url, 'SELECT * FROM "Order"')[0][:-1] == tuple(range(len(names)))
    explained = query(url, """SELECT col_description('"Order"'::regclass, %s)""", [len(names)])
    assert long + "b" in explained[0][0]
    renamed = {name: column for name, column in zip(names, columns, strict=True) if name != column}
    assert written.adjustments == Adjustments(renamed)


@pytest.mark.parametrize(
    ("shapes", "column_type"),
    [
        (["POINT (0.1 0.2)", None, "POINT EMPTY", "POLYGON EMPTY"], "geometry(Geometry,4326)"),
        (["POINT Z (1 2 3)", "LINESTRING Z (0 0 1, 1 1 2)"], "geometry(GeometryZ,4326)"),
        (["LINESTRING M (0 0 5, 1 1 6)", None], "geometry(LineStringM,4326)"),
        (["POINT ZM (1 2 3 4)"], "geometry(PointZM,4326)"),
        (["POINT (1 2)", "POINT Z (1 2 3)", "POINT M (1 2 4)"], "geometry"),
        ([None], "geometry(Point,4326)"),
    ],
)
def test_geometry_arrives_with_its_own_dimensions(url, export, shapes, column_type):
    export({"id": [0]})
    export({"id": range(len(shapes))}, shapes)
    rows = query(url, "SELECT ST_AsBinary(geom, 'NDR') FROM places ORDER BY id")
    sent = shapely.to_wkb(shapely.from_wkt(shapes), flavor="iso")
    assert [wkb and bytes(wkb) for (wkb,) in rows] == [*sent]
    assert types_of(url)["geom"] == column_type
    assert query(url, "SELECT srid FROM geometry_columns") == [(4326,)]


def test_layers_without_rows_or_attributes_are_exported(url, export):
    export({}, ["POINT (1 2)", None], layer="bare")
    export({"id": pa.array([], pa.int64())}, layer="vacant")
    assert query(url, "SELECT count(*), count(geom) FROM bare") == [(2, 1)]
    assert query(url, "SELECT count(id) FROM vacant") == [(0,)]


def test_many_batches_all_arrive(url, export, monkeypatch):
    monkeypatch.setattr(geoparquet, "BATCH_BYTES", 2**12)
    export({"id": range(5000), "ids": [[n] * (n % 3) for n in range(5000)]})
    rows = query(url, "SELECT id, ids FROM places ORDER BY id")
    assert rows == [(n, [n] * (n % 3)) for n in range(5000)]


def test_invalid_geometry_stops_in_staging(url, export):
    export({"id": [1]})
    with pytest.raises(ServiceError, match="1 fail ST_IsValid"):
        export({"id": [2]}, ["POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))"])
    assert query(url, "SELECT id FROM places") == [(1,)]
    assert postgis_table(url).stamp() == "v1"


def test_what_users_add_survives_and_a_retry_adds_no_rows(url, export):
    export({"id": [1]})
    query(
        url,
        "CREATE VIEW mine AS SELECT * FROM places; GRANT SELECT ON places TO pg_monitor;"
        "COMMENT ON TABLE places IS 'Ours'; ALTER TABLE places ADD key serial PRIMARY KEY",
    )
    for _ in range(2):
        export({"id": [2, 3], "new": ["a", "b"]}, ["POINT (1 2)", "MULTIPOINT (1 2, 3 4)"])
    assert query(url, "SELECT id FROM mine") == [(2,), (3,)]
    assert query(url, "SELECT new, key > 0 FROM places") == [("a", True), ("b", True)]
    assert query(url, "SELECT has_table_privilege('pg_monitor', 'places', 'SELECT')") == [(True,)]
    assert query(url, "SELECT obj_description('places'::regclass)") == [
        ("spatial-assets: v3\nOurs",)
    ]
    assert query(url, "SELECT count(*) FROM pg_indexes WHERE indexdef ~ 'gist .geom'") == [(1,)]


def test_columns_are_dropped_and_retyped(url, export):
    export({"code": [1], "old": ["x"]})
    export({"code": ["A1"]})
    assert [*types_of(url).items()][:-1] == [("code", "text")]
    assert query(url, "SELECT code FROM places") == [("A1",)]


@pytest.mark.parametrize(
    ("columns", "need"),
    [({"id": [2]}, 'drop column "code"'), ({"id": [2], "code": ["A"]}, '"code" to text')],
)
def test_change_that_a_view_prevents_is_refused_by_name(url, export, columns, need):
    export({"id": [1], "code": [7]})
    query(url, "CREATE VIEW codes AS SELECT code FROM places")
    with pytest.raises(ServiceError, match=f"{need}, which view codes uses"):
        export(columns)
    assert query(url, "SELECT id, code FROM places") == [(1, 7)]


def test_types_that_were_only_inferred_differently_do_not_trouble_a_view(url, export):
    export({"size": [1.5], "day": [date(2024, 1, 1)], "count": pa.array([1], pa.int32())})
    query(url, "CREATE VIEW mine AS SELECT * FROM places")
    export({"size": [2], "day": pa.array([None], pa.int32()), "count": [2**40]})
    assert query(url, "SELECT size, day, count FROM mine") == [(2.0, None, 2**40)]
    with pytest.raises(ServiceError, match='"size" to bigint'):
        export({"size": [2**53 + 1], "day": [date(2024, 1, 1)], "count": [1]})


@pytest.mark.parametrize(
    "theirs",
    [
        "CREATE TABLE places AS SELECT 7 AS id",
        "CREATE VIEW places AS SELECT 7 AS id",
        "CREATE TABLE places (LIKE ours INCLUDING ALL); INSERT INTO places (id) VALUES (7)",
    ],
)
def test_table_that_we_did_not_create_is_never_overwritten(url, export, theirs):
    export({"id": [1]}, layer="ours")
    query(url, theirs)
    with pytest.raises(ServiceError, match=r"public\.places exists .* not created by"):
        export({"id": [1]})
    assert query(url, "SELECT id FROM places") == [(7,)]


def test_export_never_cascades_into_a_users_table(url, export):
    export({"id": [1]})
    query(
        url,
        "ALTER TABLE places ADD UNIQUE (id);"
        "CREATE TABLE notes (id bigint REFERENCES places (id) ON DELETE CASCADE);"
        "INSERT INTO notes VALUES (1)",
    )
    with pytest.raises(ServiceError, match="foreign key notes_id_fkey of notes"):
        export({"id": [1, 2]})
    query(
        url,
        "ALTER TABLE notes DROP CONSTRAINT notes_id_fkey,"
        " ADD FOREIGN KEY (id) REFERENCES places (id) DEFERRABLE INITIALLY DEFERRED",
    )
    export({"id": [1, 2]})
    assert query(url, "SELECT id FROM notes JOIN places USING (id)") == [(1,)]


@pytest.mark.parametrize("shape", ["POINT (1 2)", "LINESTRING (1 2, 3 4)"])
@pytest.mark.parametrize(
    ("columns", "types"),
    [
        ({"use": [7], "name": ["a"]}, {"use": "bigint", "name": "text"}),
        ({"use": ["shop"]}, {"use": "text"}),
        ({}, {}),
    ],
    ids=["added", "retyped", "dropped"],
)
def test_columns_change_under_a_deferred_key(url, export, columns, types, shape):
    export({"id": [1], "use": [7]})
    query(
        url,
        "ALTER TABLE places ADD UNIQUE (id);"
        "CREATE TABLE notes (id bigint REFERENCES places (id) DEFERRABLE INITIALLY DEFERRED);"
        "INSERT INTO notes VALUES (1)",
    )
    export({"id": [1], **columns}, [shape])
    kept = ("id", "geom")
    assert {name: kind for name, kind in types_of(url).items() if name not in kept} == types
    assert query(url, "SELECT id FROM notes JOIN places USING (id)") == [(1,)]


def test_required_column_is_retyped_under_a_deferred_key_and_stays_required(url, export):
    export({"id": [1], "use": [7]})
    query(
        url,
        "ALTER TABLE places ADD UNIQUE (id), ALTER use SET NOT NULL;"
        "CREATE TABLE notes (id bigint REFERENCES places (id) DEFERRABLE INITIALLY DEFERRED)",
    )
    with pytest.raises(ServiceError, match=r'"use".*contains null'):
        export({"id": [1, 2], "use": ["shop", None]})
    export({"id": [1], "use": ["shop"]})
    assert query(url, "SELECT use FROM places") == [("shop",)]


def test_lost_index_is_made_again_under_a_deferred_key(url, export):
    export({"id": [1]})
    query(
        url,
        "ALTER TABLE places ADD UNIQUE (id); DROP INDEX places_geom_idx;"
        "CREATE TABLE notes (id bigint REFERENCES places (id) DEFERRABLE INITIALLY DEFERRED)",
    )
    export({"id": [2]})
    assert query(url, "SELECT count(*) FROM pg_indexes WHERE indexdef ~ 'places.*gist'") == [(1,)]


def test_url_can_choose_the_schema(url, export):
    query(url, "CREATE SCHEMA gis; CREATE TABLE public.places (id int)")
    export({"id": [1]}, to=url + "?options=-csearch_path%3Dgis")
    assert query(url, "SELECT id FROM gis.places") == [(1,)]


@pytest.mark.parametrize(
    ("path", "schema"), [("gis", "gis"), ("GIS,public", "gis"), ("%22$user%22,%22Gis%22", "Gis")]
)
def test_missing_schema_is_refused_by_name(url, export, path, schema):
    export({"id": [1]})
    address = f"{url}?options=-csearch_path%3D{path}"
    with pytest.raises(ServiceError, match=f'schema "{schema}"'):
        export({"id": [2]}, to=address)
    assert postgis_table(address).stamp() is None
    assert query(url, "SELECT id FROM public.places") == [(1,)]


@pytest.mark.parametrize("tables", ["ALL TABLES", "TABLE places"])
def test_table_under_a_publication_takes_each_version(url, export, tables):
    export({"id": [1]})
    query(url, f"CREATE PUBLICATION mirror FOR {tables}")
    export({"id": [2, 2]})
    export({"id": [3], "name": ["a"]})
    assert query(url, "SELECT id, name FROM places") == [(3, "a")]


def test_primary_key_stays_the_identity_of_replicated_rows(url, export):
    export({"id": [1]})
    query(url, "ALTER TABLE places ADD PRIMARY KEY (id); CREATE PUBLICATION mirror FOR ALL TABLES")
    export({"id": [2]})
    assert query(url, "SELECT relreplident FROM pg_class WHERE relname = 'places'") == [("d",)]


def test_table_of_900_columns_takes_each_version(url, export):
    for number in (1, 2):
        kinds = [number, 0.5, "ab", date(2024, 2, number), INSTANT, time(1, 2, 3, 4)]
        export({f"c{n}": [value] for n, value in enumerate(kinds * 150)})
        assert query(url, "SELECT * FROM places")[0][:-1] == tuple(kinds * 150)


@pytest.mark.parametrize(("count", "limit"), [(1100, "row is too big"), (1700, "1600 columns")])
def test_table_too_wide_for_postgres_is_refused_by_name(export, count, limit):
    with pytest.raises(ServiceError, match=f"places was not exported.*{limit}.*too wide"):
        export({f"c{n}": [0.5] for n in range(count)})


def test_reader_sees_one_whole_version_at_any_moment(url, export):
    export({"id": [0] * 500})
    summary, seen = "SELECT count(*), count(DISTINCT id) FROM places", set()
    with closing(psycopg2.connect(url)) as early, ThreadPoolExecutor(1) as pool:
        early.set_session(isolation_level="REPEATABLE READ")
        cursor = early.cursor()
        cursor.execute("SELECT 1")
        writing = pool.submit(lambda: [export({"id": [n] * 500}) for n in range(1, 6)])
        while not writing.done():
            seen.update(query(url, summary))
        writing.result()
        cursor.execute("SELECT count(*), max(id) FROM places")
        assert cursor.fetchone() == (500, 0)
    assert seen == {(500, 1)}


def test_two_first_exports_at_once_leave_one_copy(url, export):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda n: export({"id": [n] * 100}), range(2)))
    assert query(url, "SELECT count(*), count(DISTINCT id) FROM places") == [(100, 1)]


def test_wait_for_a_lock_is_bounded(url, export, monkeypatch):
    export({"id": [1]})
    monkeypatch.setattr(session, "LOCK_WAIT_S", 1)
    with closing(psycopg2.connect(url)) as editor:
        editor.cursor().execute("UPDATE places SET id = 5")
        with pytest.raises(ServiceError, match="kept the table locked for 1 s"):
            export({"id": [2]})
    assert query(url, "SELECT id FROM places") == [(1,)]


def test_connection_lost_mid_export_changes_nothing(url, export):
    export({"id": [1]})
    waiting = "FROM pg_locks WHERE NOT granted AND relation = %s::regclass"
    cut = f"SELECT pg_terminate_backend(pid) {waiting}"
    with closing(psycopg2.connect(url)) as reader, ThreadPoolExecutor(1) as pool:
        reader.cursor().execute("SELECT * FROM places")  # holds up the new column, after DELETE
        writing = pool.submit(export, {"id": [2], "new": [2]})
        wait_for(lambda: query(url, cut, ["places"]), "the export to wait")
        with pytest.raises(ServiceError, match=r"PostGIS at .* could not be used"):
            writing.result()
    assert query(url, "SELECT id FROM places") == [(1,)]


def test_unusable_database_is_explained_without_its_password(postgres, export):
    down = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{free_port()}/gis"
    for address, sentence in [(down, "could not be used"), (postgres.url(), "CREATE EXTENSION")]:
        with pytest.raises(ServiceError, match=sentence) as raised:
            export({"id": [1]}, to=address)
        assert PASSWORD not in str(raised.value)


def test_outage_is_reported_and_the_next_run_completes_the_export(postgres, url, tmp_path):
    site, name = Site(tmp_path / "site", postgis=url), url.rpartition("/")[2]
    site.deliver("stations", town.stations(), exports=["postgis"])
    query(postgres.url(), f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    assert "PostGIS at" in site.cli("run", status=2)
    assert site.states() == {"stations": "stale"}
    query(postgres.url(), f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    site.settle()
    assert site.states() == {"stations": "ok"}
    assert query(url, "SELECT count(*) FROM stations") == [(120,)]


def test_rollback_and_backfill_reach_postgis(url, tmp_path):
    site = Site(tmp_path / "site", postgis=url)
    site.deliver("stations", town.stations(), exports=["postgis"])
    site.configure(sizes={"measure": "stations", "exports": ["postgis"]})
    counts = "SELECT (SELECT count(*) FROM stations), (SELECT count(*) FROM sizes)"
    site.settle()
    site.deliver("stations", town.stations(125).assign(added=1))
    site.settle()
    assert query(url, counts) == [(125, 125)]
    site.cli("recall", "stations")
    site.settle()
    assert query(url, counts) == [(120, 120)]
    assert "added" not in types_of(url, "sizes")


def test_dropped_table_comes_back_with_the_layers_next_refresh(url, tmp_path):
    site = Site(tmp_path / "site", postgis=url)
    delivery = site.deliver("stations", town.stations(), exports=["postgis"])
    site.settle()
    query(url, "DROP TABLE stations")
    delivery.touch()
    site.settle()
    assert query(url, "SELECT count(*) FROM stations") == [(120,)]
