"""Make the published file and every export hold the version that the ledger names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from resources import progress as progress_report
from resources.errors import ServiceError, SpatialAssetsError
from resources.exports.base import Content, Export
from resources.formats.extract import Extract
from resources.ledger.tables import Version
from resources.store import storage_failures
from spatial_assets.lifecycle.announcing import Editions, abandon, update_catalog
from spatial_assets.lifecycle.extracts import extract_of
from spatial_assets.lifecycle.replay import restore
from spatial_assets.lifecycle.step import Step
from spatial_assets.planning import forms_of


def write_exports(step: Step) -> None:
    """One that fails holds up no other: a rollback must reach all that it can."""
    name, exports = step.name, step.project.exports[step.name]
    progress, version = step.ledger.progress[name], step.with_report(step.ledger.served[name])
    artifact, forms = restore(step, version), forms_of(step.project, name)
    written, problems = dict(progress.exports), list[str]()
    # First, so that a crash leaves no file unaccounted for.
    receipt = step.write_receipt()
    extracts: dict[str, Extract | None] = {}
    try:
        for target in written.keys() - {export.target for export in exports}:
            with _noted_in(problems):
                _withdraw(step, target)
                del written[target]
        for export in exports:
            form = forms.get(export.target)
            with _noted_in(problems):
                is_held = progress.holds(export.target, version.version, export.stamp())
                if is_held and written[export.target].get("form") == form:
                    continue
                progress_report.remark(f"writing {export.file or export.target}")
                if extract := _extract(step, version, artifact, export.crs, extracts):
                    written[export.target] = _write(step, version, export, extract) | {"form": form}
                    if export is not exports[-1]:  # the next may take minutes
                        _record(step, written, receipt)
                        update_catalog(step.project, {name})
    finally:
        _record(step, written, receipt)
    if problems:
        raise ServiceError(" ".join(dict.fromkeys(problems)))


def _record(step: Step, written: dict[str, Any], receipt: str | None) -> None:
    with step.write() as records:
        progress = records.progress(step.name)
        progress.exports, progress.receipt = dict(written), receipt


@contextmanager
def _noted_in(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except SpatialAssetsError as error:
        problems.append(str(error))


def _extract(
    step: Step, version: Version, artifact: Path, crs: str, made: dict[str, Extract | None]
) -> Extract | None:
    """Once for each CRS. None if that has failed already."""
    if crs not in made:
        made[crs] = None
        with storage_failures(step.scratch):
            made[crs] = extract_of(step, version, artifact, crs)
    return made[crs]


def _write(step: Step, version: Version, export: Export, extract: Extract) -> dict[str, Any]:
    """Returns its entry in the ledger."""

    def describe(version_id: str) -> str:
        return Editions.now(step.project, [step.name]).line(step.name, version_id, export.crs)

    with storage_failures(export.target):
        folder, spare = step.new_folder(), step.spares.pop(version.checksum or "", None)
        content = Content(version.version, extract, describe, folder, step.confirm_lock, spare)
        result = export.write(content)
    return {
        "version": version.version,
        "stamp": export.stamp(),
        "crs": export.crs,
        "checksum": result.checksum or version.checksum,
        "renamed": result.adjustments.renamed,
        "notes": [*extract.notes, *result.adjustments.notes],
    }


def _withdraw(step: Step, target: str) -> None:
    """Remove a file that is no longer asked for, or it would show this version for ever.

    A table is only marked, and left for its users to drop, since their views may stand on it. A
    file that someone has replaced, or has made a source, is left too.
    """
    abandon(step.project, step.name, target)
    store, file = step.project.store, PurePosixPath(target).name
    progress = step.ledger.progress[step.name]
    as_written = progress.holds(
        target, progress.exports[target]["version"], store.stamps([file])[0]
    )
    is_read = any(
        source.would_read(store.published, [file]) for source in step.project.sources.values()
    )
    if target == store.target(file) and as_written and not is_read:
        store.withdraw(file)
