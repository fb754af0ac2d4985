"""More layers than one run takes, and the history that Dagster keeps of them."""

import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import dagster as dg
import pytest
import time_machine

from spatial_assets.cli.dev import first_load
from spatial_assets.demo import town
from spatial_assets.orchestration.instance import dagster_home
from spatial_assets.planner import batches
from spatial_assets.planner.selection import BATCH_TAG, NEIGHBOURS_TAG
from spatial_assets.sensors import executing, launching
from tests.support.daemon import Daemon
from tests.support.web import publisher

NAMES = [f"s{number}" for number in range(6)]
IN_PROCESS = {"execution": {"config": {"in_process": {}}}}


@pytest.fixture
def many(site, monkeypatch):
    """Six sources and their union, where a run takes two layers."""
    monkeypatch.setattr(batches, "MOST_LAYERS", 2)
    monkeypatch.setattr(executing, "MOST_ISOLATED", 1)
    for name in NAMES:
        site.deliver(name, town.stations(10), ".parquet")
    site.configure(together={"union": NAMES})
    return site


def test_run_takes_batches_in_several_processes_and_then_their_union(many, monkeypatch):
    monkeypatch.setattr("spatial_assets.orchestration.parallel.MOST_AT_ONCE", 2)
    said = many.cli("run")
    assert "6 of 6 layers are done." in said
    assert len(many.read("together")) == 60
    with many.dagster() as instance:
        runs = instance.get_runs()
        assert sorted(len(instance.get_run_step_stats(run.run_id)) for run in runs) == [1, 2, 2, 2]
        starts = (instance.all_logs(r.run_id, dg.DagsterEventType.RUN_START)[0] for r in runs)
        assert len({start.dagster_event.pid for start in starts} - {os.getpid()}) == 1


@pytest.mark.slow_cases
@pytest.mark.parametrize("route", ["run", "sensor"])
def test_batch_records_every_check_although_it_selects_none(many, monkeypatch, route):
    monkeypatch.setattr("spatial_assets.orchestration.parallel.MOST_AT_ONCE", 1)
    many.deliver("s1", town.mislabelled(town.stations(10), really=3857), ".parquet")
    many.configure(together={"union": NAMES[2:]}, below={"union": NAMES[:2]})
    dagster_home(many.project)
    with many.dagster() as instance:
        if route == "run":
            many.cli("run", status=1)
        else:
            daemon = Daemon(many, instance)
            daemon.come_to_rest(daemon.execute)

        def latest(layer, check):
            key = dg.AssetCheckKey(dg.AssetKey(layer), check)
            return instance.get_latest_asset_check_evaluation_record(key).evaluation

        [published] = instance.fetch_materializations(dg.AssetKey("s2"), limit=1).records
        run = instance.get_run_by_id(published.run_id)
        assert BATCH_TAG in run.tags
        assert not run.asset_check_selection
        for check in ("crs_domain", "geometry_validity", "status"):
            assert latest("s2", check).passed
            assert latest("s2", check).target_materialization_data.run_id == run.run_id
        assert not latest("s1", "crs_domain").passed
        assert instance.get_latest_materialization_event(dg.AssetKey("s1")) is None
        assert instance.get_latest_materialization_event(dg.AssetKey("below")) is None


def test_first_delivery_is_compared_with_a_neighbour_in_another_batch(site, monkeypatch):
    monkeypatch.setattr(batches, "MOST_LAYERS", 1)
    monkeypatch.setattr("spatial_assets.orchestration.parallel.MOST_AT_ONCE", 1)
    site.deliver("copies", town.mislabelled(town.stations(), really=4277))
    site.deliver("stations", town.stations())
    site.cli("run", status=1)
    assert site.states() == {"copies": "rejected", "stations": "ok"}


def test_sensor_asks_for_a_few_batches_and_isolates_the_steps_of_a_retry(many, monkeypatch):
    monkeypatch.setattr(launching, "MOST_BUSY", 4)
    many.settings["poll_every"] = "1s"
    many.configure()
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(many, instance)
        daemon.tick("delivery")
        requests = daemon.tick("delivery")
        assert [each.tags[BATCH_TAG] for each in requests] == ["1 of 3", "2 of 3"]
        assert requests[0].tags[NEIGHBOURS_TAG] == "s2,s3,s4,s5"
        assert [each.run_config for each in requests] == [IN_PROCESS] * 2

        monkeypatch.setattr(launching.Tick, "_first_wait_s", lambda *_: 0)
        assert [each.run_config for each in daemon.tick("delivery")] == [{}] * 2
        daemon.come_to_rest(daemon.take_steps)
    assert len(many.read("together")) == 60


def test_first_tick_takes_only_the_files_that_have_lain_unchanged_for_an_interval(site):
    site.settings["poll_every"] = "1s"
    site.deliver("old", town.stations(10), ".parquet")
    (site.root / "other").mkdir()
    site.configure(fresh={"source": "other/fresh.parquet"})
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(site, instance)
        town.wards().to_parquet(fresh := site.root / "other" / "fresh.parquet")
        os.utime(fresh, (0, 0))  # as a copy that keeps its original's time would have
        with time_machine.travel(fresh.stat().st_ctime + 1, tick=False):
            [request] = daemon.tick("delivery")
    assert request.asset_selection == [dg.AssetKey("old")]


def test_dev_counts_the_published_layers_of_a_large_first_load(many, monkeypatch, capsys):
    monkeypatch.setattr(first_load, "MOST_LAYERS", 2)
    monkeypatch.setattr(first_load, "EVERY_S", 0)
    progress = first_load.FirstLoad(many.project)
    progress.announce()
    progress.report()
    many.cli("run", "s0", "s1")
    progress.report()
    progress.report()
    announcement, count = capsys.readouterr().out.splitlines()
    assert announcement.startswith("7 layers are not published yet.")
    assert count == "2 of 7 layers are published."

    (many.root / "incoming" / "s5.parquet").write_text("not Parquet")
    many.settle(status=2)
    progress.report()
    assert capsys.readouterr().out == (
        "The first load is over. 5 of 7 layers are published. "
        "`spatial-assets status` says what holds up 2 layers.\n"
    )


def test_large_project_has_no_freshness_daemon_until_it_has_assets_of_its_own(many, monkeypatch):
    def has_daemon():
        with dg.DagsterInstance.from_config(str(dagster_home(many.project))) as instance:
            return instance.freshness_enabled

    assert has_daemon()
    monkeypatch.setattr("spatial_assets.orchestration.instance.MOST_LAYERS", 2)
    assert not has_daemon()
    many.settings["definitions"] = "definitions.py"
    many.configure()
    assert has_daemon()


def test_drift_sensor_spends_no_event_on_sources_that_have_had_no_step(many):
    many.step("s0")
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(many, instance)
        daemon.tick("drift")
    assert {each.asset_key.to_user_string() for each in daemon.checks} == {"s0", "together"}


def test_run_that_cannot_be_split_is_asked_for_although_it_passes_the_limit(site, monkeypatch):
    monkeypatch.setattr(launching, "MOST_BUSY", 1)
    monkeypatch.setattr(launching, "MOST_ISOLATED", 1)
    for name in NAMES[:3]:
        site.deliver(name, town.stations(10), ".parquet")
    site.configure()
    with dg.DagsterInstance.ephemeral() as instance:
        daemon = Daemon(site, instance)
        assert daemon.come_to_rest(daemon.take_steps) == [{*NAMES[:3]}]


def test_download_whose_run_was_postponed_does_not_wait_for_its_next_poll(site, monkeypatch):
    monkeypatch.setattr(batches, "MOST_LAYERS", 1)
    monkeypatch.setattr(launching, "MOST_BUSY", 1)
    with publisher() as server, dg.DagsterInstance.ephemeral() as instance:
        content = town.stations(10).to_crs(4326).to_json().encode()
        site.configure(**{n: {"source": server.offer(f"/{n}.geojson", content)} for n in NAMES[:3]})
        daemon = Daemon(site, instance)
        assert daemon.come_to_rest(daemon.take_steps) == [{"s0"}, {"s1"}, {"s2"}]


def test_schedule_asks_for_every_source_in_batches(many):
    with dg.DagsterInstance.ephemeral() as instance:
        repository = Daemon(many, instance).repository
        context = dg.build_schedule_context(instance, datetime.now(UTC), repository_def=repository)
        requests = repository.get_schedule_def("daily_refresh").evaluate_tick(context).run_requests
    selected = [[key.to_user_string() for key in each.asset_selection] for each in requests]
    assert selected == [NAMES[:2], NAMES[2:4], NAMES[4:]]
    assert requests[0].tags[NEIGHBOURS_TAG] == "s2,s3,s4,s5"


def test_old_history_goes_but_each_layers_latest_run_and_results_stay(site):
    home = site.root / ".spatial-assets" / "dagster"
    site.deliver("wards", town.wards())
    for count in (100, 110, 120):
        site.deliver("stations", town.stations(count))
        site.cli("run")
    with site.dagster() as instance:
        newest, _, oldest = (run.run_id for run in instance.get_runs())

    site.settings["keep_runs_for"] = "0s"
    site.deliver("streets", town.streets())
    (home / ".pruned").unlink()
    site.cli("run")
    with site.dagster() as instance:
        kept = [run.run_id for run in instance.get_runs()]
        assert kept[1:] == [newest, oldest]
        key = dg.AssetCheckKey(dg.AssetKey("stations"), "crs_domain")
        assert instance.get_latest_asset_check_evaluation_record(key).run_id == newest
    assert {file.stem for file in home.glob("history/runs/*-*.db")} == {*kept}
    with closing(sqlite3.connect(home / "history" / "runs" / "index.db")) as index:
        results = "SELECT count(*) FROM asset_check_executions WHERE check_name = 'crs_domain'"
        assert index.execute(results).fetchone() == (3,)
