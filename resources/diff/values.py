"""Whether two values are the same, in whichever types two formats gave them."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.geo import hashing
from spatial_assets.geo.geometry.arrays import Floats, Keys, Mask
from spatial_assets.resources.formats.writing.text import as_text
from spatial_assets.resources.formats.writing.values import is_text, plain

# Text formats keep 15 digits of a fraction, and a Shapefile 15 decimals.
RELATIVE_ROUNDING, DECIMALS = 1e-14, 15
_UTC = pa.timestamp("us", "UTC")
_TRAILING_ZEROS = (r"^(-?\d+\.\d*?)0+$", r"\1"), (r"^(-?\d+)\.$", r"\1")
_TRUTHS = (r"(?i)^(true|t)$", "1"), (r"(?i)^(false|f)$", "0")
_ISO_SPELLINGS = (
    (r"^(\d{4})/(\d\d)/(\d\d)", r"\1-\2-\3"),  # as GDAL writes a time in a Shapefile
    (r"^(\d{4}-\d\d-\d\d)T", r"\1 "),
    (r"(Z|\+00(:?00)?)$", ""),
    (r"(\.\d*?)0+$", r"\1"),
    (r"\.$", ""),
    (r" 00:00(:00)?$", ""),
)


def hashes(values: pa.Array, other: pa.DataType) -> Keys:
    """Return a hash of each value, to compare with the hashes of a column of the `other` type."""
    type_ = values.type
    if type_ == other and (pa.types.is_integer(type_) or pa.types.is_floating(type_)):
        return hashing.of_numbers(values)
    if type_ == other and (is_text(type_) or pa.types.is_binary(type_)):
        return hashing.of_bytes(values)
    return hashing.of_bytes(spelled(values, other))


def differ(old: pa.Array, new: pa.Array) -> Mask:
    """Return which values differ between two columns, beyond a format's spelling or rounding."""
    found: Mask = hashes(old, new.type) != hashes(new, old.type)
    if may_be_rounded(old.type, new.type):
        a, b = (v.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) for v in (old, new))
        has_fraction = (a != np.floor(a)) | (b != np.floor(b))
        slack = np.where(_fits_decimals(a) | _fits_decimals(b), 10.0**-DECIMALS, 0)
        found &= ~(has_fraction & np.isclose(a, b, RELATIVE_ROUNDING, slack))
    return found


def _fits_decimals(numbers: Floats) -> Mask:
    small = np.clip(numbers, -1, 1)  # larger ones are within the relative rounding
    return np.asarray(small.round(DECIMALS) == small)


def may_be_rounded(*types: pa.DataType) -> bool:
    """Whether all are float or decimal types, in which values that hash apart may be the same."""
    return all(pa.types.is_floating(type_) or pa.types.is_decimal(type_) for type_ in types)


def spelled(values: pa.Array, other: pa.DataType) -> pa.Array:
    """Return the values as text, spelt as an equal value of the `other` type would be.

    >>> spelled(pa.array(["10.0", "007", "1.50"]), pa.float64()).to_pylist()
    ['10', '007', '1.5']
    """
    values = plain(values, _no_note)
    types = values.type, other.value_type if pa.types.is_dictionary(other) else other
    if pa.types.is_floating(values.type):
        return _floats(values, is_single=pa.float32() in types)
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.int8())

    text = _text(values)
    if any(map(pa.types.is_temporal, types)):
        return _replaced(_in_utc(text), _ISO_SPELLINGS)
    if any(map(pa.types.is_boolean, types)):
        return _replaced(text, _TRUTHS)
    is_number = any(pa.types.is_integer(each) or may_be_rounded(each) for each in types)
    if is_number and not pa.types.is_integer(values.type):
        return _replaced(text, _TRAILING_ZEROS)
    return text


def _text(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))  # in UTC, if it had a zone
    if pa.types.is_temporal(values.type) or pa.types.is_integer(values.type):
        return values.cast(pa.string())
    return as_text(values, _no_note).cast(pa.string())


def _floats(values: pa.Array, *, is_single: bool) -> pa.Array:
    """Return floats as text, in single precision if `is_single`.

    A whole number has all its digits, so that no integer has to pass through a float.
    """
    numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**63)
    whole = pa.array(np.where(is_whole, numbers, 0).astype(np.int64))
    rest = pa.array(numbers, from_pandas=True)
    if is_single:
        rest = rest.cast(pa.float32(), safe=False)
    return pc.if_else(is_whole, whole.cast(pa.string()), rest.cast(pa.string()))


def _in_utc(text: pa.Array) -> pa.Array:
    """Return the text with each time that has an offset converted to UTC."""
    has_offset = pc.match_substring_regex(text, r"^\d{4}-.*:\d\d(\.\d+)?[+-]\d\d(:?\d\d)?$")
    with suppress(pa.ArrowInvalid):  # text that is no time stays as it is, and so differs
        return pc.coalesce(_text(pc.if_else(has_offset, text, None).cast(_UTC)), text)
    return text


def _replaced(text: pa.Array, rules: tuple[tuple[str, str], ...]) -> pa.Array:
    for pattern, replacement in rules:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _no_note(_: str) -> None:
    pass
