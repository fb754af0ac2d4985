"""Tables of points, as spreadsheets save them."""

from datetime import date

import openpyxl
import pyarrow as pa
import pytest
import shapely

from resources.formats.features import ReadOptions
from resources.formats.reading import open_features
from spatial_assets import DeliveryError, check_delivery

EXPECTED = [["00420", 1.5, 9.1, 48.7], ["81500", None, 9.25, 48.8]]
SAVED = {
    "plain": "code,width,lon,lat\n00420,1.5,9.1,48.7\n81500,,9.25,48.8\n",
    "continental": "\ufeffcode;width;Longitude;LATITUDE\r\n"
    "00420;1,5;9,10;48,70\r\n81500;;9,25;48,80\r\n",
    "titled": "Sites, 2026,,,\n,,,\n"
    "code,width,lon,lat\n00420,1.5,9.1,48.7\n,,,\n\n81500,,9.25,48.8\n,,,\n",
    "tabs": "code\twidth\tLong (WGS84)\tLat (WGS84)\n00420\t1.5\t9.1\t48.7\n81500\t\t9.25\t48.8",
    "quoted": 'sep=,\n"code","width","lng","lat",\n'
    '"00420","1,5","9,1","48,7",\n"81500","","9,25","48,8",\n',
    "spaced": "code, width, lon, lat\n00420, 1.5, 9.1, 48.7 \n81500, , 9.25, 48.8\n",
}


def rows_of(path):
    with open_features(path, ReadOptions()) as features:
        table = pa.Table.from_batches(list(features.batches))
    return [list(row.values())[:-1] for row in table.to_pylist()], shapely.from_wkb(
        table["geometry"].to_pylist()
    )


@pytest.fixture
def csv(tmp_path):
    def write(text):
        (tmp_path / "sites.csv").write_bytes(text.encode())
        return tmp_path / "sites.csv"

    return write


@pytest.mark.parametrize("style", SAVED)
def test_every_way_of_saving_gives_the_same_rows(csv, style):
    rows, points = rows_of(csv(SAVED[style]))
    assert rows == EXPECTED
    assert shapely.get_coordinates(points).tolist() == [row[2:] for row in EXPECTED]


def test_workbook_gives_its_one_sheet_of_points(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Sites")
    days = [date(2026, 3, 1), None]
    for row in [
        ["Sites"],
        [],
        ["code", "width", "Lon", "Lat", "opened", "lit"],
        *([*r, d, True] for r, d in zip(EXPECTED, days, strict=True)),
    ]:
        sheet.append(row)
    book.save(path := tmp_path / "sites.xlsx")
    assert rows_of(path)[0] == [[*row, day, True] for row, day in zip(EXPECTED, days, strict=True)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["9007199254740993", "-1"], [9007199254740993, -1]),
        (["99999999999999999999", "1"], ["99999999999999999999", "1"]),
        (["+4912", "12"], ["+4912", "12"]),
        (["1E5", "2E3"], ["1E5", "2E3"]),
        (['"1,234"', "12"], ["1,234", "12"]),
        (["01/02/2024", "03/04/2024"], ["01/02/2024", "03/04/2024"]),
        (["NA", "DE"], ["NA", "DE"]),
        (["NA", "1.5"], [None, 1.5]),
        (['"1,234.5"', "12"], [1234.5, 12]),
        (["1.234", "12"], [1.234, 12]),
        (["14/03/2024", "1/2/2024"], [date(2024, 3, 14), date(2024, 2, 1)]),
        (["3/14/2024", "1/2/2024"], [date(2024, 3, 14), date(2024, 1, 2)]),
        (["01.02.2024"], [date(2024, 2, 1)]),
        (["4 Mar 2024"], [date(2024, 3, 4)]),
        (["31.02.2024"], ["31.02.2024"]),
    ],
)
def test_column_is_typed_only_where_that_loses_nothing(csv, cells, values):
    rows, _ = rows_of(csv("value,lon,lat\n" + "".join(f"{cell},9.1,48.7\n" for cell in cells)))
    assert [row[0] for row in rows] == values


def test_longitude_and_latitude_mean_wgs84_but_x_and_y_need_a_crs(csv):
    assert "WGS 84 was assumed" in check_delivery(csv(SAVED["plain"])).notes[0]
    for text in ("X,Y\n507350,5394100\n", 'name,WKT\na,"POINT (507350 5394100)"\n'):
        assert check_delivery(csv(text)).verdict == "undeclared"
        assert check_delivery(csv(text), crs=25832).extent[:2] == pytest.approx(
            (9.1, 48.7), abs=1e-3
        )


def test_ambiguous_column_is_named(csv):
    notes = check_delivery(csv("opened,lon,lat\n01/02/2024,9.1,48.7\n")).notes
    assert 'Column "opened" stays text: "01/02/2024" can be read in two ways.' in notes


@pytest.mark.parametrize(
    ("last", "features"), [("Total,7,3,5", 2), ("Total,7,,", 2), ("Total,7,1.5,2.5", 3)]
)
def test_row_of_totals_is_no_feature_but_a_filling_station_of_that_name_is(csv, last, features):
    assert (
        check_delivery(csv(f"name,pumps,lon,lat\na,3,1,2\nb,4,2,3\n{last}\n")).features == features
    )


def test_row_without_coordinates_is_kept_and_counted(csv):
    tally = check_delivery(csv("name,lon,lat\na,9,48\nb,,\nc,N/A,N/A\n")).tally
    assert (tally.written, tally.without_geometry) == (3, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nname,lon,lat\na,9,48\n\nb,9°10'E,48\n", 'Row 6 of sites.csv: lon is "9°10\'E"'),
        ("name,lon,lat\na,9,\n", 'Row 2 of sites.csv: lat is ""'),
        ("name;x;y\na;1.234,5;7\n", "Row 2 .* x is"),
        ("name,wkt\na,POINT (9)\n", "Row 2 .* not WKT"),
        ("name,lon,lat\na,9,1,48,7\n", "Row 2 of sites.csv has 5 cells"),
        ('lon,lat,name\n9,48,"a\n9,48,b\n', "quote in row 2"),
        ("lon,lat,name\n9,48,a\n9,4", "cut off"),
        ("name,lon,longitude,lat\na,1,2,3\n", "several columns"),
        ('x,y\n"530,123","180,456"\n', "decimals or thousands"),
        ('name,lon,lat\n"The" Inn,9,48\n', "stray quote in row 2"),
        ("name,lon,lat\na,#REF!,#REF!\n", "Row 2 .* not a number"),
        ("name,street\na,b\n", "no header that names coordinates"),
    ],
)
def test_what_cannot_be_read_surely_is_refused_by_row(csv, text, message):
    with pytest.raises(DeliveryError, match=message):
        check_delivery(csv(text))


def test_headings_and_the_promised_crs_choose_among_coordinates(csv):
    both = csv("easting,northing,lat,long\n530000,180000,51.5,-0.1\n")
    assert check_delivery(both).bounds[:2] == (-0.1, 51.5)
    assert check_delivery(both, crs=27700).bounds[:2] == (530000, 180000)
    assert (
        check_delivery(csv("Latitude (NAD27),Longitude (NAD27)\n34,-118\n")).verdict == "undeclared"
    )


def test_curves_in_wkt_are_linearised(csv):
    report = check_delivery(csv('wkt\n"CIRCULARSTRING (7 50, 7.1 50.1, 7.2 50)"\n'), crs=4326)
    assert (report.passed, report.geometry_types) == (True, ["LineString"])
