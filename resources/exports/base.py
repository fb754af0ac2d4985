"""The interface of an export. `registry.py` lists the kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources.formats.artifacts.extract import Adjustments, Extract
from spatial_assets.resources.storage.store import Confirm, Store

if TYPE_CHECKING:  # `check` needs the kinds of export, and must not wait for SQLAlchemy to load
    from spatial_assets.resources.ledger.ledger import Ledger
    from spatial_assets.resources.ledger.tables import AlterationKind

EMPTIED = "emptied"
"""The stamp of a table that someone has emptied."""
Describe = Callable[[str], str]
"""Gives one line on a version of the layer, which says too whether it may be used."""


@dataclass(frozen=True)
class Content:
    """A version on this machine's disk, in the export's CRS."""

    version: str
    extract: Extract
    describe: Describe
    scratch: Path
    confirm_lock: Confirm
    """To be called just before a table's transaction is committed."""
    make_way: Callable[[str | None], None]
    """To be called just before a file is replaced, with the new file's content checksum."""
    keep_edited_rows: Callable[[Path, "AlterationKind"], None]
    """Takes a file of a table's old rows, if someone may have edited them."""


@dataclass(frozen=True)
class Written:
    adjustments: Adjustments = field(default_factory=Adjustments)
    checksum: str | None = None
    """Of a file that is not the artifact itself."""
    content_checksum: str | None = None


@dataclass(frozen=True)
class ExportSettings:
    url: str | None = None
    crs: str = WGS84
    table: str | None = None
    schema: str | None = None
    is_multi: bool = False
    key: tuple[str, ...] = ()


@dataclass(frozen=True)
class Export(ABC):
    layer: str
    store: Store
    settings: ExportSettings
    ledger: "Ledger"

    url_key: ClassVar[str | None] = None
    """The top-level key of layers.yaml that gives its `url`, if this kind needs one."""
    is_always_wgs84: ClassVar[bool] = False

    @property
    @abstractmethod
    def target(self) -> str:
        """Its name in the ledger, among the layer's exports."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What a message calls it."""

    @property
    def crs(self) -> str:
        return WGS84 if self.is_always_wgs84 else self.settings.crs

    @property
    def shaping_settings(self) -> list[object]:
        """Those of its settings that are not the default. If they change, it is written again."""
        return [] if self.crs == WGS84 else [self.crs]

    @property
    def file(self) -> str | None:
        """Its name in the store, if it is a file."""
        return None

    @classmethod
    @abstractmethod
    def stamps(cls, exports: Sequence[Self]) -> list[str | None]:
        """For each, a cheap sign of what it holds; None if nothing. One request serves them all.

        An export holds a version for as long as its stamp is the one that it had once written.
        """

    def stamp(self) -> str | None:
        return self.stamps([self])[0]

    @abstractmethod
    def write(self, content: Content) -> Written:
        """A reader sees all of the old version or all of the new one."""

    def announce(self, describe: Describe, target: str | None = None) -> None:  # noqa: B027
        """Tell its readers how the version that it holds stands now. A file has the catalog.

        `target` may be one that this layer wrote earlier. One of another kind is ignored.
        """

    def abandon(self, target: str) -> None:  # noqa: B027 - a file is withdrawn instead
        """Tell the readers of a target that this layer wrote earlier that it is no longer updated.

        A target of another kind is ignored.
        """

    def take_over(self) -> bool:
        """Make it this ledger's if it is another's, and return whether it was.

        A file changes hands with its layer's receipt instead.
        """
        return False
