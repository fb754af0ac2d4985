"""What every kind of source offers."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from resources import limits
from resources.errors import DeliveryError

BLOCK = 2**20
MISSING = "missing"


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
    stamp: SourceStamp


class Source(Protocol):
    def stamp(self) -> SourceStamp: ...

    def snapshot(self, folder: Path) -> Snapshot: ...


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
