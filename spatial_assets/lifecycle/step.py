"""Work on one layer, under its lock."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from resources.ledger.locks import Confirm
from resources.ledger.records import Records
from resources.ledger.snapshot import LedgerSnapshot
from resources.ledger.tables import Version
from resources.store import Store, storage_failures
from sensors.lineage import Lineage
from spatial_assets.kinds.base import Layer
from spatial_assets.project import Project


@dataclass
class Step:
    project: Project
    name: str
    scratch: Path
    confirm_lock: Confirm = lambda: None
    verified: dict[str, Path] = field(default_factory=dict)
    """What is known to be whole in the archive, and where it can be read."""

    @property
    def layer(self) -> Layer:
        return self.project.layer(self.name)

    @property
    def store(self) -> Store:
        return self.project.store

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.project.settings(self.name)

    @cached_property
    def lineage(self) -> Lineage:
        return self.project.lineage.up_to(self.name)

    @cached_property
    def ledger(self) -> LedgerSnapshot:
        """Of this layer and those above it, as of the step's latest write."""
        return self.project.ledger.snapshot(self.lineage.layers)

    @contextmanager
    def write(self) -> Iterator[Records]:
        self.confirm_lock()
        with self.project.ledger.write() as records:
            yield records
            after = records.snapshot(self.lineage.layers)
        self.ledger = after

    def whole(self, version: Version) -> Version:
        """With its report."""
        with self.project.ledger.read() as records:
            return records.version(version.layer, version.version)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def archive(self, folder: Path, key: str) -> None:
        """The intent is recorded first, so that what a crash leaves half-written is found again."""
        with self.project.ledger.write() as records:
            progress = records.progress(self.name)
            progress.staging = [*progress.staging, key]
        names = [path.relative_to(folder).as_posix() for path in folder.iterdir()]
        self.store.keep(folder, key, self.scratch)
        kept = self.store.local(key, self.scratch)
        self.verified |= {key: kept} | {f"{key}/{name}": kept / name for name in names}


@contextmanager
def locked_step(project: Project, name: str) -> Iterator[Step]:
    project.layer(name)
    with (
        storage_failures(project.store.archive),
        project.ledger.lock(name) as confirm,
        project.store.scratch(name) as scratch,
    ):
        yield Step(project, name, scratch, confirm)
