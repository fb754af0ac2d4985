"""Bring a layer's columns and values within what formats other than Parquet can hold."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.resources.formats.core.features import Features
from spatial_assets.resources.formats.writing.notes import Note

_CALENDAR = np.array(["0001-01-01", "10000-01-01"], "datetime64[D]").astype(np.int64).tolist()
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_UTC = ("UTC", "Etc/UTC", "+00:00")

_ROW_NUMBER = pa.field("FID", pa.int64())


def has_any(mask: pa.Array) -> bool:
    """Whether any value of a boolean array is true."""
    return bool(pc.any(mask).as_py())


def is_text(type_: pa.DataType) -> bool:
    """Whether the type is one of Arrow's string types."""
    return type_ in (pa.string(), pa.large_string(), pa.string_view())


def is_binary(type_: pa.DataType) -> bool:
    """Whether the type is one of Arrow's binary types."""
    is_fixed: bool = pa.types.is_fixed_size_binary(type_)
    return is_fixed or type_ in (pa.binary(), pa.large_binary(), pa.binary_view())


def plain(values: pa.Array, note: Note) -> pa.Array:
    """Return the values in types that formats other than Arrow and Parquet can hold.

    Dictionaries are decoded, zoned times go to UTC, durations become integers, and dates outside
    the years 1 to 9999 become null.
    """
    type_ = values.type
    if isinstance(values, pa.ExtensionArray):
        return plain(values.storage, note)
    if pa.types.is_dictionary(type_):
        return plain(values.dictionary_decode(), note)
    if pa.types.is_timestamp(type_):
        if type_.tz and type_.tz not in _UTC:
            note("Times are in UTC")
        zone = "UTC" if type_.tz else None
        return _within_calendar(values.cast(pa.timestamp(type_.unit, zone)), note)
    if pa.types.is_duration(type_):
        note(f"Durations are counts of {type_.unit}")
        return values.cast(pa.int64())
    if pa.types.is_date(type_):
        return _within_calendar(values.cast(pa.date32()), note)
    if is_text(type_) or pa.types.is_null(type_):
        return values.cast(pa.string())
    return values.cast(pa.float32()) if pa.types.is_float16(type_) else values


def only_finite(numbers: pa.Array, note: Note) -> pa.Array:
    """Return the numbers with null for NaN and infinity."""
    is_finite = pc.is_finite(numbers)
    if not has_any(pc.invert(is_finite)):
        return numbers
    note("NaN and infinity are null")
    return pc.if_else(is_finite, numbers, None)


def has_nul(texts: pa.Array) -> bool:
    """Whether any of the texts has a NUL character."""
    # The buffer is searched many times faster than the values, but may hold more than they do.
    if np.frombuffer(texts.buffers()[2] or b"", np.uint8).all():
        return False
    return has_any(pc.match_substring(texts, "\0"))


def without_nul(texts: pa.Array, note: Note) -> pa.Array:
    """Return the texts with U+FFFD in place of each NUL character.

    A reader written in C would take NUL for the end of the text.
    """
    if not has_nul(texts):
        return texts
    note("NUL characters are U+FFFD")
    return pc.replace_substring(texts, "\0", "\ufffd")


def _within_calendar(moments: pa.Array, note: Note) -> pa.Array:
    """Return dates or timestamps with null for those outside the years 1 to 9999.

    Every format here spells a year in four digits.
    """
    if pa.types.is_date(moments.type):
        days = np.asarray(moments.cast(pa.int32()).fill_null(0))
    else:
        ticks = np.asarray(moments.cast(pa.int64()).fill_null(0))
        days = ticks // (86_400 * _TICKS_A_SECOND[moments.type.unit])
    is_within = (days >= _CALENDAR[0]) & (days < _CALENDAR[1])
    if is_within.all():
        return moments
    note("Dates outside the years 1 to 9999 are null")
    return pc.if_else(is_within, moments, None)


def in_milliseconds(timestamps: pa.Array, note: Note) -> pa.Array:
    """Return the timestamps cut to whole milliseconds. Rounding could carry into the next day."""
    ticks = np.asarray(timestamps.cast(pa.int64()).fill_null(0))
    finer = ticks % max(_TICKS_A_SECOND[timestamps.type.unit] // 1000, 1)
    if not finer.any():
        return timestamps
    note("Times are cut to milliseconds")
    return pa.array(ticks - finer, timestamps.type, mask=np.asarray(timestamps.is_null()))


def with_a_column(features: Features, note: Note) -> Features:
    """Return the features, with a column `FID` that counts from 0 if they have no attributes."""
    if features.attributes:
        return features
    note(f'"{_ROW_NUMBER.name}" numbers the rows, since the format needs at least one column')
    schema = pa.schema([_ROW_NUMBER])
    return replace(features, attributes=schema, batches=_numbered(features.batches))


def _numbered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    done = 0
    for batch in batches:
        yield batch.add_column(0, _ROW_NUMBER, pa.array(done + np.arange(len(batch))))
        done += len(batch)
