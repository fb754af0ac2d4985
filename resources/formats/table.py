"""Make features of a table's rows."""

import itertools
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from checks.crs.interpretation import WGS84
from resources.errors import DeliveryError
from resources.formats.features import GEOMETRY, Features, ReadOptions
from resources.formats.inference import NO_VALUE, Form, Inference, values_of
from resources.formats.sheets import Row, Sheet, open_sheet

BATCH_CHARACTERS = 2**21
_COORDINATE = Form(
    pa.float64(),
    "[+\N{MINUS SIGN}-]?" + r"(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?°?",
    ((",", "."), ("\N{MINUS SIGN}", "-"), ("°", "")),
)
_TOTALS = re.compile(r"(?i)\s*((grand )?totals?|sum|summe|gesamt)\W*")


def read(path: Path, options: ReadOptions, scratch: Path) -> Features:
    """Types are known only at the end, so the text waits in a scratch file until then."""
    sheet = open_sheet(path, options)
    inferences = [Inference() for _ in sheet.header]
    notes: list[str] = []
    spool, count, filled = scratch / "table.arrows", 0, set()
    texts = [(str(number), pa.string()) for number in range(len(sheet.header))]
    schema = pa.schema([*texts, (GEOMETRY, pa.binary())])
    with pa.ipc.new_stream(str(spool), schema) as writer:
        for numbers, columns in _columns(sheet, _rows(sheet, path.name, notes)):
            values = [values_of(column) for column in columns]
            for inference, column in zip(inferences, values, strict=True):
                inference.see(column)
            wkb = _geometry(sheet, columns, numbers, path.name)
            writer.write_batch(pa.RecordBatch.from_arrays([*columns, wkb], schema=schema))
            filled |= {i for i, column in enumerate(columns) if column.null_count < len(column)}
            count += len(numbers)

    _require_one_reading([inferences[column] for column in sheet.position], path.name)
    mark = next((m for m in ".," if m in (inferences[sheet.position[0]].example or "")), None)
    forms: dict[int, Form | None] = {}
    for number, (name, inference) in enumerate(zip(sheet.header, inferences, strict=True)):
        readings = [_COORDINATE] if number in sheet.position else inference.readings(mark)
        if len(readings) > 1:
            notes.append(
                f'Column "{name}" stays text: "{inference.example}" can be read in two ways.'
            )
        if (name or number in filled) and sheet.position != (number,):
            forms[number] = readings[0] if len(readings) == 1 else None
    attributes = pa.schema(
        (sheet.header[number] or f"column_{number + 1}", form.type if form else pa.string())
        for number, form in forms.items()
    )

    def batches() -> Iterator[pa.RecordBatch]:
        with pa.ipc.open_stream(pa.OSFile(str(spool))) as reader:
            for batch in reader:
                typed = [f.read(batch[i]) if f else batch[i] for i, f in forms.items()]
                yield pa.RecordBatch.from_arrays(
                    [*typed, batch[GEOMETRY]], [*attributes.names, GEOMETRY]
                )

    crs = WGS84 if sheet.is_wgs84 else None
    return Features(attributes, batches(), crs, sheet.is_wgs84, count, notes)


def _require_one_reading(axes: list[Inference], where: str) -> None:
    """530,123 may be an easting with its thousands marked. Degrees never reach a thousand."""
    examples = [axis.example or "" for axis in axes]
    grouped = all(any(form.type == pa.int64() for form in axis.forms) for axis in axes)
    marked = [
        float(text.replace(",", ".")) for text in examples if re.fullmatch(r"-?\d+[.,]\d{3}", text)
    ]
    if grouped and max(map(abs, marked), default=0) > 180:
        raise DeliveryError(
            f'{where} has coordinates such as "{max(examples, key=len)}", which may be decimals or '
            "thousands. Save them without thousands separators."
        )


def _rows(sheet: Sheet, where: str, notes: list[str]) -> Iterator[Row]:
    """As wide as the header. Blank rows, and a last one of totals, are passed over."""
    width, x = len(sheet.header), sheet.position[0]
    named = max(i for i, name in enumerate(sheet.header) if name) + 1
    rows = (row for row in sheet.rows if "".join(row[1]).strip())
    total = 0.0
    for row, following in itertools.pairwise(itertools.chain(rows, [None])):
        assert row is not None
        number, cells = row
        if "".join(cells[width:]).strip():
            raise DeliveryError(
                f"Row {number} of {where} has {len(cells)} cells, but its header has {width}. "
                f'Is a "{sheet.delimiter}" in a value not quoted?'
            )
        if following is None and len(cells) < named:
            raise DeliveryError(
                f"The last row of {where}, row {number}, has {len(cells)} of {named} cells. "
                "The file is cut off, or ends with a note."
            )
        cells, value = cells[:width] + [""] * (width - len(cells)), math.nan
        with suppress(ValueError):
            value = float(cells[x].replace(",", "."))
        is_sum = not cells[x].strip() or math.isclose(value, total, rel_tol=1e-6)
        if following is None and is_sum and _TOTALS.fullmatch(next(filter(str.strip, cells))):
            notes.append(f"Row {number} holds totals, and was left out.")
            return
        total += 0 if math.isnan(value) else value
        yield number, cells


def _columns(sheet: Sheet, rows: Iterator[Row]) -> Iterator[tuple[list[int], list[pa.Array]]]:
    """Batches of row numbers and columns."""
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


def _geometry(sheet: Sheet, cells: list[pa.Array], numbers: list[int], where: str) -> pa.Array:
    # A formula's error is a position that was lost, not one that was never known.
    columns = {c: values_of(cells[c], blanks=NO_VALUE) for c in sheet.position}
    blank = np.all([np.asarray(values.is_null()) for values in columns.values()], axis=0)

    def require(sound: np.ndarray, column: int, what: str) -> None:
        for row in np.flatnonzero(~(sound | blank))[:1]:
            value = (columns[column][row].as_py() or "")[:60]
            raise DeliveryError(
                f'Row {numbers[row]} of {where}: {sheet.header[column]} is "{value}", '
                f"which is not {what}."
            )

    if len(sheet.position) == 1:
        text = columns[sheet.position[0]].to_numpy(zero_copy_only=False)
        wkb = _from_wkt(text)
        require(np.asarray(wkb.is_valid()), sheet.position[0], "WKT")
        return wkb
    for column in sheet.position:
        numeric = pc.match_substring_regex(columns[column], f"^{_COORDINATE.pattern}$")
        require(np.asarray(numeric.fill_null(False)), column, "a number")
    x, y = (np.asarray(_COORDINATE.parse(columns[c]).fill_null(0)) for c in sheet.position)
    geometries = shapely.points(x, y)
    geometries[blank] = None
    return pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary())


def _from_wkt(text: np.ndarray) -> pa.Array:
    """Null where it is not WKT."""
    try:
        wkb = shapely.to_wkb(shapely.from_wkt(text, on_invalid="ignore"), flavor="iso")
    except NotImplementedError:  # shapely has no curves
        from resources.formats.curves import wkt_to_wkb

        wkb = [value and wkt_to_wkb(value) for value in text]
    return pa.array(wkb, pa.binary())
