"""Deliveries that are files, on disk or in an object store."""

import errno
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from fsspec.utils import glob_translate
from upath import UPath

from spatial_assets.resources.errors import DeliveryError, StillArrivingError
from spatial_assets.resources.formats.core.file_names import is_clutter, suffix
from spatial_assets.resources.formats.datasets import files_of
from spatial_assets.resources.formats.registry import SIDECARS
from spatial_assets.resources.sources.base import (
    ALL,
    BLOCK,
    PARTS,
    Snapshot,
    Source,
    SourceSettings,
    SourceStamp,
    content_hash,
    save,
    save_local,
)
from spatial_assets.resources.sources.file_guards import require_closed, require_inside
from spatial_assets.resources.sources.matches import GlobMatch, newest_first
from spatial_assets.resources.storage.digests import literal_digest
from spatial_assets.resources.storage.store import Location, location, resolved, storage_failures
from spatial_assets.wording import counted, listed


class _Found(NamedTuple):
    """The files that make up the current delivery, and their stamp."""

    folder: Any
    path: Any
    """The newest match. None if all matches are read, as parts."""
    files: list[Any]
    stamp: SourceStamp


@dataclass(frozen=True)
class FileSource(Source):
    """A file, folder or glob, on disk or in an object store."""

    address: str
    root: Path
    settle_s: float = 0
    """How many seconds a local file must have been left alone before it is copied."""
    matches: str | None = None

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        return cls(settings.address, settings.root, settings.settle_s, settings.matches)

    @property
    def is_remote(self) -> bool:
        return "://" in self.address

    def would_read(self, folder: Location, names: Collection[str]) -> list[str]:
        start, pattern = self._split()
        start_at, folder_at = (f"{resolved(place)}/" for place in (start, folder))
        if not (folder_at.startswith(start_at) or start_at.startswith(folder_at)):
            return []

        # A match that is a folder is read with all that it holds.
        glob = re.compile(glob_translate(pattern) if pattern else "")

        def is_read(path: str) -> bool:
            steps = path.removeprefix(start_at).split("/")
            if not path.startswith(start_at) or any(map(is_clutter, steps)):
                return False
            return any(glob.match("/".join(steps[:n])) for n in range(1, len(steps) + 1))

        paths = {name: f"{folder_at}{name}/" for name in names}
        return [name for name, path in paths.items() if is_read(path) or start_at.startswith(path)]

    def _split(self) -> tuple[Any, str | None]:
        """Return the file or folder that the address names outright, and any pattern below that."""
        whole = location(self.address, self.root)
        wild = re.search(r"[*?\[]", self.address)
        if not wild or (isinstance(whole, Path) and whole.exists()):
            return whole, None
        head = self.address[: self.address.rfind("/", 0, wild.start()) + 1]
        return location(head or ".", self.root), self.address[len(head) :]

    def _matches(self) -> tuple[Any, list[GlobMatch]]:
        """Return the folder that the address names, and the matches in it, newest first."""
        whole, (folder, pattern) = location(self.address, self.root), self._split()
        if whole.exists():
            return whole.parent, [GlobMatch(whole, whole.name, 0)]
        if pattern is None:
            return whole.parent, []
        modified = _glob_files if isinstance(folder, Path) else _glob_objects
        found = [GlobMatch(p, _below(folder, p), at) for p, at in modified(folder, pattern).items()]
        return folder, newest_first(found)

    def _find(self) -> _Found:
        folder, matches = self._matches()
        if not matches:
            raise DeliveryError(f"source: nothing is at {self.address}.")
        if self.matches == ALL and self._split()[1]:
            return self._all(folder, matches)

        path, files = matches[0].path, _files_of(matches[0].path, folder)
        stamps = [(file.name, *_stamp(file)) for file in files]
        content: list[object] = [stamp[:2] for stamp in stamps]
        passed_over = tuple(other.name for other in matches[1:])
        if self.matches is None:  # so that a second match, or setting `matches`, is a change
            content += passed_over

        stamp = SourceStamp(
            matches[0].name,
            _fingerprint(content, stamps),
            passed_over=passed_over,
            changed_at=_changed_at(files) if isinstance(path, Path) else None,
        )
        return _Found(folder, path, files, stamp)

    def _all(self, folder: Any, matches: list[GlobMatch]) -> _Found:
        """Describe a delivery whose parts are all of the matches."""
        found = {_below(folder, file): file for m in matches for file in _files_of(m.path, folder)}
        files = [found[name] for name in sorted(found)]
        stamps = [(name, *_stamp(found[name])) for name in sorted(found)]
        stamp = SourceStamp(
            counted(len(matches), "part"), _fingerprint([s[:2] for s in stamps], stamps)
        )
        return _Found(folder, None, files, stamp)

    def stamp(self) -> SourceStamp:
        with storage_failures(self.address):
            return self._find().stamp

    def snapshot(self, folder: Path) -> Snapshot:
        """Copy the delivery, after waiting for local files to settle.

        Raises:
            StillArrivingError: A file is open for writing, or changed while it was copied.
            DeliveryError: Nothing matches, or several do and `matches` is not set.
        """
        with storage_failures(self.address):
            found = self._find()
            self._require_one_meaning(found.stamp)
            path, files = found.path, found.files
            if isinstance(found.folder, Path):
                newest = max((file.stat().st_mtime for file in files), default=0)
                time.sleep(min(max(newest + self.settle_s - time.time(), 0), self.settle_s))
                require_closed(files)

            copy = folder / (PARTS if path is None else path.name)
            if path is None:
                content = _copy_parts(found.folder, files, copy)
            else:
                content = _copy(path, files, folder)

            if self.stamp().fingerprint != found.stamp.fingerprint:
                raise StillArrivingError(
                    f"{self.address if path is None else path.name} is still being written."
                )
        return Snapshot(copy, content, found.stamp)

    def _require_one_meaning(self, stamp: SourceStamp) -> None:
        """Refuse several matches unless `matches` says what they are, since a guess loses rows."""
        if stamp.passed_over and self.matches is None:
            names = listed(sorted([stamp.name, *stamp.passed_over]))
            raise DeliveryError(
                f"source: {self.address} matches {names}. If they are versions of one file, set "
                "`matches: newest`. If they are parts of one dataset, set `matches: all`."
            )


def _fingerprint(content: object, sending: object) -> str:
    """Return "content/upload". The part after the slash also changes if a file is sent again."""
    return f"{literal_digest(content)}/{literal_digest(sending)[:8]}"


def _below(folder: Any, path: Any) -> str:
    inner = path.relative_to(folder) if isinstance(path, Path) else str(path)[len(str(folder)) :]
    return str(inner).lstrip("/")


def _files_of(path: Any, folder: Any) -> list[Any]:
    files = files_of(path)
    if isinstance(path, Path):
        require_inside(folder, files)
    return files


def _copy(path: Any, files: list[Any], folder: Path) -> str:
    """Copy one dataset's files into the folder, and return the hash of their content."""
    hashes = {}
    for file in files:
        name = _below(path.parent, file)
        hashes[name.partition("/")[2] or suffix(file)] = _save(file, folder / name)
    (folder / path.name if path.is_dir() else folder).mkdir(parents=True, exist_ok=True)
    return content_hash(hashes)


def _copy_parts(start: Any, files: list[Any], folder: Path) -> str:
    """Copy the files of all parts into the folder, and return a hash of their names and content.

    The names count as content, since a part that goes missing is known by its name.
    """
    names = [_below(start, file) for file in files]
    hashes = [_save(file, folder / name) for file, name in zip(files, names, strict=True)]
    return literal_digest([*zip(names, hashes, strict=True)])


def _glob_files(folder: Any, pattern: str) -> dict[Any, float]:
    """Return when each local match was modified, leaving out sidecars and clutter."""
    found = [path for path in folder.glob(pattern) if not is_clutter(path.name) and path.exists()]
    sidecars = {str(part) for path in found if not path.is_dir() for part in files_of(path)[1:]}
    return {path: _modified(path) for path in found if str(path) not in sidecars}


def _glob_objects(folder: Any, pattern: str) -> dict[Any, float]:
    """Return when each match in an object store was modified, leaving out sidecars and clutter.

    The times come from one listing. A request for each of a year's deliveries would outlast a
    sensor's tick.
    """
    listing = folder.fs.glob(f"{folder.path.rstrip('/')}/{pattern}", detail=True)
    found = {folder.with_segments(f"s3://{key}"): entry for key, entry in listing.items()}
    sidecars = {
        str(path.with_suffix(ending)).lower()
        for path in found
        for ending in SIDECARS.get(suffix(path), ())
    }
    return {
        path: entry["LastModified"].timestamp() if entry["type"] == "file" else _modified(path)
        for path, entry in found.items()
        if not is_clutter(path.name) and str(path).lower() not in sidecars
    }


def _save(file: "Path | UPath", target: Path) -> str:
    if isinstance(file, Path):
        return save_local(file, target)
    try:
        with file.open("rb") as source:
            return save(iter(lambda: source.read(BLOCK), b""), target)
    except OSError as error:
        if error.errno == errno.EBUSY:  # s3fs's word for an object replaced while it is read
            raise StillArrivingError(f"{file.name} is still being written.") from None
        raise


def _modified(path: Any) -> float:
    files = files_of(path) or ([path] if isinstance(path, Path) else [])  # a prefix has no time
    return float(max((file.stat().st_mtime for file in files), default=0))


def _changed_at(files: list[Path]) -> float | None:
    """Return when local files last changed. A deleted sidecar shows only in its folder's time."""
    places = {*files, *(file.parent for file in files)}
    return max((place.stat().st_ctime for place in places), default=None)


def _stamp(file: "Path | UPath") -> tuple[object, object]:
    """Return a value that changes with a file's content, and one that changes at each upload."""
    if isinstance(file, Path):
        stat = file.stat()
        return (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns), None  # a copy can keep mtime
    info = file.fs.info(file.path)
    sent = str(info.get("LastModified"))
    return (info["size"], info.get("ETag") or sent), sent
