"""The pages of a download, without the rows that they repeat."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from spatial_assets.resources.formats.pages.manifest import Manifest, page_file


def json_of(body: bytes) -> Any:
    """Parse a service's JSON. Raises `ValueError` if it is cut off or is something else."""
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        return from_json(body)
    except ValueError:
        # Some servers leave line breaks in text unescaped, which only this slower parser allows.
        return json.loads(body, strict=False)


@dataclass(frozen=True)
class StoredPages:
    """A download's folder of pages, with its manifest."""

    folder: Path
    manifest: Manifest

    def bodies(self) -> Iterator[bytes]:
        """Yield the bytes of each page in order, repeated rows included."""
        return (page_file(self.folder, n).read_bytes() for n in range(len(self.manifest.pages)))

    def json(self, key: str | None) -> Iterator[tuple[Any, list[Any], int]]:
        """Yield each parsed page, its new rows, and the first one's position in the download.

        The rows are under `key`, or are the whole page if that is None.
        """
        first_row = 0
        for body, entry in zip(self.bodies(), self.manifest.pages, strict=True):
            reply = json_of(body)
            rows = (reply[key] if key else reply)[entry.overlap :]
            yield reply, rows, first_row
            first_row += len(rows)
