"""Deliveries that are files, on disk or in an object store."""

import errno
import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fsspec.utils import glob_translate
from upath import UPath

from resources.digests import literal_digest
from resources.errors import DeliveryError, StillArrivingError
from resources.formats.parts import SIDECARS, is_clutter, parts, suffix
from resources.sources.base import BLOCK, Snapshot, Source, SourceSettings, SourceStamp, save
from resources.sources.file_guards import require_closed, require_inside
from resources.store import Location, location, resolved, storage_failures


@dataclass(frozen=True)
class FileSource(Source):
    """A file, folder or glob, on disk or in an object store."""

    address: str
    root: Path
    settle_s: float = 0
    """How long a local file must have been left alone."""

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        return cls(settings.address, settings.root, settings.settle_s)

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
        """The file or folder that the address names outright, and any pattern below that."""
        whole = location(self.address, self.root)
        wild = re.search(r"[*?\[]", self.address)
        if not wild or (isinstance(whole, Path) and whole.exists()):
            return whole, None
        head = self.address[: self.address.rfind("/", 0, wild.start()) + 1]
        return location(head or ".", self.root), self.address[len(head) :]

    def _matches(self) -> tuple[Any, list[Any]]:
        """The folder that the address names, and what matches it there, newest first."""
        whole, (folder, pattern) = location(self.address, self.root), self._split()
        if whole.exists():
            return whole.parent, [whole]
        if pattern is None:
            return whole.parent, []
        if not isinstance(folder, Path):
            return folder, _newest_objects(folder, pattern)
        found: list[Any] = [
            p for p in folder.glob(pattern) if not is_clutter(p.name) and p.exists()
        ]
        sidecars = {str(part) for path in found if not path.is_dir() for part in parts(path)[1:]}
        found = [path for path in found if str(path) not in sidecars]
        return folder, sorted(found, key=lambda p: (_modified(p), p.name), reverse=True)

    def _find(self) -> tuple[Any, list[Any], SourceStamp]:
        folder, matches = self._matches()
        if not matches:
            raise DeliveryError(f"source: nothing is at {self.address}.")
        path, files = matches[0], parts(matches[0])
        if isinstance(path, Path):
            require_inside(folder, files)
        stamps = [(file.name, *_stamp(file)) for file in files]
        fingerprint = (
            f"{literal_digest([stamp[:2] for stamp in stamps])}/{literal_digest(stamps)[:8]}"
        )
        passed_over = tuple(other.name for other in matches[1:])
        return path, files, SourceStamp(path.name, fingerprint, passed_over=passed_over)

    def stamp(self) -> SourceStamp:
        with storage_failures(self.address):
            return self._find()[2]

    def snapshot(self, folder: Path) -> Snapshot:
        with storage_failures(self.address):
            path, files, before = self._find()
            if isinstance(path, Path):
                newest = max((file.stat().st_mtime for file in files), default=0)
                time.sleep(min(max(newest + self.settle_s - time.time(), 0), self.settle_s))
                require_closed(files)
            hashes = {}
            for file in files:
                name = str(file)[len(str(path.parent)) :].lstrip("/")
                role = name.partition("/")[2] or suffix(file)
                hashes[role] = save(_blocks(file), folder / name)
            if self.stamp().fingerprint != before.fingerprint:
                raise StillArrivingError(f"{path.name} is still being written.")
        (folder / path.name if path.is_dir() else folder).mkdir(parents=True, exist_ok=True)
        content = (
            next(iter(hashes.values()))
            if len(hashes) == 1
            else literal_digest(sorted(hashes.items()))
        )
        return Snapshot(folder / path.name, content, before)


def _newest_objects(folder: UPath, pattern: str) -> list[UPath]:
    """From one listing. Asking after each of a year's deliveries would outlast a sensor's tick."""
    listing = folder.fs.glob(f"{folder.path.rstrip('/')}/{pattern}", detail=True)
    found = {folder.with_segments(f"s3://{key}"): entry for key, entry in listing.items()}
    sidecars = {
        str(path.with_suffix(ending)).lower()
        for path in found
        for ending in SIDECARS.get(suffix(path), ())
    }
    modified = {
        path: entry["LastModified"].timestamp() if entry["type"] == "file" else _modified(path)
        for path, entry in found.items()
        if not is_clutter(path.name) and str(path).lower() not in sidecars
    }
    return sorted(modified, key=lambda path: (modified[path], path.name), reverse=True)


def _blocks(file: "Path | UPath") -> Iterator[bytes]:
    try:
        with file.open("rb") as source:
            yield from iter(lambda: source.read(BLOCK), b"")
    except OSError as error:
        if error.errno == errno.EBUSY:  # s3fs's word for an object replaced while it is read
            raise StillArrivingError(f"{file.name} is still being written.") from None
        raise


def _modified(path: Any) -> float:
    files = parts(path) or ([path] if isinstance(path, Path) else [])  # a prefix has no time
    return float(max((file.stat().st_mtime for file in files), default=0))


def _stamp(file: "Path | UPath") -> tuple[object, object]:
    """What changes with its content, and what changes whenever it is sent."""
    if isinstance(file, Path):
        stat = file.stat()
        return (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns), None  # copies can keep mtime
    info = file.fs.info(file.path)
    sent = str(info.get("LastModified"))
    return (info["size"], info.get("ETag") or sent), sent
