import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import shapely

from spatial_assets.demo import town
from spatial_assets.resources.database import parse_url
from spatial_assets.resources.errors import ConfigError, ServiceError
from spatial_assets.resources.ledger.ledger import Ledger
from tests.support.postgres import PASSWORD, cut_off_clients, query
from tests.support.servers import free_port, wait_for
from tests.support.site import Site

HOLDER = """
import sys
from spatial_assets.resources.ledger.ledger import Ledger
with Ledger(sys.argv[1]).lock("stations"):
    print(flush=True)
    input()
"""


@pytest.fixture
def url(postgres):
    return postgres.new_database()


def test_lock_excludes_other_processes_and_dies_with_its_holder(url):
    ledger, pipes = Ledger(url), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, url], **pipes) as holder:
        holder.stdout.readline()
        assert ledger.is_locked("stations")
        assert not ledger.is_locked("wards")
        holder.kill()
    wait_for(lambda: not ledger.is_locked("stations"), "the lock to be released")


def test_lost_lock_is_never_confirmed_again(url):
    with Ledger(url).lock("stations") as confirm:
        confirm()
        cut_off_clients(url)
        for _ in range(2):
            with pytest.raises(ServiceError, match="lock on stations was lost"):
                confirm()


@pytest.mark.parametrize("limit", ["idle_session_timeout", "idle_in_transaction_session_timeout"])
@pytest.mark.slow_cases
def test_lock_outlasts_the_servers_limit_on_idle_sessions(url, limit):
    query(url, f"ALTER DATABASE {parse_url(url).database} SET {limit} = '2s'")
    with Ledger(url).lock("stations") as confirm:
        query(url, "SELECT pg_sleep(2.5)")
        assert Ledger(url).is_locked("stations")
        confirm()


def test_first_runs_at_once_migrate_once_and_publish_once(url, tmp_path):
    site = Site(tmp_path / "site", ledger=url)
    site.deliver("stations", town.stations())
    runs = [site.start("run") for _ in range(2)]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    counts = "SELECT (SELECT count(*) FROM arrivals), (SELECT count(*) FROM publications)"
    assert query(url, counts) == [(1, 1)]


def test_writers_take_turns(url):
    def count_one(_):
        with ledger.write() as records:
            records.progress("stations").attempts += 1

    ledger = Ledger(url)
    ledger.snapshot()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_one, range(20)))
    assert ledger.snapshot().progress["stations"].attempts == 20


def test_rejection_of_values_that_postgres_cannot_store_is_recorded(url, tmp_path):
    frame = town.stations().to_crs(4326).assign(name="a\0b", ratio=float("nan"))
    frame.loc[:1, "geometry"] = [shapely.Point(float("inf"), 1), shapely.Point(1e308, -1e308)]
    site = Site(tmp_path / "site", ledger=url)
    site.deliver("stations", frame, ".parquet")
    site.cli("run", status=1)
    assert site.states() == {"stations": "rejected"}
    assert site.history("stations")


def test_unreachable_ledger_is_a_sentence_without_its_password(tmp_path):
    site = Site(tmp_path / "site", ledger=f"postgres://ann:{PASSWORD}@127.0.0.1:{free_port()}/l")
    site.deliver("stations", town.stations())
    output = site.cli("run", status=2)
    assert output.startswith("The ledger could not be used")
    assert PASSWORD not in output


@pytest.mark.parametrize("password", ["a@s3cret", "a@s3cret/b"])
def test_password_that_would_be_taken_for_a_host_is_refused(password):
    with pytest.raises(ConfigError, match="%40"):
        parse_url(f"postgresql://ann:{password}@127.0.0.1/ledger")
