"""A silent run is ended only when nothing can still be working on it."""

import os
import subprocess
import sys
import time
from datetime import timedelta

import dagster as dg
import pytest
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)

from spatial_assets import build_definitions
from spatial_assets.demo import town
from spatial_assets.orchestration.instance import dagster_home
from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.selection import CAUSE_TAG
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.sensors import runs
from spatial_assets.sensors.graph import ProjectGraph

LINEAGE = Lineage({"wards": [], "stations": [], "report": ["wards"]}, own={"report"})


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        yield instance


@pytest.fixture
def ledger(tmp_path):
    return Ledger(f"sqlite:///{tmp_path}/ledger.db")


@pytest.fixture
def graph(site):
    site.configure(wards={"source": "wards.gpkg"}, stations={"source": "stations.gpkg"})
    return ProjectGraph(build_definitions(site.config).resolve_asset_graph(), ())


@pytest.fixture
def busy(instance, ledger, graph, monkeypatch):
    """What the sensors take to be busy, when any silence is too long."""
    monkeypatch.setattr(runs, "LEAST_STALL_S", 0)
    return lambda: runs.busy_assets(instance, ledger, graph, LINEAGE, timedelta(0))


def start(instance, asset, step=None, pid=None, **run):
    """Record a run as far as its start, or its step's start, as a killed process leaves it."""
    run = instance.add_run(dg.DagsterRun("job", asset_selection={dg.AssetKey(asset)}, **run))
    time.sleep(1)  # SQLite keeps a run's creation time in whole seconds
    for kind, key in [("PIPELINE_START", None), *[("STEP_START", step)] * bool(step)]:
        event = dg.DagsterEvent(kind, "job", step_key=key, pid=pid or os.getpid())
        instance.report_dagster_event(event, run.run_id)
    return run.run_id


def test_silent_step_lives_as_long_as_its_layers_lock(instance, ledger, busy):
    run_id = start(instance, "wards", "layer_wards")
    with ledger.lock("wards"):
        assert busy() == {"wards"}
    assert busy() == set()
    assert instance.get_run_by_id(run_id).is_failure


def test_run_that_waits_behind_a_users_long_step_is_left_alone(instance, busy):
    ahead = start(instance, "report", "report")
    start(instance, "stations")
    assert busy() == {"report", "stations"}
    instance.report_run_failed(instance.get_run_by_id(ahead))
    assert busy() == set()


def test_later_runs_do_not_keep_a_lost_one_alive(instance, ledger, busy):
    start(instance, "stations")
    time.sleep(1)
    start(instance, "wards", "layer_wards")
    with ledger.lock("wards"):
        assert busy() == {"wards"}


def test_run_killed_in_a_users_own_step_is_ended(instance, busy):
    place = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("here"), "repository")
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        origin = RemoteJobOrigin(place, "job")
        run_id = start(instance, "report", "report", process.pid, remote_job_origin=origin)
        assert busy() == {"report"}
        process.kill()
    assert busy() == set()
    assert instance.get_run_by_id(run_id).is_failure


def test_run_of_the_command_lives_as_long_as_its_lock(instance, ledger, busy):
    run_id = start(instance, "report", "report", tags={CAUSE_TAG: "run"})
    with ledger.lock_once(runs.lock_of(run_id)):
        assert busy() == {"report"}
    assert busy() == set()


@pytest.mark.parametrize("monitored", [False, True])
def test_run_that_never_starts_is_ended_here_only_if_dagster_will_not(ledger, graph, monitored):
    settings = {"run_monitoring": {"enabled": monitored, "start_timeout_seconds": 1}}
    with dg.instance_for_test(settings) as instance:
        run = instance.add_run(dg.DagsterRun("job", asset_selection={dg.AssetKey("wards")}))
        instance.report_dagster_event(dg.DagsterEvent("PIPELINE_STARTING", "job"), run.run_id)
        time.sleep(1.1)
        assert bool(runs.busy_assets(instance, ledger, graph, LINEAGE, timedelta(0))) == monitored


def test_instance_of_an_existing_project_gets_run_monitoring_and_keeps_its_settings(site):
    site.configure(wards={"source": "wards.gpkg"})
    file = site.root / ".spatial-assets" / "dagster" / "dagster.yaml"
    file.parent.mkdir(parents=True)
    file.write_text(
        "telemetry:\n  enabled: false\nnux:\n  enabled: false\nsensors: {num_workers: 3}"
    )
    with dg.DagsterInstance.from_config(str(dagster_home(site.project))) as instance:
        assert instance.run_monitoring_enabled
        assert instance.get_sensor_settings() == {"num_workers": 3}
        assert instance.run_coordinator.dequeue_interval_seconds == 1


def test_instance_keeps_a_run_coordinator_that_the_user_has_chosen(site):
    site.configure(wards={"source": "wards.gpkg"})
    file = site.root / ".spatial-assets" / "dagster" / "dagster.yaml"
    file.parent.mkdir(parents=True)
    chosen = "{module: dagster.core.run_coordinator, class: DefaultRunCoordinator}"
    file.write_text(f"run_coordinator: {chosen}")
    with dg.DagsterInstance.from_config(str(dagster_home(site.project))) as instance:
        assert not isinstance(instance.run_coordinator, dg.QueuedRunCoordinator)


def test_dagster_yaml_that_is_not_yaml_is_named(site):
    site.deliver("wards", town.wards())
    file = dagster_home(site.project) / "dagster.yaml"
    file.write_text(f"{file.read_text()}\nfoo: [")
    assert f"{file} cannot be used: while parsing" in site.cli("run", status=2)
