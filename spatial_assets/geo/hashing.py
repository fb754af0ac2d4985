"""64-bit hashes of whole columns. Null and empty hash to 0."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.geo.geometry.arrays import Keys

_ODD = 0x9E3779B97F4A7C15
_PADDINGS = [bytes(8 - extra) for extra in range(8)]


def mixed(words: Keys) -> Keys:
    """Scramble 64-bit words by SplitMix64's last step. No two words collide, and 0 stays 0."""
    for shift, factor in np.array([(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)], np.uint64):
        words = words ^ words >> shift
        words *= factor
    return words ^ words >> np.uint64(31)


def combined(columns: Iterable[Keys], rows: int) -> Keys:
    """Combine several columns of hashes into one hash for each row, which is 0 if they all are."""
    total = np.zeros(rows, np.uint64)
    for hashes in columns:
        total = mixed(total * _ODD + hashes)
    return total


def of_numbers(values: pa.Array) -> Keys:
    """Return a hash of each number. Null and NaN hash to 0, and -0.0 hashes as 0.0 does."""
    numbers = values.fill_null(0).to_numpy()
    if pa.types.is_floating(values.type):
        numbers = numbers.astype(np.float64) + 0.0  # which takes the sign off a zero
    else:
        numbers = numbers.astype(np.int64)
    is_blank = values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    return np.where(is_blank, 0, mixed(numbers.view(np.uint64) + _ODD))


def of_bytes(values: pa.Array) -> Keys:
    """Return a hash of each text or binary value, as a polynomial in its 8-byte words.

    pandas' hash holds the GIL, and is slower.
    """
    values = values.cast(pa.large_binary())
    if values.null_count:
        values = values.fill_null(b"")
    lengths = pc.binary_length(values).to_numpy()
    nothing = pa.scalar(b"", pa.large_binary())
    padding = pa.array(_PADDINGS, pa.large_binary()).take(lengths & 7)
    padded = pc.binary_join_element_wise(values, padding, nothing)

    counts = (lengths >> 3) + 1
    starts, total = np.cumsum(counts) - counts, int(counts.sum())
    words = np.frombuffer(padded.buffers()[2], np.uint64, total)

    powers, inverses = _powers(total.bit_length())
    terms = words >> 32  # a product only carries upwards, so the high half is brought down
    terms ^= words
    terms *= powers[:total]
    sums = np.add.reduceat(terms, starts) * inverses[starts]
    return mixed(mixed(sums) + lengths.astype(np.uint64))


@lru_cache(maxsize=8)
def _powers(bits: int) -> list[Keys]:
    bases = _ODD, pow(_ODD, -1, 2**64)
    return [np.full(2**bits, base, np.uint64).cumprod(dtype=np.uint64) for base in bases]
