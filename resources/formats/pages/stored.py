"""The pages of a download, without the rows that they repeat."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from spatial_assets.resources.formats.pages.manifest import Manifest, page_file


@dataclass(frozen=True)
class StoredPages:
    folder: Path
    manifest: Manifest

    def bodies(self) -> Iterator[bytes]:
        return (page_file(self.folder, n).read_bytes() for n in range(len(self.manifest.pages)))

    def json(self, key: str | None) -> Iterator[tuple[Any, list[Any], int]]:
        """Each reply, the new rows under its `key`, and the position of the first of them."""
        first_row = 0
        for body, entry in zip(self.bodies(), self.manifest.pages, strict=True):
            reply = from_json(body.removeprefix(b"\xef\xbb\xbf"))
            rows = (reply[key] if key else reply)[entry.overlap :]
            yield reply, rows, first_row
            first_row += len(rows)
