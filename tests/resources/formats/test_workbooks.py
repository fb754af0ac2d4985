"""A workbook's cells keep the types that they have."""

import tracemalloc
import zipfile
from datetime import date

import openpyxl
import pyarrow as pa
import pytest
import xlwt

from spatial_assets import DeliveryError, check_delivery
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.reading import open_features
from tests.support.reading import columns_of

ERROR = "#DIV/0!"
ROWS = [
    ["Sites"],
    [],
    ["code", "tract", "width", "ratio", "Lon", "Lat", "opened", "lit"],
    ["00420", "4001", 1.125, 2, 9.1, 48.7, date(2026, 3, 1), True],
    ["81500", "4002.10", "N/A", ERROR, "9,25", 48.8, None, False],
]
READ = [
    ["00420", "4001", 1.125, "2", 9.1, 48.7, date(2026, 3, 1), True],
    ["81500", "4002.10", None, ERROR, 9.25, 48.8, None, False],
]


def xlsx(path, rows, **cells):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Sites")
    for row in rows:
        sheet.append(row)
    for place, value in cells.items():
        sheet[place] = value
    book.save(path)
    return path


def xls(path, rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sites")
    for r, c, value in ((r, c, v) for r, row in enumerate(rows) for c, v in enumerate(row)):
        if value == ERROR:
            sheet.row(r).set_cell_error(c, ERROR)
        elif value is not None:
            shown = "YYYY-MM-DD" if isinstance(value, date) else "General"
            sheet.write(r, c, value, xlwt.easyxf(num_format_str=shown))
    book.save(path)
    return path


def ods(path, rows):
    """As LibreOffice writes it, with a million empty rows at the end."""

    def cell(value):
        kind = {bool: "boolean", date: "date", str: "string"}.get(type(value), "float")
        held = f'o:{"" if kind == "float" else f"{kind}-"}value="{str(value).lower()}"'
        if isinstance(value, str):
            held = 't:formula="of:=1/0" o:string-value=""' if value == ERROR else ""
        filled = f'<t:table-cell o:value-type="{kind}" {held}><x:p>{value}</x:p></t:table-cell>'
        return "<t:table-cell/>" if value is None else filled

    spaces = {"o": "office", "t": "table", "x": "text"}.items()
    names = " ".join(
        f'xmlns:{k}="urn:oasis:names:tc:opendocument:xmlns:{v}:1.0"' for k, v in spaces
    )
    rest = '<t:table-cell t:number-columns-repeated="16000"/></t:table-row>'
    body = "".join(f"<t:table-row>{''.join(map(cell, row))}{rest}" for row in rows)
    body += f'<t:table-row t:number-rows-repeated="1048000">{rest}'
    with zipfile.ZipFile(path, "w") as packed:
        table = f'<t:table t:name="Sites">{body}</t:table>'
        packed.writestr("content.xml", f"<o:document-content {names}>{table}</o:document-content>")
    return path


def read(path):
    with open_features(path, ReadOptions()) as features:
        table = pa.Table.from_batches(list(features.batches)).drop_columns("geometry")
    return [list(row.values()) for row in table.to_pylist()], features.notes


@pytest.mark.parametrize("write", [xlsx, xls, ods])
def test_text_cells_stay_text_and_errors_stay_errors(tmp_path, write):
    rows, notes = read(write(tmp_path / f"sites.{write.__name__}", ROWS))
    assert rows == READ
    assert notes == [f'Column "ratio" stays text: "{ERROR}" is not plainly a number.']


def test_stray_last_cell_is_kept_and_costs_no_memory(tmp_path):
    path = xlsx(tmp_path / "sites.xlsx", ROWS, XFD20000="note", XFC20000=" ")
    tracemalloc.start()
    rows, _ = read(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows == [*([*row, None] for row in READ), [*[None] * 8, "note"]]
    assert peak < 20 * 2**20


def test_formula_that_was_never_calculated_is_not_taken_for_a_blank(tmp_path):
    with pytest.raises(DeliveryError, match="formula in C4 has never been calculated"):
        check_delivery(xlsx(tmp_path / "sites.xlsx", ROWS, C4="=1+1"))


@pytest.mark.parametrize("write", [xlsx, xls, ods])
def test_cut_off_workbook_is_refused(tmp_path, write):
    path = write(tmp_path / f"sites.{write.__name__}", ROWS)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    with pytest.raises(DeliveryError, match="cut off, or is not a workbook"):
        check_delivery(path)


def test_number_shown_with_leading_zeros_is_a_code(tmp_path):
    book = openpyxl.Workbook()
    for row in (["zip", "lon", "lat"], [2134, 9.1, 48.7]):
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    book.save(tmp_path / "a.xlsx")
    old = xlwt.Workbook()
    sheet = old.add_sheet("a")
    for column, (heading, value) in enumerate([("zip", 2134), ("lon", 9.1), ("lat", 48.7)]):
        sheet.write(0, column, heading)
        sheet.write(1, column, value, xlwt.easyxf(num_format_str="00000"))
    old.save(tmp_path / "a.xls")
    for name in ("a.xlsx", "a.xls"):
        assert columns_of(tmp_path / name)["zip"] == ["02134"]


WARDS = [["ward", "lon", "lat"], ["North", 9.1, 48.7], [None, 9.2, 48.8], [None, 9.3, 48.9]]


def merged_xlsx(path):
    book = openpyxl.load_workbook(xlsx(path, WARDS))
    book["Sites"].merge_cells("A2:A3")
    book.save(path)


def merged_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sites")
    for r, c, value in ((r, c, v) for r, row in enumerate(WARDS) for c, v in enumerate(row) if v):
        sheet.write_merge(r, r + (value == "North"), c, c, value)
    book.save(path)


def merged_ods(path):
    with zipfile.ZipFile(ods(path, WARDS)) as packed:
        text = packed.read("content.xml").decode()
    with zipfile.ZipFile(path, "w") as packed:
        spanned = text.replace("><x:p>North", ' t:number-rows-spanned="2"><x:p>North')
        packed.writestr("content.xml", spanned)


@pytest.mark.parametrize("save", [merged_xlsx, merged_xls, merged_ods])
def test_merged_cell_fills_each_row_that_it_spans(tmp_path, save):
    save(path := tmp_path / f"sites.{save.__name__.removeprefix('merged_')}")
    assert columns_of(path)["ward"] == ["North", "North", None]


def test_record_that_is_two_rows_tall_is_one_feature(tmp_path):
    book = openpyxl.load_workbook(path := xlsx(tmp_path / "sites.xlsx", WARDS[:2]))
    for letter in "ABC":
        book["Sites"].merge_cells(f"{letter}2:{letter}3")
    book.save(path)
    assert columns_of(path)["ward"] == ["North"]


def test_row_of_units_leaves_a_workbooks_numbers_as_numbers(tmp_path):
    rows = [["depth", "lon", "lat"], ["m", None, None], [4.5, 9.1, 48.7]]
    assert columns_of(xlsx(tmp_path / "sites.xlsx", rows))["depth"] == [4.5]
