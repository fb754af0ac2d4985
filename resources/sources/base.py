"""The interface of a source. `registry.py` lists the kinds."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from difflib import SequenceMatcher
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from spatial_assets.resources import limits, progress
from spatial_assets.resources.errors import DeliveryError, SpatialAssetsError
from spatial_assets.resources.formats.core.features import ReadOptions, folded
from spatial_assets.resources.limits import require_within_limit
from spatial_assets.resources.storage.digests import literal_digest
from spatial_assets.resources.storage.growing_files import flushed_meanwhile, hashed_meanwhile

if TYPE_CHECKING:
    from spatial_assets.resources.storage.store import Location

BLOCK = 2**20
ALL = "all"
"""The value of `matches` that reads all of a glob's matches as parts of one delivery."""
NEWEST = "newest"
"""The value of `matches` that takes a glob's matches for versions of one file."""
PARTS = "parts"
"""The name of the folder that holds those parts in a snapshot."""
# The fingerprints of a source that gives no stamp.
MISSING, UNREACHABLE = "missing", "unreachable"
NO_ANSWER = "no answer"
"""The fingerprint of a server too slow or busy to give a stamp. It says nothing of the content."""


@dataclass(frozen=True)
class SourceSettings:
    """The settings of a layer that say where its deliveries are, and how to fetch them."""

    address: str = field(repr=False)
    root: Path
    """The folder that a relative path starts from."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    settle_s: float = 0
    """How many seconds a local file must have been left alone before it is copied."""
    matches: str | None = None
    """Which of a glob's matches to take: `newest` or `all`. None if the user has not said."""
    service: str | None = None
    """The protocol, where the address does not show it."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: timedelta = limits.TIMEOUT
    """The time limit for a user's function, or for the query on a table or view."""
    link: str | None = None
    """A pattern for the link to the delivery, if `address` is a page, a feed or a CKAN dataset."""
    linked_from: str | None = field(default=None, repr=False)
    """The address in layers.yaml, if `address` is one that the publisher gave there."""


@dataclass(frozen=True)
class SourceStamp:
    """What can be known of a delivery without reading it."""

    name: str
    """What messages call the delivery, such as its file's name."""
    fingerprint: str
    exact: bool = True
    """Whether an equal fingerprint proves that the content is equal too."""
    passed_over: tuple[str, ...] = ()
    """The names of the glob's older matches, which were not taken."""
    changed_at: float | None = field(default=None, compare=False)
    """The Unix time at which a local delivery, or anything else in its folders, last changed."""

    def has_content_of(self, fingerprint: str | None) -> bool:
        """Whether this stamp proves that the content is the same as at an earlier fingerprint.

        What follows a slash in a fingerprint only says when the delivery was sent, and is ignored.
        """
        return (
            self.exact
            and self.fingerprint.partition("/")[0] == (fingerprint or "").partition("/")[0]
        )


@dataclass(frozen=True)
class Snapshot:
    """Our own copy of a delivery, with its hash and the stamp that its source had."""

    path: Path
    content_hash: str
    """A single file's SHA-256, or a digest of those of its parts or of a service's features."""
    stamp: SourceStamp


class OtherLayer(NamedTuple):
    """Another layer of a source's server or archive, to which its own layer may have moved."""

    title: str
    """What a message calls it, at the start of a sentence."""
    name: str
    address: str | None
    """The `source` that would read it, or None for the present one."""
    layer: str | None
    """The `layer` that would read it."""


@dataclass(frozen=True)
class Sought:
    """What is known of a layer that has gone, by which other layers can be ruled out cheaply."""

    name: str
    count: int
    columns: Collection[str]

    def may_be(self, count: int | None, columns: Collection[str]) -> bool:
        """Whether a layer has about as many rows and half of the columns, if those are known."""
        shared = {*map(folded, columns)} & {*map(folded, self.columns)}
        has_columns = not columns or 2 * len(shared) >= len(self.columns)
        return has_columns and (count is None or self.count / 2 <= count <= self.count * 2)


def likeness(one: str, other: str) -> float:
    """Return how alike two names are, from 0 to 1."""
    return SequenceMatcher(None, one.casefold(), other.casefold()).ratio()


class Source(ABC):
    """A place that deliveries come from, such as a file, a URL or a table."""

    @classmethod
    @abstractmethod
    def of(cls, settings: SourceSettings) -> Self:
        """Make the source that these settings describe."""

    @abstractmethod
    def stamp(self) -> SourceStamp:
        """Return a cheap stamp of the current delivery, without reading the delivery.

        Raises:
            DeliveryError: There is no delivery.
            ServiceError: The source cannot tell whether there is one.
        """

    @abstractmethod
    def snapshot(self, folder: Path) -> Snapshot:
        """Copy the delivery into a new folder."""

    @property
    def is_remote(self) -> bool:
        """Whether a stamp costs someone's server a request."""
        return True

    @property
    def publisher_host(self) -> str | None:
        """The host's name, if it is someone else's server and must be asked sparingly."""
        return None

    def layer_names(self) -> list[str]:
        """Return the values that `layer:` could take, if they are known without a download."""
        return []

    def other_layers(self, sought: Sought) -> list[OtherLayer]:
        """Return the layers on the same server that may be the sought one, the likeliest first."""
        return []

    def would_read(self, folder: "Location", names: Collection[str]) -> list[str]:
        """Return the names of the files in `folder` that would be read as (part of) a delivery.

        The files need not exist yet.
        """
        return []

    def stamp_or_failure(self) -> SourceStamp:
        """Return the stamp or, if that fails, one whose fingerprint is `MISSING` or `UNREACHABLE`.

        A source that goes missing has changed too, and so has one that comes back.
        """
        try:
            return self.stamp()
        except DeliveryError:
            return SourceStamp("", MISSING)
        except SpatialAssetsError:
            return SourceStamp("", UNREACHABLE)


def save(blocks: Iterable[bytes], target: Path) -> str:
    """Write the blocks to a file, within the limit on a delivery's size, and return its hash."""
    with _saving(target) as content, target.open("wb") as sink:
        for block in blocks:
            sink.write(block)
            require_within_limit(target.name, sink.tell())
    return content()


def save_local(file: Path, target: Path) -> str:
    """Copy a local file, within the limit on a delivery's size, and return its hash.

    The kernel copies it, in a third of the time that `save` would take.
    """
    require_within_limit(target.name, file.stat().st_size)
    with _saving(target) as content:
        shutil.copyfile(file, target)
    return content()


@contextmanager
def _saving(target: Path) -> Iterator[Callable[[], str]]:
    """Hash and flush a file while the block writes it. Give a function that returns the hash."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with hashed_meanwhile(target) as content, flushed_meanwhile(target):
        yield content


def content_hash(hashes: Mapping[str, str]) -> str:
    """Return the hash of a dataset, from the hashes of its files. A lone file keeps its own."""
    if len(hashes) == 1:
        return next(iter(hashes.values()))
    return literal_digest(sorted(hashes.items()))


def with_progress(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Pass the blocks on, and report how much has been downloaded so far."""
    size = 0
    for block in blocks:
        size += len(block)
        progress.remark(f"downloaded {size / 2**20:,.1f} MiB")
        yield block
    progress.remark("")
