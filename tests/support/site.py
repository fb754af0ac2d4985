"""A project in a temporary folder, driven as its user would drive it."""

import atexit
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import warnings
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import dagster as dg
import pystac
import yaml
from click.testing import CliRunner

from spatial_assets import SpatialAssetsError, read_layer
from spatial_assets.cli import command
from spatial_assets.demo import town
from spatial_assets.orchestration.instance import SETTINGS
from spatial_assets.orchestration.runner import Runner
from spatial_assets.pipeline.planning import plan_of
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.refresh import refresh
from spatial_assets.planner.observations import Observations

PROGRAM = str(Path(sys.executable).with_name("spatial-assets"))


@cache
def _empty_dagster_home():
    """A Dagster instance whose tables exist, since making them takes longer than most runs."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    (folder / "dagster.yaml").write_text(yaml.safe_dump(SETTINGS))
    with dg.DagsterInstance.from_config(str(folder)) as instance:
        instance.get_runs(limit=1)
    return folder


class StepRunner(Runner):
    """Takes a run's steps itself, and like Dagster skips what lies below a failure."""

    _dagster = property(lambda self: self)

    def execute(self, run, lineage):
        began, failed = set(), set()
        for name in run.names:
            state = None
            if failed.isdisjoint(lineage.parents[name]):
                began.add(name)
                with suppress(SpatialAssetsError):
                    state = refresh(self.project, name, companions=run.names).state(name)
            if state != "ok":
                failed.add(name)
        return began, {}

    def _execute(self, runs):
        """One run at a time, since a worker would start Dagster."""
        return super()._execute(runs[:1])

    def _show(self, plan, first):
        pass

    def _prune_history(self):
        pass


class Site:
    def __init__(self, root, **settings):
        self.root = root
        self.config = root / "layers.yaml"
        self.settings = {"settle": "0s", **settings}
        self.layers = {}

    def configure(self, **layers):
        """Add layers, or add settings to them. None removes a setting."""
        for name, changes in layers.items():
            merged = self.layers.get(name, {}) | changes
            self.layers[name] = {key: value for key, value in merged.items() if value is not None}
        self.root.mkdir(parents=True, exist_ok=True)
        staged = self.config.with_suffix(".new")
        staged.write_text(yaml.safe_dump({**self.settings, "layers": self.layers}, sort_keys=False))
        staged.replace(self.config)

    def deliver(self, name, frame, suffix=".gpkg", **settings):
        """Put a delivery in place, and configure a source layer for it."""
        source = self.layers.get(name, {}).get("source", f"incoming/{name}{suffix}")
        self.configure(**{name: {"source": source, **settings}})
        return town.deliver(frame, self.root / source)

    def deliver_table(self, name, frame, **settings):
        """Put a CSV file in place, and configure a table for it."""
        path = self.root / self.layers.get(name, {}).get("source", f"incoming/{name}.csv")
        self.configure(**{name: {"source": str(path.relative_to(self.root)), "geometry": "none"}})
        self.configure(**{name: settings})
        path.parent.mkdir(exist_ok=True)
        frame.to_csv(path, index=False)

    def rename(self, former, name):
        """Rename a layer in layers.yaml, and in the built-in layers that read it."""
        text = json.dumps(self.layers).replace(f'"{former}"', f'"{name}"')
        self.layers = json.loads(text)
        self.configure(**{name: {"renamed_from": former}})

    def cli(self, *words, status=0):
        """Run a command in this process, require its exit status, and return its output."""
        home = self.root / ".spatial-assets" / "dagster"
        if words[:1] == ("run",) and self.config.exists() and not home.exists():
            shutil.copytree(_empty_dagster_home(), home)
        result = CliRunner().invoke(
            command(), ["-c", str(self.config), *map(str, words)], catch_exceptions=False
        )
        assert status is None or result.exit_code == status, result.output
        return result.output

    def step(self, name):
        """What the layer's asset does. Returns its state."""
        with suppress(SpatialAssetsError):
            refresh(self.project, name)
        return plan_of(self.project, self.project.lineage, Observations()).state(name)

    def settle(self, *layers, status=0):
        """`run` without the second that Dagster takes. Returns what `status` then prints."""
        runner = StepRunner(self.project)
        runner.run(runner.scope(layers))
        self.stepped = runner.executed
        return self.cli("status", status=status)

    def start(self, *words, **options):
        """The installed command, in a process of its own."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        return subprocess.Popen([PROGRAM, *map(str, words)], cwd=self.root, **options)

    @property
    def project(self):
        return Project.open(self.config)

    def status(self):
        return json.loads(self.cli("status", "--json", status=None))

    def states(self):
        return {name: layer["state"] for name, layer in self.status()["layers"].items()}

    def versions(self):
        return {name: layer["version"] for name, layer in self.status()["layers"].items()}

    def history(self, name):
        return json.loads(self.cli("history", name, "--json"))

    def read(self, name):
        return read_layer(name, self.config)

    def published(self):
        """The bytes of every published file in a local store, but for the catalog."""
        files = (self.root / "published").glob("[!.]*")
        return {path.name: path.read_bytes() for path in files if path.suffix != ".json"}

    def catalog(self):
        """Its items by layer, as a reader of the store finds them."""
        catalog = pystac.Catalog.from_file(self.root / "published" / "catalog.json")
        with warnings.catch_warnings(action="ignore", category=pystac.DeprecatedWarning):
            return {item.id: item for item in catalog.get_items()}

    def deprecated(self):
        return {name for name, item in self.catalog().items() if item.properties["deprecated"]}

    def ledger_rows(self):
        """How many rows each table of a SQLite ledger has."""
        with closing(sqlite3.connect(self.root / ".spatial-assets" / "ledger.db")) as ledger:
            tables = ledger.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table'"
            ).fetchall()
            return {
                name: ledger.execute(f"SELECT count(*) FROM {name}").fetchone()[0]
                for (name,) in tables
            }

    def dagster(self):
        return dg.DagsterInstance.from_config(str(self.root / ".spatial-assets" / "dagster"))

    def last_run_steps(self):
        """The layers that the latest Dagster run executed."""
        with self.dagster() as instance:
            steps = instance.get_run_step_stats(instance.get_runs(limit=1)[0].run_id)
        return {step.step_key.removeprefix("layer_") for step in steps if step.start_time}
