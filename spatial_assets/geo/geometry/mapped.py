"""Read an array that may be mapped from a file, without the whole of it staying in memory."""

import mmap
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

BLOCK = 2**18

T = TypeVar("T", bound=np.generic)


def blocks(values: NDArray[T]) -> Iterator[NDArray[T]]:
    """Yield the array in blocks along its last axis, and release its memory after each.

    There is always at least one block, which may be empty.
    """
    for start in range(0, max(values.shape[-1], 1), BLOCK):
        yield values[..., start : start + BLOCK]
        release(values)


def picked(values: NDArray[T], rows: NDArray[np.int64]) -> NDArray[T]:
    """Return `values[..., rows]`, reading one block at a time.

    The kernel maps megabytes round each entry that is read, so a few would bring in the whole file.
    """
    if values.shape[-1] <= BLOCK:
        return values[..., rows]
    order = np.argsort(rows, kind="stable")
    result = np.empty((*values.shape[:-1], len(rows)), values.dtype)
    for group in np.split(order, np.flatnonzero(np.diff(rows[order] // BLOCK)) + 1):
        result[..., group] = values[..., rows[group]]
        release(values)
    return result


def release(values: NDArray[Any]) -> None:
    """Give back the memory of an array that is mapped from a file. The array can still be read."""
    base: Any = values
    while isinstance(base, np.ndarray):
        base = base.base
    if isinstance(base, mmap.mmap):
        base.madvise(mmap.MADV_DONTNEED)
