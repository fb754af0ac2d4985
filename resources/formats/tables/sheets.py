"""The rows of a CSV file or a workbook, as text, from the header down."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import cache
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

from spatial_assets.resources import limits
from spatial_assets.resources.errors import (
    Defect,
    DeliveryError,
    NoGeometryError,
    SpatialAssetsError,
)
from spatial_assets.resources.formats.core.features import (
    IF_A_TABLE,
    ReadOptions,
    choose_layer,
    undecodable,
)
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.core.inference import FORMULA_ERROR, NO_VALUE
from spatial_assets.resources.formats.tables import WORKBOOKS, headers
from spatial_assets.resources.formats.tables.headings import (
    NO_POSITION,
    Position,
    find_position,
    is_units,
)
from spatial_assets.resources.formats.tables.workbooks import Cells, sheets_of
from spatial_assets.wording import counted

# How far down a header may lie, below titles and notes.
MOST_TITLE_ROWS = 50
# How many rows show what kind of values the columns hold.
COMPARED_ROWS = 20
DELIMITERS = ",;\t|"

Row = tuple[int, list[str]]
"""A row's number as a spreadsheet shows it, and its cells."""


@dataclass(frozen=True)
class Sheet:
    """A table whose header has been found, with the rows below it still to be read."""

    header: list[str]
    position: Position
    rows: Iterator[Row]
    title: str
    """Whatever stands above the header."""
    delimiter: str | None = None
    """The character between a CSV file's cells, or None for a workbook."""
    text_columns: Collection[int] = ()
    """The columns in which a workbook has text cells."""
    units: Sequence[str] = ()
    """The cells of a row of units below the header, if there is such a row."""
    notes: Sequence[str] = ()


def open_sheet(path: Path, options: ReadOptions) -> Sheet:
    """Find the header of a CSV file or of a workbook's chosen sheet, and return that table.

    The header is the first row that names coordinates, and a table with none is refused. For CSV,
    each of `DELIMITERS` is tried in turn. If no geometry is wanted, `headers.py` finds the header.
    """
    if not path.stat().st_size:
        raise DeliveryError(f"{path.name} is an empty file.", Defect.EMPTY)

    if suffix(path) in WORKBOOKS:
        if sheets := workbook_sheets(path, options):
            chosen = [*sheets.values()][choose_layer([*sheets], options.layer, path.name)]
            if isinstance(chosen, DeliveryError):
                raise chosen
            return chosen
    elif options.headings:
        if sheet := _sheet_without_header(path, options):
            return sheet
    elif sheet := (_csv_sheet if options.has_geometry else _plain_csv_sheet)(path, options):
        return _without_units(sheet)

    if not options.has_geometry:
        raise DeliveryError(f"{path.name} has no row of headings.", Defect.EMPTY)
    if options.xy:
        names = " and ".join(f'"{name}"' for name in options.xy)
        raise DeliveryError(
            f"{path.name} has no header with {names}.",
            Defect.NO_POSITIONS,
            advice="Set `xy` to the headings of the file's x and y columns.",
        )
    raise NoGeometryError(
        f"{path.name} has no header that names coordinates, such as longitude and latitude, x and "
        "y, or wkt.",
        Defect.NO_POSITIONS,
        advice=f"Name the x and y columns with `xy:` in layers.yaml or --xy. {IF_A_TABLE}",
    )


def _csv_sheet(path: Path, options: ReadOptions) -> Sheet | None:
    """Return a CSV file as a table, or None if it has no header that names coordinates."""
    for delimiter in DELIMITERS:
        rows, title = _csv_rows(path, delimiter, options.encoding), ""
        with suppress(_QuotingError):  # the wrong delimiter makes any quotes seem stray
            for _, cells in itertools.islice(rows, MOST_TITLE_ROWS):
                if position := find_position(cells, options, path.name):
                    return Sheet([cell.strip() for cell in cells], position, rows, title, delimiter)
                title += " ".join(cells) + "\n"
    return None


def _plain_csv_sheet(path: Path, options: ReadOptions) -> Sheet | None:
    """Return a CSV file that need have no coordinates as a table, or None if it is blank."""
    starts = _starts(path, options.encoding)
    delimiter = max(starts, key=lambda each: headers.fit([cells for _, cells in starts[each]]))
    rows = _filled(_csv_rows(path, delimiter, options.encoding))
    above = headers.title_rows(
        [(n, dict(enumerate(row))) for n, row in starts[delimiter]], path.name
    )
    titles, header = [*itertools.islice(rows, above)], next(rows, None)
    if header is None:
        return None
    notes = _of_titles(titles)
    return Sheet(
        [cell.strip() for cell in header[1]], NO_POSITION, rows, "", delimiter, notes=notes
    )


def _sheet_without_header(path: Path, options: ReadOptions) -> Sheet | None:
    """Return a CSV file as a table under `headings`, or None if those name no coordinates."""
    header = [*options.headings]
    position = find_position(header, options, path.name) if options.has_geometry else NO_POSITION
    if position is None:
        return None

    def fits(cells: list[str]) -> bool:  # some programs end every row with a delimiter
        return len(cells) >= len(header) and not "".join(cells[len(header) :]).strip()

    def suitability(start: list[Row]) -> tuple[int, tuple[int, int]]:
        split = [cells for _, cells in start]
        return sum(map(fits, split)), headers.fit(split)

    starts = _starts(path, options.encoding)
    delimiter = max(starts, key=lambda each: suitability(starts[each]))
    rows = _filled(_csv_rows(path, delimiter, options.encoding))
    start = [*itertools.islice(rows, MOST_TITLE_ROWS)]

    if ends := [n for n, (_, cells) in enumerate(start, 1) if headers.is_header(cells, header)]:
        return Sheet(header, position, itertools.chain(start[ends[0] :], rows), "", delimiter)
    above = headers.titles_above_records(start, path.name, options.has_titles)
    # A record may end early, but only the user can vouch for the first.
    suspects = start if options.has_titles is False else start[above : above + 1]
    if suspects and not any(fits(cells) for _, cells in suspects):
        number, cells = suspects[0]
        raise _too_few_or_many(f"Row {number} of {path.name}", len(cells), header)
    notes = _of_titles(start[:above])
    return Sheet(header, position, itertools.chain(start[above:], rows), "", delimiter, notes=notes)


def _starts(path: Path, encoding: str | None) -> dict[str, list[Row]]:
    """Return a CSV file's first rows that are not blank, as each delimiter splits them."""
    starts: dict[str, list[Row]] = {delimiter: [] for delimiter in DELIMITERS}
    for delimiter, start in starts.items():
        rows = _filled(_csv_rows(path, delimiter, encoding))
        with suppress(_QuotingError):  # if the delimiter is right, reading the rows says so
            start += itertools.islice(rows, MOST_TITLE_ROWS + COMPARED_ROWS)
    return starts


def _too_few_or_many(subject: str, width: int, header: Sequence[str]) -> DeliveryError:
    return DeliveryError(
        f"{subject} has {counted(width, 'column')}, but `headings` names {len(header)}.",
        advice="`headings` must give one name for each column of the file.",
    )


def _of_titles(titles: Sequence[Row]) -> list[str]:
    """Return a note on these rows, if there are any. It quotes the row nearest to the records."""
    if not titles:
        return []
    number, cells = titles[-1]
    above = ", and so were the rows above it" if len(titles) > 1 else ""
    return [f"Row {number}, {headers.words_of(cells)}, was left out as a title{above}."]


def _filled(rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if "".join(row[1]).strip())


def _without_units(sheet: Sheet) -> Sheet:
    """Return the table without the row of units that it may have below its header."""
    first = [*itertools.islice(_filled(sheet.rows), 1 + COMPARED_ROWS)]
    if not (first and is_units(first[0][1], [cells for _, cells in first[1:]], sheet.position)):
        return replace(sheet, rows=itertools.chain(first, sheet.rows))

    number, cells = first[0]
    return replace(
        sheet,
        rows=itertools.chain(first[1:], sheet.rows),
        title=f"{sheet.title} {' '.join(cells)}",  # it may name the datum
        units=[*cells, *[""] * len(sheet.header)],
        notes=[*sheet.notes, f"Row {number} holds units, and was left out."],
    )


class _QuotingError(DeliveryError):
    pass


@cache
def _own_csv_module() -> ModuleType:
    """Return a private copy of the module `_csv`, with a higher limit on a field's size.

    WKT can be long, and the limit of the usual `csv` is the whole process's.
    """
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
            # Parse strictly, or a stray quote would join rows together without a word.
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            for number, cells in enumerate(reader, 1):
                yield number, cells
        except UnicodeError:
            raise undecodable(path.name, encoding) from None
        except csv.Error as error:
            raise _QuotingError(
                f"{path.name} has a stray quote in row {number + 1}: {error}."
            ) from None


def workbook_sheets(path: Path, options: ReadOptions) -> dict[str, Sheet | DeliveryError]:
    """Return a workbook's sheets that have coordinates, or all its tables, by name.

    A table whose header is unclear gives its error, so that the other sheets can still be read.
    """
    try:
        found = {name: _sheet(rows, path.name, options) for name, rows in sheets_of(path)}
    except (SpatialAssetsError, MemoryError):
        raise
    except Exception as error:  # the readers raise whatever their parsing runs into
        raise DeliveryError(
            f"{path.name} is cut off, or is not a workbook.", Defect.CUT_OFF, detail=error
        ) from None
    return {name: sheet for name, sheet in found.items() if sheet}


def _sheet(rows: Iterator[Cells], where: str, options: ReadOptions) -> Sheet | DeliveryError | None:
    """Return a workbook's sheet as a table, or None if it has no header that names coordinates.

    Only the columns that hold something are kept, so that a stray cell far away costs nothing.
    """
    filled = (row for row in rows if any(str(cell).strip() for cell in row[1].values()))
    start = [*itertools.islice(filled, MOST_TITLE_ROWS)]
    texts = [(n, {column: _as_text(cell) for column, cell in row.items()}) for n, row in start]
    try:
        above = _title_rows(texts, where, options)
        has_header = above is not None
        if above is None:
            above = headers.titles_above_records(_dense(texts), where, options.has_titles)
    except DeliveryError as error:
        if options.has_geometry:
            raise
        return error
    if above == len(start) or not start:
        return None

    if has_header:
        headings, rows = start[above][1], itertools.chain(start[above + 1 :], rows)
    else:
        headings, rows = {}, itertools.chain(start[above:], rows)
    title = "".join(" ".join(row.values()) + "\n" for _, row in texts[:above])
    body = [(n, {c: v for c, v in cells.items() if str(v).strip()}) for n, cells in rows]

    columns = sorted({*headings, *(column for _, cells in body for column in cells)})
    header = [_as_text(headings.get(c, "")).strip() or f"column_{c + 1}" for c in columns]
    if options.headings and len(header := [*options.headings]) != len(columns):
        return _too_few_or_many(where, len(columns), header)
    position = find_position(header, options, where) if options.has_geometry else NO_POSITION
    if position is None:
        return None

    dense = ((n, [_as_text(cells.get(c, "")) for c in columns]) for n, cells in body)
    # Rows above a header that names coordinates are surely titles, and need no remark.
    notes = [] if options.has_geometry and has_header else _of_titles(_dense(texts[:above]))
    sheet = Sheet(header, position, dense, title, notes=notes)
    if has_header:
        sheet = _without_units(sheet)

    data = [cells for _, cells in body if cells][bool(sheet.units) :]
    with_text = {
        column
        for cells in data
        for column, value in cells.items()
        if isinstance(value, str)
        and value.strip().lower() not in NO_VALUE
        and not re.fullmatch(FORMULA_ERROR, value)
    }
    return replace(
        sheet, text_columns={n for n, column in enumerate(columns) if column in with_text}
    )


def _dense(rows: Sequence[headers.Texts]) -> list[Row]:
    """Return the rows with a cell for every column that any row fills."""
    columns = sorted({column for _, cells in rows for column in cells if cells[column].strip()})
    return [(n, [cells.get(column, "") for column in columns]) for n, cells in rows]


def _title_rows(rows: Sequence[headers.Texts], where: str, options: ReadOptions) -> int | None:
    """Return how many of a sheet's first rows stand above its header.

    If no row is a header, the result is `len(rows)`, or None if `headings` stands in for a header.
    """
    words = [[*cells.values()] for _, cells in rows]
    if options.headings:
        return next(
            (n for n, row in enumerate(words) if headers.is_header(row, options.headings)), None
        )
    if not options.has_geometry:
        return headers.title_rows(rows, where)
    return next((n for n, row in enumerate(words) if find_position(row, options, where)), len(rows))


def _as_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))  # a workbook keeps every number as a float
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
