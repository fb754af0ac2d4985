"""Examples that need Postgres or S3, on the tests' own servers."""

import geopandas
import pytest

from spatial_assets.demo import town
from tests.support.manual import assert_shows, commands, configure, example, run_command
from tests.support.object_store import object_store
from tests.support.postgres import query
from tests.support.site import Site


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with object_store(tmp_path_factory.mktemp("s3")) as server:
        server.client.create_bucket(Bucket="bucket")
        yield server


@pytest.fixture
def postgis(postgres, monkeypatch):
    url = postgres.new_database(postgis=True)
    for variable in ("POSTGIS_URL", "CADASTRE_URL"):
        monkeypatch.setenv(variable, url)
    return url


def test_exports_are_in_the_projects_crs_or_the_layers(site, postgis):
    query(postgis, "CREATE SCHEMA cadastre")
    town.deliver(town.wards(), site.root / "incoming" / "parcels.zip")
    town.deliver(town.stations().to_crs(4326), site.root / "incoming" / "stations.geojson")
    configure(site, example("exports.md", "export_schema"))
    site.settle()
    files = {"parcels.gpkg": 27700, "parcels.shp.zip": 27700, "stations.fgb": 3857}
    published = site.root / "published"
    assert {file: geopandas.read_file(published / file).crs.to_epsg() for file in files} == files
    assert "parcels.csv" in site.published()
    assert query(postgis, "SELECT DISTINCT ST_SRID(geom) FROM cadastre.parcels") == [(27700,)]


def test_comment_of_a_recalled_table_is_as_shown(tmp_path, postgis):
    site = Site(tmp_path, postgis=postgis)
    site.deliver("stations", town.stations(), exports=["postgis"])
    site.settle()
    site.cli("recall", "stations")
    ((comment,),) = query(postgis, "SELECT obj_description('stations'::regclass)")
    assert_shows(example("catalog.md", "DO NOT USE"), comment.splitlines()[0])


def test_table_is_a_source(site, postgis):
    query(
        postgis,
        "CREATE SCHEMA registry; CREATE TABLE registry.parcels AS "
        "SELECT n, ST_Point(452000 + n, 288000, 27700) AS geom FROM generate_series(1, 3) n",
    )
    configure(site, example("postgis.md", "CADASTRE_URL"))
    site.settle()
    assert site.read("parcels")["n"].tolist() == [1, 2, 3]


def test_glob_in_a_bucket_is_a_source(site, s3, tmp_path):
    file = town.deliver(town.wards(), tmp_path / "wards.zip")
    s3.put("bucket", "incoming/wards-2024-03-01.zip", file.read_bytes())
    configure(site, example("services.md", "s3://"))
    site.settle()
    assert site.read("wards")["ward"].tolist() == [*town.WARDS]


def test_project_moves_to_the_shared_state_shown(
    site, postgres, postgis, s3, busy_port, monkeypatch
):
    monkeypatch.setenv("LEDGER_URL", postgres.new_database())
    monkeypatch.setenv("BROKER_URL", f"redis://127.0.0.1:{busy_port}")  # `run` uses no broker
    source = town.deliver(town.stations(), site.root / "stations.gpkg")
    site.configure(stations={"source": str(source)})
    site.settle()
    (site.root / "production.yaml").write_text(
        example("deployment.md", "LEDGER_URL")
        + f"layers: {{stations: {{source: '{source}', exports: [postgis]}}}}"
    )

    move, run = commands(example("backup.md", "spatial-assets move"))
    run_command(site.root, move)
    assert any(site.versions()["stations"] in key for key in s3.keys("bucket", "archive/versions"))
    run_command(site.root, run)
    assert "published/stations.parquet" in s3.keys("bucket")
    assert query(postgis, "SELECT count(*) FROM stations") == [(120,)]
