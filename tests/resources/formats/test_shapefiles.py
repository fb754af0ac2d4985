"""A Shapefile's values and rings are read as its writer meant them."""

import struct

import numpy as np
import pytest
import shapely

from spatial_assets import DeliveryError, check_delivery
from tests.support.reading import columns_of
from tests.support.shapes import SQUARE, frame


def with_cells(folder, cells, kind="N", width=12, decimals=0, cpg=None, language=0):
    """A Shapefile with one column, `v`, of exactly these bytes."""
    frame([SQUARE] * len(cells)).to_file(path := folder / "a.shp")
    header = struct.pack("<B3xIHH17xB2x", 3, len(cells), 65, width + 1, language)
    column = struct.pack("<11sc4xBB14x", b"v", kind.encode(), width, decimals)
    pad = bytes.ljust if kind == "C" else bytes.rjust
    records = b"".join(b" " + pad(cell, width) for cell in cells)
    path.with_suffix(".dbf").write_bytes(header + column + b"\r" + records)
    path.with_suffix(".cpg").unlink()
    if cpg is not None:
        path.with_suffix(".cpg").write_text(cpg, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("cells", "width", "decimals", "values"),
    [
        ([b"1,50", b"-0,25", b""], 12, 2, [1.5, -0.25, None]),
        ([b"1,234"], 12, 3, [1.234]),
        ([b"1.5", b"2"], 5, 0, [1.5, 2.0]),
        ([b"1,5", b"2,125"], 12, 0, [1.5, 2.125]),
        ([b"1.5E+3", b"+2"], 12, 0, [1500.0, 2.0]),
        ([b"3.00", b"NULL"], 12, 0, [3, None]),
        ([b"*****", b"7"], 5, 0, [None, 7]),
        ([b"9" * 20, b"1"], 20, 0, ["9" * 20, "1"]),
    ],
)
def test_numbers_keep_every_digit(tmp_path, cells, width, decimals, values):
    path = with_cells(tmp_path, cells, width=width, decimals=decimals)
    delivered = path.with_suffix(".dbf").read_bytes()
    found = columns_of(path)["v"]
    assert (found, list(map(type, found))) == (values, list(map(type, values)))
    assert path.with_suffix(".dbf").read_bytes() == delivered


@pytest.mark.parametrize("cell", [b"***.**", b"12 ha", b"1,234", b"1 234", b"1-2"])
@pytest.mark.parametrize("decimals", [0, 2])
def test_cell_that_is_no_one_number_is_refused_by_column_and_row(tmp_path, cell, decimals):
    with pytest.raises(DeliveryError, match=r'Column "v" .* in row 2|feature 2\. .* field v '):
        columns_of(with_cells(tmp_path, [b"1", cell], decimals=decimals))


def test_impossible_date_is_not_moved_to_a_real_day(tmp_path):
    path = with_cells(tmp_path, [b"20260231", b"20260301"], "D", 8)
    assert columns_of(path)["v"] == ["20260231", "20260301"]


@pytest.mark.parametrize(
    ("cpg", "language", "encoding", "text"),
    [
        ("ANSI 1252", 0, "cp1252", "Côte €"),
        ("Windows-1251\r\n", 0, "cp1251", "Київ"),
        ("OEM 850", 0, "cp850", "Köln"),
        ("ISO 885915", 0, "iso8859-15", "Œuf €"),
        ("28592", 0, "iso8859-2", "Łódź"),
        ("\ufeffutf8", 0x57, "utf-8", "Köln"),
        ("65001", 0, "utf-8", "Köln"),
        ("SJIS", 0, "cp932", "駅①"),
        ("EUC-KR", 0, "cp949", "서울"),
        ("GB2312", 0, "gbk", "北京"),
        ("", 0x57, "cp1252", "€"),
        (None, 0xC9, "cp1251", "Київ"),
    ],
)
def test_code_page_is_believed_however_it_is_spelled(tmp_path, cpg, language, encoding, text):
    path = with_cells(tmp_path, [text.encode(encoding)], "C", cpg=cpg, language=language)
    assert columns_of(path)["v"] == [text]


@pytest.mark.parametrize(
    ("cpg", "encoding"), [("UTF-8", "utf-8"), (None, "utf-8"), ("932", "cp932")]
)
def test_character_cut_at_the_fields_width_is_dropped_and_noted(tmp_path, cpg, encoding):
    kept = "中央市".encode(encoding)
    cut = "中央市民".encode(encoding)[:-1]
    path = with_cells(tmp_path, [kept, cut], "C", len(cut), cpg=cpg)
    assert columns_of(path)["v"] == ["中央市"] * 2
    assert "cut inside a character" in check_delivery(path).notes[0]


def test_column_name_cut_inside_a_character_keeps_its_whole_ones(tmp_path):
    path = with_cells(tmp_path, [b"1"], cpg="UTF-8")
    table = path.with_suffix(".dbf").read_bytes()
    path.with_suffix(".dbf").write_bytes(table[:32] + "市区町村".encode()[:10] + table[42:])
    assert columns_of(path)["市区町"] == [1]


@pytest.mark.parametrize(("cell", "cpg"), [(b"Caf\xe9", None), (b"a\x81b", "1252")])
def test_bytes_of_another_encoding_are_never_dropped(tmp_path, cell, cpg):
    with pytest.raises(DeliveryError, match=r'Column "v" .*`encoding:`'):
        columns_of(with_cells(tmp_path, [cell], "C", 4, cpg=cpg))


def clockwise(x, size):
    return shapely.get_coordinates(shapely.box(x, x, x + size, x + size, ccw=False))


def counter(x, size):
    return clockwise(x, size)[::-1]


def with_rings(folder, rings):
    frame([SQUARE]).to_file(path := folder / "a.shp")
    starts = np.cumsum([0, *map(len, rings[:-1])]).astype("<i4")
    xy = np.concatenate(rings).astype("<f8")
    shape = struct.pack("<i4d2i", 5, *xy.min(0), *xy.max(0), len(rings), len(xy))
    shape += starts.tobytes() + xy.tobytes()
    header, words = path.read_bytes()[:100], len(shape) // 2
    bodies = {".shp": struct.pack(">2i", 1, words) + shape, ".shx": struct.pack(">2i", 50, words)}
    for suffix, body in bodies.items():
        length = struct.pack(">i", 50 + len(body) // 2)
        path.with_suffix(suffix).write_bytes(header[:24] + length + header[28:] + body)
    return path


@pytest.mark.parametrize(
    ("rings", "area"),
    [
        ([clockwise(0, 10), clockwise(1, 2)], 96),
        ([clockwise(1, 2), clockwise(0, 10)], 96),
        ([counter(0, 10), counter(1, 2)], 96),
        ([counter(0, 10), clockwise(1, 2)], 96),
        ([clockwise(0, 10), counter(1, 6), counter(2, 1)], 65),
        ([clockwise(0, 10), clockwise(1, 6), clockwise(2, 1), clockwise(20, 1)], 66),
        ([clockwise(0, 10), counter(1, 6), clockwise(2, 1)], 65),
    ],
)
def test_holes_and_islands_are_found_whatever_their_winding(tmp_path, rings, area):
    shape = shapely.from_wkt(columns_of(with_rings(tmp_path, rings))["geometry"][0])
    assert (shape.is_valid, shape.area) == (True, area)


def test_hole_that_strays_over_its_shell_stays_a_hole_for_the_validity_check(tmp_path):
    path = with_rings(tmp_path, [clockwise(0, 10), counter(8, 4)])
    assert len(shapely.from_wkt(columns_of(path)["geometry"][0]).interiors) == 1


def test_hole_wound_like_its_shell_stays_a_hole_beside_another_flaw(tmp_path):
    spiked = [(0, 0), (0, 10), (0, 12), (0, 10), (10, 10), (10, 0), (0, 0)]
    shape = shapely.from_wkt(
        columns_of(with_rings(tmp_path, [spiked, clockwise(2, 4)]))["geometry"]
    )
    assert shapely.area(shapely.make_valid(shape, method="structure")) == 84
