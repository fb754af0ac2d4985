"""Search a file's bytes without holding all of it."""

import re
from collections.abc import Iterator
from pathlib import Path

# A service reports on its reply before the features or after them.
_ENDS_BYTES = 2**16
_BLOCK, _OVERLAP = 2**23, 2**16


def ends(path: Path) -> bytes:
    """Return a file's first and last 64 KiB, joined, or all of a smaller file."""
    with path.open("rb") as file:
        head = file.read(_ENDS_BYTES)
        file.seek(max(path.stat().st_size - _ENDS_BYTES, len(head)))
        return head + file.read()


def blocks(path: Path) -> Iterator[bytes]:
    """Yield a file in blocks of 8 MiB, each with the first 64 KiB of the next one added.

    So any match of up to 64 KiB lies whole within the block in which it begins.
    """
    with path.open("rb") as file:
        block = file.read(_BLOCK + _OVERLAP)
        while block:
            yield block
            block = block[_BLOCK:] + file.read(_BLOCK)


def each_match(path: Path, pattern: bytes) -> Iterator[bytes]:
    """Yield each match of the pattern in the file, or the match's group if the pattern has one."""
    compiled = re.compile(pattern)
    for block in blocks(path):
        for found in compiled.finditer(block):
            if found.start() < _BLOCK:
                yield found[compiled.groups]


def contains(path: Path, pattern: bytes) -> bool:
    """Whether the pattern matches anywhere in the file."""
    return any(re.search(pattern, block) for block in blocks(path))


def occurrences(path: Path, pattern: bytes) -> int:
    """Return how many times the pattern matches in the file."""
    return sum(1 for _ in each_match(path, pattern))


def matches(path: Path, pattern: bytes) -> list[bytes]:
    """Return the distinct matches in sorted order, for a pattern that has few."""
    return sorted(set(each_match(path, pattern)))
