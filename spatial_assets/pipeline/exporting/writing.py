"""Make the published file and every export hold the version that the ledger names."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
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
from spatial_assets.resources.storage.store import storage_failures


def write_exports(step: Step) -> None:
    """Write the published version to each export that lacks it, and withdraw unwanted exports.

    An export that fails holds up no other, since a rollback must reach all that it can. The
    failures are raised together at the end, as one `ServiceError`.
    """
    name, exports = step.name, step.project.exports[step.name]
    version = step.with_report(step.ledger.served[name])
    try:
        artifact = restore(step, version)
    except DamagedError:
        if version.damaged or name in step.project.sources:
            raise
        step.reload()  # the damage is on record now, so the planner asks for a new build
        return

    settings_stamps = settings_stamps_of(step.project, name)
    written, problems = dict(step.ledger.progress[name].exports), list[str]()
    # The receipt is written first, so that a crash leaves no file unaccounted for.
    receipt = step.write_receipt()
    extracts: dict[str, Extract | None] = {}

    try:
        for target in written.keys() - {export.target for export in exports}:
            with _noted_in(problems):
                _withdraw(step, target)
                del written[target]
        for export in exports:
            settings_stamp = settings_stamps.get(export.target)
            with _noted_in(problems):
                if entry := _entry_if_current(step, version, export, settings_stamp):
                    written[export.target] = entry
                    continue
                progress.remark(f"writing {export.title}")
                if extract := _extract(step, version, artifact, export.crs, extracts):
                    written[export.target] = _write(step, version, export, extract) | {
                        "form": settings_stamp
                    }
                    if export is not exports[-1]:  # the next export may take minutes
                        _record(step, written, receipt)
                        update_catalog(step.project, {name})
    except BaseException:
        _record(step, written, receipt)
        raise

    _record(step, written, receipt, is_complete=not problems)
    if problems:
        raise ServiceError(" ".join(dict.fromkeys(problems)))


def _record(
    step: Step, written: dict[str, Any], receipt: str | None, *, is_complete: bool = False
) -> None:
    """Enter in the ledger what each export holds, and the receipt's stamp."""
    with step.write() as records:
        state = records.progress(step.name)
        state.exports, state.receipt = dict(written), receipt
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


def _entry_if_current(
    step: Step, version: Version, export: Export, settings_stamp: str | None
) -> dict[str, Any] | None:
    """Return the export's entry in the ledger, unless the export has to be written."""
    state = step.ledger.progress[step.name]
    entry: dict[str, Any] | None = state.exports.get(export.target)
    if entry is None or entry["version"] != version.version or entry.get("form") != settings_stamp:
        return None
    if state.holds(export.target, version.version, export.stamp()):
        return entry
    with storage_failures(export.target):
        return PublishedFile(step, export.file).restamped() if export.file else None


def _extract(
    step: Step, version: Version, artifact: Path, crs: str, made: dict[str, Extract | None]
) -> Extract | None:
    """Return the version's extract in this CRS, which is made once and kept in `made`.

    Return None if an earlier attempt for this CRS failed.
    """
    if crs not in made:
        made[crs] = None
        with storage_failures(step.scratch):
            made[crs] = extract_of(step, version, artifact, crs)
    return made[crs]


def _write(step: Step, version: Version, export: Export, extract: Extract) -> dict[str, Any]:
    """Write one export, and return its entry for the ledger."""

    def describe(version_id: str) -> str:
        return Editions.now(step.project, [step.name]).line(step.name, version_id, export.crs)

    entry = step.ledger.progress[step.name].exports.get(export.target)
    held = export.stamp() if entry and not export.file else None
    # The folder is removed at once, since on a full disk the ledger needs room to record a failure.
    with storage_failures(export.target), tempfile.TemporaryDirectory(dir=step.scratch) as folder:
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


def _withdraw(step: Step, target: str) -> None:
    """Remove a file that layers.yaml does not ask for, or it would show this version for ever.

    A table is only marked, and left for its users to drop, since their views may stand on it. A
    file that someone has altered, or has made a source, is left too.
    """
    abandon(step.project, step.name, target)
    store, file = step.project.store, PurePosixPath(target).name
    is_read = any(
        source.would_read(store.published, [file]) for source in step.project.sources.values()
    )
    if target != store.target(file) or is_read:
        return

    with storage_failures(target):
        alteration = PublishedFile(step, file).alteration()
        if alteration is None:
            store.withdraw(file, step.confirm_lock)
        elif alteration is not AlterationKind.MISSING:
            record_alteration(step, file, AlterationKind.LEFT)
