"""Where deliveries come from: notice a new one cheaply, and take a snapshot of it."""

import errno
import fcntl
import hashlib
import os
import re
import signal
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from upath import UPath

from resources import limits
from resources.database import is_postgres
from resources.errors import DeliveryError, StillArrivingError
from resources.formats.parts import SIDECARS, SQLITE, is_clutter, parts, suffix
from resources.store import location, storage_failures

BLOCK = 4 * 2**20
MISSING = "missing"


@dataclass(frozen=True)
class Sighting:
    """What can be known of a delivery without reading it."""

    name: str
    fingerprint: str
    exact: bool = True
    """Whether an equal fingerprint proves that the content is equal too."""
    passed_over: tuple[str, ...] = ()


@dataclass(frozen=True)
class Snapshot:
    path: Path
    content_hash: str
    sighting: Sighting


class Source(Protocol):
    def look(self) -> Sighting: ...

    def snapshot(self, folder: Path) -> Snapshot: ...


def source_at(address: str, root: Path, *, layer: str | None = None, settle_s: float = 0) -> Source:
    if address.startswith(("http://", "https://")):
        from resources.http import HttpSource

        return HttpSource(address)
    if is_postgres(address):
        from resources.postgis.source import TableSource

        return TableSource(address, layer)
    return FileSource(address, root, settle_s)


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


def save(blocks: Iterable[bytes], target: Path) -> str:
    """Write a file and hash it at the same time."""
    target.parent.mkdir(parents=True, exist_ok=True)
    content = hashlib.sha256()
    with target.open("wb") as sink, ThreadPoolExecutor(1) as pool:
        for block in blocks:
            hashed = pool.submit(content.update, block)
            sink.write(block)
            hashed.result()
            require_within_limit(target.name, sink.tell())
    return content.hexdigest()


def require_within_limit(name: str, size: int) -> None:
    if size > limits.UNPACKED_BYTES:
        raise DeliveryError(f"{name} is past the limit of {limits.UNPACKED_BYTES // 2**30} GiB.")


@dataclass(frozen=True)
class FileSource:
    """A file, folder or glob, on disk or in an object store."""

    address: str
    root: Path
    settle_s: float = 0
    """How long a local file must have been left alone."""

    def _matches(self) -> tuple[Any, list[Any]]:
        """The folder that the address names, and what matches it there, newest first."""
        whole = location(self.address, self.root)
        wild = re.search(r"[*?\[]", self.address)
        if not wild or whole.exists():
            return whole.parent, [whole] if whole.exists() else []
        head = self.address[: self.address.rfind("/", 0, wild.start()) + 1]
        folder = location(head or ".", self.root)
        if not isinstance(folder, Path):
            return folder, _newest_objects(folder, self.address[len(head) :])
        found: list[Any] = [
            p
            for p in folder.glob(self.address[len(head) :])
            if not is_clutter(p.name) and p.exists()
        ]
        sidecars = {str(part) for path in found if not path.is_dir() for part in parts(path)[1:]}
        found = [path for path in found if str(path) not in sidecars]
        return folder, sorted(found, key=lambda p: (_modified(p), p.name), reverse=True)

    def _find(self) -> tuple[Any, list[Any], Sighting]:
        folder, matches = self._matches()
        if not matches:
            raise DeliveryError(f"source: nothing is at {self.address}.")
        path, files = matches[0], parts(matches[0])
        if isinstance(path, Path):
            require_inside(folder, files)
        stamps = [(file.name, _stamp(file)) for file in files]
        return (
            path,
            files,
            Sighting(path.name, digest(stamps), passed_over=tuple(p.name for p in matches[1:])),
        )

    def look(self) -> Sighting:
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
            if self.look().fingerprint != before.fingerprint:
                raise StillArrivingError(f"{path.name} is still being written.")
        (folder / path.name if path.is_dir() else folder).mkdir(parents=True, exist_ok=True)
        content = (
            next(iter(hashes.values())) if len(hashes) == 1 else digest(sorted(hashes.items()))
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


def _stamp(file: "Path | UPath") -> object:
    if isinstance(file, Path):
        stat = file.stat()
        return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns  # copying tools preserve mtime
    info = file.fs.info(file.path)
    return info["size"], info.get("ETag"), str(info.get("LastModified"))


def require_inside(folder: Path, files: Iterable[Path]) -> None:
    """A publisher who can drop a link must not have us publish the file that it points to."""
    home = folder.resolve()
    for file in files:
        if not file.resolve().is_relative_to(home) or not file.is_file():
            raise DeliveryError(
                f"{file.name} is a link that leaves its folder, or is no plain file. "
                "If you mean its target, name that instead."
            )


def require_closed(files: Iterable[Path]) -> None:
    """Linux grants a read lease only on a file that nobody has open for writing."""
    for file in files if hasattr(fcntl, "F_SETLEASE") else ():
        if suffix(file) in SQLITE or file.name.endswith(("-wal", "-journal")):
            continue  # viewers hold these open, and the header shows whether they are whole
        descriptor = os.open(file, os.O_RDONLY)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the default would end us
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            if _is_local_disk(descriptor):
                raise StillArrivingError(f"{file.name} is still being written.") from None
        except OSError:
            pass  # not our file, or no leases here: the settling time has to do
        finally:
            os.close(descriptor)


def _is_local_disk(descriptor: int) -> bool:
    """NFS and SMB refuse leases for reasons of their own."""
    device = os.fstat(descriptor).st_dev
    mounts = Path("/proc/self/mountinfo").read_text().splitlines()
    ours = [line for line in mounts if line.split()[2] == f"{os.major(device)}:{os.minor(device)}"]
    return not any(re.search(r" - (nfs|cifs|smb)", line) for line in ours)
