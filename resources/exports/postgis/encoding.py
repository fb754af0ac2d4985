"""A layer's attributes as Postgres wants them: names, types, and values as text for COPY."""

import hashlib
import json

import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.resources.formats.core.features import distinct_names
from spatial_assets.resources.formats.writing.text import concat
from spatial_assets.resources.formats.writing.values import is_binary
from spatial_assets.resources.postgis.hexadecimal import to_hex

GEOM = "geom"
NAME_BYTES = 63
# Every table has these columns already, and xmin and xmax are common in geodata.
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_DURATION_UNITS = {"s": " seconds", "ms": " milliseconds", "us": " microseconds"}

_TYPES = (
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_uint64, "numeric"),
    # All integers get one width, since readers infer widths, and a user's view would block each
    # change of width.
    (pa.types.is_integer, "bigint"),
    (pa.types.is_float64, "double precision"),
    (pa.types.is_floating, "real"),
    (pa.types.is_decimal, "numeric"),
    (pa.types.is_date, "date"),
    (pa.types.is_time, "time without time zone"),
    (pa.types.is_duration, "interval"),
    (is_binary, "bytea"),
    (pa.types.is_nested, "jsonb"),
)
_EXTENSIONS = {"arrow.json": "jsonb", "arrow.uuid": "uuid"}


def column_names(names: list[str]) -> list[str]:
    """Return each attribute's column name: its own, unless Postgres would refuse or cut that.

    >>> column_names(["Road name", "geom", "xmin", ""])
    ['Road name', 'geom_1', 'xmin_1', 'unnamed']
    """
    usable = [name.replace("\0", "_") or "unnamed" for name in names]
    distinct = distinct_names(usable, [GEOM, *_SYSTEM_COLUMNS], fold_case=False)
    return [*map(_shortened, distinct)]


def _shortened(name: str) -> str:
    """Cut a name that is too long for Postgres, and end it with a hash of the whole name.

    The ending depends on the name alone, so other columns can come and go.
    """
    encoded = name.encode()
    if len(encoded) <= NAME_BYTES:
        return name
    ending = "_" + hashlib.sha256(encoded).hexdigest()[:8]
    return encoded[: NAME_BYTES - len(ending)].decode(errors="ignore") + ending


def column_type(type_: pa.DataType) -> str:
    """Return the Postgres type for an Arrow type, spelt as Postgres's format_type spells it.

    >>> column_type(pa.list_(pa.int32()))
    'bigint[]'
    """
    if isinstance(type_, pa.BaseExtensionType):
        return _EXTENSIONS.get(type_.extension_name) or column_type(type_.storage_type)
    if pa.types.is_dictionary(type_):
        return column_type(type_.value_type)
    if _is_flat_list(type_):
        return column_type(type_.value_type) + "[]"
    if pa.types.is_timestamp(type_):
        return f"timestamp {'with' if type_.tz else 'without'} time zone"
    return next((name for matches, name in _TYPES if matches(type_)), "text")


def _is_flat_list(type_: pa.DataType) -> bool:
    """Whether a type is a list of plain values, and so can be a Postgres array.

    Postgres's arrays cannot be ragged, so lists of lists become JSON.
    """
    kinds = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    if pa.types.is_map(type_) or not isinstance(type_, kinds):
        return False
    return not pa.types.is_nested(getattr(type_.value_type, "storage_type", type_.value_type))


def as_text(values: pa.Array) -> pa.Array:
    """Return each value as the text that Postgres reads for the type that `column_type` gives.

    >>> as_text(pa.array([['a"b', None], [], None])).to_pylist()
    ['{"a\\\\"b",NULL}', '{}', None]
    """
    type_ = values.type
    if isinstance(values, pa.ExtensionArray):
        return to_hex(values.storage) if column_type(type_) == "uuid" else as_text(values.storage)
    if pa.types.is_dictionary(type_):
        return as_text(values.dictionary_decode())
    if _is_flat_list(type_):
        return _array_text(values)
    if pa.types.is_nested(type_):
        return pa.array(map(_json_text, values.to_pylist()), pa.string())
    if column_type(type_) == "bytea":
        return concat("\\x", to_hex(values))
    if pa.types.is_duration(type_):
        return _interval_text(values)
    if pa.types.is_timestamp(type_) and type_.tz:
        return concat(values.cast(pa.timestamp(type_.unit)).cast(pa.string()), "Z")
    return values.cast(pa.string())


def _array_text(values: pa.Array) -> pa.Array:
    items = pc.replace_substring_regex(as_text(values.flatten()), r'["\\]', r"\\\0")
    lengths = pc.list_value_length(values).fill_null(0).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
    quoted = concat('"', items, '"').fill_null("NULL")
    lists = pa.ListArray.from_arrays(offsets, quoted, mask=values.is_null())
    return concat("{", pc.binary_join(lists, ","), "}")


def _json_text(value: object) -> str | None:
    def spelt(item: object) -> str:
        return item.hex() if isinstance(item, bytes) else str(item)

    return None if value is None else json.dumps(value, default=spelt, ensure_ascii=False)


def _interval_text(values: pa.Array) -> pa.Array:
    counts = values.cast(pa.int64())
    if values.type.unit in _DURATION_UNITS:
        return concat(counts.cast(pa.string()), _DURATION_UNITS[values.type.unit])
    micro = pc.divide(counts, 1000)
    return pc.if_else(
        pc.equal(pc.multiply(micro, 1000), counts),
        concat(micro.cast(pa.string()), " microseconds"),
        concat(counts.cast(pa.string()), " nanoseconds"),
    )
