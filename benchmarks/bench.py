"""A project to time commands in, and the peers to set beside them."""

import json
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.inputs import geopackage
from benchmarks.timing import Entrant, race

PROGRAM = Path(sys.executable).with_name("spatial-assets")
PEER = (sys.executable, "-m", "benchmarks.peers")


@dataclass(frozen=True)
class Bench:
    inputs: Path
    work: Path
    rounds: int
    scale: float

    def input(self, kind: str, count: int, *, edited: bool = False) -> Path:
        return geopackage(self.inputs, kind, max(int(count * self.scale), 1), edited=edited)

    def command(self, *words: str) -> list[object]:
        return [PROGRAM, "-c", self.work / "project" / "layers.yaml", *words]

    def configure(
        self, layers: Mapping[str, object], *, fresh: bool = True, **settings: str
    ) -> Path:
        config = self.work / "project" / "layers.yaml"
        if fresh:
            shutil.rmtree(config.parent, ignore_errors=True)
            config.parent.mkdir()
        config.write_text(json.dumps({**settings, "layers": layers}, default=str))
        return config

    def publish(self, layers: Mapping[str, object]) -> None:
        self.configure(layers)
        subprocess.run([*map(str, self.command("run"))], check=True, capture_output=True)

    def first_delivery(self, source: Path | str) -> Entrant:
        return Entrant(self.command("run"), partial(self.configure, {"layer": {"source": source}}))

    def next_delivery(self, first: Path, second: Mapping[str, object], status: int = 0) -> Entrant:
        def prepare() -> None:
            self.publish({"layer": {"source": first}})
            self.configure({"layer": second}, fresh=False)

        return Entrant(self.command("run"), prepare, status)

    def build(self, sources: Mapping[str, Path], layer: Mapping[str, object]) -> Entrant:
        """A layer made from sources that are already published."""
        inputs = {name: {"source": path} for name, path in sources.items()}

        def prepare() -> None:
            self.publish(inputs)
            self.configure({**inputs, "built": layer}, fresh=False)

        return Entrant(self.command("run"), prepare)

    def peer(self, name: str, *inputs: Path) -> Entrant:
        if name == "duckdb":
            from duckdb_extensions import import_extension

            import_extension("spatial")
        target = self.work / "peer.parquet"
        return Entrant([*PEER, name, *inputs, target], partial(target.unlink, missing_ok=True))

    def conversion(self, kind: str, count: int, *peers: str, **more: Entrant) -> None:
        self.convert(self.input(kind, count), *peers, **more)

    def join(self, sources: Mapping[str, Path], *peers: str) -> None:
        """Of `points` to `zones`. The peers read what was published."""
        ours = self.build(sources, {"join": {"left": "points", "right": "zones"}})
        files = [self.work / "project" / "published" / f"{name}.parquet" for name in sources]
        theirs = {name: self.peer(f"{name}_join", *files) for name in peers}
        race(f"join, {sources['points'].stem}", {"spatial-assets": ours, **theirs}, self.rounds)

    def convert(self, source: Path, *peers: str, **more: Entrant) -> None:
        entrants = {"spatial-assets": self.first_delivery(source), **more}
        race(source.stem, entrants | {name: self.peer(name, source) for name in peers}, self.rounds)
