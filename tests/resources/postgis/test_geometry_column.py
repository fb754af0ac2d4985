import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest
import shapely
from pyproj import CRS

from spatial_assets.resources.errors import ServiceError
from tests.resources.postgis.tables import postgis_table, types_of
from tests.support.postgres import query
from tests.support.servers import program, wait_for

SQUARE = "POLYGON ((0 0, 1 0, 1 1, 0 1, 0 0))"
SQUARES = "MULTIPOLYGON (((0 0, 1 0, 1 1, 0 1, 0 0)), ((2 2, 3 2, 3 3, 2 2)))"
SURVEYED = "POINT (530034.1234567891 180381.30000000005)"
SITE_GRID = "+proj=tmerc +lat_0=51 +lon_0=7.1 +x_0=1000 +ellps=bessel +towgs84={},73,418"
AS_THE_EARLIER_RELEASE_MADE_IT = """
CREATE TABLE "public"."places" ("id" bigint, "geom" geometry(Geometry,4326),
  CONSTRAINT "spatial_assets_srid" CHECK (ST_SRID("geom") = 4326));
INSERT INTO places VALUES (0, 'SRID=4326;POINT (1 2)');
CREATE INDEX ON "public"."places" USING gist ("geom");
COMMENT ON CONSTRAINT "spatial_assets_srid" ON "public"."places"
  IS '{"table": ["public", "places"], "version": "v0", "columns": ["id", "geom"]}';
CREATE VIEW mine AS SELECT * FROM places;
"""


def listed(url, table="places"):
    return query(url, "SELECT type, srid FROM geometry_columns WHERE f_table_name = %s", [table])


def identity_of(url, view):
    return query(url, "SELECT %s::regclass::oid", [view])


@pytest.mark.parametrize(
    ("crs", "srid"),
    [
        ("EPSG:27700", 27700),
        (CRS("EPSG:25832").to_wkt("WKT1_ESRI"), 25832),
        ("ESRI:102003", 102003),
        ("EPSG:7405", 7405),
        ("OGC:CRS84", 4326),
    ],
    ids=["code", "definition", "esri", "compound", "alias"],
)
def test_coordinates_arrive_bit_for_bit_under_their_code(url, export, crs, srid):
    export({"id": [1]}, [SURVEYED], crs=crs)
    [(wkb,)] = query(url, "SELECT ST_AsBinary(geom, 'NDR') FROM places")
    assert bytes(wkb) == shapely.from_wkt(SURVEYED).wkb
    assert types_of(url)["geom"] == f"geometry(Point,{srid})"


def test_crs_that_the_database_lacks_is_added_once(url, export):
    grid, shifted = SITE_GRID.format(598), SITE_GRID.format(600)
    for layer, crs in {"a": grid, "b": CRS(grid).to_wkt(), "c": shifted, "d": grid}.items():
        export({"id": [1]}, ["POINT (1000 0)"], layer, crs=crs)
    assert [listed(url, layer)[0][1] for layer in "abcd"] == [900914, 900914, 900915, 900914]
    [(longitude,)] = query(url, "SELECT ST_X(ST_Transform(geom, 4326)) FROM a")
    assert longitude == pytest.approx(7.1, abs=0.01)


def test_code_that_the_database_lacks_is_added_with_its_authority(url, export):
    query(url, "DELETE FROM spatial_ref_sys WHERE srid = 8857")
    export({"id": [1]}, crs="EPSG:8857")
    code = "SELECT auth_name, auth_srid FROM spatial_ref_sys, places WHERE srid = ST_SRID(geom)"
    assert query(url, code) == [("EPSG", 8857)]


def test_role_that_may_not_add_a_crs_is_told_what_to_grant(export, new_role):
    with pytest.raises(ServiceError, match="INSERT on spatial_ref_sys"):
        export({"id": [1]}, to=new_role()[1], crs=SITE_GRID.format(598))


def test_singles_are_promoted_only_where_they_mix_with_multis(url, export):
    export({"id": [1]}, [SQUARE])
    assert listed(url) == [("POLYGON", 4326)]
    export({"id": [1, 2, 3, 4]}, [SQUARE, SQUARES, "POLYGON EMPTY", None])
    assert query(url, "SELECT ST_NumGeometries(geom) FROM places") == [(1,), (2,), (0,), (None,)]
    assert listed(url) == [("MULTIPOLYGON", 4326)]
    export({"id": [1]}, [SQUARE])
    assert listed(url) == [("POLYGON", 4326)]


def test_rows_of_differing_dimensions_still_list_their_type_and_srid(url, export):
    points = ["POINT (1 2)", "POINT Z (1 2 3)", "POINT M (1 2 4)"]
    export({"id": [1, 2, 3]}, points)
    assert listed(url) == [("POINT", 4326)]
    query(url, "CREATE VIEW mine AS SELECT * FROM places")
    before = identity_of(url, "mine")
    export({"id": [1, 2, 3, 4]}, [*points, "MULTIPOINT (1 2)"], crs="EPSG:27700")
    assert listed(url) == [("MULTIPOINT", 27700)]
    assert identity_of(url, "mine") == before


def test_table_of_the_earlier_release_is_typed_under_its_view(url, export):
    query(url, AS_THE_EARLIER_RELEASE_MADE_IT)
    assert postgis_table(url).stamp() == "v0"
    export({"id": [1]}, [SQUARE])
    assert listed(url) == listed(url, "mine") == [("POLYGON", 4326)]
    export({"id": [2]}, [SQUARES], crs="EPSG:27700")
    assert listed(url) == listed(url, "mine") == [("MULTIPOLYGON", 27700)]
    assert query(url, "SELECT id FROM mine") == [(2,)]
    assert postgis_table(url).stamp() == "v2"


def test_views_stay_untouched_while_the_column_takes_the_rows(url, export):
    export({"id": [1]}, [SQUARES])
    query(url, "CREATE VIEW mine AS SELECT * FROM places")
    before = identity_of(url, "mine")
    for shape in (SQUARES, None, SQUARE):
        export({"id": [2]}, [shape])
    assert query(url, "SELECT GeometryType(geom) FROM mine") == [("MULTIPOLYGON",)]
    assert identity_of(url, "mine") == before


BUILT_ON_IT = """
CREATE SCHEMA "Their maps"; GRANT ALL ON SCHEMA "Their maps" TO {owner}, {reader};
CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER moved BEFORE UPDATE OF geom ON places FOR EACH ROW EXECUTE FUNCTION noop();
ALTER TABLE places DISABLE TRIGGER moved; COMMENT ON TRIGGER moved ON places IS 'Off';
CREATE INDEX centres ON places USING gist (ST_Centroid(geom)); GRANT SELECT ON places TO {owner};
CREATE VIEW "Their maps"."100%s ""a"" {{0}}" (key, shape) WITH (security_barrier) AS
  SELECT id, geom FROM places WHERE id::text NOT LIKE '9%' WITH LOCAL CHECK OPTION;
CREATE VIEW top AS SELECT 1::bigint AS key;
CREATE MATERIALIZED VIEW cached WITH (fillfactor = 70, toast.autovacuum_enabled = false) AS
  SELECT key, shape, current_user AS who FROM "Their maps"."100%s ""a"" {{0}}";
CREATE OR REPLACE VIEW top AS SELECT key FROM cached;
CREATE MATERIALIZED VIEW unfilled AS SELECT geom FROM places WITH NO DATA;
CREATE UNIQUE INDEX keys ON cached (key); COMMENT ON INDEX keys IS 'Unique';
ALTER TABLE cached CLUSTER ON keys; ALTER TABLE cached OWNER TO {owner};
ALTER VIEW "Their maps"."100%s ""a"" {{0}}" OWNER TO {owner};
COMMENT ON VIEW top IS 'It''s 100%; DROP TABLE places'; COMMENT ON COLUMN top.key IS 'Key';
ALTER VIEW top ALTER key SET DEFAULT 7;
CREATE TRIGGER edit INSTEAD OF UPDATE ON top FOR EACH ROW EXECUTE FUNCTION noop();
CREATE RULE add AS ON INSERT TO top DO INSTEAD INSERT INTO places (id) VALUES (NEW.key);
CREATE RULE up AS ON DELETE TO "Their maps"."100%s ""a"" {{0}}" DO INSTEAD SELECT key FROM top;
COMMENT ON RULE add ON top IS 'Adds';
GRANT SELECT ON top TO {reader} WITH GRANT OPTION; GRANT UPDATE (key) ON top TO PUBLIC;
SET ROLE {reader}; GRANT SELECT ON top TO pg_monitor; RESET ROLE;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {reader};
"""


def schema_dump(url):
    """Postgres's own account of everything in the database."""
    binaries = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    dump = subprocess.check_output([program("pg_dump", *binaries), "-s", url], text=True)
    return sorted(line for line in dump.splitlines() if not line.startswith(("\\", "--")))


def test_everything_about_the_views_survives_a_change_of_type_and_crs(url, export, new_role):
    (owner, _), (reader, _) = new_role(), new_role()
    export({"id": [1]}, [SQUARE])
    query(url, BUILT_ON_IT.format(owner=owner, reader=reader))
    before = schema_dump(url)
    export({"id": [2]}, [SQUARES], crs="EPSG:27700")
    assert query(url, "SELECT key, ST_SRID(shape), who FROM cached") == [(2, 27700, owner)]
    assert query(url, "SELECT matviewname FROM pg_matviews WHERE NOT ispopulated") == [
        ("unfilled",)
    ]
    export({"id": [3]}, ["POINT (1 2)"])
    export({"id": [1]}, [SQUARE])
    assert [line.replace("v4", "v1") for line in schema_dump(url)] == before


def test_owner_of_the_views_needs_no_superuser_to_keep_them(url, export, new_role):
    role, address = new_role()
    export({"id": [1]}, [SQUARE], to=address)
    query(address, "CREATE VIEW mine AS SELECT * FROM places; GRANT SELECT ON mine TO pg_monitor")
    export({"id": [2]}, [SQUARES], to=address)
    rights = "SELECT relowner::regrole::text, has_table_privilege('pg_monitor', oid, 'SELECT')"
    assert query(url, f"{rights} FROM pg_class WHERE relname = 'mine'") == [(role, True)]


def test_two_tables_under_one_view_change_at_once(url, export):
    export({"id": [1]})
    export({"id": [1]}, layer="roads")
    query(url, "CREATE VIEW mine AS SELECT p.geom, r.geom AS road FROM places p, roads r")
    with ThreadPoolExecutor(1) as pool:
        others = []

        def export_meanwhile():
            others.append(pool.submit(export, {"id": [2]}, layer="roads", crs="EPSG:27700"))
            wait_for(lambda: query(url, "SELECT 1 FROM pg_locks WHERE NOT granted"), "it to wait")

        export({"id": [2]}, crs="EPSG:27700", lock=export_meanwhile)
        others[0].result()
    assert listed(url, "mine") == [("POINT", 27700)] * 2


OBSTACLES = {
    "view public.mine belongs to postgres": "ALTER VIEW mine OWNER TO postgres",
    r"function first\(\) depends on": (
        "CREATE FUNCTION first() RETURNS mine LANGUAGE sql AS 'SELECT * FROM mine'"
    ),
    'generated column "area"': (
        "ALTER TABLE places ADD area float GENERATED ALWAYS AS (ST_Area(geom)) STORED"
    ),
    "policy near": "CREATE POLICY near ON places USING (ST_Area(geom) < 9)",
    "would lose statistics object pairs": (
        "CREATE MATERIALIZED VIEW cached AS SELECT id, id AS twin FROM mine;"
        "CREATE STATISTICS pairs ON id, twin FROM cached"
    ),
    "would lose .* settings on column id": (
        "CREATE MATERIALIZED VIEW cached AS SELECT id FROM mine;"
        "ALTER TABLE cached ALTER id SET STATISTICS 500"
    ),
    'in view public.cached: .*index "keys"': (
        "CREATE MATERIALIZED VIEW cached AS SELECT id FROM mine;"
        "CREATE UNIQUE INDEX keys ON cached (id)"
    ),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_obstacle_stops_only_a_change_that_the_rows_need(url, export, new_role, obstacle):
    _, address = new_role()
    query(address, AS_THE_EARLIER_RELEASE_MADE_IT)
    query(url if "postgres" in obstacle else address, OBSTACLES[obstacle])
    before = identity_of(url, "mine")
    written = export({"id": [1, 1]}, [SQUARE, SQUARE], to=address)
    assert "stays geometry(Geometry,4326)" in written.adjustments.notes[0]
    with pytest.raises(ServiceError, match=f"still holds version v1.*27700.*{obstacle}.*run again"):
        export({"id": [2, 2]}, [SQUARE, SQUARE], to=address, crs="EPSG:27700")
    assert query(url, "SELECT id, ST_SRID(geom) FROM mine") == [(1, 4326)] * 2
    assert identity_of(url, "mine") == before


def test_reader_postpones_a_tightening_but_not_the_export(url, export):
    query(url, AS_THE_EARLIER_RELEASE_MADE_IT)
    with closing(psycopg2.connect(url)) as reader:
        reader.cursor().execute("SELECT * FROM mine")
        export({"id": [1]})
    assert query(url, "SELECT id FROM mine") == [(1,)]
    assert listed(url) == [("GEOMETRY", 4326)]
    export({"id": [2]})
    assert listed(url) == [("POINT", 4326)]


def test_trigger_that_changes_the_geometry_keeps_its_generic_column(url, export):
    query(
        url,
        f"{AS_THE_EARLIER_RELEASE_MADE_IT} CREATE FUNCTION grow() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN NEW.geom = ST_Buffer(NEW.geom, 1); RETURN NEW; END';"
        "CREATE TRIGGER grow BEFORE INSERT ON places FOR EACH ROW EXECUTE FUNCTION grow()",
    )
    export({"id": [1]})
    assert query(url, "SELECT id, GeometryType(geom) FROM mine") == [(1, "POLYGON")]


def test_column_changes_under_a_deferred_key_and_a_refreshing_trigger(url, export):
    export({"id": [1]}, [SQUARE])
    query(
        url,
        "ALTER TABLE places ADD UNIQUE (id), ALTER geom SET NOT NULL;"
        "CREATE TABLE notes (id bigint REFERENCES places (id) DEFERRABLE INITIALLY DEFERRED);"
        "INSERT INTO notes VALUES (1);"
        "CREATE MATERIALIZED VIEW cached AS TABLE places; CREATE UNIQUE INDEX ON cached (id);"
        "CREATE FUNCTION renew() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN REFRESH MATERIALIZED VIEW CONCURRENTLY cached; RETURN NULL; END';"
        "CREATE TRIGGER renew AFTER INSERT OR DELETE ON places EXECUTE FUNCTION renew()",
    )
    export({"id": [1]}, [SQUARES], crs="EPSG:27700")
    joined = "SELECT ST_NumGeometries(geom), ST_SRID(geom) FROM notes JOIN cached USING (id)"
    assert query(url, joined) == [(2, 27700)]
