"""The filled cells of a workbook's sheets. A formula's error is the text that the cell shows."""

import re
import zipfile
from collections.abc import Iterator
from datetime import datetime
from io import StringIO
from pathlib import Path
from typing import IO, Any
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
_BLOCK = 2**23
_STYLES = "xl/styles.xml"
# ODS can say in a few bytes that a filled cell repeats without end.
MOST_REPEATS = 100_000
_TABLE, _OFFICE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office", "text")
)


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
        _require_calculated(packed, path.name)
        styles = packed.read(_STYLES) if _STYLES in packed.namelist() else b""
    yield from _xlsx(path, has_padding=b'formatCode="00' in styles)


def _require_calculated(packed: zipfile.ZipFile, where: str) -> None:
    """Refuse an XLSX file that has a formula with no stored result.

    A program that writes formulas leaves their results to the first spreadsheet to open them.
    """
    for name in (name for name in packed.namelist() if name.startswith("xl/worksheets/")):
        with packed.open(name) as sheet:
            while block := sheet.read(_BLOCK):
                if b"<f" in block and (cell := _UNCALCULATED.search(block)):
                    raise DeliveryError(
                        f"In {where}, the formula in {cell[1].decode()} has never been calculated.",
                        advice="Open it in a spreadsheet and save it, or deliver the values.",
                    )


def _as_shown(value: Any, number_format: str) -> Any:
    """Return a whole number as zero-padded text if its format is all zeros, which marks a code.

    >>> _as_shown(2134, "00000"), _as_shown(2134, "0")
    ('02134', 2134)
    """
    is_whole = type(value) in (int, float) and value >= 0 and value % 1 == 0
    if is_whole and re.fullmatch("00+", number_format):
        return str(int(value)).zfill(len(number_format))
    return value


def _xlsx(path: Path, *, has_padding: bool) -> Sheets:
    import openpyxl

    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # or every row is as long as the one with the last cell
            rows = sheet.iter_rows(values_only=not has_padding)  # bare values are quicker
            if has_padding:
                rows = ([_as_shown(c.value, c.number_format) for c in row] for row in rows)
            yield sheet.title, ((n, _filled(row)) for n, row in enumerate(rows, 1) if row)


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
        yield sheet.name, ((n, _filled(map(value, row))) for n, row in rows if row)


def _ods(content: IO[bytes]) -> Sheets:
    """Yield the name and the rows of each sheet in an ODS file's `content.xml`.

    It is parsed here, because the libraries blank its errors and spell out every empty cell.
    """
    rows: list[Cells] = []
    number = 1
    for _, element in ElementTree.iterparse(content):
        if element.tag == f"{_TABLE}table-row":
            repeats = int(element.get(f"{_TABLE}number-rows-repeated", 1))
            if cells := _ods_cells(element):
                if repeats * len(cells) > MOST_REPEATS:
                    raise ValueError(
                        f"row {number} repeats past the limit of {MOST_REPEATS:,} cells"
                    )
                rows += [(number + n, cells) for n in range(repeats)]
            number += repeats
            element.clear()
        elif element.tag == f"{_TABLE}table":
            yield element.get(f"{_TABLE}name", ""), iter(rows)
            rows, number = [], 1


def _ods_cells(row: ElementTree.Element) -> dict[int, Any]:
    cells: dict[int, Any] = {}
    column = 0
    for cell in row:
        repeats = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if (value := _ods_value(cell)) != "":
            cells |= dict.fromkeys(range(column, column + min(repeats, MOST_REPEATS)), value)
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
