"""Which files make up a dataset."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from upath import UPath

AnyPath = TypeVar("AnyPath", Path, "UPath")

SIDECARS = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id", ".ind"),
    ".mif": (".mid",),
    ".gml": (".xsd",),
}
SQLITE = (".gpkg", ".sqlite", ".db")
JOURNALS = ("-wal", "-journal")
GEOJSON = (".geojson", ".json")
JSON_LINES = (".geojsonl", ".geojsons", ".ndjson", ".jsonl")
PARQUET = (".parquet", ".geoparquet")
TEXT_TABLES = (".csv", ".tsv", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PACKED = (".zip", ".kmz", ".shz", ".7z", ".tar", ".gz", ".tgz", ".bz2", ".tbz2", ".xz", ".txz")
SPATIAL = (
    *SIDECARS, ".gpkg", ".sqlite", ".geojson", ".topojson", *JSON_LINES[:2], *PARQUET,
    ".fgb", ".gdb", ".kml", ".gpx", ".dxf", ".dgn", ".gmt", ".jml",
)  # fmt: skip
# Beside a spatial file, these are more likely its documentation.
PERHAPS_SPATIAL = (".json", *JSON_LINES[2:], ".csv", ".tsv", *WORKBOOKS)


def suffix(path: "PurePath | UPath") -> str:
    return path.suffix.lower()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def is_clutter(name: str) -> bool:
    """Files that macOS, Office and ArcGIS leave behind."""
    return name.startswith((".", "~$", "__MACOSX")) or name.endswith(".lock")


def files_below(folder: AnyPath) -> Iterator[AnyPath]:
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if is_clutter(path.name):
            continue
        if path.is_dir() and not (isinstance(path, Path) and path.is_symlink()):
            yield from files_below(path)
        else:
            yield path


def parts(path: AnyPath) -> list[AnyPath]:
    """The file and its sidecars, in any letter case; or all the files in a folder."""
    if path.is_dir():
        return list(files_below(path))
    found = [path]
    for ending in JOURNALS if suffix(path) in SQLITE else ():
        journal = path.with_name(path.name + ending)
        if journal.exists() and journal.stat().st_size:
            found.append(journal)
    siblings = sorted(path.parent.iterdir(), key=str) if suffix(path) in SIDECARS else []
    for ending in SIDECARS.get(suffix(path), ()):
        matches = [p for p in siblings if _folded(p.name) == _folded(path.stem + ending)]
        found += sorted(matches, key=lambda p: p.stem != path.stem)[:1]
    return found


def shapefile_sidecars(address: str) -> dict[str, str]:
    """Where a Shapefile's other parts would stand, on a server whose folders cannot be listed.

    >>> shapefile_sidecars("/a/ROADS.SHP")[".dbf"], shapefile_sidecars("/a/roads.zip")
    ('/a/ROADS.DBF', {})
    """
    stem, ending = address[:-4], address[-4:]
    spelt = str.upper if ending.isupper() else str.lower
    return {e: stem + spelt(e) for e in (SIDECARS[".shp"] if ending.lower() == ".shp" else ())}


def datasets(folder: Path) -> tuple[list[Path], list[Path]]:
    """What in a folder is surely a dataset, and what may be one."""
    found: dict[Path, None] = {}
    for path in files_below(folder):
        found[path.parent if suffix(path) == ".gdbtable" else path] = None
    return (
        [path for path in found if path.is_dir() or suffix(path) in (*SPATIAL, *PACKED)],
        [path for path in found if suffix(path) in PERHAPS_SPATIAL],
    )
