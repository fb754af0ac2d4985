"""Make a version's files in the archive whole again, from its published copy or its delivery."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from spatial_assets.pipeline.step import Step
from spatial_assets.pipeline.versions.archiving import archive_version
from spatial_assets.pipeline.versions.rereading import reread
from spatial_assets.resources.formats.artifacts import footprints
from spatial_assets.resources.ledger.tables import Version
from spatial_assets.resources.storage.digests import checksum


def restore(step: Step, version: Version, names: Sequence[str] = ()) -> Path:
    """Return a version's artifact, after mending it and the files in `names` as far as possible.

    A derived layer is never built again here. The planner asks for that, as for any build.

    Raises:
        DamagedError: The artifact cannot be mended.
    """
    if not step.archive.folder(version, [version.file_name, *names]):
        is_mended = _copy_published(step, version) or _read_delivery_again(step, version)
        if not is_mended:
            return step.archive.artifact(version)
    if version.damaged:
        with step.write() as records:
            records.version(step.name, version.version).damaged = False
    return step.archive.artifact(version)


def _copy_published(step: Step, version: Version) -> bool:
    """Put the published file in the archive, if it has the very bytes that were checked."""
    published = step.project.store.published / step.project.main_file(step.name)
    others = [name for name in version.checksums or () if name != version.file_name]
    if not (version.checksum and published.exists() and step.archive.folder(version, others)):
        return False

    copy = step.new_folder() / version.file_name
    with published.open("rb") as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    if checksum(copy) != version.checksum:
        return False
    step.archive.add(step.name, copy.parent, version.folder)
    return True


def _read_delivery_again(step: Step, version: Version) -> bool:
    """Put the version's delivery through the gate by its recipe, and archive what was lost."""
    validation = reread(step, version, version.pins, write=True)
    if validation is None or validation.has_certain_failure:
        return False
    if validation.report.tally.written != version.features:
        return False

    for name in (version.file_name, *footprints.FILES):
        if step.archive.folder(version, [name]):
            (validation.folder / name).unlink(missing_ok=True)
    archive_version(step, validation, version)
    with step.write() as records:
        stored = records.version(step.name, version.version)
        stored.checksums, stored.size = version.checksums, version.size
    return True
