"""The interface of a file format. Each format's `__init__.py` has one `Format`.

A format names its code by import path, since GDAL alone takes a third of a second to load, and a
run needs only the formats that it meets.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from spatial_assets.resources.formats.core.features import Features, ReadOptions

XML_ROOT = r"(?><\?.*?\?>\s*|<!--.*?-->\s*|<!DOCTYPE[^>]*>\s*)*+<(?:[\w.-]+:)?"
"""A pattern for all that precedes the name of an XML root element, for `Format.text_starts`."""


class Reader(ABC):
    """The interface for reading a format without GDAL."""

    takes_xy: ClassVar[bool] = False
    """Whether the setting `xy` can name the columns that hold the coordinates."""

    @abstractmethod
    def open(
        self, path: Path, options: ReadOptions, scratch: Path
    ) -> AbstractContextManager[Features]:
        """Give the file's features for the length of a `with` block.

        The file is only read. Whatever must be written goes into the folder `scratch`.

        Raises:
            DeliveryError: The file cannot be read without loss.
        """

    def layer_names(self, path: Path, options: ReadOptions) -> list[str]:
        """Return the values that the setting `layer` can take for this file."""
        return [path.stem]


@dataclass(frozen=True)
class Writer:
    """How a format is written, as one of a layer's `exports` or by the command `export`."""

    name: str
    """The format's name in `exports`."""
    suffix: str
    media_type: str
    function: str
    """The import path of a function `(Extract, Path, layer's name) -> Adjustments`."""
    is_always_wgs84: bool = False
    """Whether the format allows no CRS other than WGS 84."""
    takes_tables: bool = False
    """Whether the format can hold a table, which has no geometry."""


@dataclass(frozen=True, kw_only=True)
class Format:
    """How a file format is recognised, read and written.

    A format has either a `reader` of its own, or is read by GDAL under its `guard`. Import paths
    have the form `package.module:name`.
    """

    suffixes: tuple[str, ...]
    """In a folder or an archive, a file with one of these suffixes is a dataset."""
    doubtful_suffixes: tuple[str, ...] = ()
    """A file with one of these may be documentation, so it counts only if no sure dataset does."""
    other_suffixes: tuple[str, ...] = ()
    """A file with one of these is read in this format if it is named, but is never looked for."""
    sidecars: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By suffix, the suffixes of the files with the same stem that belong to a dataset."""
    journals: tuple[str, ...] = ()
    """Endings that are added to a file's whole name while a program is writing the file."""

    signatures: Mapping[bytes, str] = field(default_factory=dict)
    """Patterns for the first bytes of a file with no suffix, each with the suffix that it means."""
    text_starts: Mapping[str, str] = field(default_factory=dict)
    """Like `signatures`, for a text file. `re.match` gets its start, decoded and left-stripped."""

    reader: str | None = None
    """The import path of a subclass of `Reader`."""
    guard: str | None = None
    """The import path of a subclass of `gdal.guard.Guard`."""
    drivers: tuple[str, ...] = ()
    """GDAL's drivers for the format. A file that one opens gets the guard, whatever its suffix."""
    writer: Writer | None = None

    @property
    def all_suffixes(self) -> tuple[str, ...]:
        """Every suffix under which a file is read in this format."""
        return (*self.suffixes, *self.doubtful_suffixes, *self.other_suffixes)
