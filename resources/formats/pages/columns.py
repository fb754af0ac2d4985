"""Give each column the type that its service declares, or that its values have on every page.

The types are known only at the end, so the pages wait in a scratch file, as text.

A service writes its values in the notation of JSON or XML, so none of the local forms of
`core/inference.py` may apply here: 1,234 must stay text.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.resources.formats.core import temporal
from spatial_assets.resources.formats.core.batches import joined
from spatial_assets.resources.formats.core.features import GEOMETRY

Parser = Callable[[pa.Array], pa.Array]


def _number(text: pa.Array) -> pa.Array:
    if pc.any(pc.match_substring_regex(text, r"^-?\d{16,}$")).as_py():
        return text.cast(pa.int64()).cast(pa.float64())  # which refuses to round
    return text.cast(pa.float64())


def _date(text: pa.Array) -> pa.Array:
    """Parse dates, ignoring any zone. XML allows a zone after a date, and GeoServer writes one."""
    return pc.replace_substring_regex(text, r"(Z|[+-]\d\d:\d\d)$", "").cast(pa.date32())


def _since_1970(zone: str | None) -> Parser:
    return lambda text: text.cast(pa.int64()).cast(pa.timestamp("ms", zone))


def _as(type_: pa.DataType) -> Parser:
    return partial(temporal.parse, type_=type_)


_INTEGER = _as(pa.int64())
_MOMENTS = tuple(map(_as, temporal.TYPES["OFTDateTime"]))
# For each kind of column, the first of these parsers that fits every value is used.
PARSERS: dict[str, tuple[Parser, ...]] = {
    "text": (),
    "integer": (_INTEGER, _number),
    "number": (_number,),
    "boolean": (_as(pa.bool_()),),
    "date": (_date,),
    "time": (_as(pa.time64("us")),),
    "timestamp": _MOMENTS,
    "instant": (_date, *_MOMENTS),
    "milliseconds": (_since_1970("UTC"), *_MOMENTS),
    "local milliseconds": (_since_1970(None), *_MOMENTS),
    "perhaps a date": (_as(pa.date32()), *_MOMENTS),
}
_KINDS: dict[frozenset[type], str] = {
    frozenset({int}): "integer",
    frozenset({float}): "number",
    frozenset({int, float}): "number",
    frozenset({bool}): "boolean",
    frozenset({str}): "perhaps a date",
}


class TextPage(NamedTuple):
    """One page's rows, with every attribute as text and the geometry as WKB."""

    columns: Mapping[str, pa.Array]
    kinds: Mapping[str, str]
    """For each column that has values, the key of `PARSERS` that JSON's own types suggest."""
    wkb: pa.Array

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Any]], wkb: pa.Array) -> "TextPage":
        """Return a page from rows of parsed JSON. A key that a row lacks is null."""
        columns, kinds = {}, {}
        for name in dict.fromkeys(chain.from_iterable(rows)):
            values = [row.get(name) for row in rows]
            types = frozenset(map(type, values)) - {type(None)}
            if types:
                kinds[name] = _KINDS.get(types, "text")
            columns[name] = _as_text(values, types)
        return cls(columns, kinds, wkb)


def _as_text(values: list[Any], types: frozenset[type]) -> pa.Array:
    if types <= {str}:
        return pa.array(values, pa.string())
    if types == {int} or types == {bool}:
        with suppress(OverflowError):
            return pa.array(values).cast(pa.string())
    return pa.array([_spelt(value) for value in values], pa.string())


def _spelt(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        return repr(value).removesuffix(".0") if value == value else None
    return json.dumps(value, ensure_ascii=False)


class Typed(NamedTuple):
    """The rows of all the pages, with one type for each column."""

    attributes: pa.Schema
    batches: Iterator[pa.RecordBatch]
    notes: list[str]
    text_columns: list[str]
    """The columns that are text only because the caller asked for that."""


def typed(
    pages: Iterable[TextPage], declared: Mapping[str, str], as_text: Collection[str], spool: Path
) -> Typed:
    """Read all the pages, and return their rows with a type for each column that fits every page.

    Args:
        pages: The pages, which are read to the end before this returns.
        declared: The columns that the service declares, each with a key of `PARSERS`.
        as_text: The columns that stay text whatever their values are.
        spool: A scratch file to write, which must last until the batches have been read.
    """
    fitting: dict[str, Sequence[Parser] | None] = {n: PARSERS[k] for n, k in declared.items()}
    count = 0
    with pa.OSFile(str(spool), "wb") as sink:
        for page in pages:
            for name, text in page.columns.items():
                parsers = fitting.setdefault(name, None)
                if name not in declared and name in page.kinds:
                    own = PARSERS[page.kinds[name]]
                    parsers = own if parsers is None else [p for p in parsers if p in own]
                if parsers:
                    parsers = [parse for parse in parsers if _fits(parse, text)]
                fitting[name] = parsers

            batch = pa.record_batch([*page.columns.values(), page.wkb], [*page.columns, GEOMETRY])
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            count += 1

    chosen = {name: each[0] for name, each in fitting.items() if each and name not in as_text}

    def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
        texts = dict(zip(batch.schema.names[:-1], batch.columns, strict=False))
        columns = [texts.get(name) or pa.nulls(len(batch), pa.string()) for name in fitting]
        values = [chosen[n](c) if n in chosen else c for n, c in zip(fitting, columns, strict=True)]
        return pa.record_batch([*values, batch.columns[-1]], [*fitting, GEOMETRY])

    def batches() -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(spool)) as source:
            for _ in range(count):
                yield from map(converted, pa.ipc.open_stream(source))

    empty = converted(pa.record_batch([pa.array([], pa.binary())], [GEOMETRY]))
    notes = [
        f'Column "{name}" stays text: not all its values are of the type that the service declares.'
        for name, kind in declared.items()
        if PARSERS[kind] and not fitting[name]
    ]
    kept = [name for name in fitting if fitting[name] and name in as_text]
    return Typed(pa.schema(list(empty.schema)[:-1]), joined(batches()), notes, kept)


def _fits(parse: Parser, text: pa.Array) -> bool:
    try:
        parse(text)
    except pa.ArrowInvalid:
        return False
    return True
