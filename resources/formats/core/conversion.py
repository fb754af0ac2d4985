"""Give a column the type that the user declares. A value converts exactly, or not at all.

Unlike `inference.py`, this is told the type, so it takes 007 for 7 and reports each value that does
not convert.
"""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.resources.formats.core.features import DecimalStyle
from spatial_assets.resources.formats.core.inference import values_of

POINT, COMMA = "1,234.5", "1.234,5"
"""The two formats that can be declared for a number: with a decimal point, or a decimal comma."""
EPOCH_MS = "epoch_ms"
"""The format of a date or a time that is given in milliseconds since 1970, as Esri's are."""


class Type(NamedTuple):
    """A type that a user can declare: its Arrow type, and what a message calls such a value."""

    arrow: pa.DataType
    in_words: str


TYPES = {
    "text": Type(pa.string(), "text"),
    "integer": Type(pa.int64(), "a whole number"),
    "number": Type(pa.float64(), "a number"),
    "boolean": Type(pa.bool_(), "true or false"),
    "date": Type(pa.date32(), "a date"),
    "timestamp": Type(pa.timestamp("us"), "a time with no zone"),
    "timestamptz": Type(pa.timestamp("us", "UTC"), "a time with a zone"),
}
_TRUE, _FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
_SPACES = "[ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}']"
_MIDNIGHT = r"[T ]00:00(:00(\.0*)?)?(Z|[+-]\d\d:?\d\d)?$"
_INTEGER_HOLDS = 1e18


def result_type(given: pa.DataType, declared: str) -> pa.DataType:
    """Return the Arrow type that a column of type `given` has once it is converted.

    Under `timestamp`, a column of timestamps keeps its zone, or its lack of one.
    """
    is_kept = declared == "timestamp" and pa.types.is_timestamp(given)
    return given if is_kept else TYPES[declared].arrow


def converted(
    values: pa.Array, declared: str, format_: str | None, decimal_style: DecimalStyle
) -> tuple[pa.Array, pa.Array]:
    """Return the values in the declared type, and the text of those that do not convert.

    Both arrays are as long as `values`. The first is null where a value does not convert, and the
    second is null everywhere else.

    Args:
        values: A column as it was delivered.
        declared: A key of `TYPES`.
        format_: `POINT` or `COMMA` for a number, or `EPOCH_MS` or a `strptime` format for a date.
        decimal_style: How the delivery marks decimals, for numbers that have no `format_`.
    """
    type_ = result_type(values.type, declared)
    if values.type == type_:
        return values, pa.nulls(len(values), pa.string())

    was_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
    if pa.types.is_boolean(values.type) and declared in ("integer", "number"):
        values = values.cast(pa.int8())
    text = as_text(values)
    if declared == "text":
        return text, pa.nulls(len(values), pa.string())

    text = values_of(text)
    if declared in ("integer", "number"):
        mark = POINT
        if was_text:
            mark = format_ or (COMMA if decimal_style is DecimalStyle.COMMA else POINT)
        result = _numbers(_plain(text, mark, is_sure=format_ is not None), type_)
        # A workbook's number cells have a point, even among text cells with commas.
        if decimal_style is DecimalStyle.CELLS and mark == COMMA:
            cells = _numbers(_matching(text, r"-?\d+(\.\d+)?([eE][+-]?\d+)?"), type_)
            differ = pc.not_equal(result, cells).fill_null(False)
            result = pc.if_else(differ, None, pc.coalesce(result, cells))
    elif declared == "boolean":
        words = pc.utf8_lower(text)
        result = pc.if_else(
            pc.is_in(words, pa.array(_TRUE + _FALSE)), pc.is_in(words, pa.array(_TRUE)), None
        )
    elif format_ == EPOCH_MS:
        result = _since_1970(text, type_)
    elif format_ and not pa.types.is_temporal(values.type):
        result = _each(text, lambda value: _moment(value, format_, declared), type_)
    else:
        result = _from_iso(text, type_)

    return result, pc.if_else(result.is_null(), text, None)


def _from_iso(text: pa.Array, type_: pa.DataType) -> pa.Array:
    iso = pc.replace_substring_regex(text, _MIDNIGHT, "") if pa.types.is_date(type_) else text
    return _cast(_matching(iso, r"\d{4}-\d\d-\d\d.*"), type_)


def _since_1970(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse milliseconds since 1970, and also ISO 8601, to which the publisher may go back.

    Both are in UTC. For a date they must fall on midnight.
    """
    numbers = _numbers(_matching(text, r"-?\d{1,14}(\.0*)?"), pa.int64())
    moments = numbers.cast(pa.timestamp("ms")).cast(pa.timestamp("us"))
    if pa.types.is_date(type_):
        days = moments.cast(type_, safe=False)
        exact = pc.if_else(pc.equal(days.cast(moments.type), moments), days, None)
        return pc.coalesce(exact, _from_iso(text, type_))
    zoned, local = (_from_iso(text, pa.timestamp("us", zone)) for zone in ("UTC", None))
    return pc.coalesce(*(each.cast(type_) for each in (moments, zoned, local)))


def as_text(values: pa.Array) -> pa.Array:
    """Return the values as text, with no decimals on whole floats and null for NaN.

    >>> as_text(pa.array([1000010010000.0, 0.5, None])).to_pylist()
    ['1000010010000', '0.5', None]
    """
    if pa.types.is_floating(values.type):
        is_whole = pc.and_(
            pc.equal(pc.trunc(values), values),
            pc.less(pc.abs(values.cast(pa.float64())), _INTEGER_HOLDS),
        )
        whole = pc.if_else(is_whole, values, None).cast(pa.int64()).cast(pa.string())
        return pc.if_else(pc.is_nan(values), None, pc.coalesce(whole, values.cast(pa.string())))
    try:
        return values.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.array([_spelt(value) for value in values.to_pylist()], pa.string())


def _spelt(value: object) -> str | None:
    if isinstance(value, bytes):
        return value.hex()
    return None if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _matching(text: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(text, f"^(?:{pattern})$"), text, None)


def _plain(text: pa.Array, format_: str, *, is_sure: bool) -> pa.Array:
    """Return numbers with a decimal point and no thousands separators, or null if malformed.

    Under `POINT`, 1,234 may as well have decimals as thousands, and so may 1.234 under `COMMA`.
    Such a value is null unless `is_sure` says that the user has given the format.
    """
    thousands, mark = re.escape(format_[1]), re.escape(format_[-2])
    decimals = rf"({mark}\d*)"
    bare = rf"(\d+{decimals}?|{mark}\d+)([eE][+-]?\d+)?"
    spaced = rf"\d{{1,3}}({_SPACES}\d{{3}})+{decimals}?"
    grouped = rf"\d{{1,3}}({thousands}\d{{3}})+{decimals}{'?' if is_sure else ''}"
    text = _matching(text, rf"[+-]?({bare}|{spaced}|{grouped}|\d{{1,3}}({thousands}\d{{3}}){{2,}})")
    text = pc.replace_substring_regex(text, rf"^\+|{thousands}|{_SPACES}", "")
    return pc.replace_substring(text, ",", ".")


def _numbers(plain: pa.Array, type_: pa.DataType) -> pa.Array:
    """Parse plain numbers, with null for any that overflows, or is whole and would be rounded."""
    whole = _cast(_matching(pc.replace_substring_regex(plain, r"\.0*$", ""), r"-?\d+"), pa.int64())
    if type_ == pa.int64():
        return whole
    is_long = pc.match_substring_regex(plain, r"^-?\d{16,}(\.0*)?$")
    numbers = pc.if_else(is_long, _cast(whole, type_), plain.cast(type_))
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def _cast(values: pa.Array, type_: pa.DataType) -> pa.Array:
    """Cast the values, with null for each that fails. Arrow fails the array if any value does."""
    try:
        return values.cast(type_)
    except pa.ArrowInvalid:
        return _each(values, lambda value: pa.scalar(value).cast(type_).as_py(), type_)


def _each(values: pa.Array, parse: Callable[..., object], type_: pa.DataType) -> pa.Array:
    """Parse each distinct value once in Python, with null where that raises a `ValueError`."""

    def parsed(value: object) -> object:
        try:
            return parse(value)
        except ValueError:
            return None

    encoded = values.dictionary_encode()
    return pa.array(map(parsed, encoded.dictionary.to_pylist()), type_).take(encoded.indices)


def _moment(text: str, format_: str, declared: str) -> object:
    moment = datetime.strptime(text, format_)
    if declared == "date":
        return moment.date()
    return moment.astimezone(UTC) if moment.tzinfo else moment
