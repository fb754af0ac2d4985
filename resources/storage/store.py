"""Where files live: the published ones, the archive behind them, and scratch space.

<store>/<layer>.parquet                     what consumers read
<store>/catalog.json, <layer>.stac.json     the STAC catalog, and its item for each layer
<store>/.<layer>.receipt                    which ledger entries those files stand for
<archive>/versions/<layer>/<version>/       the artifact and its footprint
<archive>/snapshots/<layer>/<hash>/         a delivery, byte for byte
<archive>/quarantine/<layer>/<name>/        a rejected delivery and its offending rows
<archive>/grids/<hash>/                     a datum grid
<archive>/altered/<layer>/<time>/           a published file or table that someone had altered
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from stat import S_ISGID
from typing import Any, TypeAlias

from upath import UPath

from spatial_assets.resources import linux
from spatial_assets.resources.errors import ConfigError, ServiceError
from spatial_assets.resources.storage import objects
from spatial_assets.resources.storage.git import keep_out_of_git
from spatial_assets.resources.storage.growing_files import (
    FLUSH_COPY_EVERY_S,
    SMALL_BYTES,
    flush,
    flushed_meanwhile,
)
from spatial_assets.resources.storage.sqlite_files import logged_bytes

Location: TypeAlias = Path | UPath
Confirm = Callable[[], object]
"""A function that is called just before a change, and raises if the lock has been lost."""
ALTERED = "altered"
ARCHIVE_FOLDERS = ("versions", "snapshots", "quarantine", "previews", "grids", ALTERED)
CATALOG = "catalog.json"
_S3_OPTIONS: dict[str, Any] = {
    "use_listings_cache": False,  # other workers write too
    "config_kwargs": {"connect_timeout": 10, "read_timeout": 60, "retries": {"max_attempts": 2}},
}


def location(address: str, root: Path) -> Location:
    """Return the place that an address names: a path, relative to `root`, or an s3:// URL."""
    if "://" not in address:
        return root / Path(address).expanduser()
    if not address.startswith("s3://"):
        raise ConfigError(f"{address} is neither a path nor an s3:// URL.")
    if "@" in address.split("/")[2] or ":" in address.split("/")[2]:
        raise ConfigError(
            "An s3:// URL names only a bucket and a key. Credentials and the endpoint come from "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    if find_spec("s3fs") is None:
        raise ConfigError(f"{address} needs the s3 extra: pip install 'spatial-assets[s3]'")
    return UPath(address, protocol="s3", **_S3_OPTIONS)


@contextmanager
def storage_failures(what: object) -> Iterator[None]:
    """Turn disk and S3 errors into a `ServiceError` that names the file, or else names `what`."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) or type(error).__module__.startswith(("botocore", "aiohttp")):
            reason = str(getattr(error, "strerror", None) or error) or type(error).__name__
            where = getattr(error, "filename", None) or what
            raise ServiceError(f"{where} could not be used: {reason.rstrip('.')}.") from None
        raise


def _partial(target: Path) -> Path:
    return target.with_name(f".{target.name}.partial")


def _is_rename_enough(source: Path, target: Path) -> bool:
    """Whether a file can simply be renamed from the folder `source` into the folder `target`.

    The folders must be on one device, and give new files the same group and ACL. Otherwise a
    renamed file would lack the group or the ACL that `target` gives.
    """

    def inherited(folder: Path) -> tuple[object, ...]:
        status = folder.stat()
        return status.st_dev, status.st_mode & S_ISGID and status.st_gid, linux.default_acl(folder)

    return inherited(source) == inherited(target)


def install(
    source: Path,
    target: Location,
    *,
    move: bool,
    confirm: Confirm = lambda: None,
    abortable: bool = False,
) -> None:
    """Put a file in place, so that a reader sees all of the old file or all of the new one.

    An `abortable` upload to S3 takes more requests, and another process can stop it.
    """
    if not isinstance(target, Path):
        objects.upload(source, target, confirm, in_parts=abortable)
        return

    target.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(target)
    try:
        partial.unlink(missing_ok=True)
        if move and _is_rename_enough(source.parent, target.parent):
            shutil.move(source, partial)
        elif source.stat().st_size < SMALL_BYTES:
            shutil.copyfile(source, partial)
        else:
            with flushed_meanwhile(partial, FLUSH_COPY_EVERY_S):
                shutil.copyfile(source, partial)

        flush(partial)
        confirm()
        partial.replace(target)
        flush(target.parent)
        if move:
            source.unlink(missing_ok=True)
    finally:
        partial.unlink(missing_ok=True)


@dataclass(frozen=True)
class Store:
    """A project's published files, its archive and its scratch space.

    A `name` is that of a file in `published`, and a `key` is a path within `archive`.
    """

    published: Location
    archive: Location
    work: Path
    address: str = ""
    """The address of `published`, as layers.yaml gives it."""

    @contextmanager
    def scratch(self, layer: str) -> Iterator[Path]:
        """Yield an empty folder, and delete it afterwards. The caller holds the layer's lock."""
        folder = self.work / layer
        shutil.rmtree(folder, ignore_errors=True)
        with storage_failures(self.archive):
            folder.mkdir(parents=True)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def keep(self, folder: Path, key: str, scratch: Path, confirm: Confirm) -> None:
        """Move a scratch folder's files into the archive."""
        if isinstance(self.archive, Path):
            keep_out_of_git(self.archive, [f"/{name}/" for name in ARCHIVE_FOLDERS])
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            target = self.archive / key / file.relative_to(folder).as_posix()
            install(file, target, move=True, confirm=confirm)
        if not isinstance(self.archive, Path):  # spare `fetch` the download
            shutil.copytree(
                folder, self.local(key, scratch), copy_function=shutil.move, dirs_exist_ok=True
            )

    def local(self, key: str, scratch: Path) -> Path:
        """Return the path on this machine at which `fetch` gives an archived file or folder."""
        path = self.archive / key
        return path if isinstance(path, Path) else scratch / "fetched" / key

    def fetch(self, key: str, scratch: Path) -> Path:
        """Return a local path to an archived file or folder, which must only be read.

        If the archive is in S3, the files are downloaded into `scratch`.
        """
        source, local = self.archive / key, self.local(key, scratch)
        if not source.exists():
            raise ServiceError(f"{source} is missing from the archive.")
        if isinstance(source, Path):
            return source
        for remote in source.fs.find(source.path):
            target = local / remote.removeprefix(source.path).lstrip("/")
            if not remote.endswith("/") and not target.exists():  # some tools mark folders so
                target.parent.mkdir(parents=True, exist_ok=True)
                source.fs.get_file(remote, str(_partial(target)))
                _partial(target).replace(target)
        return local

    def duplicate(self, key: str, copy: str, scratch: Path) -> None:
        """Make the folder `copy` in the archive the same as the folder `key`."""
        self.discard(copy)  # whatever a crash has left of it
        source, target = self.archive / key, self.archive / copy
        if not isinstance(source, Path):
            for remote in source.fs.find(source.path):
                source.fs.cp_file(remote, f"{target.path}{remote.removeprefix(source.path)}")  # type: ignore[union-attr]
            return

        folder = self.fetch(key, scratch)
        for file in (path for path in folder.rglob("*") if path.is_file()):
            link = Path(str(target), file.relative_to(folder))
            link.parent.mkdir(parents=True, exist_ok=True)
            try:
                link.hardlink_to(file)  # an archived file never changes, so its bytes can be shared
                flush(link.parent)
            except OSError:  # some disks have no links
                install(file, link, move=False)

    def holds(self, key: str) -> bool:
        """Whether the archive has a file or folder with this key."""
        return (self.archive / key).exists()

    def discard(self, key: str) -> None:
        """Delete a folder from the archive, if it is there."""
        path = self.archive / key
        with suppress(FileNotFoundError):
            if isinstance(path, Path):
                shutil.rmtree(path)
            else:
                path.fs.rm(path.path, recursive=True)

    def publish(self, source: Path, name: str, confirm: Confirm, *, move: bool = False) -> None:
        """Replace one of a layer's files in the store."""
        install(source, self.published / name, move=move, confirm=confirm, abortable=True)

    def publish_text(self, text: str, name: str, confirm: Confirm) -> None:
        """Replace a receipt, or a file of the catalog."""
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, name)).write_text(text, "utf-8")
            install(file, self.published / name, move=False, confirm=confirm)

    def abort_uploads(self, name: str) -> None:
        """Keep an earlier holder of the layer's lock from finishing an upload of this file."""
        if not isinstance(path := self.published / name, Path):
            objects.abort_uploads(path)

    def withdraw(self, name: str, confirm: Confirm) -> None:
        """Remove one of a layer's files from the store."""
        path = self.published / name
        if not isinstance(path, Path):
            objects.delete(path, confirm)
            return
        confirm()
        path.unlink(missing_ok=True)
        _partial(path).unlink(missing_ok=True)

    def target(self, name: str) -> str:
        """Return a published file's name in the ledger.

        The name includes the store's address, so it means the same file after a change of `store`.
        """
        return f"{self.address}/{name}"

    def file_of(self, target: str) -> str | None:
        """Return the name in this store of a target's file, or None if it has none here."""
        name = PurePosixPath(target).name
        return name if target == self.target(name) else None

    def stamp(self, name: str) -> str | None:
        """Return the stamp of one published file, or None if the file is absent."""
        return self.stamps([name])[0]

    def stamps(self, names: Sequence[str]) -> list[str | None]:
        """Return each published file's stamp, which changes with every write; None if absent."""
        folder, found = self.published, {}
        with storage_failures(folder):
            if isinstance(folder, Path):
                for name in names:
                    with suppress(FileNotFoundError):
                        stat = (folder / name).stat()
                        found[name] = f"{stat.st_size} bytes, {stat.st_mtime_ns}"
                        if logged := logged_bytes(folder / name):
                            found[name] = f"{logged} logged bytes, {found[name]}"
            else:
                with suppress(FileNotFoundError):
                    for entry in folder.fs.ls(folder.path, detail=True):
                        name = entry["name"].rpartition("/")[2]
                        found[name] = f"{entry['size']} bytes, {entry.get('ETag')}"
        return [found.get(name) for name in names]

    def shown(self, key: str) -> str:
        """Return a place in the archive as a person in the current folder would type it."""
        return shown(self.archive / key)


def shown(path: Location) -> str:
    """Return a path as a message shows it: relative, if it lies within the current folder."""
    if isinstance(path, Path) and path.is_relative_to(Path.cwd()):
        return os.path.relpath(path)
    return str(path)


def resolved(place: Location) -> str:
    """Return the one spelling of a place, whatever links lead to it."""
    return str(place.resolve() if isinstance(place, Path) else place).rstrip("/")


def item_of(layer: str) -> str:
    """Return the file name of a layer's STAC item."""
    return f"{layer}.stac.json"


def receipt_of(layer: str) -> str:
    """Return the file name of a layer's receipt."""
    return f".{layer}.receipt"
