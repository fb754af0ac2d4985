"""The manifest that describes a download. It lies beside the pages, and is a stored format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from spatial_assets.resources.formats.core.coded_values import CodedValues

SUFFIX = ".pages"
_FILE = "manifest.json"


class PageEntry(NamedTuple):
    """The number of rows on one page, and how many of them are repeats."""

    rows: int
    overlap: int
    """How many of the page's first rows also ended the page before."""


@dataclass(frozen=True)
class Manifest:
    """What is needed to read a download's pages without asking the service again."""

    format: str
    """The `FORMAT` of the module that reads the pages, such as "geojson"."""
    crs: str | None
    kinds: Mapping[str, str] = field(default_factory=dict)
    """The columns that the service declares, each with a key of `columns.PARSERS`."""
    north_first: bool = False
    """Whether the pages give latitude or northing first, so that the axes must be swapped."""
    is_crs_assumed: bool = False
    has_ids: bool = False
    """Whether features have ids beside their attributes, which last from one reply to the next."""
    row_id: str | None = None
    """The column that only numbers the rows."""
    element: str = ""
    """The tag of a feature in GML."""
    geometry: str | None = None
    """The name of a GML feature's geometry, if it has just one and the rest are in `kinds`."""
    has_unsure_axes: bool = False
    """Whether `north_first` is only a guess."""
    pages: Sequence[PageEntry] = ()
    coded_values: CodedValues | None = None
    """The names of the layer's codes, if they were asked for."""

    @property
    def count(self) -> int:
        """The number of rows on all the pages, without the repeats."""
        return sum(rows - overlap for rows, overlap in self.pages)

    def to_dict(self) -> dict[str, Any]:
        """Return the manifest as a dictionary that can be written as JSON."""
        fields = asdict(self)
        # A download's hash covers these, and must stay as earlier releases made it.
        for name in ("has_unsure_axes", "coded_values"):
            if not fields[name]:
                del fields[name]
        return fields

    def write(self, folder: Path) -> None:
        """Write the manifest into a download's folder."""
        (folder / _FILE).write_text(json.dumps(self.to_dict()))

    @staticmethod
    def read(folder: Path) -> "Manifest":
        """Return the manifest in a download's folder. Raises a `ValueError` if it is malformed."""
        from pydantic import TypeAdapter

        return TypeAdapter(Manifest).validate_json((folder / _FILE).read_bytes())


def is_download(path: Path) -> bool:
    """Whether the path is a folder of a service's pages, with its manifest."""
    return path.suffix == SUFFIX and (path / _FILE).is_file()


def page_file(folder: Path, position: int) -> Path:
    """Return the path of a download's page. `position` counts from 0, and the names from 1."""
    return folder / f"page-{position + 1:05}"
