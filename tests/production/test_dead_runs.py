"""A silent run is ended only when nothing can still be working on it."""

import os
import time
from datetime import timedelta

import dagster as dg
import pytest

from resources.ledger.ledger import Ledger
from sensors import runs
from sensors.lineage import Lineage

LINEAGE = Lineage({"wards": [], "stations": [], "report": ["wards"]}, foreign={"report"})


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        yield instance


@pytest.fixture
def ledger(tmp_path):
    return Ledger(f"sqlite:///{tmp_path}/ledger.db")


@pytest.fixture
def busy(instance, ledger, monkeypatch):
    """What the sensors take to be busy, when any silence is too long."""
    monkeypatch.setattr(runs, "LEAST_STALL_S", 0)
    return lambda: runs.busy_assets(instance, ledger, LINEAGE, timedelta(0))


def start(instance, asset, step=None):
    """Record a run as far as its start, or its step's start, as a killed process leaves it."""
    run = instance.add_run(dg.DagsterRun("job", asset_selection={dg.AssetKey(asset)}))
    time.sleep(1)  # SQLite keeps a run's creation time in whole seconds
    for kind, key in [("PIPELINE_START", None), *[("STEP_START", step)] * bool(step)]:
        event = dg.DagsterEvent(kind, "job", step_key=key, pid=os.getpid())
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
