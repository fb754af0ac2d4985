import re
import time
from pathlib import Path

import geopandas as gpd
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
import yaml

from spatial_assets import ConfigError, read_layer
from spatial_assets.demo import town
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.interpretation import horizontal
from spatial_assets.pipeline.refresh import refresh
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.resources.sql import query
from spatial_assets.resources.sql.engine import QueryError, running_engine
from spatial_assets.resources.sql.statement import Statement
from spatial_assets.resources.sql.units import MEASURES, distortion, function_measuring_degrees

MANUAL = (Path(__file__).parents[3] / "docs" / "sql.md").read_text()
STATIONS, WARDS, GRID = town.stations(), town.wards(), "EPSG:27700"
ENDLESS = "SELECT ST_Point(sum(value % 7), 0) AS g FROM generate_series(1, 1000000000000)"


def layer(sql, *inputs, **settings):
    return {"sql": sql, "inputs": [*inputs] or ["stations"], "crs": GRID, **settings}


def in_grid(site, name):
    return read_layer(name, site.config, crs=GRID)


@pytest.fixture
def run(tmp_path):
    """Runs a query on a frame, as table `t`, with no project around it."""

    def run(sql, frame=STATIONS):
        frame.to_parquet(tmp_path / "given.parquet")
        inputs = {"t": Extract(tmp_path / "given.parquet", GRID)}
        with query.run_query(sql, inputs, GRID, tmp_path, None)() as features:
            return pa.Table.from_batches(features.batches)

    return run


def test_examples_in_the_manual_agree_with_shapely(site):
    site.deliver("stations", STATIONS)
    site.deliver("wards", WARDS)
    site.configure(**yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]))
    site.settle()
    rings = STATIONS.set_geometry(STATIONS.buffer(400, 8))
    assert in_grid(site, "rings").geom_equals_exact(rings, 1e-6).all()
    assert in_grid(site, "served").geometry[0].symmetric_difference(rings.union_all()).area < 1e-3
    clips = rings.overlay(WARDS).sort_values(["station", "ward"])
    assert in_grid(site, "clipped").area.tolist() == pytest.approx(clips.area.tolist())
    counts = site.read("counts").set_index("ward")
    assert counts["stations"].to_dict() == STATIONS.sjoin(WARDS)["ward"].value_counts().to_dict()
    assert counts["km2"].sum() == pytest.approx(WARDS.area.sum() / 1e6)


def test_move_of_five_millimetres_is_exported_bit_for_bit(site):
    site.deliver("stations", STATIONS)
    moved = "SELECT ST_Translate(geometry, 0.005, 0) FROM stations"
    site.configure(moved=layer(moved, exports=["gpkg"], export_crs=GRID))
    site.settle()
    exported = gpd.read_file(site.root / "published" / "moved.gpkg")
    assert exported.geometry.x.tolist() == (STATIONS.geometry.x + 0.005).tolist()


def test_transform_uses_the_pinned_grids_and_its_crs_is_honoured(site, grid_server):
    wells = gpd.GeoDataFrame(geometry=shapely.points([[-80, 35], [-79, 36]]), crs=4267)
    site.deliver("wells", wells)
    site.settle()
    site.cli("grids")
    site.configure(back=layer("SELECT ST_Transform(geometry, 26717) FROM wells", "wells", crs=None))
    site.settle()
    gaps = site.read("back").get_coordinates() - site.read("wells").get_coordinates()
    assert np.abs(gaps.to_numpy()).max() < 1e-7


def test_only_an_edit_of_the_query_makes_it_stale_and_a_bad_file_stops_only_its_layer(site):
    site.deliver("stations", STATIONS)
    site.configure(few=layer("few.sql"), sizes={"measure": "stations"})
    assert "few.sql cannot be read" in site.settle(status=None)
    assert site.states()["sizes"] == "ok"
    file, sql = site.root / "few.sql", "SELECT *\nFROM stations LIMIT 3"
    file.write_text(sql, "utf-16")
    assert "few.sql is not UTF-8" in site.settle(status=None)
    file.write_text(sql)
    site.settle()
    file.write_text(f"{sql}; -- the first\n", "utf-8-sig", newline="\r\n")
    assert site.states()["few"] == "ok"
    file.write_text(sql.replace("3", "4"))
    assert site.states()["few"] == "stale"


def test_empty_input_gives_an_empty_layer_with_its_columns(site):
    site.deliver("stations", STATIONS[:0], allow_empty=True)
    sql = "SELECT docks, ST_Union_Agg(geometry) FROM stations GROUP BY docks"
    site.configure(none=layer(sql))
    site.settle()
    assert (len(site.read("none")), [*site.read("none")]) == (0, ["docks", "geometry"])


def test_degrees_are_refused_with_a_crs_that_fits(site):
    site.deliver("stations", STATIONS)
    site.settle()
    sql = "SELECT ST_Buffer(geometry, 100) FROM stations"
    (site.root / "rings.sql").write_text(sql)
    site.configure(rings=layer("rings.sql", crs=None))
    with pytest.raises(ConfigError, match=r"ST_Buffer would measure in degrees.*EPSG:32630"):
        refresh(site.project, "rings")
    site.configure(rings={"sql": sql})
    with pytest.raises(ConfigError, match=r"rings.*ST_Buffer would measure in degrees"):
        site.project  # noqa: B018


def test_degrees_are_followed_through_a_subquery(run):
    with pytest.raises(query.DegreesError, match="st_length"):
        run("WITH d AS (SELECT ST_Transform(geometry, 4326) g FROM t) SELECT g FROM d "
            "WHERE ST_Length(g) < 1")  # fmt: skip


@pytest.mark.parametrize(
    ("sql", "crs", "found"),
    [
        ('"st_area" /* of */ (geometry) > 1', 4326, "st_area"),
        ("ST_SIMPLIFY(geometry, 1) is null", 4267, "ST_SIMPLIFY"),
        ("ST_Area(ST_SetSRID(geometry, 27700)) > 1", 4326, "ST_Area"),
        ("ST_Area(ST_Transform(geometry, 27700, 'EPSG:4326')) > 1", 27700, "ST_Area"),
        ("ST_Area(ST_Transform(geometry, 4326, 27700)) > ST_Length(geometry)", 4326, "ST_Length"),
        ("ST_Area(ST_Buffer(ST_Transform(geometry, 4326, 27700), 5)) > 1", 4326, None),
        ("ST_Area(ST_ToGeography(geometry)) > 1", 4326, None),
        ("st_area > 1 and note = 'ST_Area(x)' -- ST_Buffer(", 4326, None),
        ("SELECT ST_Buffer(g, 1) FROM (SELECT ST_Transform(geometry, 27700) g FROM t)", 4326, None),
        ("ST_Area(geometry) > 1", 27700, None),
    ],
)
def test_text_is_refused_only_where_it_shows_degrees(sql, crs, found):
    assert function_measuring_degrees(sql, f"EPSG:{crs}") == found


def test_every_measure_is_the_engines_and_is_in_the_manual():
    with running_engine() as engine:
        engine.query("SET datafusion.catalog.information_schema = true")
        names = engine.query("SELECT routine_name FROM information_schema.routines")[0].to_pylist()
    likely = {n for n in names if re.match(r"st_\w*(distance|length|buffer|simplify|clearance)", n)}
    assert likely <= MEASURES.keys() <= {*names} & {*re.findall(r"st_\w+", MANUAL.lower())}


@pytest.mark.parametrize(
    "settings",
    [
        layer("SELECT ST_Buffer(geometry, 400) FROM stations", crs=3857),
        layer("SELECT ST_Area(ST_Transform(geometry, 3857)) a, geometry FROM stations"),
        layer(
            "SELECT a.geometry FROM stations a JOIN stations b "
            "ON ST_DWithin(a.geometry, b.geometry, 250)",
            crs=3857,
        ),
        layer(
            "WITH p AS (SELECT ST_Transform(geometry, 3857) g FROM stations) "
            "SELECT a.g FROM p a JOIN p b ON ST_Intersects(ST_Buffer(a.g, 250), b.g)"
        ),
        {"measure": "stations", "rules": {"a": {"sql": "ST_Area(geometry) < 9", "crs": 3857}}},
        {"measure": "stations", "rules": {"a": "ST_Area(ST_Transform(geometry, 27700, 3857)) < 9"}},
    ],
)
@pytest.mark.slow_cases
def test_size_in_web_mercator_is_refused_in_a_query_and_in_a_rule(site, settings):
    site.deliver("stations", STATIONS)
    site.configure(sized=settings)
    assert re.search(r"In EPSG:3857, .* such as `crs: EPSG:32630`", site.settle(status=2))
    assert site.versions()["sized"] is None


def test_drawing_in_web_mercator_only_warns_and_feet_are_noted(site):
    site.deliver("stations", STATIONS)
    sql = "SELECT ST_Simplify(geometry, 9), ST_Area(ST_Transform(geometry, '{}')) a FROM stations"
    feet = horizontal("+proj=utm +zone=30 +datum=WGS84 +units=ft").to_json()
    site.configure(rings=layer(sql.format(feet), crs=3857))
    site.settle()
    with site.project.ledger.read() as records:
        report = records.version("rings", site.versions()["rings"]).report
    assert "EPSG:3857, lengths here come to as much as 1.6" in report["warnings"][0]
    assert "the foot" in " ".join(report["notes"])
    assert distortion("st_area", "EPSG:6933", Extent(-170, -60, 170, 70)) is None


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("COPY t TO 'out.csv'", "one SELECT"),
        ("SELECT * INTO u FROM t", "one SELECT"),
        ("SELECT * FROM t; SET a = 1", "one SELECT"),
        ("-- nothing", "one SELECT"),
        ("SELECT * FROM wards", '"wards" is not among `inputs`'),
        ("SELECT * FROM t, 'a.parquet'", '"a.parquet" is not among'),
        ('SELECT * FROM t JOIN ("a.csv" JOIN t u ON true) ON true', '"a.csv" is not among'),
        ("SELECT * EXCEPT (a) FROM 'a.csv'", '"a.csv" is not among'),
        ("SELECT * FROM t WHERE a IN (SELECT a FROM 'a.csv')", '"a.csv" is not among'),
        ("SELECT a AS limit FROM 'a.csv'", '"a.csv" is not among'),
        ("FROM 'a.csv'", "one SELECT"),
        ("SELECT * FROM (FROM 'a.csv')", '"a.csv" is not among'),
        ("SELECT RS_FromPath('a.tif') FROM t", "rasters"),
        ("SELECT * FROM t ORDER BY Random()", "another result"),
        ("SELECT current_date AS day FROM t", "another result"),
        ("SELECT g FROM t UNION SELECT ST_Transform(g, 3857) FROM t", "different CRSs"),
    ],
)
def test_query_outside_the_lineage_is_refused_unread(sql, fault):
    with pytest.raises(QueryError, match=fault):
        Statement(sql).require_sound(["t"], GRID)


def test_from_that_names_no_table_is_not_taken_for_one():
    Statement(
        "WITH a (n) AS (SELECT 1), b AS (VALUES (1), (2)) SELECT extract(year FROM day), now, "
        "x IS DISTINCT FROM y, ';' FROM T, a JOIN b USING (n, m), unnest([1, 2]) ORDER BY x, y;"
    ).require_sound(["t"], GRID)


@pytest.mark.parametrize(
    ("sql", "fault"),
    [
        ("SELECT nope, geometry FROM t", 'no column "nope". t has: station, docks, geometry'),
        ("SELECT *, ST_Centroid(geometry) FROM t", "2 geometry columns"),
        ("SELECT a.docks, b.* FROM t a, t b", "more than one column named docks"),
        ("SELECT geometry, docks + 1 FROM t", "column 2 of the result has no name"),
        (
            "SELECT ST_Union_Agg(geometry) g FROM (SELECT * FROM t UNION ALL SELECT * FROM t)",
            "no steady order",
        ),
    ],
)
@pytest.mark.slow_cases
def test_mistake_is_told_in_plain_words(run, sql, fault):
    with pytest.raises(QueryError, match=fault):
        run(sql)


def test_names_work_in_any_case_and_order_by_is_kept(run):
    frame = STATIONS.rename(columns={"station": "STRAßE"}).assign(a=1, A=2)
    rows = run(
        'SELECT straße, DOCKS AS Bays, "A", a, geometry FROM T '
        "WHERE NOT ST_Intersects(GEOMETRY, ST_Point(0, 0)) ORDER BY bays DESC LIMIT 50",
        frame,
    )
    assert rows.column_names == ["STRAßE", "Bays", "A", "a", "geometry"]
    first = frame.sort_values(["docks", "STRAßE"], ascending=[False, True])[:50]
    assert rows["STRAßE"].to_pylist() == first["STRAßE"].tolist()
    assert (rows["A"][0].as_py(), rows["a"][0].as_py()) == (2, 1)


def test_groups_come_in_the_same_order_when_the_engine_spills(run, monkeypatch):
    random = np.random.default_rng(1)
    frame = gpd.GeoDataFrame(
        {"k": random.permutation(400_000) // 2, "v": random.random(400_000)},
        geometry=shapely.points(random.random((400_000, 2))),
    )
    sql = "SELECT k, sum(v) AS v, ST_Point(k, count(*)) AS g FROM t GROUP BY k"
    roomy = run(sql, frame)
    monkeypatch.setattr(query, "MEMORY_BYTES", 24 * 2**20)
    assert run(sql, frame).equals(roomy)


def test_lack_of_memory_is_a_failure_that_says_so(run, monkeypatch):
    monkeypatch.setattr(query, "MEMORY_BYTES", 1000)
    with pytest.raises(ServiceError, match="needs more memory"):
        run("SELECT a.* FROM t a JOIN t b USING (docks)")


def test_engine_ends_with_the_run_that_started_it(site):
    site.deliver("stations", STATIONS)
    site.settle()
    site.configure(slow=layer(ENDLESS))
    with site.start("run") as run:
        try:
            for _ in range(600):
                time.sleep(0.1)
                if any(site.root.rglob(query.ROWS)):
                    break
            family = psutil.Process(run.pid).children(recursive=True)
            (engine,) = [p for p in family if "query_worker" in " ".join(p.cmdline())]
            engine.parent().kill()
            assert has_ended(engine)
        finally:
            run.kill()


def has_ended(process):
    try:
        process.wait(3)
    except psutil.TimeoutExpired:
        if process.status() != psutil.STATUS_ZOMBIE:
            process.kill()
            return False
    return True


def test_file_that_is_no_input_is_refused_by_the_plan_whatever_the_text(run, tmp_path):
    pq.write_table(pa.table({"word": ["not an input"]}), other := tmp_path / "other.parquet")
    with pytest.raises(QueryError, match=r'other\.parquet" is not among `inputs`'):
        run(f"SELECT geometry, (SELECT count(*) FROM '{other}') AS n FROM t")
    with running_engine() as engine, pytest.raises(QueryError, match="is not among `inputs`"):
        engine.query(f"SELECT 1 FROM t WHERE EXISTS (FROM '{other}')", t=pa.table({"a": [1]}))


def test_collection_extract_keeps_only_the_areas_of_a_clip(run):
    mixed = "GEOMETRYCOLLECTION (LINESTRING (0 0, 5 5), MULTIPOLYGON (((0 0, 2 0, 2 2, 0 0))))"
    frame = gpd.GeoSeries.from_wkt([mixed, "POINT (1 1)", None], crs=GRID).to_frame("geometry")
    rows = run("SELECT ST_CollectionExtract(geometry, 3) AS geometry FROM t", frame)
    assert shapely.to_wkt(shapely.from_wkb(rows["geometry"].to_pylist())).tolist() == [
        "MULTIPOLYGON (((0 0, 2 0, 2 2, 0 0)))",
        "MULTIPOLYGON EMPTY",
        None,
    ]


def test_overflow_in_a_condition_is_an_error(site):
    site.deliver("stations", STATIONS.assign(big=4_000_000_000), where="big * big > 0")
    assert "whole numbers overflow" in site.settle(status=2)
