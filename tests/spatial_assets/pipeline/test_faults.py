"""Kills, full disks and rival runs lose nothing, and the next run finishes the job."""

import io
import json
import multiprocessing
import random
import resource
import signal
import threading
import time
from contextlib import suppress

import pyarrow.parquet as pq
import pyogrio
import pytest
import sqlalchemy as sa

from spatial_assets.demo import town
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.refresh import refresh
from spatial_assets.resources.errors import ServiceError, StillArrivingError
from spatial_assets.resources.ledger.tables import IncidentKind, Table
from tests.support.catalog import assert_catalog_is_true
from tests.support.disks import small_disk

KILLS = 30
HISTORY = ("arrivals", "crs_validation_log", "versions", "publications")
FILES = ["sizes.parquet", "stations.fgb", "stations.gpkg", "stations.parquet"]


def counts(site):
    """The rows of each published file, every one read to its end."""
    files = [path for path in (site.root / "published").iterdir() if not path.name.startswith(".")]
    assert all(json.loads(f.read_bytes())["stac_version"] for f in files if f.suffix == ".json")
    return {
        f.name: len(pq.read_table(f) if f.suffix == ".parquet" else pyogrio.read_arrow(f)[1])
        for f in files
        if f.suffix != ".json"
    }


def found(site, count=1000):
    site.settings["keep_versions"] = 2
    site.deliver("stations", town.stations(count), exports=["gpkg", "fgb"])
    site.configure(sizes={"measure": "stations"})
    site.settle()


def assert_in_agreement(site, count, snapshots=2):
    assert counts(site) == dict.fromkeys(FILES, count)
    assert sorted(site.published()) == FILES
    status = site.status()
    assert [(layer["state"], layer["features"]) for layer in status["layers"].values()] == [
        ("ok", count)
    ] * 2
    assert status["incidents"] == []
    assert_catalog_is_true(site)
    state = site.root / ".spatial-assets"
    for name in ("stations", "sizes"):
        kept = {
            version["version"]
            for version in site.history(name)["versions"]
            if not version["pruned"]
        }
        assert {folder.name for folder in (state / "versions" / name).iterdir()} == kept
    assert len(list(state.glob("snapshots/stations/*"))) <= snapshots
    assert [*state.glob("work/*"), *site.root.rglob("*.partial")] == []


def work(config, ready):
    project = Project.open(config)
    ready.send(None)
    for name in ("stations", "sizes"):
        refresh(project, name)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow_cases
def test_kill_at_any_moment_of_the_work_leaves_whole_versions(site, seed):
    """Forked from a warm server, so that the moments fall in the work and not in the imports."""
    found(site)
    forks, rng = multiprocessing.get_context("forkserver"), random.Random(seed)
    forks.set_forkserver_preload(
        [
            __name__,
            "spatial_assets.resources.formats.gdal.writer",
            "spatial_assets.checks.crs.displacement",
        ]
    )
    count, killed, span = 1000, 0, None
    while killed < KILLS // 2:
        count += 1
        site.deliver("stations", town.stations(count))
        ours, theirs = forks.Pipe()
        worker = forks.Process(target=work, args=(site.config, theirs))
        worker.start()
        ours.recv()
        began = time.monotonic()
        worker.join(span and rng.uniform(0, span))
        worker.kill()
        worker.join()
        if worker.exitcode == -signal.SIGKILL:
            killed += 1
        else:
            span = time.monotonic() - began  # how long the work takes on this machine
        assert worker.exitcode in (0, -signal.SIGKILL)
        assert set(counts(site)) == set(FILES)
        assert set(counts(site).values()) <= {count - 1, count}
        site.settle()
        assert_in_agreement(site, count)


def test_step_that_dies_before_it_prunes_the_layer_above_is_made_good(site, monkeypatch):
    def die(*_):
        raise SystemExit

    found(site)
    site.deliver("stations", town.stations(1001))
    site.settle()
    site.deliver("stations", town.stations(1002))
    refresh(site.project, "stations")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr("spatial_assets.pipeline.refresh.prune_layers", die)
        refresh(site.project, "sizes")
    assert len([*site.root.glob(".spatial-assets/versions/stations/*")]) == 3
    site.settle()
    assert_in_agreement(site, 1002)


def test_kill_of_the_very_first_run_needs_no_manual_step(site):
    site.deliver("stations", town.stations(1000), exports=["gpkg", "fgb"])
    site.configure(sizes={"measure": "stations"})
    state = site.root / ".spatial-assets"
    for sign in (
        "ledger.db",
        "dagster/history",
        "dagster/schedules",
        "dagster/history/runs/index.db",
        "work/stations",
        "versions",
    ):
        with site.start("run") as run:
            while not (state / sign).exists() and run.poll() is None:
                time.sleep(0.005)
            run.kill()
    site.cli("run")
    assert_in_agreement(site, 1000)


@pytest.mark.parametrize("most_bytes", [600_000, 1_500_000, 4_000_000])
@pytest.mark.slow_cases
def test_write_that_fails_for_want_of_room_leaves_whole_versions(site, most_bytes):
    """A cap on file size makes the snapshot, the artifact or an export fail part-way."""
    site.settings["keep_versions"] = 2
    site.deliver("stations", town.stations(39_000), ".parquet", exports=["gpkg", "fgb"])
    site.configure(sizes={"measure": "stations"})
    site.cli("run")
    site.deliver("stations", town.stations(40_000))
    with site.start(
        "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes,) * 2)
    ) as run:
        output = run.stdout.read()
    assert (run.returncode, "Traceback" in output, "stations: error." in output) == (
        2,
        False,
        True,
    ), output
    assert set(counts(site).values()) <= {39_000, 40_000}
    site.settle()
    assert_in_agreement(site, 40_000)


def test_full_disk_leaves_the_old_version_until_there_is_room(site):
    store = site.root / "published"
    with small_disk(store, "2m") as fill:
        found(site)
        fill(8192)
        site.deliver("stations", town.stations(1001))
        assert "No space left on device" in site.cli("run", status=2)
        assert counts(site) == dict.fromkeys(FILES, 1000)
        assert site.states()["stations"] == "stale"
        (store / ".ballast").unlink()
        site.cli("run")
        assert_in_agreement(site, 1001)


@pytest.mark.parametrize("free_bytes", [400_000, 4_000_000])
@pytest.mark.slow_cases
def test_disk_that_fills_under_the_ledger_and_dagster_too_ends_in_a_sentence(site, free_bytes):
    with small_disk(site.root, "60m") as fill:
        exports = ["gpkg", "fgb", "csv", "geojson"]
        site.deliver("stations", town.stations(20_000), ".parquet", exports=exports)
        site.configure(sizes={"measure": "stations"})
        site.cli("run")
        site.deliver("stations", town.stations(20_001))
        fill(free_bytes)
        with site.start("run") as run:
            output = run.stdout.read()
        assert (run.returncode, "Traceback" in output) == (2, False), output

        (site.root / ".ballast").unlink()
        site.settle()
        assert set(counts(site).values()) == {20_001}
        assert "kept" not in site.status()


def test_ledger_that_was_full_can_be_read_and_then_written_by_the_same_run(site):
    def report():
        with ledger.write() as records:
            records.report_incident("stations", IncidentKind.FAILURE, "error", "x" * 100_000)

    with small_disk(site.root, "2m") as fill:
        site.configure(stations={"source": "stations.gpkg"})
        ledger = site.project.ledger
        with ledger.kept_open():
            ledger.snapshot()
            fill(0)
            with pytest.raises(ServiceError, match="disk is full"):
                report()
            assert ledger.snapshot().incidents == []
            (site.root / ".ballast").unlink()
            report()


@pytest.mark.slow_cases
def test_two_runs_at_once_give_one_version(any_ledger_site):
    site = any_ledger_site
    site.deliver("stations", town.stations(20_000), exports=["gpkg", "fgb"])
    site.configure(sizes={"measure": "stations"})
    runs = [site.start("run") for _ in range(2)]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert (
        len(site.history("stations")["judgements"]) == len(site.history("sizes")["judgements"]) == 1
    )
    assert_in_agreement(site, 20_000)


@pytest.mark.slow_cases
def test_reader_sees_only_whole_files_and_never_an_older_one(any_ledger_site):
    site = any_ledger_site
    found(site)
    seen, errors, done = [], [], threading.Event()

    def until_done(action):
        def loop():
            try:
                while not done.wait(0.005):
                    action()
            except Exception as error:
                errors.append(error)

        return threading.Thread(target=loop)

    def refresh_or_wait():
        with suppress(StillArrivingError):  # the right answer if a delivery lands during the copy
            refresh(project, "stations")

    path, project = site.root / "published" / "stations.parquet", site.project
    threads = [until_done(lambda: seen.append(len(pq.read_table(io.BytesIO(path.read_bytes())))))]
    threads += [until_done(refresh_or_wait) for _ in range(2)]
    for thread in threads:
        thread.start()
    for count in range(1001, 1009):
        town.deliver(town.stations(count), site.root / "incoming" / "stations.gpkg")
        time.sleep(0.3)
    done.set()
    for thread in threads:
        thread.join()
    site.cli("run")
    assert (errors, seen) == ([], sorted(seen))
    # The first stays too: sizes was built only twice, and keeps what it made of that.
    assert_in_agreement(site, 1008, snapshots=3)


def test_layer_whose_runs_die_is_shown_and_goes_after_the_others(site):
    site.deliver("a", town.stations())
    site.deliver("b", town.wards())
    with site.project.ledger.write() as records:
        records.progress("a").attempts = 1  # as a step that was killed leaves it
    output = site.cli("run")
    assert output.index("b: published") < output.index("a: published")
    with site.project.ledger.write() as records:
        records.progress("a").attempts = 1
    assert "a: Its last run has not finished." in site.cli("status")


def test_delivery_reads_no_more_of_the_ledger_after_a_long_history(site):
    """Counted in SQLite's own instructions, which unlike seconds are the same on every machine."""

    def cost(count):
        steps = []

        def watch(connection, _):
            connection.set_progress_handler(lambda: steps.append(None), 10)

        site.deliver("stations", town.stations(count))
        sa.event.listen(engine, "connect", watch)
        assert [site.step(name) for name in site.layers] == ["ok", "ok"]
        sa.event.remove(engine, "connect", watch)
        return len(steps)

    site.settings["keep_versions"] = 1
    site.deliver("stations", town.stations(10))
    site.configure(sizes={"measure": "stations"})
    engine = site.project.ledger.engine
    early = [cost(count) for count in (11, 12, 13)][-1]
    with engine.begin() as connection:
        for table in (Table.metadata.tables[name] for name in HISTORY):
            oldest = table.select().order_by(table.c.get("passed_id", table.c.get("id")))
            for row in connection.execute(oldest.limit(2)).mappings().all():
                key = "id" if "id" in row else "version"
                first = -1000 * row.get("id", 1 + len(row["layer"]))
                connection.execute(table.insert(), [{**row, key: first - n} for n in range(800)])
    assert cost(14) < 1.1 * early
