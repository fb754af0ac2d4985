"""Spell whole columns as text or as JSON, with every digit. Null stays null.

This spelling is for files that other programs read. Three others must differ from it:
`exports/postgis/encoding.py` writes Postgres's input syntax, `diff/values.py` drops what only shows
a value's type, and `artifacts/row_keys.py` is part of the stored format, and can never change.
"""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.geo.geometry.arrays import Indices
from spatial_assets.resources.formats.writing.notes import Note
from spatial_assets.resources.formats.writing.values import (
    has_any,
    is_binary,
    is_text,
    only_finite,
    plain,
)

_CONTROLS = [chr(code) for code in range(0x20)]


def concat(*pieces: pa.Array | str) -> pa.Array:
    """Join columns and fixed strings row by row. A row is null if any of its pieces is."""
    return pc.binary_join_element_wise(*pieces, "")


def join_groups(texts: pa.Array, sizes: Indices, separator: str) -> pa.Array:
    """Join consecutive texts into one text for each group. `sizes` says how many each takes.

    >>> join_groups(pa.array(["a", "b", "c"]), np.array([2, 0, 1]), ",").to_pylist()
    ['a,b', '', 'c']
    """
    offsets = pa.array(np.concatenate([[0], np.cumsum(sizes)]), pa.int32())
    return pc.binary_join(pa.ListArray.from_arrays(offsets, texts), separator)


def as_bytes(texts: pa.Array, separator: str = "") -> pa.Buffer:
    """Return all the texts, joined by `separator`, as one buffer of UTF-8."""
    return join_groups(texts, np.array([len(texts)]), separator)[0].as_buffer()


def is_number(type_: pa.DataType) -> bool:
    """Whether the type is an integer, a float or a decimal."""
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return any(test(type_) for test in tests)


def float_text(numbers: pa.Array) -> pa.Array:
    """Return each number as the shortest text that reads back as the same double.

    A whole number gets ".0", so that nobody takes it for an integer.

    >>> float_text(pa.array([0.1 + 0.2, -0.0, 1e22, None])).to_pylist()
    ['0.30000000000000004', '-0.0', '1e+22', None]
    """
    numbers = numbers.cast(pa.float64())
    texts = numbers.cast(pa.string())
    if not has_any(pc.equal(numbers, pc.trunc(numbers))):
        return texts
    return pc.if_else(pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-")), concat(texts, ".0"), texts)


def as_text(values: pa.Array, note: Note) -> pa.Array:
    """Return values of any type as text.

    Times are in ISO 8601, bytes are hexadecimal, and lists and records are JSON.
    """
    values = plain(values, note)
    if pa.types.is_nested(values.type):
        note("Lists and records are JSON text")
        return as_json(values, note)
    if is_binary(values.type):
        note("Bytes are hexadecimal text")
        return pa.array([v if v is None else v.hex() for v in values.to_pylist()], pa.string())
    if pa.types.is_floating(values.type):
        return float_text(values)
    if pa.types.is_timestamp(values.type):
        iso = pc.replace_substring(values.cast(pa.string()), " ", "T", max_replacements=1)
        return pc.replace_substring_regex(iso, r"\.0+(Z?)$", r"\1")
    return values.cast(pa.string())


def as_json(values: pa.Array, note: Note) -> pa.Array:
    """Return each value as strict JSON text.

    A map is a list of pairs, since its keys need not be text.

    >>> as_json(pa.array([{"a": ['"', None]}, None]), print).to_pylist()
    ['{"a": ["\\\\"", null]}', None]
    """
    values = plain(values, note)
    type_ = values.type
    if pa.types.is_struct(type_):
        members = zip((field.name for field in type_), values.flatten(), strict=True)
        objects = json_objects({name: as_json(member, note) for name, member in members})
        return pc.if_else(values.is_valid(), objects, None)
    if pa.types.is_nested(type_):
        return _json_lists(values, note)
    if pa.types.is_floating(type_):
        return float_text(only_finite(values, note))
    if is_number(type_) or pa.types.is_boolean(type_):
        return values.cast(pa.string())
    return concat('"', _escaped(values) if is_text(type_) else as_text(values, note), '"')


def json_objects(members: dict[str, pa.Array]) -> pa.Array | str:
    """Return a JSON object for each row, from columns that are JSON text already.

    With no columns, the result is the one string "{}", which `concat` accepts.
    """
    pieces: list[pa.Array | str] = []
    for name, texts in members.items():
        key = json.dumps(name, ensure_ascii=False)
        pieces += f", {key}: " if pieces else f"{key}: ", texts.fill_null("null")
    return concat("{", *pieces, "}") if pieces else "{}"


def _json_lists(lists: pa.Array, note: Note) -> pa.Array:
    if pa.types.is_map(lists.type):
        lists = lists.cast(pa.list_(pa.struct([lists.type.key_field, lists.type.item_field])))
        keys, values = (as_json(half, note) for half in lists.flatten().flatten())
        items = concat("[", keys, ", ", values.fill_null("null"), "]")
    else:
        items = as_json(lists.flatten(), note).fill_null("null")
    sizes = np.asarray(pc.list_value_length(lists).fill_null(0))
    return pc.if_else(lists.is_valid(), concat("[", join_groups(items, sizes, ", "), "]"), None)


def _escaped(texts: pa.Array) -> pa.Array:
    has_controls = has_any(pc.match_substring_regex(texts, r"[\x00-\x1f]"))
    for character in ["\\", '"', *(_CONTROLS if has_controls else [])]:
        texts = pc.replace_substring(texts, character, json.dumps(character)[1:-1])
    return texts
