"""The real daemon, Postgres, S3, Redis and two Celery workers, set up by the files in deploy/."""

import io
import os
from contextlib import closing

import dagster as dg
import geopandas
import psycopg2
import pytest
import shapely

from spatial_assets.demo import town
from tests.support.deployment import deployment

CENTIMETRE = 1e-7  # in degrees


@pytest.fixture
def production(tmp_path, postgres, s3):
    with deployment(tmp_path, postgres, s3) as started:
        started.deliver(town.wards(), "wards.zip")
        started.deliver(town.stations().to_crs(4326), "stations.geojson")
        started.deliver(town.mislabelled(town.clinics(), really=4277), "clinics.fgb")
        started.start("daemon", "dagster-daemon run -w workspace.yaml")
        started.wait_until_settled()
        yield started


def assert_table_holds(production, table, key, truth):
    """Each feature once, where it truly is, and in the ward that it truly lies in."""
    expected = truth.sjoin(town.wards()).sort_values(key).to_crs(4326)
    rows = production.sql(f"SELECT {key}, ward, geom FROM {table} ORDER BY 1")
    assert [row[:2] for row in rows] == list(zip(expected[key], expected["ward"], strict=True))
    found = shapely.from_wkb([row[2] for row in rows])
    assert shapely.distance(found, expected.geometry.array).max() < CENTIMETRE


def block_recall_and_repair(production):
    operator = production.operator
    assert_table_holds(production, "stations_by_ward", "station", town.stations())
    production.sql("CREATE VIEW clinic_wards AS SELECT clinic, ward, geom FROM clinics_by_ward")
    first = operator.versions()

    # Blocked: Web Mercator labelled as degrees harms nobody.
    production.deliver(town.mislabelled(town.stations(125), really=3857), "stations-2.geojson")
    production.wait_until_settled(stations="rejected")
    assert operator.versions() == first
    assert production.sql("SELECT count(*) FROM stations") == [(120,)]
    assert production.s3.keys(production.bucket, "archive/quarantine/stations/")

    # Recalled: the clinics are in OSGB36, and have no earlier version to go back to.
    operator.cli("recall", "clinics")
    frozen = {"clinics": "recalled", "clinics_by_ward": "contaminated"}
    production.wait_until_settled(stations="rejected", **frozen)
    with pytest.raises(AssertionError):
        assert_table_holds(production, "clinic_wards", "clinic", town.clinics())

    # Repaired, and backfilled by the sensors.
    operator.cli("repair", "stations", "--crs", "EPSG:3857")
    operator.cli("repair", "clinics", "--crs", "EPSG:4277")
    production.wait_until_settled()
    assert_table_holds(production, "stations_by_ward", "station", town.stations(125))
    assert_table_holds(production, "clinic_wards", "clinic", town.clinics())
    assert operator.status()["incidents"] == []
    assert [name for name, now in operator.versions().items() if now == first[name]] == ["wards"]
    published = production.s3.get(production.bucket, "published/stations_by_ward.parquet")
    assert len(geopandas.read_parquet(io.BytesIO(published))) == 125

    runs = production.instance.get_runs()
    workers = {worker for run in runs for worker in production.workers_of(run.run_id).values()}
    assert workers == {"first", "second"}
    assert "s3cret" not in production.logs() + production.records()
    assert not [*production.folder.glob("*/project/.spatial-assets/**/[!.]*.*")]


def lose_a_worker_mid_step(production):
    """The other finishes its work, unprompted."""
    waiting = "SELECT 1 FROM pg_locks WHERE relation = 'stations'::regclass AND NOT granted"
    # The lock holds the step where a crash is worst: published, but not yet exported.
    with closing(psycopg2.connect(os.environ["POSTGIS_URL"])) as obstacle:
        obstacle.cursor().execute("LOCK stations IN SHARE MODE")
        production.deliver(town.stations(130).to_crs(4326), "stations-3.geojson")
        production.wait_for(lambda: production.sql(waiting), "the export to reach its table")
        (doomed,) = production.instance.get_runs(
            dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])
        )
        victim = production.workers_of(doomed.run_id)["layer_stations"]
        production.kill(victim)
    assert production.sql("SELECT count(*) FROM stations") == [(125,)]

    production.wait_until_settled()
    assert production.sql("SELECT count(*), count(DISTINCT station) FROM stations") == [(130, 130)]
    assert_table_holds(production, "stations_by_ward", "station", town.stations(130))
    assert production.operator.status()["incidents"] == []
    assert production.instance.get_run_by_id(doomed.run_id).is_failure
    rescue = production.instance.get_runs(limit=1)[0]
    assert set(production.workers_of(rescue.run_id).values()) == {"first", "second"} - {victim}
    assert not production.instance.event_log_storage.get_concurrency_run_ids()

    def coordinator_has_exited():
        events = production.instance.all_logs(doomed.run_id)
        return any("Process for run exited" in event.message for event in events)

    production.wait_for(coordinator_has_exited, "the dead run's coordinator to exit")


def test_two_workers_keep_postgis_right_through_incidents_and_the_loss_of_one(production):
    """One test, since setting this up takes as long as either part."""
    block_recall_and_repair(production)
    lose_a_worker_mid_step(production)
