"""Savings of a second in all, which only a program that owns its process may take."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Imports allocate a million lasting objects, and by default each 700 set off a collection.
COLLECT_AFTER = 200_000
_UNUSED = ("pandas", "geopandas")
_owned = False


@contextmanager
def own_process() -> Iterator[None]:
    global _owned
    _owned = True
    # NumPy would start a thread for each core, for linear algebra that nothing here does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(COLLECT_AFTER)
    try:
        yield
    finally:
        gc.freeze()  # or the interpreter would search them all for cycles as it exits


class _Absent:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(name=name)


def do_without_pandas() -> None:
    """pyogrio and pyarrow import it if they can, which takes longer than checking a small file."""
    if _owned and not sys.modules.keys() & _UNUSED:
        sys.meta_path.insert(0, _Absent)
