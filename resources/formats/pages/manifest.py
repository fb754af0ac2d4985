"""What a download says of its pages. It lies beside them, and is part of the stored format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

SUFFIX = ".pages"
_FILE = "manifest.json"


class PageEntry(NamedTuple):
    rows: int
    overlap: int
    """How many of its first rows ended the page before."""


@dataclass(frozen=True)
class Manifest:
    format: str
    crs: str | None
    kinds: Mapping[str, str] = field(default_factory=dict)
    """The columns that the service declares, each with a key of `columns.PARSERS`."""
    north_first: bool = False
    is_crs_assumed: bool = False
    has_ids: bool = False
    """Whether features have ids beside their attributes, which last from one reply to the next."""
    row_id: str | None = None
    """The column that only numbers the rows."""
    element: str = ""
    """The tag of a feature in GML."""
    geometry: str | None = None
    """Its property in GML, if there is just one and all the others are in `kinds`."""
    pages: Sequence[PageEntry] = ()

    @property
    def count(self) -> int:
        return sum(rows - overlap for rows, overlap in self.pages)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(self.to_dict()))

    @staticmethod
    def read(folder: Path) -> "Manifest":
        from pydantic import TypeAdapter

        return TypeAdapter(Manifest).validate_json((folder / _FILE).read_bytes())


def is_download(path: Path) -> bool:
    return path.suffix == SUFFIX and (path / _FILE).is_file()


def page_file(folder: Path, position: int) -> Path:
    return folder / f"page-{position + 1:05}"
