"""Make the published file and every export hold the version that the ledger names."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from spatial_assets.pipeline.exporting.alterations import (
    PublishedFile,
    keep_edited_rows,
    record_alteration,
)
from spatial_assets.pipeline.exporting.announcing import Editions, abandon, update_catalog
from spatial_assets.pipeline.planning import settings_stamps_of
from spatial_assets.pipeline.step import Step
from spatial_assets.pipeline.versions.extracts import extract_of
from spatial_assets.pipeline.versions.restoring import restore
from spatial_assets.resources import progress
from spatial_assets.resources.errors import (
    DamagedError,
    LockError,
    ServiceError,
    SpatialAssetsError,
)
from spatial_assets.resources.exports.base import EMPTIED, Export, ExportContent
from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.resources.ledger.tables import AlterationKind, Version
from spatial_assets.resources.storage.store import receipt_of, storage_failures


def write_exports(step: Step) -> None:
    """Write the published version to each export that lacks it, and withdraw unwanted exports.

    An export that fails holds up no other, since a rollback must reach all that it can. The
    failures are raised together at the end, as one `ServiceError`.
    """
    version = step.with_report(step.ledger.served[step.name])
    try:
        artifact = restore(step, version)
    except DamagedError:
        if version.damaged or step.name in step.project.sources:
            raise
        step.reload()  # the damage is on record now, so the planner asks for a new build
        return
    _ExportWriter(step, version, artifact).write_all()


class _ExportWriter:
    """Writes one version to a layer's exports, and keeps the ledger's entry for each export."""

    def __init__(self, step: Step, version: Version, artifact: Path) -> None:
        self._step, self._version, self._artifact = step, version, artifact
        self._entries: dict[str, Any] = dict(step.ledger.progress[step.name].exports)
        """What each export holds, by its target."""
        self._extracts: dict[str, Extract | None] = {}
        """The version's rows in each CRS so far, or None where making them has failed."""

    def write_all(self) -> None:
        """Withdraw the exports that layers.yaml has dropped, and write those that are behind."""
        step = self._step
        exports = step.project.exports[step.name]
        settings_stamps = settings_stamps_of(step.project, step.name)
        problems: list[str] = []
        # The receipt is written first, so that a crash leaves no file unaccounted for.
        receipt = step.write_receipt()

        try:
            dropped = self._entries.keys() - {export.target for export in exports}
            with _noted_in(problems):
                _withdraw_former_receipts(step, dropped)
            for target in dropped:
                with _noted_in(problems):
                    _withdraw(step, target)
                    del self._entries[target]
            for export in exports:
                with _noted_in(problems):
                    was_written = self._update(export, settings_stamps.get(export.target))
                    if was_written and export is not exports[-1]:  # the next may take minutes
                        self._record(receipt)
                        update_catalog(step.project, {step.name})
        except BaseException:
            self._record(receipt)
            raise

        self._record(receipt, is_complete=not problems)
        if problems:
            raise ServiceError(" ".join(dict.fromkeys(problems)))

    def _update(self, export: Export, settings_stamp: str | None) -> bool:
        """Write an export unless it holds the version, and return whether it was written."""
        if entry := self._entry_if_current(export, settings_stamp):
            self._entries[export.target] = entry
            return False

        progress.remark(f"writing {export.title}")
        extract = self._extract(export.crs)
        if extract is None:
            return False
        self._entries[export.target] = self._write(export, extract) | {"form": settings_stamp}
        return True

    def _entry_if_current(
        self, export: Export, settings_stamp: str | None
    ) -> dict[str, Any] | None:
        """Return the export's entry in the ledger, unless the export has to be written."""
        step, version = self._step, self._version.version
        state = step.ledger.progress[step.name]
        entry: dict[str, Any] | None = state.exports.get(export.target)
        if entry is None or entry["version"] != version or entry.get("form") != settings_stamp:
            return None
        if state.holds(export.target, version, export.stamp()):
            return entry
        with storage_failures(export.target):
            return PublishedFile(step, export.file).restamped() if export.file else None

    def _extract(self, crs: str) -> Extract | None:
        """Return the version's rows in this CRS, or None if an earlier attempt for it failed."""
        if crs not in self._extracts:
            self._extracts[crs] = None
            with storage_failures(self._step.scratch):
                self._extracts[crs] = extract_of(self._step, self._version, self._artifact, crs)
        return self._extracts[crs]

    def _write(self, export: Export, extract: Extract) -> dict[str, Any]:
        """Write one export, and return its entry for the ledger."""
        step, version = self._step, self._version

        def describe(version_id: str) -> str:
            return Editions.now(step.project, [step.name]).line(step.name, version_id, export.crs)

        entry = step.ledger.progress[step.name].exports.get(export.target)
        held = export.stamp() if entry and not export.file else None
        # The folder goes at once, since on a full disk the ledger needs room to record a failure.
        with (
            storage_failures(export.target),
            tempfile.TemporaryDirectory(dir=step.scratch) as folder,
        ):
            content = ExportContent(
                version=version.version,
                extract=extract,
                describe=describe,
                scratch=Path(folder),
                confirm_lock=step.confirm_lock,
                make_way=PublishedFile(step, export.file or "").make_way,
                keep_edited_rows=partial(keep_edited_rows, step, export.title),
            )
            result = export.write(content)

        # A table that held the new version already was written by a step that then crashed.
        if entry and not export.file and held not in (entry["version"], version.version):
            kinds = {None: AlterationKind.MISSING, EMPTIED: AlterationKind.EMPTIED}
            record_alteration(step, export.title, kinds.get(held, AlterationKind.OTHER_VERSION))
        return {
            "version": version.version,
            "stamp": export.stamp(),
            "crs": export.crs,
            "checksum": result.checksum or version.checksum,
            "content": result.content_checksum or version.checksum,
            "renamed": result.adjustments.renamed,
            "notes": [*extract.notes, *result.adjustments.notes],
        }

    def _record(self, receipt: str | None, *, is_complete: bool = False) -> None:
        """Enter in the ledger what each export holds, and the receipt's stamp."""
        with self._step.write() as records:
            state = records.progress(self._step.name)
            state.exports, state.receipt = dict(self._entries), receipt
            if is_complete:
                state.publishing = []


@contextmanager
def _noted_in(problems: list[str]) -> Iterator[None]:
    """Add an expected error in the block to `problems` and go on, unless the lock was lost."""
    try:
        yield
    except LockError:
        raise
    except SpatialAssetsError as error:
        problems.append(str(error))


def _withdraw(step: Step, target: str) -> None:
    """Remove a file that layers.yaml does not ask for, or it would show this version for ever.

    A table is only marked, and left for its users to drop, since their views may stand on it. A
    file that someone has altered, or has made a source, is left too.
    """
    abandon(step.project, step.name, target)
    store, sources = step.project.store, step.project.sources.values()
    file = store.file_of(target)
    if file is None or any(source.would_read(store.published, [file]) for source in sources):
        return

    with storage_failures(target):
        alteration = PublishedFile(step, file).alteration()
        if alteration is None:
            store.withdraw(file, step.confirm_lock)
        elif alteration is not AlterationKind.MISSING:
            record_alteration(step, file, AlterationKind.LEFT)


def _withdraw_former_receipts(step: Step, dropped: Collection[str]) -> None:
    """Remove the receipt of a former name whose files are to be withdrawn."""
    store = step.project.store
    files = filter(None, map(store.file_of, dropped))
    for former in {file.partition(".")[0] for file in files} - step.project.config.layers.keys():
        with storage_failures(store.published):
            store.withdraw(receipt_of(former), step.confirm_lock)
