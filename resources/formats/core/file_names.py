"""Suffixes, and the files that a folder holds besides its clutter."""

from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from upath import UPath

AnyPath = TypeVar("AnyPath", Path, "UPath")

PACKED = (".zip", ".kmz", ".shz", ".7z", ".tar", ".gz", ".tgz", ".bz2", ".tbz2", ".xz", ".txz")


def suffix(path: "PurePath | UPath") -> str:
    """Return a path's last suffix, in lower case."""
    return path.suffix.lower()


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or is one that macOS, Office or ArcGIS leaves behind."""
    return name.startswith((".", "~$", "__MACOSX")) or name.endswith(".lock")


def files_below(folder: AnyPath) -> Iterator[AnyPath]:
    """Yield the files at any depth below a folder, in order of name and without clutter.

    A symbolic link to a folder is yielded itself, and is not followed.
    """
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if is_clutter(path.name):
            continue
        if path.is_dir() and not (isinstance(path, Path) and path.is_symlink()):
            yield from files_below(path)
        else:
            yield path
