"""Stable names for data and for files."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from resources.growing_files import HASH_BYTES

if TYPE_CHECKING:
    from resources.store import Location


def digest(data: object) -> str:
    """Of anything that JSON can hold, whatever the order of its mappings.

    >>> digest({"a": 1, "b": (2, 3)}) == digest({"b": [2, 3], "a": 1})
    True
    """
    text = json.dumps(data, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def literal_digest(*values: object) -> str:
    """Of values written as Python literals, in an order that the caller fixes.

    Snapshots are filed under it and repairs refer to it, so it is part of the stored format.
    """
    return hashlib.sha256(repr(values).encode()).hexdigest()


def checksum(file: "Location") -> str:
    content = hashlib.sha256()
    with file.open("rb") as source:
        while piece := source.read(HASH_BYTES):
            content.update(piece)
    return content.hexdigest()


def checksums(folder: Path, known: Mapping[str, str] | None = None) -> dict[str, str]:
    files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
    known = known or {}
    return {
        name: known.get(name) or checksum(path) for name, path in files.items() if path.is_file()
    }
