"""From a service to a database, a kill at any moment leaves whole versions and needs no hand.

`make kills` takes a thousand, where the suite takes a few.
"""

import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass, field

import geopandas
import numpy as np
import pytest

from spatial_assets.demo import town
from spatial_assets.pipeline import refresh
from spatial_assets.pipeline.project import Project
from tests.support.catalog import assert_catalog_is_true
from tests.support.postgres import query
from tests.support.services.wfs import Wfs
from tests.support.site import StepRunner

KILLS_PER_LEDGER = int(os.environ.get("KILLS", "16")) // 2
TASKS = (
    "between tasks",
    "fetch",
    "validate_delivery",
    "validate_build",
    "write_exports",
    "roll_back",
)
LAYERS, STATIONS = ("stations", "sizes"), town.stations(250)
RECALL_SHARE, REPEATED_KILL_SHARE = 0.4, 0.7


def work(config, ready, task):
    """What `run` does, with the number of its present task where the killer can see it."""

    def watched(number, function):
        def call(*arguments):
            task.value = number
            function(*arguments)
            task.value = 0

        return call

    for number, name in enumerate(TASKS[1:], 1):
        setattr(refresh, name, watched(number, getattr(refresh, name)))
    runner = StepRunner(Project.open(config))
    ready.send(None)
    runner.run(runner.scope(()))


@dataclass
class Killer:
    """It forks from a warm server, so that the moments fall in the work and not in the imports."""

    config: object
    rng: random.Random
    kills: Counter = field(default_factory=Counter)
    span_s: float = 0

    def time_a_run(self):
        began = time.monotonic()
        self.run(None)
        self.span_s = time.monotonic() - began

    def is_killed(self):
        """It may have come to its end before the moment that was drawn."""
        return self.run(self.rng.uniform(0, self.span_s))

    def run(self, most_s):
        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload([__name__, "spatial_assets.resources.formats.gdal.writer"])
        (ours, theirs), task = forks.Pipe(), forks.RawValue("i")
        worker = forks.Process(target=work, args=(self.config, theirs, task))
        worker.start()
        ours.recv()
        worker.join(most_s)
        worker.kill()
        worker.join()
        assert worker.exitcode in (0, -signal.SIGKILL)
        if worker.exitcode:
            self.kills[TASKS[task.value]] += 1
        return bool(worker.exitcode)


def editions(site):
    """Of every file and table, each shown to be one whole delivery in the right place."""
    store, url, found = site.root / "published", site.settings["postgis"], set()
    for name in LAYERS:
        files = (
            geopandas.read_parquet(store / f"{name}.parquet").to_crs(town.GRID),
            geopandas.read_file(store / f"{name}.gpkg"),
        )
        outputs = [np.column_stack([f.station, f.edition, f.get_coordinates()]) for f in files]
        table = f"SELECT station, edition, ST_X(geom), ST_Y(geom) FROM {name} ORDER BY station"
        for rows in (*outputs, np.array(query(url, table))):
            assert rows[:, 0].tolist() == STATIONS.station.tolist()
            np.testing.assert_allclose(rows[:, 2:], STATIONS.get_coordinates(), rtol=0, atol=0.01)
            (edition,) = set(rows[:, 1])
            found.add(edition)
    return found


def assert_at_rest(site, edition):
    assert editions(site) == {edition}
    status = site.status()
    assert ([each["state"] for each in status["layers"].values()], status["incidents"]) == (
        ["ok", "ok"],
        [],
    )
    assert_catalog_is_true(site)
    state = site.root / ".spatial-assets"
    for name in LAYERS:
        kept = {each["version"] for each in site.history(name)["versions"] if not each["pruned"]}
        assert {folder.name for folder in (state / "versions" / name).iterdir()} == kept
    assert [*state.glob("work/*"), *site.root.rglob("*.partial")] == []
    tables = query(site.settings["postgis"], "SELECT relname FROM pg_stat_user_tables")
    assert {name for (name,) in tables} == {*LAYERS, "spatial_ref_sys"}


@pytest.mark.long
@pytest.mark.slow_cases
def test_kills_while_fetching_publishing_exporting_and_rolling_back(any_ledger_site, postgres):
    site, rng = any_ledger_site, random.Random(len(any_ledger_site.settings))
    site.settings |= {"postgis": postgres.new_database(postgis=True), "export_crs": town.GRID}
    killer, earlier, served, delivered = Killer(site.config, rng), 0, 1, 1
    with Wfs(STATIONS.assign(edition=0), cap=100) as service:
        exports = ["gpkg", "postgis"]
        site.configure(
            stations={"source": service.url, "key": "station", "exports": exports},
            sizes={"measure": "stations", "exports": exports},
        )
        killer.run(None)
        service.publish(STATIONS.assign(edition=delivered))
        killer.time_a_run()
        while killer.kills.total() < KILLS_PER_LEDGER:
            before = served
            if earlier != served and rng.random() < RECALL_SHARE:
                site.cli("recall", "stations", "--version", site.versions()["stations"])
                served = earlier
            else:
                delivered += 1
                service.publish(STATIONS.assign(edition=delivered))
                earlier, served = served, delivered
            while killer.is_killed():
                assert editions(site) <= {before, served}
                if rng.random() > REPEATED_KILL_SHARE or killer.kills.total() == KILLS_PER_LEDGER:
                    killer.run(None)
                    break
            assert_at_rest(site, served)
    print(f"{delivered} deliveries, and kills in {dict(killer.kills)}")
