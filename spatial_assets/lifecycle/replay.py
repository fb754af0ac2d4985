"""Put a version through the gate again as it was then: to audit it, or to restore its files."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from checks.core.criteria import Criteria
from checks.core.report import Report
from resources.digests import checksum, checksums
from resources.formats import footprints, geoparquet
from resources.ledger.tables import Version
from spatial_assets.gate.validation import Validation, validate
from spatial_assets.lifecycle.places import place_of
from spatial_assets.lifecycle.rereading import reread
from spatial_assets.lifecycle.step import Step


def replay(step: Step, version: Version) -> Validation:
    """By the settings and waivers that it passed with. Only `extent` and `near` are today's."""
    near = place_of(step.project, step.name)
    if validation := reread(step, version, version.pins, near=near):
        return validation  # only the delivered numbers can show a wrong CRS
    artifact, report = step.archive.artifact(version), Report.from_dict(version.report)
    if not step.layer.has_features:
        return Validation(report, step.scratch, Criteria())
    waived = frozenset(report.waived)
    extent = step.layer.criteria().extent
    criteria = Criteria(
        extent=extent, near=near, allow_empty=True, waivers=waived, inherited=waived
    )
    opener = partial(geoparquet.read, artifact)
    validation = validate(opener, step.layer.checks(), criteria, step.new_folder(), write=False)
    # A check of how it was made, such as a join's match rate, has only its result of then.
    then = {result.check: result for result in report.checks}
    checks = [
        now if validation.findings[now.check] or now.check not in then else then[now.check]
        for now in validation.report.checks
    ]
    return replace(validation, report=replace(validation.report, checks=checks))


def restore(step: Step, version: Version, names: Sequence[str] = ()) -> Path:
    """Its artifact. That and these other files are made whole again, as far as they can be.

    Raises:
        DamagedError: The artifact cannot be.
    """
    if not step.archive.folder(version, [version.file_name, *names]):
        folder = _published_copy(step, version) or _made_again(step, version)
        if folder is None:
            return step.archive.artifact(version)
        for name in (version.file_name, *footprints.FILES):
            if step.archive.folder(version, [name]):
                (folder / name).unlink(missing_ok=True)
        remade = checksums(folder)
        step.archive.add(step.name, folder, version.folder)
        with step.write() as records:
            stored = records.version(step.name, version.version)
            stored.checksums = (stored.checksums or {}) | remade
            stored.size = step.archive.artifact(version).stat().st_size
    if version.damaged:
        with step.write() as records:
            records.version(step.name, version.version).damaged = False
    return step.archive.artifact(version)


def _published_copy(step: Step, version: Version) -> Path | None:
    published = step.project.store.published / step.project.main_file(step.name)
    others = [name for name in version.checksums or () if name != version.file_name]
    if not (version.checksum and published.exists() and step.archive.folder(version, others)):
        return None
    copy = step.new_folder() / version.file_name
    with published.open("rb") as source, copy.open("wb") as target:
        shutil.copyfileobj(source, target)
    return copy.parent if checksum(copy) == version.checksum else None


def _made_again(step: Step, version: Version) -> Path | None:
    """Read a source's delivery again by the version's recipe, and return the new files.

    A derived layer is not made again here. The planner has it built anew, through the gate.
    """
    if not version.source_hash:
        return None
    validation = reread(step, version, version.pins, write=True)
    if validation is None or validation.is_disproved:
        return None
    return validation.folder if validation.report.tally.written == version.features else None
