"""Search a file's bytes without holding all of it."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

# A service reports on its reply before the features or after them.
_ENDS_BYTES = 2**16
_BLOCK = 2**23


def ends(path: Path) -> bytes:
    """Return a file's first and last 64 KiB, joined, or all of a smaller file."""
    with path.open("rb") as file:
        head = file.read(_ENDS_BYTES)
        file.seek(max(path.stat().st_size - _ENDS_BYTES, len(head)))
        return head + file.read()


def blocks(path: Path) -> Iterator[bytes]:
    """Yield a file in blocks of about 8 MiB.

    Each block runs on to the end of its last line, but for no more than another 8 MiB. The searches
    in this module miss a match that spans two blocks.
    """
    with path.open("rb") as file:
        while block := file.read(_BLOCK) + file.readline(_BLOCK):
            yield block


def _found(path: Path, pattern: bytes) -> Iterator[list[bytes]]:
    return (re.findall(pattern, block) for block in blocks(path))


def each_match(path: Path, pattern: bytes) -> Iterator[bytes]:
    """Yield each match of the pattern in the file, or the match's group if the pattern has one."""
    return itertools.chain.from_iterable(_found(path, pattern))


def contains(path: Path, pattern: bytes) -> bool:
    """Whether the pattern matches anywhere in the file."""
    return any(re.search(pattern, block) for block in blocks(path))


def occurrences(path: Path, pattern: bytes) -> int:
    """Return how many times the pattern matches in the file."""
    return sum(map(len, _found(path, pattern)))


def matches(path: Path, pattern: bytes) -> list[bytes]:
    """Return the distinct matches in sorted order, for a pattern that has few."""
    return sorted(set(each_match(path, pattern)))
