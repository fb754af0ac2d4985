"""The ledger and PostGIS behind pgbouncer in transaction mode, as hosted Postgres is reached."""

import subprocess
import sys

import pytest

from spatial_assets.demo import town
from spatial_assets.resources.ledger.ledger import Ledger
from tests.production.test_postgres_ledger import HOLDER
from tests.support.postgres import pooler, query
from tests.support.servers import wait_for
from tests.support.site import Site

ONE_AT_A_TIME = """
import time
from pathlib import Path

def sizes(stations):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write("call\\n")
    time.sleep(3)
    return stations
"""
# The pooler itself sets a session's name and encoding for each client.
SETTINGS = "SELECT name, setting FROM pg_settings WHERE name !~ '^(tcp_keep|application|client_e)'"
LOCKS = (
    "SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database"
    " WHERE locktype = 'advisory' AND datname = current_database()"
)


@pytest.fixture(scope="module")
def pooled(postgres):
    with pooler(postgres) as pooled:
        yield pooled


def test_lock_excludes_other_clients_and_dies_with_its_holder(postgres, pooled):
    url = pooled(postgres.new_database())
    ledger, pipes = Ledger(url), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, url], **pipes) as holder:
        holder.stdout.readline()
        assert [ledger.is_locked("stations") for _ in range(5)] == [True] * 5
        holder.kill()
    wait_for(lambda: not ledger.is_locked("stations"), "the lock to be released")
    assert query(url, LOCKS) == [(0,)]


def test_two_runs_take_turns_and_leave_nothing_in_the_pooled_sessions(postgres, pooled, tmp_path):
    url = pooled(postgres.new_database(postgis=True))
    settings = query(url, SETTINGS)
    site = Site(tmp_path / "site", ledger=url, postgis=url)
    site.deliver("stations", town.stations(), exports=["postgis"])
    site.settle()
    site.configure(
        sizes={"python": "slow:sizes", "inputs": ["stations"]},
        from_table={"source": url, "layer": "stations"},
    )
    (site.root / "slow.py").write_text(ONE_AT_A_TIME)

    runs = [site.start("run") for _ in range(2)]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert (site.root / "calls").read_text() == "call\n"
    assert len(site.read("from_table")) == 120

    site.deliver("stations", town.stations(121))
    site.settle("stations")
    assert query(url, SETTINGS) == settings
    assert query(url, LOCKS) == [(0,)]
