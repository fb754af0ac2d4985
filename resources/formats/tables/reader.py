"""Make features of a table's rows."""

import itertools
import math
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.base import Reader
from spatial_assets.resources.formats.core.features import (
    GEOMETRY,
    DecimalStyle,
    Features,
    ReadOptions,
    distinct_names,
)
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.core.inference import NumberNotations, infer, values_of
from spatial_assets.resources.formats.tables import WORKBOOKS, coordinates
from spatial_assets.resources.formats.tables.positions import Positions
from spatial_assets.resources.formats.tables.sheets import Row, Sheet, open_sheet, workbook_sheets

BATCH_CHARACTERS = 2**21
# A row of totals, and a few notes such as when the table was printed.
MOST_FOOTER_ROWS = 6
_TOTALS = re.compile(r"(?i)\s*((grand )?totals?|sum|summe|gesamt)\W*")

Parser = Callable[[pa.Array], pa.Array]


class TableReader(Reader):
    """Reads a CSV file, or the sheet of a workbook that `layer` names."""

    takes_xy = True

    def open(
        self, path: Path, options: ReadOptions, scratch: Path
    ) -> AbstractContextManager[Features]:
        """Read the table into a scratch file, and give its rows as features."""
        return nullcontext(read(path, options, scratch))

    def layer_names(self, path: Path, options: ReadOptions) -> list[str]:
        """Return the names of a workbook's sheets that can be read, or a CSV file's stem."""
        return [*workbook_sheets(path, options)] if suffix(path) in WORKBOOKS else [path.stem]


def read(path: Path, options: ReadOptions, scratch: Path) -> Features:
    """Return a table's rows as features, with their columns' types inferred.

    The types are known only at the end, so the text waits in a file in `scratch`, which must last
    until the batches have been read.
    """
    sheet = open_sheet(path, options)
    positions, spool = Positions(sheet, path.name), scratch / "table.arrows"
    notes = [*sheet.notes]
    count, filled, again = 0, set(), partial(open_sheet, path, options)

    # Columns are keyed by number, since headings may be blank or repeated.
    keys = [str(number) for number in range(len(sheet.header))]
    schema = pa.schema([*((key, pa.string()) for key in keys), (GEOMETRY, pa.binary())])
    with pa.ipc.new_stream(str(spool), schema) as writer:
        for numbers, columns in _columns(sheet, _rows(sheet, path.name, notes, again)):
            wkb = positions.read(columns, numbers)
            writer.write_batch(pa.RecordBatch.from_arrays([*columns, wkb], schema=schema))
            filled |= {i for i, column in enumerate(columns) if column.null_count < len(column)}
            count += len(numbers)
    crs, assumed, datum_name = positions.finish()

    def spooled() -> Iterator[pa.RecordBatch]:
        with pa.ipc.open_stream(pa.OSFile(str(spool))) as reader:
            yield from reader

    axes = sheet.position.columns
    kept = [i for i, name in enumerate(sheet.header) if (name or i in filled) and axes != (i,)]
    names = {keys[i]: sheet.header[i] or f"column_{i + 1}" for i in kept}
    untyped = [keys[i] for i in kept if i not in (*axes, *sheet.text_columns)]

    mark = _decimal_mark(sheet, positions.marks)
    published = dict(
        zip(names, distinct_names(names.values(), [GEOMETRY], fold_case=False), strict=True)
    )
    known = options.date_orders
    orders = {key: known[name] for key, name in published.items() if name in known}
    typing = infer(spooled, untyped, mark, orders)
    notes += [
        f'Column "{names[key]}" was read with the {orders[key]}, as in the last version.'
        for key in typing.as_before
    ]
    notes += [f'Column "{names[key]}" stays text: {why}.' for key, why in typing.doubts.items()]
    parsers: dict[str, Parser] = {key: form.read for key, form in typing.forms.items()}
    parsers |= {keys[i]: _numbers for i in axes if i in kept and i not in positions.spelt_out}

    kept_as_text = [k for k in (*parsers, *typing.blank) if published[k] in options.text_columns]
    parsers = {key: parser for key, parser in parsers.items() if key not in kept_as_text}

    def typed(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [parsers[key](batch[key]) if key in parsers else batch[key] for key in names]
        return pa.RecordBatch.from_arrays([*columns, batch[GEOMETRY]], [*names.values(), GEOMETRY])

    is_by_letter = sheet.position.is_by_letter
    attributes = pa.schema(list(typed(pa.RecordBatch.from_pylist([], schema)).schema)[:-1])
    return Features(
        attributes,
        map(typed, spooled()),
        crs,
        assumed,
        count,
        notes,
        unreadable=dict(sorted(positions.unreadable.items())),
        datum_name=datum_name,
        xy_headings=(sheet.header[axes[0]], sheet.header[axes[1]]) if is_by_letter else None,
        text_columns=[published[key] for key in kept_as_text],
        date_orders={published[k]: form.order for k, form in typing.forms.items() if form.order},
        dates_as_before=[published[key] for key in typing.as_before],
        decimal_style=_decimal_style(sheet, mark),
    )


def _decimal_mark(sheet: Sheet, of_coordinates: set[str]) -> NumberNotations:
    """Return what marks the table's decimals, going by its delimiter and its coordinates' marks."""
    if sheet.delimiter is None:  # a workbook stores numbers, and not their spelling
        return NumberNotations.POINT
    if "," in of_coordinates:
        return NumberNotations.COMMA
    if sheet.delimiter == ";" and not of_coordinates:
        return NumberNotations.PERHAPS_COMMA
    return NumberNotations.POINT


def _decimal_style(sheet: Sheet, mark: NumberNotations) -> DecimalStyle:
    if sheet.delimiter is None:
        return DecimalStyle.CELLS
    return DecimalStyle.POINT if mark is NumberNotations.POINT else DecimalStyle.COMMA


def _numbers(text: pa.Array) -> pa.Array:
    return pa.array(coordinates.decimals(values_of(text)), from_pandas=True)


def _rows(sheet: Sheet, where: str, notes: list[str], again: Callable[[], Sheet]) -> Iterator[Row]:
    """Yield the rows, each made as wide as the header, and refuse one that is too wide or cut off.

    Blank rows are passed over, and so is a row of totals at the end, with any notes below it.
    `again` opens the table anew.
    """
    width = len(sheet.header)
    named = max(i for i, name in enumerate(sheet.header) if name) + 1
    end: deque[Row] = deque()
    for number, cells in (row for row in sheet.rows if "".join(row[1]).strip()):
        if "".join(cells[width:]).strip():
            raise DeliveryError(
                f"Row {number} of {where} has {len(cells)} cells, but its header has {width}. "
                f'A value may have a "{sheet.delimiter}" in it that is not quoted.'
            )
        end.append((number, cells[:width] + [""] * (width - len(cells))))
        last_length = len(cells)
        if len(end) > MOST_FOOTER_ROWS:
            yield end.popleft()

    footer = _footer([*end], again)
    if footer:
        below = ", with the notes below it" if len(footer) > 1 else ""
        notes.append(f"Row {footer[0][0]} holds totals, and was left out{below}.")
    elif end and last_length < named:
        raise DeliveryError(
            f"The last row of {where}, row {number}, has {last_length} of {named} cells. The "
            "file is cut off, or ends with a note.",
            Defect.CUT_OFF,
        )
    yield from itertools.islice(end, len(end) - len(footer))


def _footer(end: list[Row], again: Callable[[], Sheet]) -> list[Row]:
    """Return a table's last rows from its totals on, if only notes of one cell follow those."""
    for position, (number, cells) in reversed([*enumerate(end)]):
        if _holds_totals(number, cells, again):
            return end[position:]
        if sum(bool(cell.strip()) for cell in cells) > 1:
            break
    return []


def _holds_totals(number: int, row: list[str], again: Callable[[], Sheet]) -> bool:
    """Whether a row is called a total, and sums up the rows above it.

    Where there are coordinates, the x must be blank or be such a sum. Otherwise the row may have
    nothing but numbers beside its name.
    """
    name, *others = filter(str.strip, row)
    if not _TOTALS.fullmatch(name):
        return False
    sheet = again()
    x = sheet.position.columns[:1]
    if x and not row[x[0]].strip():
        return True
    if not x and any(re.search(r"[^\W\d]{2}", cell) for cell in others):
        return False

    sums = {column: 0.0 for column in x or range(len(row)) if _number(row[column])}
    for _, cells in itertools.takewhile(lambda above: above[0] < number, sheet.rows):
        for column in sums.keys() & range(len(cells)):
            sums[column] += _number(cells[column])
    return any(math.isclose(sums[c], _number(row[c]), rel_tol=1e-6) for c in sums)


def _number(cell: str) -> float:
    """Return the number in a cell, or 0 if it has none."""
    plain = re.sub(r"[$€£\s]", "", cell)
    if re.fullmatch(r"-?\d{1,3}(,\d{3})+(\.\d+)?", plain):
        plain = plain.replace(",", "")
    elif "," in plain:
        plain = plain.replace(".", "").replace(",", ".")
    with suppress(ValueError):
        return number if math.isfinite(number := float(plain)) else 0
    return 0


def _columns(sheet: Sheet, rows: Iterator[Row]) -> Iterator[tuple[list[int], list[pa.Array]]]:
    """Yield the rows in batches, as their row numbers and their columns of text."""
    while True:
        numbers, table, size = [], [], 0
        for number, cells in rows:
            numbers.append(number)
            table.append(cells)
            if (size := size + sum(map(len, cells)) + 8 * len(sheet.header)) > BATCH_CHARACTERS:
                break
        if not numbers:
            return
        columns = (pa.array(column, pa.string()) for column in zip(*table, strict=True))
        yield numbers, [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
