"""A command says what it waits for, gives up in the end, and can be stopped at any time."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import psycopg2
import pytest

from spatial_assets.demo import town
from spatial_assets.resources import limits
from tests.support.postgres import query
from tests.support.site import Site

# Far more than stopping takes, and less than any of the waits would last.
PATIENCE_S = 25


def stopped_while_waiting(site, number):
    """Returns what `run` said that it was waiting for."""
    with site.start("run") as run:
        waiting = next(line for line in run.stdout if line.startswith("Waiting"))
        run.send_signal(number)
        rest = run.communicate(timeout=PATIENCE_S)[0]
    assert (run.returncode, "Interrupted" in rest) == (128 + number, True), rest
    assert "Traceback" not in rest
    return waiting


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow_cases
def test_run_that_waits_for_a_layer_says_so_and_can_be_stopped(any_ledger_site, number):
    site = any_ledger_site
    site.deliver("stations", town.stations())
    with site.project.ledger.lock("stations"):
        assert "the lock on stations" in stopped_while_waiting(site, number)
    assert site.status()["incidents"] == []


def test_run_that_waits_for_the_ledger_says_so_and_can_be_stopped(postgres, tmp_path):
    site = Site(tmp_path / "site", ledger=postgres.new_database())
    site.deliver("stations", town.stations())
    site.status()
    with site.project.ledger.write():
        assert "writing to the ledger" in stopped_while_waiting(site, signal.SIGINT)


def test_run_that_waits_for_a_table_says_so_and_can_be_stopped(postgres, tmp_path):
    url = postgres.new_database(postgis=True)
    site = Site(tmp_path / "site", postgis=url)
    site.deliver("stations", town.stations(), exports=["postgis"])
    site.settle()
    site.deliver("stations", town.stations(121))
    with closing(psycopg2.connect(url)) as colleague:
        colleague.cursor().execute("LOCK stations IN ROW EXCLUSIVE MODE")
        assert "table public.stations" in stopped_while_waiting(site, signal.SIGTERM)
    site.settle()
    assert query(url, "SELECT count(*) FROM stations") == [(121,)]


@pytest.mark.slow_cases
def test_wait_for_a_layer_ends_without_disturbing_its_holder(any_ledger_site, monkeypatch):
    site = any_ledger_site
    monkeypatch.setattr(limits, "LOCK_WAIT_S", 0.1)
    site.deliver("stations", town.stations())
    site.deliver("wards", town.wards())
    site.settle("wards")
    site.deliver("wards", town.wards()[::-1])
    with site.project.ledger.lock("stations"):
        output = site.cli("run", status=2)
    assert "stations: error. Gave up after" in output
    assert "wards: published" in output
    assert site.status()["incidents"] == []


@pytest.mark.parametrize("ending", ["gpkg", "csv"])
@pytest.mark.slow_cases
def test_sigterm_to_export_leaves_no_scratch_file(site, tmp_path, ending):
    site.deliver("stations", town.stations(300_000), ".parquet")
    site.settle()
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    with site.start("export", "stations", "-o", f"out.{ending}", env=environment) as export:
        while not any(scratch.glob(f"*/*.{ending}")):
            assert export.poll() is None
        export.terminate()
        output = export.stdout.read()
    assert (export.returncode, output.startswith("Interrupted")) == (143, True), output
    assert [*scratch.iterdir(), *site.root.glob("*out*")] == []


LOSES_THE_INTERRUPT = """
import signal, sys, time
from spatial_assets.cli.shared.interrupts import raise_on_stop_signals

class Finalised:
    def __del__(self):  # as in a callback from C, no exception gets out of here
        signal.raise_signal(signal.SIGTERM)

raise_on_stop_signals()
try:
    Finalised()
    time.sleep(60)
except KeyboardInterrupt:
    sys.exit(143)
"""


def test_signal_whose_interrupt_a_library_swallows_still_stops_the_command():
    done = subprocess.run([sys.executable, "-c", LOSES_THE_INTERRUPT], capture_output=True)
    assert (done.returncode, done.stderr) == (143, b"")
