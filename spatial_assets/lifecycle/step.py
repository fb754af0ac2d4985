"""Work on one layer, under its lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from resources.ledger.ledger import Ledger
from resources.ledger.locks import Confirm
from resources.ledger.records import Records
from resources.ledger.tables import Version
from resources.store import Store, storage_failures
from sensors.standing import Standing
from spatial_assets.project import Project


@dataclass(frozen=True)
class Step:
    project: Project
    name: str
    scratch: Path
    confirm_lock: Confirm = lambda: None

    @property
    def ledger(self) -> Ledger:
        return self.project.ledger

    @property
    def store(self) -> Store:
        return self.project.store

    def standing(self, records: Records | None = None) -> Standing:
        """Of this layer and those above it."""
        lineage = self.project.lineage.up_to(self.name)
        return self.project.standing(lineage, records.books(lineage.layers) if records else None)

    def fetch(self, key: str) -> Path:
        return self.store.fetch(key, self.scratch)

    def version(self, version: str) -> Version:
        """With its report."""
        with self.ledger.read() as records:
            found = records.version(self.name, version)
        assert found is not None
        return found

    def archive(self, folder: Path, key: str) -> None:
        """The intent is recorded first, so that what a crash leaves half-written is found again."""
        with self.ledger.write() as records:
            progress = records.progress(self.name)
            progress.staging = [*progress.staging, key]
        self.store.keep(folder, key, self.scratch)


@contextmanager
def locked_step(project: Project, name: str) -> Iterator[Step]:
    project.layer(name)
    with (
        storage_failures(project.store.archive),
        project.ledger.lock(name) as confirm,
        project.store.scratch(name) as scratch,
    ):
        yield Step(project, name, scratch, confirm)
