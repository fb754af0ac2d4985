"""Whole columns of bytes to and from hexadecimal text, which is how COPY carries them."""

import binascii
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def to_hex(values: pa.Array) -> pa.Array:
    """Return each binary value as hexadecimal text. Nulls stay null.

    >>> to_hex(pa.array([b"a", b"\\x00\\xff", None, b""])[1:]).to_pylist()
    ['00ff', None, '']
    """
    return _recoded(values, binascii.hexlify, 2).cast(pa.string())


def from_hex(values: pa.Array) -> pa.Array:
    """Return the bytes that each hexadecimal text spells. Nulls stay null.

    >>> from_hex(pa.array(["00ff", None, ""])).to_pylist()
    [b'\\x00\\xff', None, b'']
    """
    return _recoded(values, binascii.unhexlify, 0.5).cast(pa.binary())


def _recoded(values: pa.Array, recode: Callable[[memoryview], bytes], growth: float) -> pa.Array:
    """Recode all of a column's bytes in one call, which makes each value `growth` times as long."""
    values = values.cast(pa.large_binary())
    if not len(values):
        return values
    _, offset_buffer, data_buffer = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(values) + 1, values.offset * 8)
    data = recode(memoryview(data_buffer or b"")[offsets[0] : offsets[-1]])
    moved = ((offsets - offsets[0]) * growth).astype(np.int64)
    buffers = [pc.is_valid(values).buffers()[1], pa.py_buffer(moved), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(values), buffers)
