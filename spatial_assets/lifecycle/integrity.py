"""Read from the archive only what is shown to be as it was written."""

from collections.abc import Sequence
from pathlib import Path

from resources.digests import checksum, checksums
from resources.errors import DamagedError
from resources.formats.completeness import is_complete
from resources.ledger.tables import Arrival, Version
from spatial_assets.gate import footprints
from spatial_assets.lifecycle.step import Step


def whole_delivery(step: Step, source_hash: str) -> Path | None:
    with step.project.ledger.read() as records:
        kept = records.kept_arrivals(step.name)
        latest = next((arrival for arrival in kept if arrival.source_hash == source_hash), None)
        arrival = records.whole(Arrival, latest.id) if latest else None
    if arrival is None:
        return None
    if arrival.folder not in step.verified:
        if not step.store.holds(arrival.folder):
            return None
        folder = step.store.fetch(arrival.folder, step.scratch)
        found = checksums(folder)
        if arrival.checksums is None:  # a single file, or several of format 1, which kept no more
            is_whole = len(found) > 1 or [*found.values()] == [source_hash]
        else:
            is_whole = found == arrival.checksums
        if not is_whole:
            return None
        step.verified[arrival.folder] = folder
    return step.verified[arrival.folder] / arrival.file_name


def whole_files(step: Step, version: Version, names: Sequence[str]) -> Path | None:
    """The version's folder on this machine, if these files in it are whole."""
    for name in names:
        key = f"{version.folder}/{name}"
        if key not in step.verified:
            if not step.store.holds(key):
                return None
            path = step.store.fetch(key, step.scratch)
            if not matches(version, name, path):
                return None
            step.verified[key] = path
    return step.store.local(version.folder, step.scratch)


def matches(version: Version, name: str, path: Path) -> bool:
    if version.checksums and name in version.checksums:
        return bool(checksum(path) == version.checksums[name])
    # Format 1 kept no checksums, so the file itself has to show that it is all there.
    if name in footprints.FILES:
        return footprints.is_complete(path, version.features)
    return is_complete(path, version.features)


def artifact_of(step: Step, version: Version) -> Path:
    """Damage is recorded, which makes the planner send that layer's own step to mend it."""
    if folder := whole_files(step, version, [version.file_name]):
        return folder / version.file_name
    with step.write() as records:
        records.version(version.layer, version.version).damaged = True
    raise DamagedError(
        f"{step.store.shown(version.artifact)} is lost, or is not as it was written."
    )


def checksum_of(step: Step, version: Version) -> str | None:
    """Of its artifact, if that is known or can be worked out."""
    if version.checksum or version.pruned:
        return version.checksum
    folder = whole_files(step, version, [version.file_name])
    return checksum(folder / version.file_name) if folder else None
