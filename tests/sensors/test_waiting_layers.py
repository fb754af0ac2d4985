"""What the UI is told of layers that wait for a person, and which runs they get."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
import time_machine

from spatial_assets.demo import town
from spatial_assets.pipeline.decisions import recalling
from tests.support.daemon import Daemon

STATIONS = town.stations()


@pytest.fixture
def daemon(site):
    rules = {"has_docks": "docks > 0"}
    site.deliver("stations", STATIONS, rules=rules, expected_every="2d")
    site.configure(sizes={"measure": "stations"})
    site.cli("run")
    with site.dagster() as instance:
        yield Daemon(site, instance)


def status_of(daemon, layer):
    checks = [c for c in daemon.checks if (c.asset_key.path, c.check_name) == ([layer], "status")]
    return checks[-1]


def test_recall_with_nothing_to_go_back_to_launches_no_run_and_says_what_to_do(site, daemon):
    site.cli("recall", "stations")
    assert daemon.is_idle()
    for layer in ("stations", "sizes"):
        told = status_of(daemon, layer).description
        assert "Ask the publisher for a new delivery" in told
        assert "(/guess/accept_layer/playground/setup?config=" in told


def test_run_that_only_tidies_up_after_a_recall_does_not_fail(site, daemon):
    with site.project.ledger.lock("stations"):  # so that the recall cannot finish its own work
        recalling.recall(site.project, "stations", who="a test")
    (request,) = daemon.tick("drift")
    job = daemon.job(request.asset_selection, request.asset_check_keys)
    result = job.execute_in_process(instance=daemon.instance, tags=request.tags)
    assert (result.success, result.get_asset_materialization_events()) == (True, [])
    assert daemon.is_idle()

    by_hand = job.execute_in_process(instance=daemon.instance, raise_on_error=False)
    assert not by_hand.success


def test_rollbacks_run_leaves_the_warning_on_the_frozen_layers_until_it_has_ended(site, daemon):
    site.deliver("stations", town.stations(130))
    site.settle()
    site.cli("recall", "stations")
    (request,) = daemon.tick("drift")
    assert "status" not in {check.name for check in request.asset_check_keys}
    assert "do not use it" in status_of(daemon, "sizes").description

    daemon.execute([request])
    daemon.tick("drift")
    assert status_of(daemon, "sizes").passed


def test_rule_that_turns_green_says_that_a_rejected_delivery_still_waits(site, daemon):
    site.deliver("stations", STATIONS.assign(docks=STATIONS["docks"] - 10))
    assert site.step("stations") == "rejected"
    job = daemon.job(checks=[dg.AssetCheckKey(dg.AssetKey("stations"), "has_docks")])
    (rule,) = job.execute_in_process(instance=daemon.instance).get_asset_check_evaluations()
    assert rule.passed
    assert "A later version was rejected" in rule.description


def test_overdue_layer_warns_and_says_what_to_do(daemon):
    with time_machine.travel(datetime.now(UTC) + timedelta(days=3)):
        daemon.tick("drift")
    status = status_of(daemon, "stations")
    assert (status.passed, status.severity) == (False, dg.AssetCheckSeverity.WARN)
    assert "ask the publisher" in status.description


def test_frozen_layer_whose_query_fails_reports_that_error_and_no_other(site):
    site.configure(busy={"sql": "SELECT docks, geometry FROM stations", "inputs": ["stations"]})
    site.deliver("stations", town.stations())
    site.settle()
    older = site.versions()["stations"]
    site.deliver("stations", town.stations(125).drop(columns="docks"))
    site.settle(status=1)
    site.cli("accept", "stations")
    site.settle(status=2)

    site.cli("recall", "stations", "--version", older)
    said = site.cli("run", status=2)
    assert said.count("busy: error.") == 1
    assert "What is frozen waits on another incident." in said
