"""The interface of a source. `registry.py` lists the kinds."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self

from spatial_assets.resources import limits, progress
from spatial_assets.resources.errors import DeliveryError, SpatialAssetsError
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.limits import require_within_limit
from spatial_assets.resources.storage.digests import literal_digest
from spatial_assets.resources.storage.growing_files import flushed_meanwhile, hashed_meanwhile

if TYPE_CHECKING:
    from spatial_assets.resources.storage.store import Location

BLOCK = 2**20
ALL = "all"
"""The value of `matches` that makes them parts of one delivery."""
PARTS = "parts"
"""The folder that such a delivery is."""
# The fingerprints of a source that gives no stamp.
MISSING, UNREACHABLE = "missing", "unreachable"
NO_ANSWER = "no answer"
"""Of a server that is too slow or too busy for a look, which says nothing of its content."""


@dataclass(frozen=True)
class SourceSettings:
    address: str = field(repr=False)
    root: Path
    """What a relative path starts from."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    settle_s: float = 0
    matches: str | None = None
    """Which of a glob's matches to take."""
    service: str | None = None
    """The protocol, where the address does not show it."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: timedelta = limits.TIMEOUT
    """For a function, or for the query on a table or view."""


@dataclass(frozen=True)
class SourceStamp:
    """What can be known of a delivery without reading it."""

    name: str
    fingerprint: str
    exact: bool = True
    """Whether an equal fingerprint proves that the content is equal too."""
    passed_over: tuple[str, ...] = ()

    def has_content_of(self, fingerprint: str | None) -> bool:
        """What follows a slash in a fingerprint only says when it was sent."""
        return (
            self.exact
            and self.fingerprint.partition("/")[0] == (fingerprint or "").partition("/")[0]
        )


@dataclass(frozen=True)
class Snapshot:
    path: Path
    content_hash: str
    """A single file's SHA-256, or a digest of those of its parts or of a service's features."""
    stamp: SourceStamp


class Source(ABC):
    @classmethod
    @abstractmethod
    def of(cls, settings: SourceSettings) -> Self: ...

    @abstractmethod
    def stamp(self) -> SourceStamp:
        """Raises DeliveryError if there is no delivery, and ServiceError if it cannot tell."""

    @abstractmethod
    def snapshot(self, folder: Path) -> Snapshot:
        """Copy the delivery into a new folder."""

    @property
    def is_remote(self) -> bool:
        """Whether a stamp costs someone's server a request."""
        return True

    @property
    def publisher_host(self) -> str | None:
        """If the server is someone else's, and must be asked sparingly."""
        return None

    def layer_names(self) -> list[str]:
        """The values that `layer:` could take, if they are known without a download."""
        return []

    def would_read(self, folder: "Location", names: Collection[str]) -> list[str]:
        """Those of these files that would be taken for its delivery, or for part of it."""
        return []

    def stamp_or_failure(self) -> SourceStamp:
        """A source that goes missing has changed too, and so has one that comes back."""
        try:
            return self.stamp()
        except DeliveryError:
            return SourceStamp("", MISSING)
        except SpatialAssetsError:
            return SourceStamp("", UNREACHABLE)


def save(blocks: Iterable[bytes], target: Path) -> str:
    """Returns the file's hash."""
    with _saving(target) as content, target.open("wb") as sink:
        for block in blocks:
            sink.write(block)
            require_within_limit(target.name, sink.tell())
    return content()


def save_local(file: Path, target: Path) -> str:
    """The kernel copies it, in a third of the time that `save` would take."""
    require_within_limit(target.name, file.stat().st_size)
    with _saving(target) as content:
        shutil.copyfile(file, target)
    return content()


@contextmanager
def _saving(target: Path) -> Iterator[Callable[[], str]]:
    target.parent.mkdir(parents=True, exist_ok=True)
    with hashed_meanwhile(target) as content, flushed_meanwhile(target):
        yield content


def content_hash(hashes: Mapping[str, str]) -> str:
    """Of a dataset, from those of its files."""
    if len(hashes) == 1:
        return next(iter(hashes.values()))
    return literal_digest(sorted(hashes.items()))


def with_progress(blocks: Iterable[bytes]) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        size += len(block)
        progress.remark(f"downloaded {size / 2**20:,.1f} MiB")
        yield block
    progress.remark("")
