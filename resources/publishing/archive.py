"""Add files to the archive, and read them back only once they are shown to be as written."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spatial_assets.resources.errors import DamagedError, DeliveryError
from spatial_assets.resources.formats.artifacts import footprints
from spatial_assets.resources.formats.artifacts.row_keys import have_same_rows
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.resources.ledger.tables import Arrival, IncidentKind, Version
from spatial_assets.resources.storage.digests import checksum, checksums
from spatial_assets.resources.storage.store import Confirm, Store


@dataclass(frozen=True)
class Archive:
    """Verified access to the archive for one piece of work, in which a file is verified once."""

    store: Store
    ledger: Ledger
    scratch: Path
    confirm_lock: Confirm = lambda: None
    verified: set[str] = field(default_factory=set)
    """The keys of the files and folders that have been shown to be whole."""

    def add(self, layer: str, folder: Path, key: str) -> None:
        """Move a scratch folder's files into the archive, under this key.

        The intent is recorded first, so that what a crash leaves half-written is found again.
        """
        with self.ledger.write() as records:
            self.confirm_lock()
            progress = records.progress(layer)
            progress.staging = [*progress.staging, key]
        files = [f"{key}/{path.name}" for path in folder.iterdir()]
        self.store.keep(folder, key, self.scratch, self.confirm_lock)
        self.verified.update([key, *files])

    def delivery(self, layer: str, source_hash: str) -> Path | None:
        """Return a local path to a delivery's snapshot, or None if pruned, lost or damaged."""
        with self.ledger.read() as records:
            same = [
                each for each in records.kept_arrivals(layer) if each.source_hash == source_hash
            ]
            if not same:
                return None
            arrival = records.whole(Arrival, same[0].id)

        if arrival.folder not in self.verified:
            if not self.store.holds(arrival.folder):
                return None
            found = checksums(self.store.fetch(arrival.folder, self.scratch))
            if arrival.checksums is None:  # a single file, or several of format 1
                is_whole = len(found) > 1 or [*found.values()] == [source_hash]
            else:
                is_whole = found == arrival.checksums
            if not is_whole:
                return None
            self.verified.add(arrival.folder)
        return self.store.local(arrival.folder, self.scratch) / arrival.file_name

    def folder(self, version: Version, names: Sequence[str]) -> Path | None:
        """Return a local path to a version's folder, or None unless the named files are whole."""
        for name in names:
            key = f"{version.folder}/{name}"
            if key not in self.verified:
                if not self.store.holds(key):
                    return None
                if not _is_whole(self.store.fetch(key, self.scratch), version):
                    return None
                self.verified.add(key)
        return self.store.local(version.folder, self.scratch)

    def artifact_if_whole(self, version: Version) -> Path | None:
        """Return a local path to a version's artifact, or None if it is lost or damaged."""
        folder = self.folder(version, [version.file_name])
        return folder / version.file_name if folder else None

    def artifact(self, version: Version) -> Path:
        """Return a local path to a version's artifact.

        Raises:
            DamagedError: The artifact is lost or damaged. That is recorded in the ledger, so that
                the planner sends the layer's own step to mend it.
        """
        if path := self.artifact_if_whole(version):
            return path
        problem = f"{self.store.shown(version.artifact)} is lost, or is not as it was written."
        with self.ledger.write() as records:
            stored = records.version(version.layer, version.version)
            incident = records.find_open_incident(version.layer, IncidentKind.RECALL)
            if incident and not stored.damaged:
                records.note(incident, f"Passed over version {version.version}: {problem}")
            stored.damaged = True
        raise DamagedError(problem)

    def has_content(self, version: Version, artifact: Path) -> bool:
        """Whether the file has the same bytes as the version's artifact, or the same rows."""
        if self.checksum(version) == checksum(artifact):
            return True
        kept = None if version.pruned else self.artifact_if_whole(version)
        return bool(kept and kept.suffix == ".parquet" and have_same_rows(kept, artifact))

    def checksum(self, version: Version) -> str | None:
        """Return the checksum of a version's artifact, if it is recorded or can be worked out."""
        if version.checksum or version.pruned:
            return version.checksum
        path = self.artifact_if_whole(version)
        return checksum(path) if path else None


# In a PMTiles header: where the tiles start, and their length. They come last in the file.
_TILE_DATA = struct.Struct("<56xQQ")


def _is_whole(file: Path, version: Version) -> bool:
    """Whether a file from a version's folder is as it was written."""
    if version.checksums and file.name in version.checksums:
        return bool(checksum(file) == version.checksums[file.name])
    # Format 1 kept no checksums, so the file itself has to show that it is all there.
    if file.name in footprints.FILES:
        return footprints.is_complete(file, version.features)
    return _is_complete_artifact(file, version.features)


def _is_complete_artifact(artifact: Path, features: int) -> bool:
    """Whether a PMTiles file is as long as its header says, or GeoParquet has `features` rows."""
    try:
        if artifact.suffix == ".pmtiles":
            with artifact.open("rb") as file:
                return bool(
                    sum(_TILE_DATA.unpack(file.read(_TILE_DATA.size))) == artifact.stat().st_size
                )
        with geoparquet.read(artifact) as content:
            return sum(map(len, content.batches)) == features
    except (DeliveryError, struct.error):
        return False
