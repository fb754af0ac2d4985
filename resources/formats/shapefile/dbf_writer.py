"""Write a Shapefile's table. GDAL would round its numbers and cut its text short."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.batches import BATCH_BYTES
from spatial_assets.resources.formats.writing.notes import Note, Notes
from spatial_assets.resources.formats.writing.text import as_bytes, as_text, concat
from spatial_assets.resources.formats.writing.values import (
    has_any,
    is_text,
    only_finite,
    plain,
    without_nul,
)

MOST_COLUMNS = 255
MOST_TEXT_BYTES = 254
NAME_BYTES = 10
# GDAL reads a wider field of integers as floats.
MOST_INTEGER_WIDTH = 18
_TAG_LENGTH = 3
_HEADER, _DESCRIPTOR = struct.Struct("<4BIHH20x"), struct.Struct("<11sc4xBB14x")
_DBASE_III = 3
_FIXED_DATE = (80, 1, 1)
_NULLS = {"C": "", "N": "", "D": "00000000", "L": "?"}


def short_names(names: Sequence[str]) -> list[str]:
    """Return a distinct name of at most 10 bytes for each column.

    A name that does not fit is cut, and gets a tag made from all of it. Numbering would hand one
    column's name to another when columns come and go.

    >>> short_names(["name", "population_2020", "population_2021"])
    ['name', 'popula_wk7', 'popula_x1d']
    """
    short: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        fits = 0 < len(name.encode()) <= NAME_BYTES and name == name.strip() and name.isprintable()
        if fits and name.casefold() not in taken:
            short[name] = name
            taken.add(name.casefold())
    for name in sorted(set(names) - set(short)):
        options = (_tagged(name, attempt) for attempt in count())
        short[name] = next(option for option in options if option.casefold() not in taken)
        taken.add(short[name].casefold())
    return [short[name] for name in names]


def _tagged(name: str, attempt: int) -> str:
    letters = "".join(letter if letter.isalnum() else "_" for letter in name.strip())
    stem = letters.encode()[: NAME_BYTES - _TAG_LENGTH - 1].decode(errors="ignore").rstrip("_")
    tag = np.base_repr(zlib.crc32(name.encode(), attempt) % 36**_TAG_LENGTH, 36)
    return f"{stem or 'field'}_{tag.lower().zfill(_TAG_LENGTH)}"


@dataclass
class _Field:
    column: str
    type: str
    width: int
    decimals: int = 0


class DbfTable:
    """A .dbf file to be written, in two passes over the rows.

    Call `measure` for every batch before `blocks`, since the header gives each field's width.
    """

    def __init__(self, attributes: pa.Schema, notes: Notes) -> None:
        if len(attributes) > MOST_COLUMNS:
            raise ConfigError(
                f"A Shapefile holds at most {MOST_COLUMNS} columns, and the layer has "
                f"{len(attributes):,}. Publish fewer with `columns:`, or export gpkg instead."
            )
        self.names = short_names(attributes.names)
        self._fields = [_field(field, notes.about(field.name)) for field in attributes]
        self._notes = notes
        self.rows = 0

    def measure(self, batch: pa.RecordBatch) -> None:
        """Count a batch's rows, widen the fields to hold it, and note what will be lost.

        Text of more than `MOST_TEXT_BYTES` is a `ConfigError`.
        """
        for field in self._fields:
            note = self._notes.about(field.column)
            texts = _texts(batch[field.column], note)
            sizes = np.asarray(pc.binary_length(texts).fill_null(0))
            if len(too_long := np.flatnonzero(sizes > MOST_TEXT_BYTES)):
                size, row = sizes[too_long[0]], self.rows + too_long[0] + 1
                raise ConfigError(
                    f"A Shapefile holds at most {MOST_TEXT_BYTES} bytes of text in a cell, and "
                    f'column "{field.column}" has {size:,} in row {row:,}. '
                    "Leave the column out with `columns:`, or export gpkg instead."
                )

            field.width = int(sizes.max(initial=field.width))
            if field.type == "N" and not field.decimals and field.width > MOST_INTEGER_WIDTH:
                note(f"Integers are text, since some take over {MOST_INTEGER_WIDTH} characters")
                field.type = "C"

            if has_any(pc.equal(texts, "")):
                note("Empty text is null")
            if has_any(pc.or_(pc.starts_with(texts, " "), pc.ends_with(texts, " "))):
                note("Spaces at the ends of text are lost, and text of only spaces is null")
        self.rows += len(batch)

    @property
    def size(self) -> int:
        """The file's size in bytes, for the rows that have been measured so far."""
        return self._header_bytes + self.rows * self._record_bytes + 1

    @property
    def _header_bytes(self) -> int:
        return _HEADER.size + _DESCRIPTOR.size * len(self._fields) + 1

    @property
    def _record_bytes(self) -> int:
        return 1 + sum(field.width for field in self._fields)

    def blocks(self, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
        """Yield the file's bytes. `batches` must hold the rows that were measured."""
        sizes = self.rows, self._header_bytes, self._record_bytes
        yield _HEADER.pack(_DBASE_III, *_FIXED_DATE, *sizes)
        for name, field in zip(self.names, self._fields, strict=True):
            yield _DESCRIPTOR.pack(name.encode(), field.type.encode(), field.width, field.decimals)
        yield b"\r"

        step = BATCH_BYTES // self._record_bytes  # padding can make a batch far larger
        for batch in batches:
            for start in range(0, len(batch), step):
                rows = batch.slice(start, step)
                cells = [self._cells(field, rows[field.column]) for field in self._fields]
                yield as_bytes(concat(" ", *cells)).to_pybytes()  # a space for "not deleted"
        yield b"\x1a"

    def _cells(self, field: _Field, values: pa.Array) -> pa.Array:
        texts = _texts(values, self._notes.about(field.column)).fill_null(_NULLS[field.type])
        pad = pc.ascii_lpad if field.type == "N" else pc.ascii_rpad  # these count bytes
        return pad(texts, field.width)


def _field(column: pa.Field, note: Note) -> _Field:
    """Return the .dbf field for a column, before its values are measured.

    Numbers get GDAL's usual widths, so that the widths seldom change between versions.
    """
    type_ = plain(pa.nulls(0, column.type), note).type
    if pa.types.is_boolean(type_):
        return _Field(column.name, "L", 1)
    if pa.types.is_date(type_):
        return _Field(column.name, "D", 8)
    if pa.types.is_floating(type_):
        return _Field(column.name, "N", 24, 15)
    if pa.types.is_integer(type_):
        return _Field(column.name, "N", MOST_INTEGER_WIDTH if type_.bit_width == 64 else 9)
    if pa.types.is_temporal(type_):
        note("Times are ISO 8601 text")
    if pa.types.is_decimal(type_):
        note("Decimals are text")
    return _Field(column.name, "C", 1)


def _texts(values: pa.Array, note: Note) -> pa.Array:
    values = plain(values, note)
    if is_text(values.type):
        return without_nul(values, note)
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "T", "F")
    if pa.types.is_date(values.type):
        return pc.replace_substring(as_text(values, note), "-", "")
    return as_text(only_finite(values, note) if pa.types.is_floating(values.type) else values, note)
