"""The files that SQLite keeps beside a GeoPackage while a program such as QGIS has it open.

SQLite finds them by name alone. Left beside a new file, an old file's log would be applied to it.
"""

from contextlib import suppress
from pathlib import Path

from upath import UPath

_LOGS = ("-wal", "-journal")
_SHARED_MEMORY = "-shm"
# Merely opening a GeoPackage for writing changes its journal mode and counters, which lie here.
HEADER_BYTES = 100


def is_geopackage(file: Path | UPath) -> bool:
    """Whether the file's name is that of a GeoPackage."""
    return file.name.lower().endswith(".gpkg")


def sidecars(file: Path | UPath) -> list[Path]:
    """Return the files that SQLite has beside a local GeoPackage.

    If there are any, the GeoPackage is open, or the program that had it open crashed.
    """
    if not (isinstance(file, Path) and is_geopackage(file)):
        return []
    possible = (Path(f"{file}{ending}") for ending in (*_LOGS, _SHARED_MEMORY))
    return [path for path in possible if path.exists()]


def logged_bytes(file: Path | UPath) -> int:
    """Return the size of the edits that readers see, but that are not in the file itself yet."""
    total = 0
    for sidecar in sidecars(file):
        if sidecar.name.endswith(_LOGS):
            with suppress(FileNotFoundError):  # its program has just closed it
                total += sidecar.stat().st_size
    return total
