"""Look through a Shapefile's table for the values that GDAL would misread, and make them good."""

import codecs
import re
import shutil
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.features import undecodable

_BLOCK = 2**23
_DESCRIPTOR = 32
_NAME_BYTES = 10
_TYPE_AT = 11
# GDAL reads a wider field as floats if any one value is past 64 bits.
_SAFE_DIGITS = 18
_IN_INTEGERS = b"0123456789 \0-"
_IN_DECIMALS = _IN_INTEGERS + b".eE+"
# Asterisks from end to end are how GDAL and ArcGIS write null.
_BLANK = r"(?i)^(\**|[-.,]|null|n/?a)$"
_WHOLE = r"^[-+]?\d+([.,]0*)?$"
_NUMBER = r"(?i)^[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?|1\.#(inf|ind|qnan)0*)$"
_PERHAPS_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
# In a .cpg with no number, these words mean the code page of the writer's machine.
_UNSAID = ("", "ANSI", "OEM", "SYSTEM")
_CODE_PAGES = {"65001": "utf-8", "20866": "koi8-r", "20127": "ascii", "54936": "gb18030"}
# Windows writes its own supersets under these names.
_SUPERSETS = {"shift_jis": "cp932", "gb2312": "gbk", "euc_kr": "cp949", "ascii": "utf-8"}

Parser = Callable[[pa.Array], pa.Array]


def encoding_in(cpg: str) -> str | None:
    """Return Python's name for the encoding in a .cpg file's text.

    The result is None if the text leaves the matter to the table's header, and UTF-8 if it names an
    encoding that is not known.

    >>> [encoding_in(cpg) for cpg in ("ANSI 1252", "88591", "65001", "UTF8", "System")]
    ['cp1252', 'iso8859-1', 'utf-8', 'utf-8', None]
    """
    name = cpg.strip("\ufeff\0 \t\r\n\"'").upper()
    if name in _UNSAID or name.startswith("LDID"):
        return None
    bare = re.sub(r"[\W_]", "", name)
    if iso := re.fullmatch(r"(?:ISO)?8859(\d+)|(?:CP)?(28(?:59\d|60\d))", bare):
        name = f"iso8859-{iso[1] or int(iso[2]) - 28590}"
    elif page := re.fullmatch(r"(?:ANSI|OEM|WINDOWS|WIN|MS|DOS|IBM)?(?:CP|CODEPAGE)?(\d+)", bare):
        name = _CODE_PAGES.get(page[1], f"cp{page[1]}")
    try:
        name = codecs.lookup(name).name
    except (LookupError, ValueError):
        return "utf-8"  # text in any other encoding then fails, with a message that asks for it
    return _SUPERSETS.get(name, name).replace("_", "-").removesuffix("-sig")


@dataclass(frozen=True)
class _Field:
    number: int
    name: str
    type: str
    start: int
    width: int
    decimals: int


@dataclass
class Review:
    """What the reader must know of a .dbf once it has been looked through and mended."""

    parsers: dict[int, Parser] = field(default_factory=dict)
    """By position, a parser for each column of numbers that GDAL is to read as text."""
    notes: list[str] = field(default_factory=list)


def review(staged: Path, where: str, encoding: str, *, is_declared: bool) -> Review:
    """Look through a staged .dbf, and mend or refuse what GDAL would misread.

    A column with odd numbers or dates is marked as text, and a character that was cut at the end of
    a field is dropped. If the table must change, its link in the scratch folder is replaced by a
    copy. `is_declared` is False if `encoding` is only assumed.
    """
    table, result = _Table(staged, where, encoding), Review()
    odd: set[_Field] = set()
    cuts: dict[_Field, list[tuple[int, int]]] = {}
    is_proved = is_declared
    for rows, records in table.blocks():
        for column in table.fields:
            cells = records[:, column.start : column.start + column.width]
            if column.type == "C" and cells.max(initial=0) > 0x7F:
                found, has_whole_character = _cuts(table, column, rows, cells)
                cuts.setdefault(column, []).extend(found)
                is_proved |= has_whole_character
            elif column.type in "NFD" and column not in odd and not _is_plain(column, cells):
                odd.add(column)

    patches = table.cut_names if is_proved else {}
    for column in sorted(odd, key=lambda column: column.number):
        patches[_DESCRIPTOR * (column.number + 1) + _TYPE_AT] = b"C"
        if column.type == "D":
            result.notes.append(
                f'Column "{column.name}" is text, since some of its values are not valid dates.'
            )
        else:
            result.parsers[column.number] = _number_parser(table, column)

    for column, found in cuts.items():
        if found and not is_proved:  # the cut may as well be an accent in another encoding
            raise undecodable(f'Column "{column.name}" of {where}', encoding)
        for row, size in found:
            end = table.start + row * table.length + column.start + column.width
            patches[end - size] = b" " * size
        if found:
            result.notes.append(
                f'Column "{column.name}" was cut inside a character at its full width, in '
                f"{len(found):,} of its rows from row {found[0][0] + 1:,}. The incomplete "
                "characters were dropped."
            )

    if patches:
        _patch(staged, patches)
    return result


class _Table:
    """The header of a .dbf file, and its records as bytes."""

    def __init__(self, path: Path, where: str, encoding: str) -> None:
        self.path, self.where, self.encoding = path, where, encoding
        self.fields: list[_Field] = []
        self.cut_names: dict[int, bytes] = {}
        """By offset in the file, patches for the field names that end in part of a character."""

        with path.open("rb") as file:
            self.count, self.start, self.length = struct.unpack("<4xIHH20x", file.read(_DESCRIPTOR))
            start = 1  # after the mark of a deleted record
            for number in range(self.start // _DESCRIPTOR - 1):
                name, kind, width, decimals = struct.unpack("<11sc4xBB14x", file.read(_DESCRIPTOR))
                if name.startswith(b"\r"):
                    break
                raw = name.partition(b"\0")[0]
                decoder = codecs.getincrementaldecoder(encoding)("replace")
                name = decoder.decode(raw).strip()
                if len(raw) >= _NAME_BYTES and (tail := len(decoder.getstate()[0])):
                    self.cut_names[_DESCRIPTOR * (number + 1) + len(raw) - tail] = bytes(tail)
                self.fields.append(_Field(number, name, chr(kind[0]), start, width, decimals))
                start += width

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions and the bytes of the records that are not deleted, in blocks."""
        step = _BLOCK // max(self.length, 1)
        with self.path.open("rb") as file:
            file.seek(self.start)
            for done in range(0, self.count if self.length else 0, step):
                block = file.read(min(step, self.count - done) * self.length)
                records = np.frombuffer(block, np.uint8).reshape(-1, self.length)
                rows = np.flatnonzero(records[:, 0] != ord("*"))
                yield done + rows, records if len(rows) == len(records) else records[rows]


def _values(cells: np.ndarray) -> list[bytes]:
    """Return the cells as GDAL sees them, which is up to the first zero byte."""
    whole = np.ascontiguousarray(cells).view(f"S{cells.shape[1]}").ravel().tolist()
    return [value.partition(b"\0")[0] for value in whole]


def _cuts(
    table: _Table, column: _Field, rows: np.ndarray, cells: np.ndarray
) -> tuple[list[tuple[int, int]], bool]:
    """Find the cells that end in part of a character, and refuse text that does not decode.

    This returns each such row with the part's size in bytes, and whether a whole character beyond
    ASCII bears out the encoding. GDAL would drop such bytes, and says so only once in the life of a
    process.
    """
    with suppress(UnicodeError):
        np.pad(cells, ((0, 0), (0, 1))).tobytes().decode(table.encoding)
        return [], True

    cuts, has_whole_character = [], False
    for row, value in zip(rows.tolist(), _values(cells), strict=True):
        if value.isascii():
            continue
        decoder = codecs.getincrementaldecoder(table.encoding)()
        try:
            has_whole_character |= not decoder.decode(value, len(value) < column.width).isascii()
        except UnicodeError:
            where = f'Column "{column.name}" of {table.where}, in row {row + 1:,},'
            raise undecodable(where, table.encoding) from None
        if tail := decoder.getstate()[0]:
            cuts.append((row, len(tail)))
    return cuts, has_whole_character


def _is_plain(column: _Field, cells: np.ndarray) -> bool:
    """Whether these cells of numbers or dates hold only what GDAL reads exactly."""
    if not cells.size:
        return True
    packed = cells.tobytes()
    if column.type == "D":
        distinct = pa.FixedSizeBinaryArray.from_buffers(
            pa.binary(cells.shape[1]), len(cells), [None, pa.py_buffer(packed)]
        ).unique()
        return all(map(_is_date, distinct.to_pylist()))

    others = packed.translate(None, _IN_DECIMALS if column.decimals else _IN_INTEGERS)
    if others and len(others) != column.width * _is_null(cells).sum():
        return False
    if column.decimals or column.width <= _SAFE_DIGITS:
        return True
    return b"0" * (_SAFE_DIGITS + 1) not in _digits_as_zeros(cells)


def _is_null(cells: np.ndarray) -> np.ndarray:
    return np.asarray((cells[cells[:, 0] == ord("*")] == ord("*")).all(axis=1))


def _digits_as_zeros(cells: np.ndarray) -> bytes:
    return (
        np.pad(cells, ((0, 0), (0, 1))).tobytes().translate(bytes.maketrans(b"123456789", b"0" * 9))
    )


def _is_date(value: bytes) -> bool:
    text = value.strip(b" \0").decode("ascii", "replace")
    if not text.strip("0"):
        return True
    if american := re.fullmatch(r"(\d\d)/(\d\d)/(\d{4})", text):  # GDAL reads these too
        text = american.expand(r"\3\1\2")
    with suppress(ValueError):
        return text.isdigit() and bool(date.fromisoformat(text))
    return False


def _number_parser(table: _Table, column: _Field) -> Parser:
    """Return a parser for a column of numbers, or refuse a value that is not plainly a number.

    The parser gives the field's own type if that holds every value, and otherwise a wider one:
    floats, or text for whole numbers past 64 bits.
    """
    is_whole, is_long, doubtful, has_decimal_comma = not column.decimals, False, None, False

    def refusal(row: int, value: str, why: str) -> DeliveryError:
        return DeliveryError(
            f'Column "{column.name}" of {table.where} holds "{value}" in row {row + 1:,}, {why}.',
            advice="Ask the publisher for a fresh export.",
        )

    for rows, records in table.blocks():
        cells = records[:, column.start : column.start + column.width]
        text = _filled(pa.array([value.decode("latin-1") for value in _values(cells)], pa.string()))
        if (bad := pc.index(pc.match_substring_regex(text, _NUMBER), False).as_py()) >= 0:
            value = text[bad].as_py()
            why = "a number that overflowed its field" if "*" in value else "which is not a number"
            raise refusal(rows[bad], value, why)

        is_whole &= pc.all(pc.match_substring_regex(text, _WHOLE)).as_py() is not False
        if is_whole:
            try:
                _numbers(text, pa.int64())
            except pa.ArrowInvalid:
                is_long = True

        grouped = pc.match_substring_regex(text, _PERHAPS_THOUSANDS)
        if doubtful is None and (first := pc.index(grouped, True).as_py()) >= 0:
            doubtful = refusal(
                rows[first], text[first].as_py(), "where the comma may mark thousands"
            )
        commas = pc.and_not(pc.match_substring(text, ","), grouped)
        has_decimal_comma |= bool(pc.any(commas).as_py())

    if doubtful and not has_decimal_comma and column.decimals != 3:
        raise doubtful
    if is_whole and is_long:
        return _filled
    return partial(_numbers, type_=pa.int64() if is_whole else pa.float64())


def _filled(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.match_substring_regex(text, _BLANK), None, text)


def _numbers(text: pa.Array, type_: pa.DataType) -> pa.Array:
    text = pc.replace_substring(pc.utf8_ltrim(_filled(text), "+"), ",", ".")
    if pa.types.is_integer(type_):
        return pc.replace_substring_regex(text, r"\.0*$", "").cast(type_)
    text = pc.replace_substring_regex(text, r"(?i)1\.#inf0*", "inf")  # as Windows prints them
    return pc.replace_substring_regex(text, r".*#.*", "nan").cast(type_)


def _patch(staged: Path, patches: dict[int, bytes]) -> None:
    """Replace the staged link with a copy of the file, and write each patch at its offset."""
    original = staged.resolve()
    staged.unlink()
    shutil.copyfile(original, staged)
    with staged.open("r+b") as file:
        for position, replacement in patches.items():
            file.seek(position)
            file.write(replacement)
