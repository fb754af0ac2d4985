"""Savings at start-up, which only a program that owns its process may take."""

import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Imports allocate a million lasting objects, and by default each 700 set off a collection.
COLLECT_AFTER = 200_000


def collect_garbage_seldom() -> None:
    """Make the garbage collector wait for `COLLECT_AFTER` new objects."""
    gc.set_threshold(COLLECT_AFTER)


@contextmanager
def own_process() -> Iterator[None]:
    """Tune the whole process for a quick start and exit. Wrap a program's main function in this.

    It also makes standard output escape the characters that it cannot encode.
    """
    # NumPy would start a thread for each core, for linear algebra that nothing here does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a place's name must not end a run under cron
        sys.stdout.reconfigure(errors="backslashreplace")
    collect_garbage_seldom()
    try:
        yield
    finally:
        gc.freeze()  # or the interpreter would search every object for cycles as it exits
