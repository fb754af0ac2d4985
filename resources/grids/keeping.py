"""Keep grids in the archive, where every worker finds them. Old grids stay, for old versions."""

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
    """Move a grid's file into the archive, under its hash."""
    install(file, store.archive / _key(file.name, sha256), move=True)


def kept(name: str, sha256: str, store: Store, scratch: Path) -> Path | None:
    """Return a local path to an archived grid, or None if it is absent or has another hash."""
    key = _key(name, sha256)
    if not store.holds(key):
        return None
    if checksum(path := store.fetch(key, scratch)) == sha256:
        return path
    if path.is_relative_to(scratch):
        path.unlink()  # or this copy would be used even after the archived grid is mended
    return None


def missing(name: str, store: Store) -> str:
    """Return the message that says that a pinned grid is missing or is not as it was pinned."""
    return (
        f"The grid {name} is missing from {store.shown('grids')}, or is not the one that "
        f"{LOCK_FILE} pins. Without the grid, positions would differ by metres, so nothing is "
        "transformed."
    )


def gathered(pins: Pins, store: Store, scratch: Path) -> Grids:
    """Link all the pinned grids into one new scratch folder, in which PROJ can find them.

    Raises:
        ConfigError: A grid is missing from the archive, or is not as it was pinned.
    """
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for name, sha256 in pins.items():
        if (path := kept(name, sha256, store, scratch)) is None:
            raise ConfigError(f"{missing(name, store)} Fetch it:  spatial-assets grids")
        (folder / name).symlink_to(path.absolute())
    return Grids(pins, str(folder))
