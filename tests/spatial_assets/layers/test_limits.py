"""A query, function or rule that never ends, or never stops growing, is stopped and named."""

import signal

import psutil
import pytest

from spatial_assets.demo import town
from spatial_assets.resources import limits
from spatial_assets.resources.processes import workers
from tests.support.postgres import query
from tests.support.servers import wait_for

ENDLESS = """
import os, subprocess, sys, time
from pathlib import Path

def hang(*layers):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    Path(__file__).with_name("pids").write_text(f"{os.getpid()} {child.pid}")
    child.wait()
"""
FIVEFOLD = (
    "SELECT a.geometry FROM stations a, stations b, stations c, stations d, stations e, stations f "
    "WHERE a.docks + b.docks + c.docks + d.docks + e.docks + f.docks < 0"
)
SLOW_CONDITION = "ST_Area(ST_Buffer(ST_Buffer(geometry, 9, 'quad_segs=90000'), 9)) > 0"


@pytest.fixture
def site(site):
    site.deliver("stations", town.stations())
    (site.root / "endless.py").write_text(ENDLESS)
    return site


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("layer", "named"),
    [
        ({"sql": FIVEFOLD, "inputs": ["stations"]}, "sql: The query"),
        ({"python": "endless:hang", "inputs": ["stations"]}, "python: endless:hang"),
        ({"source": {"python": "endless:hang"}}, "python: endless:hang"),
        ({"source": "incoming/stations.gpkg", "where": SLOW_CONDITION}, "`where`"),
        (
            {"measure": "stations", "rules": {"slow": {"python": "endless:hang"}}},
            "Rule slow could not be applied. python: endless:hang",
        ),
        (
            {"measure": "stations", "rules": {"slow": SLOW_CONDITION, "quick": "docks > 0"}},
            "Rule slow could not be applied. `sql`",
        ),
    ],
)
@pytest.mark.slow_cases
def test_layer_that_runs_past_its_timeout_is_named_and_the_others_are_built(site, layer, named):
    site.configure(stuck=layer | {"timeout": "2s"}, sizes={"measure": "stations"})
    output = site.settle(status=2)
    assert f"stuck: error. {named} did not finish within 2 s" in output
    assert site.states() == {"stations": "ok", "stuck": "never_built", "sizes": "ok"}


def test_rule_has_a_timeout_of_its_own_and_editing_one_rebuilds_nothing(site):
    site.configure(stations={"rules": {"sound": "docks > 0"}})
    site.settle()
    site.configure(
        stations={"timeout": "5m", "rules": {"sound": {"sql": "docks > 0", "timeout": "1m"}}}
    )
    assert site.states() == {"stations": "ok"}
    site.configure(stations={"rules": {"slow": {"python": "endless:hang", "timeout": "1s"}}})
    assert "did not finish within 1 s" in site.settle(status=2)


def test_view_that_never_answers_is_given_up(site, postgres):
    url = postgres.new_database(postgis=True)
    query(url, "CREATE VIEW slow AS SELECT ST_Point(1, 2, 4326) AS geom FROM pg_sleep(600)")
    site.configure(slow={"source": url, "timeout": "1s"})
    assert "Reading public.slow did not finish within 1 s" in site.settle(status=2)


@pytest.mark.long
def test_run_and_status_name_the_layer_at_work_and_sigterm_ends_its_processes(site):
    site.configure(a_stuck={"python": "endless:hang", "inputs": ["stations"]})
    site.configure(z_sizes={"measure": "stations"})
    with site.start("run") as run:
        reminder = next(line for line in run.stdout if line.startswith("a_stuck"))
        pids = wait_for((site.root / "pids").read_text, "the function").split()
        status = site.status()["layers"]
        shown = site.cli("status")
        run.terminate()
        rest = run.stdout.read()

    assert reminder.startswith("a_stuck: still being worked on after ")
    assert (status["z_sizes"]["state"], "working_since" in status["a_stuck"]) == ("ok", True)
    assert "a_stuck: A run has been working on it for " in shown
    assert (run.returncode, "Interrupted" in rest, "Traceback" in rest) == (143, True, False)
    wait_for(lambda: all(is_gone(int(pid)) for pid in pids), "the function's processes to end")
    assert "working_since" not in site.status()["layers"]["a_stuck"]


def test_cross_join_is_stopped_early_unless_its_growth_is_allowed(site, monkeypatch):
    monkeypatch.setattr(limits, "GROWTH_COUNTS_FROM_BYTES", 2**20)
    select = "SELECT a.station, b.station AS second, c.station AS third, a.geometry FROM "
    site.deliver("stations", town.stations(742))
    site.configure(
        crossed={"sql": select + "stations a, stations b, stations c", "inputs": ["stations"]}
    )
    assert "Does a join lack its condition?" in site.settle(status=2)
    assert not [*site.root.glob(".spatial-assets/work/*")]

    fewer = select + "stations a, stations b, stations c WHERE c.station = 1"
    site.configure(crossed={"sql": fewer, "max_growth": 5000})
    site.settle()
    assert site.status()["layers"]["crossed"]["features"] == 742**2


@pytest.mark.parametrize("timeout", ["0s", "30", "soon", "99999999999999w", "25d"])
def test_timeout_that_is_no_usable_time_is_refused_by_name(site, timeout):
    site.configure(stations={"timeout": timeout})
    assert "layers.stations.timeout: " in site.cli("status", status=2)


UNTIDY = """
import argparse, multiprocessing, threading, time

argparse.ArgumentParser().parse_args()

def double(number):
    return 2 * number

def spawn(stations):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return stations.assign(twice=pool.apply(double, [4]))

def leave_a_thread(stations):
    threading.Thread(target=time.sleep, args=[600]).start()
    raise ValueError("the real cause")
"""


def test_function_may_spawn_processes_and_a_thread_that_it_leaves_hides_no_error(site, monkeypatch):
    monkeypatch.setattr(workers, "EXIT_WAIT_S", 0.5)
    (site.root / "untidy.py").write_text(UNTIDY)
    site.configure(
        doubled={"python": "untidy:spawn", "inputs": ["stations"], "timeout": "60s"},
        failing={"python": "untidy:leave_a_thread", "inputs": ["stations"], "timeout": "60s"},
    )
    assert "ValueError: the real cause" in site.settle(status=2)
    assert set(site.read("doubled")["twice"]) == {8}


def test_function_can_end_its_processes_though_the_run_ignores_sigterm(site):
    (site.root / "untidy.py").write_text(UNTIDY)
    site.configure(doubled={"python": "untidy:spawn", "inputs": ["stations"], "timeout": "60s"})
    before = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        site.settle()
    finally:
        signal.signal(signal.SIGTERM, before)
    assert set(site.read("doubled")["twice"]) == {8}
