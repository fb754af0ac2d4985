"""Stable names for data and for files."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from spatial_assets.resources.storage.growing_files import HASH_BYTES
from spatial_assets.resources.storage.sqlite_files import HEADER_BYTES, is_geopackage

if TYPE_CHECKING:
    from spatial_assets.resources.storage.store import Location


def digest(data: object) -> str:
    """Return the SHA-256 of anything that JSON can hold, whatever the order of its mappings.

    >>> digest({"a": 1, "b": (2, 3)}) == digest({"b": [2, 3], "a": 1})
    True
    """
    text = json.dumps(data, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def literal_digest(*values: object) -> str:
    """Return the SHA-256 of values written as Python literals, in an order that the caller fixes.

    Snapshots are filed under this digest and repairs refer to it, so it is part of the stored
    format.
    """
    return hashlib.sha256(repr(values).encode()).hexdigest()


def checksum(file: "Location", *, skipped_bytes: int = 0) -> str:
    """Return a file's SHA-256."""
    content = hashlib.sha256()
    with file.open("rb") as source:
        source.seek(skipped_bytes)
        while piece := source.read(HASH_BYTES):
            content.update(piece)
    return content.hexdigest()


def content_checksum(file: "Location") -> str:
    """Return a checksum that stays the same when a program only opens the file."""
    return checksum(file, skipped_bytes=HEADER_BYTES if is_geopackage(file) else 0)


def checksums(folder: Path, known: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the SHA-256 of each file in or below a folder, by its relative path.

    A file whose checksum is already `known` is not read.
    """
    files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
    known = known or {}
    return {
        name: known.get(name) or checksum(path) for name, path in files.items() if path.is_file()
    }
