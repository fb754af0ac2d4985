"""Stopping `dev`, with its real daemon, in the middle of a run."""

import os
import signal
from contextlib import contextmanager, suppress

import dagster as dg
import psutil

from spatial_assets.demo import town
from tests.support.servers import free_port, running, wait_for
from tests.support.site import PROGRAM

HELD = """
import time
from pathlib import Path

def until_released(wards):
    Path(__file__).with_name("began").touch()
    while not Path(__file__).with_name("released").exists():
        time.sleep(0.1)
    return wards
"""
MISTYPED = """
import dagster as dg

@dg.asset
def summary(wrads): ...

defs = dg.Definitions([summary])
"""


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@contextmanager
def dev_in_a_run(site):
    """Gives `dev`, and every process below it."""
    site.settings |= {"poll_every": "1s", "schedule": "off"}
    site.deliver("wards", town.wards())
    site.settle()
    site.configure(held={"python": "held:until_released", "inputs": ["wards"]})
    (site.root / "held.py").write_text(HELD)
    command = [PROGRAM, "dev", "--port", free_port(), "--metrics-port", 0]
    with running(command, site.root / "said", cwd=site.root) as dev:
        wait_for((site.root / "began").exists, (site.root / "said").read_text, 300)
        yield dev, psutil.Process(dev.pid).children(recursive=True)


def assert_cancelled_and_left_for_the_next_run(site):
    with site.dagster() as instance:
        statuses = {run.status for run in instance.get_runs()}
    assert statuses - {dg.DagsterRunStatus.SUCCESS} == {dg.DagsterRunStatus.CANCELED}
    assert ([*site.published()], site.status()["incidents"]) == (["wards.parquet"], [])
    (site.root / "released").touch()
    site.settle()
    assert site.states() == {"wards": "ok", "held": "ok"}


def test_ctrl_c_cancels_the_run_quietly_and_leaves_no_process(site):
    with dev_in_a_run(site) as (dev, processes):
        os.killpg(dev.pid, signal.SIGINT)  # as a terminal does
        assert (dev.wait(120), alive(processes)) == (0, [])
    said = (site.root / "said").read_text()
    assert said.splitlines()[-1].startswith("Stopping")
    assert "\x1b" not in said
    assert_cancelled_and_left_for_the_next_run(site)


def test_killing_dev_alone_ends_dagster_and_its_run(site):
    with dev_in_a_run(site) as (dev, processes):
        dev.kill()
        wait_for(lambda: not alive(processes), lambda: f"the end of {alive(processes)}")
    assert_cancelled_and_left_for_the_next_run(site)


def test_dev_names_a_fault_in_the_users_definitions_and_leaves_no_process(site):
    site.settings["definitions"] = "mine.py"
    site.deliver("wards", town.wards())
    (site.root / "mine.py").write_text(MISTYPED)
    dev = site.start("dev", "--port", free_port(), "--metrics-port", 0, "--report-port", 0)
    said, _ = dev.communicate(timeout=120)

    assert dev.returncode == 2
    assert 'definitions: mine.py: Input asset "["wrads"]"' in said
    assert "sensors are on" not in said
    assert "wrads" in site.cli("status", status=2)
    folders = (process.info["cwd"] for process in psutil.process_iter(["cwd"]))
    assert str(site.root) not in folders
