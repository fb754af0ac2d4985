"""Flush or hash a file while it is being written, so that little is left to wait for."""

import hashlib
import mmap
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

# Each flush commits the disk's journal, so flushes come less often than hashing does.
FLUSH_EVERY_S, HASH_EVERY_S = 0.1, 0.02
# A copy is as quick as the disk, so the disk must never stand idle.
FLUSH_COPY_EVERY_S = 0.005
# A smaller file is copied before a thread could start to flush it.
SMALL_BYTES = 2**20
# Pieces are large, since each costs a wait for the interpreter, which may be busy with imports.
HASH_BYTES = 2**24


def flush(path: Path) -> None:
    """Wait until a file, or a folder's list of entries, has been written to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def flushed_meanwhile(file: Path, every_s: float = FLUSH_EVERY_S) -> Iterator[None]:
    """Flush a file repeatedly, from another thread, while the block writes it.

    What is written last still needs a `flush`.
    """
    file.touch()
    with _repeated(partial(flush, file), every_s):
        yield


@contextmanager
def hashed_meanwhile(file: Path) -> Iterator[Callable[[], str]]:
    """Create an empty file, and hash it from another thread while the block appends to it.

    Yields a function that returns the file's SHA-256 once the block has ended.
    """
    content, hashed = hashlib.sha256(), 0

    def catch_up() -> None:
        nonlocal hashed
        while size := min(file.stat().st_size - hashed, HASH_BYTES):
            lead = hashed % mmap.ALLOCATIONGRANULARITY
            with (
                mmap.mmap(
                    written.fileno(), lead + size, access=mmap.ACCESS_READ, offset=hashed - lead
                ) as piece,
                memoryview(piece) as view,
            ):
                content.update(view[lead:])
            hashed += size

    file.write_bytes(b"")
    with file.open("rb") as written:
        with _repeated(catch_up, HASH_EVERY_S):
            yield content.hexdigest
        catch_up()


@contextmanager
def _repeated(work: Callable[[], object], every_s: float) -> Iterator[None]:
    """Call `work` at intervals on another thread during the block, and pass on any error."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(every_s):
            work()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeating.result()  # Linux tells of a failed write only once
