"""Files that are read with `geometry: none`."""

import zipfile

import pandas
import pyarrow as pa
import pyogrio
import pytest

from spatial_assets.demo import town
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.reading import open_features

ROWS = [{"code": "007", "use": "Mühle, alt", "n": 2}, {"code": "010", "use": "shop", "n": 3}]
FRAME = pandas.DataFrame(ROWS)


def rows(path, layer=None, **options):
    with open_features(path, ReadOptions(layer, has_geometry=False, **options)) as features:
        table = pa.Table.from_batches(features.batches)
    assert table["geometry"].null_count == len(table)
    return table.drop_columns("geometry").to_pylist()


def written(tmp_path, text):
    (path := tmp_path / "codes.csv").write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "text",
    [
        'code,use,n\n007,"Mühle, alt",2\n010,shop,3\n',
        "\ufeffcode;use;n\r\n007;Mühle, alt;2\r\n\r\n010;shop;3",
        "Codes, as of May\n\ncode\tuse\tn\n007\tMühle, alt\t2\n010\tshop\t3\n",
        "Codes;;\ncode;use;n\n007;Mühle, alt;2\n010;shop;3\nTotal;;5\n",
        'Year 2026,,\ncode,use,n\n007,"Mühle, alt",2\n010,shop,3\nTOTAL,,5\nPrinted in May\n',
        "sep=|\ncode|use|n\n007|Mühle, alt|2\n010|shop|3\n",
    ],
)
def test_text_gives_the_same_rows_however_it_was_saved(tmp_path, text):
    assert rows(written(tmp_path, text)) == ROWS


def test_decimal_commas_a_lone_column_and_a_row_that_is_only_called_total(tmp_path):
    assert rows(written(tmp_path, "a;b\n1,5;2,5\n3,5;4,5\n"))[1] == {"a": 3.5, "b": 4.5}
    assert rows(written(tmp_path, "name\nMill\nTotal\n")) == [{"name": "Mill"}, {"name": "Total"}]
    assert len(rows(written(tmp_path, "brand,pumps\nShell,4\nTotal,6\n"))) == 2
    assert len(rows(written(tmp_path, "a,b,n\nP,Part,25\nH,Half,75\nTotal,Whole,100\n"))) == 3


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("above", [[], [["Updated", "2026-01-01", "Page 1"], ["code", "use", ""]]])
def test_headings_stand_in_for_a_header_or_find_it(tmp_path, suffix, above):
    path, cells = tmp_path / f"codes{suffix}", pandas.DataFrame([*above, *FRAME.values.tolist()])
    (cells.to_csv if suffix == ".csv" else cells.to_excel)(path, index=False, header=False)
    assert rows(path, headings=[*FRAME]) == ROWS


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 3 .* has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "Row 2 .* has 3 cells"),
        ("name\nMill, old\nShop\nBarn\n", "needs quotes"),
        ("owner\nSmith, John\nDoe, Jane\n", "Row 1 .* may be a title, or the header"),
        ("code,label,,,\nR,Homes,a,b,c\nC,Shops,d,e,f\n", "may be a title"),
        ("Codes\nUpdated,2026-01-01\ncode,label\nR,Homes\n", "does not look like a heading"),
        ("R,Homes,4\nC,Shops,5\n", '"4", which does not look like a heading'),
        ("a,b,c\n1,2,3\n4,5", "cut off"),
        ("\n \n", "no row of headings"),
    ],
)
def test_text_that_would_lose_a_value_is_refused(tmp_path, text, fault):
    with pytest.raises(DeliveryError, match=fault):
        rows(written(tmp_path, text))


@pytest.mark.parametrize("suffix", [".gpkg", ".sqlite", ".dbf", ".gdb", ".parquet", ".xlsx"])
def test_each_format_gives_its_table_and_is_no_spatial_layer(tmp_path, suffix):
    path = tmp_path / f"codes{suffix}"
    if suffix == ".parquet":
        FRAME.to_parquet(path)
    elif suffix == ".xlsx":
        FRAME.to_excel(path, index=False, startrow=2, startcol=1)
    else:
        drivers = {".dbf": "ESRI Shapefile", ".gdb": "OpenFileGDB", ".sqlite": "SQLite"}
        pyogrio.write_dataframe(FRAME.astype({"n": "int32"}), path, driver=drivers.get(suffix))
    assert [{name: row[name] for name in FRAME} for row in rows(path)] == ROWS
    with pytest.raises(DeliveryError, match="geometry: none"), open_features(path, ReadOptions()):
        pass


def test_table_is_chosen_among_spatial_layers_and_among_files(tmp_path):
    path = town.deliver(town.wards(), tmp_path / "city.gpkg")
    assert len(rows(path)) == 9
    pyogrio.write_dataframe(FRAME, path, layer="codes")
    pyogrio.write_dataframe(FRAME[:1], path, layer="layer_styles")
    assert (rows(path), len(rows(path, "city"))) == (ROWS, 9)

    with zipfile.ZipFile(packed := tmp_path / "feed.zip", "w") as archive:
        archive.writestr("routes.txt", FRAME.to_csv(index=False))
        archive.writestr("stops.txt", "lon,lat\n9,50\n")
    assert (rows(packed, "routes"), rows(packed, "stops")) == (ROWS, [{"lon": 9, "lat": 50}])
    with pytest.raises(DeliveryError, match="several layers: routes, stops"):
        rows(packed)


def test_title_above_numbered_records_is_left_out_under_headings(tmp_path):
    path = written(tmp_path, "Sales report,\n1,Mill\n2,Quay\n")
    assert len(rows(path, headings=["id", "name"])) == 2


def test_title_of_a_workbook_is_left_out_under_headings_too(tmp_path):
    sheet = pandas.DataFrame([["Sales report", None], [1, "Mill"], [2, "Quay"]])
    sheet.to_excel(path := tmp_path / "sales.xlsx", index=False, header=False, startcol=1)
    assert rows(path, headings=["id", "name"]) == [
        {"id": 1, "name": "Mill"},
        {"id": 2, "name": "Quay"},
    ]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("codes", [["R", "C"], ["1", "12a"]])
def test_row_that_may_be_a_title_or_a_record_is_refused_until_the_user_says(
    tmp_path, suffix, codes
):
    sheet = pandas.DataFrame({"code": ["Land uses", *codes], "label": [None, "Homes", "Shops"]})
    save = sheet.to_csv if suffix == ".csv" else sheet.to_excel
    save(path := tmp_path / f"uses{suffix}", index=False, header=False)

    def read_codes(**options):
        return [row["code"] for row in rows(path, headings=[*sheet], **options)]

    with pytest.raises(DeliveryError, match=r'Row 1 of uses\.\w+ has only "Land uses", and may be'):
        read_codes()
    assert read_codes(has_titles=True) == codes
    assert read_codes(has_titles=False) == ["Land uses", *codes]


@pytest.mark.parametrize("has_titles", [None, True])
@pytest.mark.parametrize("text", ["R;Homes\nC;Shops, big\n", 'R,Homes,\nC,"Shops, big",\n'])
def test_file_without_header_may_have_commas_in_values_or_end_rows_with_a_delimiter(
    tmp_path, text, has_titles
):
    found = rows(written(tmp_path, text), headings=["code", "label"], has_titles=has_titles)
    assert found == [{"code": "R", "label": "Homes"}, {"code": "C", "label": "Shops, big"}]


@pytest.mark.parametrize("first", ["A17,,,", "Docks", "Docks,,,May 2026", "Docks,May 2026"])
def test_sparse_first_row_is_not_guessed_at_and_either_answer_works(tmp_path, first):
    path = written(tmp_path, f"{first}\n100,Mill,4,east\n101,Quay,5,west\n")
    headings = ["id", "name", "docks", "side"]
    with pytest.raises(DeliveryError, match="may be a title or a record"):
        rows(path, headings=headings)
    counts = [len(rows(path, headings=headings, has_titles=answer)) for answer in (True, False)]
    assert counts == [2, 3]


def test_titles_setting_leaves_out_no_record_once_the_title_has_gone(site):
    (site.root / "in").mkdir(parents=True)
    layer = {"source": "in/codes.csv", "geometry": "none", "headings": ["code", "label"]}
    written(site.root / "in", "Land uses,\nR,Homes\nC,Shops\n")
    site.configure(uses=layer)
    assert "`titles: true`" in site.settle(status=2)

    site.configure(uses={"titles": True})
    site.settle()
    assert [*site.read("uses")["code"]] == ["R", "C"]

    written(site.root / "in", "Land uses,\nZ,\nR,Homes\nC,Shops\n")
    assert 'Row 2, "Z", was left out as a title' in site.cli("run")

    written(site.root / "in", "R,Homes\nC,Shops\nI,Works\n")
    site.settle()
    assert [*site.read("uses")["code"]] == ["R", "C", "I"]


def test_gml_without_geometry_is_a_table(tmp_path):
    pyogrio.write_dataframe(FRAME, path := tmp_path / "codes.gml")
    assert [row["use"] for row in rows(path)] == ["Mühle, alt", "shop"]
