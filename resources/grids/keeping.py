"""Grids in the archive, where every worker finds them. Old ones stay, for old versions."""

import tempfile
from pathlib import Path

from spatial_assets.geo.proj.grids import Grids, Pins
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.grids.lock_file import LOCK_FILE
from spatial_assets.resources.storage.digests import checksum
from spatial_assets.resources.storage.store import Store, install


def _key(name: str, sha256: str) -> str:
    return f"grids/{sha256}/{name}"


def keep(file: Path, sha256: str, store: Store) -> None:
    install(file, store.archive / _key(file.name, sha256), move=True)


def kept(name: str, sha256: str, store: Store, scratch: Path) -> Path | None:
    """On this machine's disk, if it is as it was pinned."""
    key = _key(name, sha256)
    if not store.holds(key):
        return None
    if checksum(path := store.fetch(key, scratch)) == sha256:
        return path
    if path.is_relative_to(scratch):
        path.unlink()  # or this copy would stand in for one that has been mended
    return None


def missing(name: str, store: Store) -> str:
    return (
        f"The grid {name} is missing from {store.shown('grids')}, or is not the one that "
        f"{LOCK_FILE} pins. Without it positions would differ by metres, so nothing is transformed."
    )


def gathered(pins: Pins, store: Store, scratch: Path) -> Grids:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for name, sha256 in pins.items():
        if (path := kept(name, sha256, store, scratch)) is None:
            raise ConfigError(f"{missing(name, store)} Fetch it:  spatial-assets grids")
        (folder / name).symlink_to(path.absolute())
    return Grids(pins, str(folder))
