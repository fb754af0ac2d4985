"""Make features of a table's rows, and give its columns the types that lose nothing."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from checks.frames import WGS84
from resources.errors import DeliveryError
from resources.formats import temporal
from resources.formats.features import GEOMETRY, Features, ReadOptions
from resources.formats.sheets import Row, Sheet, open_sheet

BATCH_CHARACTERS = 2**21
_COORDINATE = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_WHOLE = r"-?(0|[1-9]\d*)"  # with a leading zero or a plus it is a code or a phone number
_SHORT = r"-?(0|[1-9]\d{0,14})"  # a float would round more digits
_NO_POSITION = ["", "na", "n/a", "nan", "null", "none", "#n/a", "-"]


def _all_match(text: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(text, f"^(?:{pattern})$")).as_py() is not False


@dataclass
class _Kinds:
    """What a column could still be, given the values so far."""

    patterns: dict[str, str] = field(
        default_factory=lambda: {
            "integer": _WHOLE,
            "point": _SHORT + r"(\.\d+)?|-?\d\.\d+[eE][+-]?\d{1,2}|-?\d[eE][+-]\d\d",
            "comma": _SHORT + r"(,\d+)?",
            "boolean": "(?i)true|false",
            "date": r"\d{4}-\d\d-\d\d",
            "moment": r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?",
            # 1,234 is a thousand to some readers and little more than one to others.
            "thousands,": r"-?\d+|-?[1-9]\d{0,2},\d{3}",
            "thousands.": r"-?\d+|-?[1-9]\d{0,2}\.\d{3}",
        }
    )
    types: list[pa.DataType] = field(
        default_factory=lambda: [pa.int64(), pa.date32(), *temporal.TYPES["OFTDateTime"]]
    )
    filled: bool = False

    def see(self, text: pa.Array) -> None:
        self.patterns = {kind: p for kind, p in self.patterns.items() if _all_match(text, p)}
        self.types = (
            temporal.fitting(text, self.types) if {"integer", "moment"} & {*self.patterns} else []
        )
        self.filled |= text.null_count < len(text)

    def type(self, decimal_mark: str) -> pa.DataType:
        """`decimal_mark` is the one that the coordinates use."""
        if not self.filled:
            return pa.string()
        if self.types:
            return self.types[0]
        for kind, mark in (("point", "."), ("comma", ",")):
            if kind in self.patterns and (
                mark == decimal_mark or f"thousands{mark}" not in self.patterns
            ):
                return pa.float64()
        return pa.bool_() if "boolean" in self.patterns else pa.string()


def read(path: Path, options: ReadOptions, scratch: Path) -> Features:
    """Types are known only at the end, so the text waits in a scratch file until then."""
    sheet = open_sheet(path, options)
    kinds = [_Kinds() for _ in sheet.header]
    spool, count, commas = scratch / "table.arrows", 0, False
    names = [*map(str, range(len(kinds))), GEOMETRY]
    schema = pa.schema([*((name, pa.string()) for name in names[:-1]), (GEOMETRY, pa.binary())])
    with pa.ipc.new_stream(str(spool), schema) as writer:
        for numbers, columns in _columns(sheet, path.name):
            trimmed = [_trimmed(column) for column in columns]
            for column, kind in zip(trimmed, kinds, strict=True):
                kind.see(column)
            wkb = _geometry(sheet, trimmed, numbers, path.name)
            commas |= len(sheet.position) == 2 and not _all_match(
                trimmed[sheet.position[0]], "[^,]*"
            )
            writer.write_batch(pa.RecordBatch.from_arrays([*columns, wkb], schema=schema))
            count += len(numbers)

    mark = "," if commas else "."
    types = {i: kind.type(mark) for i, kind in enumerate(kinds) if kind.filled or sheet.header[i]}
    if len(sheet.position) == 1:
        del types[sheet.position[0]]
    positions = set(sheet.position) & set(types)
    types |= dict.fromkeys(positions, pa.float64())
    attributes = pa.schema(
        [(sheet.header[i] or f"column_{i + 1}", type_) for i, type_ in types.items()]
    )

    def batches() -> Iterator[pa.RecordBatch]:
        with pa.ipc.open_stream(pa.OSFile(str(spool))) as reader:
            for batch in reader:
                columns = [
                    _coordinates(_trimmed(batch.column(i))).cast(type_)
                    if i in positions
                    else _typed(batch.column(i), type_)
                    for i, type_ in types.items()
                ]
                yield pa.RecordBatch.from_arrays(
                    [*columns, batch[GEOMETRY]], [*attributes.names, GEOMETRY]
                )

    return Features(
        attributes, batches(), WGS84 if sheet.in_degrees else None, sheet.in_degrees, count
    )


def _columns(sheet: Sheet, where: str) -> Iterator[tuple[list[int], list[pa.Array]]]:
    """Batches of row numbers and columns. Blank rows are passed over."""
    width = len(sheet.header)
    named = max(i for i, name in enumerate(sheet.header) if name) + 1
    rows = (row for row in sheet.rows if "".join(row[1]).strip())
    short: Row | None = None
    while True:
        numbers, cells, size = [], [], 0
        for number, row in rows:
            if "".join(row[width:]).strip():
                raise DeliveryError(
                    f"Row {number} of {where} has {len(row)} cells, but its header has {width}. "
                    f'Is a "{sheet.delimiter}" in a value not quoted?'
                )
            short = (number, row) if len(row) < named else None
            numbers.append(number)
            cells.append(row[:width] + [""] * (width - len(row)))
            if (size := size + sum(map(len, row)) + 8 * width) > BATCH_CHARACTERS:
                break
        if not numbers:
            break
        columns = (pa.array(column, pa.string()) for column in zip(*cells, strict=True))
        yield numbers, [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
    if short:
        raise DeliveryError(
            f"The last row of {where}, row {short[0]}, has {len(short[1])} of {named} cells. "
            "The file is cut off, or ends with a note."
        )


def _trimmed(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)


def _typed(text: pa.Array, type_: pa.DataType) -> pa.Array:
    if pa.types.is_string(type_):
        return text
    text = _trimmed(text)
    return (pc.replace_substring(text, ",", ".") if pa.types.is_floating(type_) else text).cast(
        type_
    )


def _without_blanks(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(_NO_POSITION)), None, text)


def _coordinates(text: pa.Array) -> pa.Array:
    text = pc.replace_substring(
        pc.replace_substring(_without_blanks(text), ",", "."), "\N{MINUS SIGN}", "-"
    )
    return pc.utf8_rtrim(text, "°")


def _geometry(sheet: Sheet, columns: list[pa.Array], numbers: list[int], where: str) -> pa.Array:
    def require(sound: np.ndarray, column: int, what: str) -> None:
        for row in itertools.islice(np.flatnonzero(~sound), 1):
            value = (columns[column][row].as_py() or "")[:60]
            raise DeliveryError(
                f'Row {numbers[row]} of {where}: {sheet.header[column]} is "{value}", '
                f"which is not {what}."
            )

    def absent(values: pa.Array) -> np.ndarray:
        return np.asarray(values.is_null())

    if len(sheet.position) == 1:
        text = _without_blanks(columns[sheet.position[0]])
        geometries = shapely.from_wkt(text.to_numpy(zero_copy_only=False), on_invalid="ignore")
        require(absent(text) | ~shapely.is_missing(geometries), sheet.position[0], "WKT")
    else:
        x, y = (_coordinates(columns[column]) for column in sheet.position)
        blank = absent(x) & absent(y)
        for values, column in zip((x, y), sheet.position, strict=True):
            numeric = np.asarray(pc.match_substring_regex(values, _COORDINATE).fill_null(False))
            require(numeric | blank, column, "a number")
        geometries = shapely.points(
            *(np.asarray(v.cast(pa.float64()).fill_null(0)) for v in (x, y))
        )
        geometries[blank] = None
    return pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary())
