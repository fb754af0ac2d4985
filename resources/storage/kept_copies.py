"""Where a published file, or a table's rows, are kept once someone else has altered them.

<archive>/altered/<layer>/<time>/      holds the one file, with any sidecars of SQLite's
<store>/.altered/<layer>/<time>/       the same, if a file cannot be renamed into the archive
"""

import errno
from datetime import UTC, datetime
from pathlib import Path

from spatial_assets.resources import limits
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.storage.sqlite_files import sidecars
from spatial_assets.resources.storage.store import ALTERED, Location, Store, install, shown

_IN_STORE = f".{ALTERED}"
TABLE_ROWS = "postgis-table.parquet"


def require_room(store: Store, layer: str, name: str) -> None:
    """Refuse to replace a published file if its layer has as many kept files as it may have."""
    files = [each for each in kept_copies(store, layer) if each.name != TABLE_ROWS]
    if len(files) >= limits.KEPT_FILES:
        raise ServiceError(
            f"{shown(store.published / name)} is left as it is, since someone has changed it or "
            f"has it open. {len(files)} such files are kept already in "
            f"{shown(files[0].parent.parent)}. Delete those that nobody needs, and keep edits in a "
            "file outside the store."
        )


def keep_file(store: Store, layer: str, name: str, scratch: Path) -> str:
    """Keep a published file that someone has altered, and return the key for `place_of`.

    A file on a disk is moved away. An object in S3 is copied.
    """
    file = store.published / name
    key = _new_key(layer, name)
    if not isinstance(file, Path):
        file.fs.get_file(file.path, str(scratch / name))
        install(scratch / name, store.archive / key, move=True)
        return key

    # A program that has the file open goes on saving into it only if it is renamed, not copied.
    kept = store.archive / key
    if isinstance(kept, Path) and _rename(file, kept):
        return key
    _rename(file, file.parent / f".{key}")
    return f".{key}"


def keep_archived_file(store: Store, layer: str, file: Path) -> str:
    """Take a file out of a folder of a local archive, and return the key for `place_of`."""
    key = _new_key(layer, file.name)
    kept = Path(str(store.archive / key))
    if not _rename(file, kept):
        install(file, kept, move=True)
    return key


def keep_rows(store: Store, layer: str, rows: Path, most: int) -> str:
    """Archive a table's rows, and return the key for `place_of`. The newest `most` copies stay.

    A trigger or a nightly job may edit the table after each export, so the copies cannot all stay.
    """
    key = _new_key(layer, TABLE_ROWS)
    install(rows, store.archive / key, move=True)
    copies = [each for each in kept_copies(store, layer) if each.name == TABLE_ROWS]
    for old in copies[:-most]:
        store.discard(f"{ALTERED}/{layer}/{old.parent.name}")
    return key


def place_of(store: Store, key: str) -> Location:
    """Return where the copy with this key lies."""
    return (store.published if key.startswith(_IN_STORE) else store.archive) / key


def kept_copies(store: Store, layer: str = "*") -> list[Location]:
    """Return the copies that are still there, of one layer or of all, oldest first."""
    folders = [store.archive / ALTERED]
    if isinstance(store.published, Path):
        folders.append(store.published / _IN_STORE)
    files: list[Location] = [file for each in folders for file in each.glob(f"{layer}/*/*")]
    beside = {sidecar for file in files for sidecar in sidecars(file)}
    return sorted((file for file in files if file not in beside), key=lambda file: file.parent.name)


def _new_key(layer: str, name: str) -> str:
    return f"{ALTERED}/{layer}/{datetime.now(UTC):%Y-%m-%dT%H%M%S.%fZ}/{name}"


def _rename(file: Path, kept: Path) -> bool:
    """Move a file and its sidecars. Return False if `kept` is on another file system."""
    kept.parent.mkdir(parents=True)
    try:
        for part in (*sidecars(file), file):
            if part.exists():  # a log may have outlived its file
                part.rename(kept.with_name(part.name))
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        kept.parent.rmdir()
        return False
    return True
