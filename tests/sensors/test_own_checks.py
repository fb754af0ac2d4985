"""A user's own blocking check holds the layers below it, by every route."""

import dagster as dg
import pytest

from spatial_assets.demo import town
from tests.support.daemon import Daemon

STATIONS = town.stations().to_crs(4326)
DEFINITIONS = """
from pathlib import Path

import dagster as dg
from spatial_assets import read_layer

HERE = Path(__file__).parent

@dg.asset_check(asset="stations", blocking=True)
def enough():
    least = int((HERE / "least.txt").read_text())
    severity = dg.AssetCheckSeverity.WARN if least > 1000 else dg.AssetCheckSeverity.ERROR
    return dg.AssetCheckResult(passed=len(read_layer("stations", HERE)) >= least, severity=severity)

defs = dg.Definitions(asset_checks=[enough])
"""


@pytest.fixture
def guarded(site):
    site.settings |= {"definitions": "mine.py", "poll_every": "0s"}
    site.deliver("stations", STATIONS)
    site.configure(sizes={"measure": "stations"})
    (site.root / "mine.py").write_text(DEFINITIONS)
    (site.root / "least.txt").write_text("100")
    site.cli("run")
    site.deliver("stations", STATIONS[:90])
    return site


def features(site):
    return [layer["features"] for layer in site.status()["layers"].values()]


def test_run_names_the_check_and_holds_what_lies_below_until_it_passes(guarded):
    site = guarded
    for _ in range(2):
        assert "Your blocking check stations:enough failed" in site.cli("run", status=1)
        assert features(site) == [90, 120]
    assert site.states() == {"stations": "check_failed", "sizes": "stale"}
    assert "stations:enough failed" in site.status()["layers"]["sizes"]["reason"]

    site.settings["definitions"] = None  # the ledger still knows
    site.deliver("stations", STATIONS[:91])
    assert "stations:enough" in site.cli("run", status=1)
    assert features(site) == [91, 120]

    site.settings["definitions"] = "mine.py"
    site.configure()
    (site.root / "least.txt").write_text("50")
    site.cli("run")
    assert (features(site), site.status()["incidents"]) == ([91, 91], [])


def test_neither_the_sensors_nor_a_selection_get_round_it(guarded):
    site, keys = guarded, [dg.AssetKey("stations"), dg.AssetKey("sizes")]
    with site.dagster() as instance:
        daemon = Daemon(site, instance)
        without_checks = daemon.job(keys).execute_in_process(
            instance=instance, raise_on_error=False
        )
        assert (without_checks.success, features(site)) == (False, [90, 120])
        assert daemon.come_to_rest() == [set()]  # the check alone, which fails
        assert [incident["kind"] for incident in site.status()["incidents"]] == ["check"]
        below = daemon.job(keys[1:]).execute_in_process(instance=instance, raise_on_error=False)
        assert (below.success, features(site)) == (False, [90, 120])
        site.deliver("stations", STATIONS[:110])
        assert daemon.come_to_rest() == [{"stations"}, {"sizes"}]
    assert (features(site), site.status()["incidents"]) == ([110, 110], [])


@pytest.mark.parametrize(("least", "status", "below"), [("5000", 0, 90), ("no number", 2, 120)])
@pytest.mark.slow_cases
def test_warning_holds_nothing_and_a_check_that_crashes_holds_all(guarded, least, status, below):
    (guarded.root / "least.txt").write_text(least)
    assert ("stations:enough: error" in guarded.cli("run", status=status)) == bool(status)
    assert features(guarded) == [90, below]


def test_check_that_raises_opens_an_incident_and_is_retried(guarded):
    site = guarded
    (site.root / "least.txt").write_text("no number")
    with site.dagster() as instance:
        daemon = Daemon(site, instance)
        daemon.tick("delivery")
        daemon.execute(daemon.tick("delivery"))
        retry = daemon.tick("drift")
        assert "stations:enough raised an error" in site.cli("status", status=1)
        assert [incident["kind"] for incident in site.status()["incidents"]] == ["check"]
        (site.root / "least.txt").write_text("50")
        daemon.execute(retry)
        assert daemon.come_to_rest() == [{"sizes"}]
    assert (features(site), site.status()["incidents"]) == ([90, 90], [])
