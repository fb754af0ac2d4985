"""The two contexts for work on one layer.

A `LayerView` reads the layer's ledger entries and versions, and needs no lock. A `Step` is a view
that holds the layer's lock, and so may also change the layer. Commands such as `diff` and
`evidence` have only a view, so mypy keeps them from calling anything that needs the lock.
"""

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
class LayerView:
    """One layer of a project, with a snapshot of the ledger, the archive and a scratch folder."""

    project: Project
    name: str
    """The layer's name."""
    scratch: Path
    """A folder for temporary files, which is removed when the work ends."""
    companions: frozenset[str] = frozenset()
    """The layers that are in the same Dagster run."""
    _grids: dict[str, Grids] = field(default_factory=dict)

    @property
    def layer(self) -> Layer:
        """The layer's definition in layers.yaml."""
        return self.project.layer(self.name)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The layer's settings, as they were when they were first asked for."""
        return self.project.settings(self.name)

    @cached_property
    def lineage(self) -> Lineage:
        """The graph of this layer, its reference layers and the ancestors of both."""
        return self.project.lineage.up_to(self.name)

    @cached_property
    def archive(self) -> Archive:
        """The archive, which verifies each file once for this view."""
        return Archive(self.project.store, self.project.ledger, self.scratch)

    @property
    def pinned_grids(self) -> Grids | None:
        """The datum grids that grids.lock pins, or None if the project has no such file.

        Raises `ConfigError` if the file is missing although the ledger shows that grids were
        pinned.
        """
        if self.project.pins is None and self.ledger.pins:
            raise ConfigError(LOCK_IS_MISSING)
        return self.grids(self.project.pins)

    def grids(self, pins: Pins | None) -> Grids | None:
        """Return the datum grids with these pins, each verified, or None if `pins` is None."""
        if pins is None:
            return None
        if (key := digest(pins)) not in self._grids:
            self._grids[key] = gathered(pins, self.project.store, self.scratch)
        return self._grids[key]

    @cached_property
    def ledger(self) -> LedgerSnapshot:
        """A snapshot of the ledger for the layers in `lineage`. A step renews it as it writes."""
        return self.project.ledger.snapshot(self.lineage.layers)

    @property
    def baseline(self) -> Version | None:
        """The layer's published version, or None if it has none or that version is tainted."""
        served = self.ledger.served.get(self.name)
        return served if served and not self.ledger.is_tainted(served) else None

    def with_report(self, version: Version) -> Version:
        """Return the same version with its report, which a snapshot of the ledger leaves out."""
        with self.project.ledger.read() as records:
            return records.version(version.layer, version.version)

    def new_folder(self) -> Path:
        """Make an empty folder within `scratch`, and return its path."""
        return Path(tempfile.mkdtemp(dir=self.scratch))


@dataclass(kw_only=True)
class Step(LayerView):
    """One process's work on one layer, under that layer's lock."""

    confirm_lock: Confirm
    """Raises `LockError` if the layer's lock has been lost. It is called before each write."""

    @cached_property
    def archive(self) -> Archive:
        """The archive, which confirms the layer's lock before it adds a file."""
        return Archive(self.project.store, self.project.ledger, self.scratch, self.confirm_lock)

    def reload(self) -> None:
        """Take a new snapshot, after a write to the ledger that did not go through this step."""
        self.ledger = self.project.ledger.snapshot(self.lineage.layers)

    @contextmanager
    def write(self) -> Iterator[Records]:
        """Open a ledger transaction under the layer's lock, and renew `ledger` when it commits."""
        with self.project.ledger.write() as records:
            # Confirmed within the transaction, since the lock's next holder must wait for that.
            self.confirm_lock()
            yield records
            after = records.snapshot(self.lineage.layers)
        self.ledger = after

    def new_record(self, **columns: Any) -> ValidationRecord:
        """Return the record of a validation that is about to begin, not yet in the ledger.

        Make it before the work, so that a decision which comes meanwhile is not taken as seen.
        """
        return ValidationRecord(
            layer=self.name,
            source_group=self.project.group(self.name),
            settings=self.settings,
            decision_id=self.ledger.last_decision_id(self.name),
            baseline=self.baseline.version if self.baseline else None,
            **columns,
        )

    def write_receipt(self) -> str | None:
        """Bring the layer's receipt in the store up to date, and return the receipt's stamp."""
        store, exports = self.project.store, self.project.exports[self.name]
        owner = self.project.ledger.owner
        return write_receipt(store, owner, self.ledger, exports, self.confirm_lock)


@contextmanager
def locked_step(project: Project, name: str, *, wait: bool = True) -> Iterator[Step]:
    """Take a layer's lock, and give a step that holds it during the block.

    With `wait=False`, raise `BusyError` if another process has the lock.
    """
    project.layer(name)
    with (
        storage_failures(project.store.archive),
        project.ledger.lock(name, wait=wait) as confirm,
        project.ledger.kept_open(),
        project.store.scratch(name) as scratch,
    ):
        yield Step(project, name, scratch, confirm_lock=confirm)


@contextmanager
def layer_view(project: Project, name: str) -> Iterator[LayerView]:
    """Give a view of a layer. It takes no lock, so reading need not wait for a step."""
    project.layer(name)
    with tempfile.TemporaryDirectory() as scratch:
        yield LayerView(project, name, Path(scratch))
