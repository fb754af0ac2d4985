"""The interface of an export. `registry.py` lists the kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources.credit import Credit
from spatial_assets.resources.formats.artifacts.extract import Adjustments, Extract
from spatial_assets.resources.storage.store import Confirm, Store

if TYPE_CHECKING:  # `check` needs the kinds of export, and must not wait for SQLAlchemy to load
    from spatial_assets.resources.ledger.ledger import Ledger
    from spatial_assets.resources.ledger.tables import AlterationKind

EMPTIED = "emptied"
"""The stamp of a table that someone has emptied."""
Describe = Callable[[str], str]
"""Given the id of a version, returns one line on it, which also says whether it may be used."""


@dataclass(frozen=True)
class ExportContent:
    """What an export is given to write: a version on this machine's disk, in the export's CRS."""

    version: str
    extract: Extract
    describe: Describe
    scratch: Path
    confirm_lock: Confirm
    """To be called just before a table's transaction is committed."""
    make_way: Callable[[str | None], None]
    """To be called just before a file is replaced, with the new file's content checksum."""
    keep_edited_rows: Callable[[Path, "AlterationKind"], None]
    """To be called with a file of a table's old rows, if someone may have edited them."""


@dataclass(frozen=True)
class Written:
    """What an export reports once it has been written."""

    adjustments: Adjustments = field(default_factory=Adjustments)
    checksum: str | None = None
    """The checksum of the written file. None for a table, or for the artifact itself."""
    content_checksum: str | None = None
    """Like `checksum`, but it stays the same when a program only opens the file."""


@dataclass(frozen=True)
class ExportSettings:
    """A layer's settings for an export. `url`, `table`, `schema` and `key` are for PostGIS."""

    url: str | None = None
    crs: str = WGS84
    table: str | None = None
    schema: str | None = None
    is_multi: bool = False
    """Whether single geometries are always written as multi-geometries."""
    key: tuple[str, ...] = ()
    """The columns of the layer's `key`, which become the table's primary key."""
    credit: Credit = field(default_factory=Credit)
    is_sorted: bool = False
    """Whether the layer has `order: spatial`."""


@dataclass(frozen=True)
class Export(ABC):
    """A file or table that is kept up to date with a layer's published version."""

    layer: str
    store: Store
    settings: ExportSettings
    ledger: "Ledger"

    url_key: ClassVar[str | None] = None
    """The top-level key of layers.yaml that gives its `url`, if this kind needs one."""
    is_always_wgs84: ClassVar[bool] = False
    takes_tables: ClassVar[bool] = True
    """Whether it can hold a layer that has no geometry."""

    @property
    @abstractmethod
    def target(self) -> str:
        """The name by which the ledger knows this export, among those of its layer."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What a message calls this export."""

    @property
    def crs(self) -> str:
        """The CRS that this export is written in."""
        return WGS84 if self.is_always_wgs84 else self.settings.crs

    @property
    def shaping_settings(self) -> list[object]:
        """The settings that shape this export, less any at their default. A change rewrites it."""
        return [] if self.crs == WGS84 else [self.crs]

    @property
    def file(self) -> str | None:
        """The export's file name in the store, or None if it is not a file."""
        return None

    @classmethod
    @abstractmethod
    def stamps(cls, exports: Sequence[Self]) -> list[str | None]:
        """Return a cheap stamp of what each export holds, or None for one that holds nothing.

        One request serves them all. An export holds a version for as long as it keeps the stamp
        that it had just after that version was written.
        """

    def stamp(self) -> str | None:
        """Return the stamp of this one export, as `stamps` does."""
        return self.stamps([self])[0]

    @abstractmethod
    def write(self, content: ExportContent) -> Written:
        """Write a version, so that a reader sees all of the old version or all of the new."""

    def announce(self, describe: Describe, target: str | None = None) -> None:  # noqa: B027
        """Tell the export's readers whether the version that it holds may still be used.

        A file does nothing here, since the catalog tells its readers. `target` may name a target
        that this layer wrote earlier. A target of another kind is ignored.
        """

    def abandon(self, target: str) -> None:  # noqa: B027 - a file is withdrawn instead
        """Tell the readers of a target that this layer wrote earlier that it is no longer updated.

        A target of another kind is ignored.
        """

    def take_over(self) -> bool:
        """Make this ledger the export's owner, and return whether it had another owner.

        A file does nothing here, since its owner is recorded in its layer's receipt.
        """
        return False
