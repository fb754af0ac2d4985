"""The filled cells of a workbook's sheets. A formula's error is the text that the cell shows."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from io import StringIO
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

from spatial_assets.resources import limits
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.unpacking import require_within_limits

Cells = tuple[int, dict[int, Any]]
"""A row's number as a spreadsheet shows it, and its values by column."""
Sheets = Iterator[tuple[str, Iterator[Cells]]]

# An empty result is text, which a cell declares with t="str".
_UNCALCULATED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell\s[^>]*?ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
_STYLES = "xl/styles.xml"
# ODS can say in a few bytes that a filled cell repeats without end.
MOST_REPEATS = 100_000
_TABLE, _OFFICE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office", "text")
)


class Merge(NamedTuple):
    """A merged cell: its first and last rows, numbered from 1, and its first column, from 0."""

    top: int
    bottom: int
    column: int


def sheets_of(path: Path) -> Sheets:
    """Yield the name and the rows of each sheet in an XLS, XLSX or ODS file.

    The content tells the format, since publishers often give one format another's extension.
    """
    if not zipfile.is_zipfile(path):
        yield from _xls(path)
        return

    require_within_limits(path, limits.PARSED_WHOLE_BYTES)
    with zipfile.ZipFile(path) as packed:
        if "content.xml" in packed.namelist():
            with packed.open("content.xml") as content:
                yield from _ods(content)
            return
        merges = {name: _reviewed(packed, part, path.name) for name, part in _xlsx_parts(packed)}
        styles = packed.read(_STYLES) if _STYLES in packed.namelist() else b""
    yield from _xlsx(path, merges, has_padding=b'formatCode="00' in styles)


def _filled_down(rows: Iterable[Cells], merges: Iterable[Merge]) -> Iterator[Cells]:
    """Yield the rows, with a merged cell's value in each row that it spans.

    A row that has nothing of its own stays empty, since it only makes the row above it taller.
    """
    starting: dict[int, list[Merge]] = {}
    for merge in merges:
        starting.setdefault(merge.top, []).append(merge)

    spanning: dict[Merge, Any] = {}
    for number, cells in rows:
        spanning = {merge: value for merge, value in spanning.items() if merge.bottom >= number}
        shown = {merge.column: value for merge, value in spanning.items()}
        yield number, dict(sorted((cells | shown).items())) if cells.keys() - shown else {}
        spanning |= {m: cells[m.column] for m in starting.get(number, ()) if m.column in cells}


def _xlsx_parts(packed: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """Yield the name of each sheet in an XLSX file, with the name of its part in the archive."""
    relations = ElementTree.fromstring(packed.read("xl/_rels/workbook.xml.rels"))
    targets = {each.get("Id"): each.get("Target", "") for each in relations}
    for sheet in ElementTree.fromstring(packed.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        if target := targets.get(sheet.get(_RELATION)):
            yield sheet.get("name", ""), target[1:] if target[0] == "/" else f"xl/{target}"


def _reviewed(packed: zipfile.ZipFile, part: str, where: str) -> list[Merge]:
    """Return an XLSX sheet's merged cells, which openpyxl leaves out when it streams.

    Raises:
        DeliveryError: A formula has no stored result. A program that writes formulas leaves their
            results to the first spreadsheet to open them.
    """
    from openpyxl.utils import column_index_from_string

    text = packed.read(part)
    if b"<f" in text and (cell := _UNCALCULATED.search(text)):
        raise DeliveryError(
            f"In {where}, the formula in {cell[1].decode()} has never been calculated.",
            advice="Open the workbook in a spreadsheet program and save it, or replace the "
            "formulas with their values.",
        )
    return [
        Merge(int(top), int(bottom), column_index_from_string(letters.decode()) - 1)
        for letters, top, bottom in (_MERGED.findall(text) if b"mergeCell" in text else ())
    ]


def _as_shown(value: Any, number_format: str) -> Any:
    """Return a whole number as zero-padded text if its format is all zeros, which marks a code.

    >>> _as_shown(2134, "00000"), _as_shown(2134, "0")
    ('02134', 2134)
    """
    is_whole = type(value) in (int, float) and value >= 0 and value % 1 == 0
    if is_whole and re.fullmatch("00+", number_format):
        return str(int(value)).zfill(len(number_format))
    return value


def _xlsx(path: Path, merges: Mapping[str, list[Merge]], *, has_padding: bool) -> Sheets:
    import openpyxl

    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # or every row is as long as the one with the last cell
            rows = sheet.iter_rows(values_only=not has_padding)  # bare values are quicker
            if has_padding:
                rows = ([_as_shown(c.value, c.number_format) for c in row] for row in rows)
            cells = ((n, _filled(row)) for n, row in enumerate(rows, 1) if row)
            yield sheet.title, _filled_down(cells, merges.get(sheet.title, ()))


def _filled(row: Any) -> dict[int, Any]:
    return {column: value for column, value in enumerate(row) if value not in (None, "")}


def _xls(path: Path) -> Sheets:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return moment.time() if cell.value < 1 else moment
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code[cell.value]
        if cell.ctype == xlrd.XL_CELL_NUMBER:
            number_format = book.format_map[book.xf_list[cell.xf_index].format_key]
            return _as_shown(cell.value, number_format.format_str)
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    book = xlrd.open_workbook(
        file_contents=path.read_bytes(), formatting_info=True, ragged_rows=True, logfile=StringIO()
    )
    for sheet in book.sheets():
        rows = enumerate(sheet.get_rows(), 1)
        cells = ((n, _filled(map(value, row))) for n, row in rows if row)
        merges = [Merge(top + 1, bottom, left) for top, bottom, left, _ in sheet.merged_cells]
        yield sheet.name, _filled_down(cells, merges)


def _ods(content: IO[bytes]) -> Sheets:
    """Yield the name and the rows of each sheet in an ODS file's `content.xml`.

    It is parsed here, because the libraries blank its errors and spell out every empty cell.
    """
    rows: list[Cells] = []
    merges: list[Merge] = []
    number = 1
    for _, element in ElementTree.iterparse(content):
        if element.tag == f"{_TABLE}table-row":
            repeats = int(element.get(f"{_TABLE}number-rows-repeated", 1))
            if cells := _ods_cells(element, number, merges):
                if repeats * len(cells) > MOST_REPEATS:
                    raise ValueError(
                        f"row {number} repeats past the limit of {MOST_REPEATS:,} cells"
                    )
                rows += [(number + n, cells) for n in range(repeats)]
            number += repeats
            element.clear()
        elif element.tag == f"{_TABLE}table":
            yield element.get(f"{_TABLE}name", ""), _filled_down(rows, merges)
            rows, merges, number = [], [], 1


def _ods_cells(row: ElementTree.Element, number: int, merges: list[Merge]) -> dict[int, Any]:
    """Return the values of the row with this number by column, and add its merged cells."""
    cells: dict[int, Any] = {}
    column = 0
    for cell in row:
        repeats = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if (value := _ods_value(cell)) != "":
            cells |= dict.fromkeys(range(column, column + min(repeats, MOST_REPEATS)), value)
        if (spanned := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
            merges.append(Merge(number, number + spanned - 1, column))
        column += repeats
    return cells


def _ods_value(cell: ElementTree.Element) -> Any:
    for space in cell.iter(f"{_TEXT}s"):
        space.text = " " * min(int(space.get(f"{_TEXT}c", 1)), MOST_REPEATS)
    for tag, text in (("tab", "\t"), ("line-break", "\n")):
        for mark in cell.iter(f"{_TEXT}{tag}"):
            mark.text = text
    shown = "\n".join("".join(line.itertext()) for line in cell.findall(f"{_TEXT}p"))

    kind = cell.get(f"{_OFFICE}value-type")
    if shown.startswith("#") and cell.get(f"{_TABLE}formula"):
        return shown  # Excel gives such a cell the value 0
    if re.fullmatch(r"0\d+", shown):
        return shown
    if kind in ("float", "percentage", "currency"):
        return float(cell.get(f"{_OFFICE}value", ""))
    if kind == "date":
        return datetime.fromisoformat(cell.get(f"{_OFFICE}date-value", ""))
    if kind == "boolean":
        return cell.get(f"{_OFFICE}boolean-value") == "true"
    return shown or cell.get(f"{_OFFICE}string-value", "")
