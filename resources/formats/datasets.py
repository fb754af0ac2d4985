"""Which files in a folder are datasets, and which files make up one dataset."""

import unicodedata
from pathlib import Path

from spatial_assets.resources.formats.core.file_names import PACKED, AnyPath, files_below, suffix
from spatial_assets.resources.formats.registry import (
    PERHAPS_SPATIAL,
    SIDECARS,
    SPATIAL,
    format_with,
)


def files_of(dataset: AnyPath) -> list[AnyPath]:
    """Return a file and its sidecars, in any letter case, or all the files in a folder."""
    if dataset.is_dir():
        return list(files_below(dataset))

    found, ending = [dataset], suffix(dataset)
    for addition in format_with(ending).journals:
        journal = dataset.with_name(dataset.name + addition)
        if journal.exists() and journal.stat().st_size:
            found.append(journal)

    siblings = sorted(dataset.parent.iterdir(), key=str) if ending in SIDECARS else []
    for sidecar in SIDECARS.get(ending, ()):
        matches = [
            each for each in siblings if _folded(each.name) == _folded(dataset.stem + sidecar)
        ]
        found += sorted(matches, key=lambda each: each.stem != dataset.stem)[:1]
    return found


def datasets(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the paths below a folder that are surely datasets, and those that may be."""
    found: dict[Path, None] = {}
    for path in files_below(folder):
        found[path.parent if suffix(path) == ".gdbtable" else path] = None
    return (
        [path for path in found if path.is_dir() or suffix(path) in (*SPATIAL, *PACKED)],
        [path for path in found if suffix(path) in PERHAPS_SPATIAL],
    )


def plain_tables(folder: Path) -> list[Path]:
    """Return the files below a folder that may be tables, and that `datasets` passes over.

    They are text files, and any .dbf that is no part of a Shapefile.
    """
    files = [*files_below(folder)]
    shapefiles = {_folded(str(path.with_suffix(""))) for path in files if suffix(path) == ".shp"}
    return [
        path
        for path in files
        if suffix(path) in (".txt", ".dbf") and _folded(str(path.with_suffix(""))) not in shapefiles
    ]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
