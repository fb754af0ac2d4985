"""Before an export is replaced, find out whether someone has altered it, and keep their work."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from spatial_assets.pipeline.step import Step
from spatial_assets.resources.ledger.tables import Alteration, AlterationKind
from spatial_assets.resources.storage import kept_copies
from spatial_assets.resources.storage.digests import checksum, content_checksum
from spatial_assets.resources.storage.sqlite_files import is_geopackage, logged_bytes, sidecars
from spatial_assets.resources.storage.store import Location, Store, shown

# Each unrecorded file comes from a step that died as it published, so a few are plenty.
MOST_UNRECORDED_FILES = 20
_WORTH_KEEPING = (AlterationKind.CHANGED, AlterationKind.OPEN, AlterationKind.UNVERIFIED)
_SENTENCES = {
    AlterationKind.MISSING: "{export} was missing, and has been written again.",
    AlterationKind.OTHER_VERSION: "{export} held another version, and has been written again.",
    AlterationKind.EMPTIED: "{export} had been emptied, and has been written again.",
    AlterationKind.CHANGED: (
        "{export} had been changed by someone else, and has been written again. "
        "The changed file is kept as {kept}"
    ),
    AlterationKind.OPEN: (
        "{export} was open in another program, and has been replaced. "
        "What that program saves goes to {kept}"
    ),
    AlterationKind.UNVERIFIED: (
        "{export} had no checksum to show whether someone had changed it. "
        "The old file is kept as {kept}"
    ),
    AlterationKind.EDITED_ROWS: (
        "{export} had been edited by someone else, and its rows have been replaced. "
        "The old rows are kept, until `keep_versions` newer copies exist, as {kept}"
    ),
    AlterationKind.UNVERIFIED_ROWS: (
        "{export} was written by an earlier release, so an edit would not have shown. Its rows "
        "have been replaced, and the old rows are kept as {kept}"
    ),
    AlterationKind.IN_QUARANTINE: (
        "{export} had been saved in a quarantine folder that has now been pruned. "
        "The file is kept as {kept}"
    ),
    AlterationKind.LEFT: (
        "{export} is no longer asked for in layers.yaml. Someone may have changed the file, so it "
        "stays in the store, where no new version or recall will update it."
    ),
}


def describe(alteration: Alteration, store: Store) -> str:
    """Return what was found and what was done about it, as sentences that end with any path."""
    kept = shown(kept_copies.place_of(store, alteration.kept)) if alteration.kept else None
    return _SENTENCES[AlterationKind(alteration.kind)].format(export=alteration.export, kept=kept)


def record_alteration(
    step: Step, export: str, kind: AlterationKind, kept: str | None = None
) -> None:
    """Enter an alteration in the ledger, for `run`, `history` and the Dagster UI to show."""
    with step.write() as records:
        records.add(Alteration(layer=step.name, export=export, kind=kind, kept=kept))


def keep_edited_rows(step: Step, table: str, rows: Path, kind: AlterationKind) -> None:
    """Archive the rows of a table that someone may have edited."""
    step.confirm_lock()
    project = step.project
    kept = kept_copies.keep_rows(project.store, step.name, rows, project.config.keep_versions)
    record_alteration(step, table, kind, kept)


@dataclass(frozen=True)
class PublishedFile:
    """One of a layer's files in the store, compared with what the ledger says was written."""

    step: Step
    name: str

    @property
    def _path(self) -> Location:
        return self.step.project.store.published / self.name

    @property
    def _entry(self) -> dict[str, Any] | None:
        """What the ledger says was last written to this file, or None if it has no record."""
        target = self.step.project.store.target(self.name)
        return self.step.ledger.progress[self.step.name].exports.get(target)

    def make_way(self, new_checksum: str | None) -> None:
        """Keep the file if it holds someone's work. A new file is about to take its place.

        `new_checksum` is the new file's content checksum, unless that file is the artifact.
        """
        step, kind = self.step, self.alteration()
        if new_checksum:
            # Recorded first, or after a crash our own file would be taken for someone's work.
            with step.write() as records:
                progress = records.progress(step.name)
                earlier = (progress.publishing or [])[-MOST_UNRECORDED_FILES:]
                progress.publishing = [*earlier, new_checksum]
        step.confirm_lock()

        if kind in _WORTH_KEEPING:
            store = step.project.store
            if not self._holds_recalled_data():  # no limit may keep recalled data published
                kept_copies.require_room(store, step.name, self.name)
            kept = kept_copies.keep_file(store, step.name, self.name, step.new_folder())
            record_alteration(step, self.name, kind, kept)
        elif kind:
            record_alteration(step, self.name, kind)
        for sidecar in sidecars(self._path):  # empty sidecars, whose file was deleted
            sidecar.unlink(missing_ok=True)

    def alteration(self) -> AlterationKind | None:
        """Return how the file differs from what this ledger left there, if it does."""
        entry, stamp = self._entry, self.step.project.store.stamp(self.name)
        if logged_bytes(self._path):
            return AlterationKind.CHANGED
        if stamp is None:
            return AlterationKind.MISSING if entry else None

        has_our_stamp = entry is not None and entry["stamp"] == stamp
        if has_our_stamp or self._has_recorded_content() or self._has_unrecorded_content():
            return AlterationKind.OPEN if sidecars(self._path) else None
        if entry and not entry.get("checksum") and stamp.startswith(entry["stamp"]):
            return AlterationKind.UNVERIFIED  # stored format 1 recorded only a file's size
        return AlterationKind.CHANGED

    def restamped(self) -> dict[str, Any] | None:
        """Return the file's ledger entry with a fresh stamp, if its content is as recorded.

        That is so if the file was only touched, copied or opened. Otherwise return None.
        """
        entry, stamp = self._entry, self.step.project.store.stamp(self.name)
        if entry is None or stamp is None or logged_bytes(self._path):
            return None
        if not self._has_recorded_content():
            return None
        return entry | {"stamp": stamp, "checksum": self._checksum, "content": self._content}

    def _holds_recalled_data(self) -> bool:
        step, entry = self.step, self._entry
        if entry is None:
            return False
        with step.project.ledger.read() as records:
            return step.ledger.is_tainted(records.version(step.name, entry["version"]))

    @cached_property
    def _checksum(self) -> str:
        return checksum(self._path)

    @cached_property
    def _content(self) -> str:
        """A checksum that stays the same when a program only opens a GeoPackage."""
        return content_checksum(self._path) if is_geopackage(self._path) else self._checksum

    def _has_recorded_content(self) -> bool:
        entry = self._entry or {}
        if "content" in entry:
            return bool(entry["content"] == self._content)
        return entry.get("checksum") == self._checksum  # all that stored format 2 recorded

    def _has_unrecorded_content(self) -> bool:
        """Whether a step of ours published the file, and crashed before it could record that."""
        step = self.step
        if self._content in (step.ledger.progress[step.name].publishing or ()):
            return True
        if self.name != step.project.main_file(step.name):
            return False
        with step.project.ledger.read() as records:
            versions = list(records.versions(step.name))
        return any(step.archive.checksum(version) == self._checksum for version in versions)
