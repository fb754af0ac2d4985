"""The rows of a CSV file or a workbook, as text, from the header down."""

import itertools
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time
from functools import cache
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

from resources import limits
from resources.errors import DeliveryError
from resources.formats.features import ReadOptions, choose_layer, undecodable
from resources.formats.parts import WORKBOOKS, suffix
from resources.formats.unpacking import require_within_limits

# How far down a header may lie, below titles and notes.
MOST_TITLE_ROWS = 50
DELIMITERS = ",;\t|"
_DEGREES = (
    ("longitude", "lon", "long", "lng", "decimallongitude", "longitud"),
    ("latitude", "lat", "decimallatitude", "latitud"),
)
_GRID = (
    ("x", "easting", "eastings", "pointx", "xcoord", "xcoordinate", "coordx"),
    ("y", "northing", "northings", "pointy", "ycoord", "ycoordinate", "coordy"),
)
_WKT = (("wkt", "geometry", "geom", "thegeom", "wktgeom", "geometrywkt", "geomwkt", "shape"),)

_OTHER_DATUM = re.compile(
    r"(?i)[(\[].*\b(nad|osgb|ed ?50|[ag][gd][da]|etrs|dhdn|epsg\W*(?!4326)\d)"
)

Row = tuple[int, list[str]]
"""The number that a spreadsheet shows, and the cells."""


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    position: tuple[int, ...]
    """The columns of x and y, or the one column of WKT."""
    is_wgs84: bool
    rows: Iterator[Row]
    delimiter: str | None = None


def _plain(heading: str) -> str:
    """
    >>> _plain(" Longitude (WGS84) ")
    'longitude'
    """
    return re.sub(
        r"[\W_]|wgs_?84|(?<=_)(dd|deg)$", "", re.sub(r"[(\[].*", "", heading.strip().lower())
    )


def _sheet(
    rows: Iterator[Row], where: str, options: ReadOptions, delimiter: str | None = None
) -> Sheet | None:
    pairs = (_GRID, _DEGREES) if options.projected else (_DEGREES, _GRID)
    for _, cells in itertools.islice(rows, MOST_TITLE_ROWS):
        plain = [_plain(cell) for cell in cells]
        # A column called "shape" is often just a word, so it counts only if nothing else does.
        for axes in ((_WKT[0][:-1],), *pairs, _WKT):
            found = [[i for i, name in enumerate(plain) if name in names] for names in axes]
            if not all(found):
                continue
            if len(axes) == 2 and max(map(len, found)) > 1:
                rivals = ", ".join(f'"{cells[i]}"' for columns in found for i in columns)
                raise DeliveryError(
                    f"{where} has several columns that could be its coordinates: {rivals}."
                )
            position = tuple(columns[0] for columns in found)
            is_wgs84 = axes is _DEGREES and not any(_OTHER_DATUM.search(cells[i]) for i in position)
            return Sheet([cell.strip() for cell in cells], position, is_wgs84, rows, delimiter)
    return None


def open_sheet(path: Path, options: ReadOptions) -> Sheet:
    problem = DeliveryError(
        f"{path.name} has no header that names coordinates. It needs columns longitude and "
        "latitude, or x and y, or wkt."
    )
    if suffix(path) in WORKBOOKS:
        if sheets := workbook_sheets(path, options):
            return [*sheets.values()][choose_layer([*sheets], options.layer, path.name)]
        raise problem
    for delimiter in DELIMITERS:
        rows = _csv_rows(path, delimiter, options.encoding)
        with suppress(_QuotingError):  # as any quoted file seems to have, split by another mark
            if sheet := _sheet(rows, path.name, options, delimiter):
                return sheet
    raise problem


class _QuotingError(DeliveryError):
    pass


@cache
def _own_csv_module() -> ModuleType:
    """WKT can be long, and the limit on a field of the usual `csv` is the whole process's."""
    spec = find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(limits.READ_BYTES)
    return module


def _csv_rows(path: Path, delimiter: str, encoding: str | None) -> Iterator[Row]:
    csv = _own_csv_module()
    number = 0
    with path.open(encoding=encoding or "utf-8", newline="") as file:
        try:
            first = file.readline().lstrip("\ufeff")
            if "\0" in first[:4]:
                raise undecodable(path.name, encoding)
            lines = itertools.chain([first], file)
            # Strictly, or a stray quote would join rows together without a word.
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            for number, cells in enumerate(reader, 1):
                yield number, cells
        except UnicodeError:
            raise undecodable(path.name, encoding) from None
        except csv.Error as error:
            raise _QuotingError(
                f"{path.name} has a stray quote in row {number + 1}: {error}."
            ) from None


def workbook_sheets(path: Path, options: ReadOptions) -> dict[str, Sheet]:
    """The sheets that have coordinates."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if suffix(path) != ".xls":
            require_within_limits(path, limits.PARSED_WHOLE_BYTES)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {}
        for name in book.sheet_names:
            cells = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            rows = ((number, [*map(_as_text, row)]) for number, row in enumerate(cells, 1))
            if sheet := _sheet(rows, path.name, options):
                sheets[name] = sheet
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DeliveryError(f"{path.name} is cut off, or is not a workbook: {error}.") from None
    return sheets


def _as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))  # a workbook keeps every number as a float
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
