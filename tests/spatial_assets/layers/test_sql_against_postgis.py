"""An ordinary query gives what PostGIS gives, or is refused by the name of what would go wrong."""

import random
from datetime import date, timedelta
from decimal import Decimal

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import pytest
import shapely

from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.resources.sql.engine import QueryError
from spatial_assets.resources.sql.query import run_query
from spatial_assets.resources.sql.statement import Statement
from tests.support.postgres import query

GRID, ROWS = "EPSG:27700", 40
VALUES = [
    "k / 2", "k % 2", "v / 2", "1e-3 * k", "power(k, 2)", "ceil(v)", "round(id / 7.0)",
    "greatest(k, v)", "coalesce(k, v)", "nullif(k, 0)", "k NOT IN (1, NULL)", "b OR k > 0",
    "k IS DISTINCT FROM 1", "s || k", "concat_ws('-', s, k)", "upper(s)", "substr(s, 0, 2)",
    "split_part(s, ' ', 2)", "s LIKE '_b%'", "s ~* '^a'", "regexp_replace(s, '[a-z]', '#', 'g')",
    "d + k", "d - DATE '2024-01-01'", "CAST(d + INTERVAL '1 month' AS DATE)",
    "extract(week FROM d)",
    "CASE WHEN k <> 0 THEN id / k END", "row_number() OVER (ORDER BY id) - 1",
    "rank() OVER (ORDER BY k DESC)", "lead(k, 2, 0) OVER (ORDER BY id)", "sum(k) OVER (ORDER BY k)",
    "avg(v) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW)",
    "(SELECT count(*) + 1 FROM t u WHERE u.k = t.k)", "v - (SELECT avg(v) FROM t)",
    "ST_Area(ST_Buffer(geometry, 2))", "ST_Perimeter(geometry)", "ST_X(ST_Centroid(geometry))",
    "ST_Distance(geometry, (SELECT geometry FROM t WHERE id = 3))",
    "ST_Area(ST_CollectionExtract(geometry, 3))",
]  # fmt: skip
QUERIES = [
    "SELECT b, sum(k * id) * 2 AS a, sum(DISTINCT k) AS c, count(s) AS n, stddev(v) AS e, "
    "sum(k) FILTER (WHERE v > 0) AS f FROM t GROUP BY ROLLUP (b)",
    "SELECT k * 2 + 1 AS a, count(*) AS n FROM t GROUP BY k * 2 HAVING count(*) > 3",
    "SELECT k FROM t EXCEPT SELECT k FROM t WHERE b INTERSECT SELECT k FROM t WHERE v > 0",
    "SELECT DISTINCT ON (k) k, id FROM t WHERE id NOT IN (SELECT id FROM t WHERE b) ORDER BY k, id",
    "SELECT coalesce(a.k, u.id) AS k, a.id FROM t a FULL JOIN t u ON a.k = u.id - 1",
    "SELECT a.id, count(u.id) AS n FROM t a LEFT JOIN t u "
    "ON ST_DWithin(a.geometry, u.geometry, a.id * 2) AND u.b GROUP BY a.id",
]
REFUSED = {
    "SELECT k FROM t EXCEPT ALL SELECT k FROM t WHERE b": "EXCEPT ALL",
    "SELECT k FROM t INTERSECT ALL SELECT k FROM t WHERE b": "INTERSECT ALL",
    "SELECT k FROM t TABLESAMPLE SYSTEM (10)": "TABLESAMPLE",
    "SELECT k ^ 2 AS a FROM t": "power",
    "SELECT CAST(s AS VARCHAR(2)) AS a FROM t": "VARCHAR",
    "SELECT to_char(d, 'YYYY-MM') AS a FROM t": "to_char",
    "SELECT k FROM t FULL OUTER JOIN (SELECT id AS k FROM t) u USING (k)": "USING",
    "SELECT k FROM t NATURAL RIGHT JOIN (SELECT id AS k FROM t) u": "NATURAL RIGHT",
    "SELECT id FROM t WHERE (k, id) < (1, 3)": "compares rows",
    "SELECT id FROM t WHERE b OR id NOT IN (SELECT k FROM t)": "NOT EXISTS",
    "SELECT id, (SELECT k FROM t) AS a FROM t": "gives several rows",
    "SELECT d + INTERVAL '36 hours' AS a FROM t": "would lose the hours",
    "SELECT id * 4000000000 * 4000000000 AS a FROM t": "^whole numbers overflow in a . b",
    "SELECT k * CAST(2000000000 AS INT) AS a FROM t": "overflow",
    "SELECT sum(id + 4611686018427387000) AS a FROM t": "overflow in a sum",
}


def arithmetic(chance, depth=3):
    """A random expression in whole numbers, which divides by no zero and cannot overflow."""
    if not depth:
        return chance.choice(["k", "t.id", "3", "-k", "abs(k - 1)", "id::bigint", "length(s)"])
    one, other = arithmetic(chance, depth - 1), arithmetic(chance, chance.randrange(depth))
    forms = ["{} + {}", "{} - {}", "{} * {}", "({}) * ({})", "{} / 2 - {}", "{} % 5 * {}"]
    return chance.choice([*forms, "CASE WHEN b THEN {} ELSE {} END"]).format(one, other)


@pytest.fixture(scope="module")
def table():
    chance = random.Random(0)

    def column(make, type_):
        return pa.array([None if chance.random() < 0.15 else make() for _ in range(ROWS)], type_)

    columns = {
        "id": pa.array(range(ROWS)),
        "k": column(lambda: chance.randint(-3, 3), pa.int32()),
        "v": column(lambda: chance.randint(-80, 80) / 4, pa.float64()),
        "s": column(lambda: chance.choice(["Ab c", "abc", " x ", "", "10"]), pa.string()),
        "d": column(lambda: date(2023, 12, 20) + timedelta(chance.randrange(90)), pa.date32()),
        "b": column(lambda: chance.random() < 0.5, pa.bool_()),
    }
    places = shapely.points([(chance.uniform(0, 99), chance.uniform(0, 99)) for _ in range(ROWS)])
    return pa.table(columns), shapely.buffer(places, 9, quad_segs=2)


@pytest.fixture(scope="module")
def postgis(postgres, table):
    url = postgres.new_database(postgis=True)
    query(
        url,
        "CREATE TABLE t (id bigint, k int, v float8, s text, d date, b bool, geometry geometry)",
    )
    for row, shape in zip(table[0].to_pylist(), table[1], strict=True):
        query(
            url, "INSERT INTO t VALUES (%s, %s, %s, %s, %s, %s, %s)", [*row.values(), shape.wkb_hex]
        )
    return lambda sql: query(url, sql)


@pytest.fixture
def ours(table, tmp_path):
    attributes = table[0].to_pandas(types_mapper=pd.ArrowDtype)
    gpd.GeoDataFrame(attributes, geometry=table[1], crs=GRID).to_parquet(tmp_path / "given.parquet")

    def run(sql):
        sql = f"SELECT *, ST_Point(0, 0) AS place FROM ({sql}) result"
        Statement(sql).require_sound(["t"], GRID)
        inputs = {"t": Extract(tmp_path / "given.parquet", GRID)}
        with run_query(sql, inputs, GRID, tmp_path, None)() as features:
            return [[*row.values()][:-1] for batch in features.batches for row in batch.to_pylist()]

    return run


def comparable(rows):
    def text(value):
        is_number = type(value) in (int, float, Decimal)
        return f"{round(float(value), 6) + 0:.6f}" if is_number else repr(value)

    return sorted([*map(text, row)] for row in rows)


def selecting(expressions):
    return f"SELECT id, {', '.join(f'{e} AS c{n}' for n, e in enumerate(expressions))} FROM t"


@pytest.mark.parametrize(
    "sql",
    [
        selecting(VALUES),
        *(selecting(arithmetic(random.Random(f"{seed} {n}")) for n in range(40)) for seed in "ab"),
        *QUERIES,
    ],
    ids=lambda sql: sql[:50],
)
@pytest.mark.slow_cases
def test_query_gives_the_rows_that_postgis_gives(ours, postgis, sql):
    assert comparable(ours(sql)) == comparable(postgis(sql))


@pytest.mark.parametrize("sql", REFUSED)
def test_query_that_the_engine_would_get_wrong_is_refused_by_name(ours, sql):
    with pytest.raises(QueryError, match=REFUSED[sql]):
        ours(sql)
