"""Work on one layer, under its lock."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from spatial_assets.geo.proj.grids import Grids, Pins
from spatial_assets.layers.base import Layer
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.lineage import Lineage
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.grids.keeping import gathered
from spatial_assets.resources.grids.lock_file import LOCK_IS_MISSING
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import ValidationRecord, Version
from spatial_assets.resources.publishing.archive import Archive
from spatial_assets.resources.publishing.receipts import write_receipt
from spatial_assets.resources.storage.digests import digest
from spatial_assets.resources.storage.store import Confirm, storage_failures


@dataclass
class Step:
    project: Project
    name: str
    scratch: Path
    confirm_lock: Confirm = lambda: None
    companions: frozenset[str] = frozenset()
    """The layers that are in the same run."""
    _grids: dict[str, Grids] = field(default_factory=dict)

    @property
    def layer(self) -> Layer:
        return self.project.layer(self.name)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.project.settings(self.name)

    @cached_property
    def lineage(self) -> Lineage:
        return self.project.lineage.up_to(self.name)

    @cached_property
    def archive(self) -> Archive:
        return Archive(self.project.store, self.project.ledger, self.scratch, self.confirm_lock)

    @property
    def todays_grids(self) -> Grids | None:
        if self.project.pins is None and self.ledger.pins:
            raise ConfigError(LOCK_IS_MISSING)
        return self.grids(self.project.pins)

    def grids(self, pins: Pins | None) -> Grids | None:
        """These, each shown to be as it was pinned."""
        if pins is None:
            return None
        if (key := digest(pins)) not in self._grids:
            self._grids[key] = gathered(pins, self.project.store, self.scratch)
        return self._grids[key]

    @cached_property
    def ledger(self) -> LedgerSnapshot:
        """Of this layer and those above it, as of the step's latest write."""
        return self.project.ledger.snapshot(self.lineage.layers)

    def reload(self) -> None:
        """Take a new snapshot, after a write to the ledger that did not go through this step."""
        self.ledger = self.project.ledger.snapshot(self.lineage.layers)

    @contextmanager
    def write(self) -> Iterator[Records]:
        with self.project.ledger.write() as records:
            # Confirmed within the transaction, since the lock's next holder must wait for that.
            self.confirm_lock()
            yield records
            after = records.snapshot(self.lineage.layers)
        self.ledger = after

    @property
    def baseline(self) -> Version | None:
        """The published version, unless it is bad."""
        served = self.ledger.served.get(self.name)
        return served if served and not self.ledger.is_tainted(served) else None

    def with_report(self, version: Version) -> Version:
        with self.project.ledger.read() as records:
            return records.version(version.layer, version.version)

    def new_record(self, **columns: Any) -> ValidationRecord:
        """Begun before the work, so that a decision which comes meanwhile is not taken as seen."""
        return ValidationRecord(
            layer=self.name,
            source_group=self.project.group(self.name),
            settings=self.settings,
            decision_id=self.ledger.last_decision_id(self.name),
            baseline=self.baseline.version if self.baseline else None,
            **columns,
        )

    def write_receipt(self) -> str | None:
        store, exports = self.project.store, self.project.exports[self.name]
        owner = self.project.ledger.owner
        return write_receipt(store, owner, self.ledger, exports, self.confirm_lock)

    def discard(self, folder: str) -> None:
        """Delete one of this layer's folders from the archive."""
        self.confirm_lock()
        self.project.store.discard(folder)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))


@contextmanager
def locked_step(project: Project, name: str, *, wait: bool = True) -> Iterator[Step]:
    project.layer(name)
    with (
        storage_failures(project.store.archive),
        project.ledger.lock(name, wait=wait) as confirm,
        project.ledger.kept_open(),
        project.store.scratch(name) as scratch,
    ):
        yield Step(project, name, scratch, confirm)


@contextmanager
def unlocked_step(project: Project, name: str) -> Iterator[Step]:
    """For reading, which a step at work on the layer need not hold up."""
    project.layer(name)
    with tempfile.TemporaryDirectory() as scratch:
        yield Step(project, name, Path(scratch))
