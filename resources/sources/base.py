"""The interface of a source. `registry.py` lists the kinds."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from resources import limits
from resources.errors import DeliveryError, SpatialAssetsError
from resources.formats.features import ReadOptions

if TYPE_CHECKING:
    from resources.store import Location

BLOCK = 2**20
# The fingerprints of a source that gives no stamp.
MISSING, UNREACHABLE = "missing", "unreachable"


@dataclass(frozen=True)
class SourceSettings:
    address: str = field(repr=False)
    root: Path
    """What a relative path starts from."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    settle_s: float = 0
    matches: str | None = None
    """Which of a glob's matches to take."""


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
    """A single file's SHA-256, or a digest of those of its parts."""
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
    """Write a file and hash it at the same time."""
    target.parent.mkdir(parents=True, exist_ok=True)
    content = hashlib.sha256()
    with target.open("wb") as sink, ThreadPoolExecutor(1) as pool:
        for block in blocks:
            hashed = pool.submit(content.update, block)
            sink.write(block)
            hashed.result()
            require_within_limit(target.name, sink.tell())
        sink.flush()
        os.fsync(sink)
    return content.hexdigest()


def require_within_limit(name: str, size: int) -> None:
    if size > limits.UNPACKED_BYTES:
        raise DeliveryError(f"{name} is past the limit of {limits.UNPACKED_BYTES // 2**30} GiB.")
