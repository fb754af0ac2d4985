"""Tables of points, as spreadsheets save them."""

from datetime import date

import pyarrow as pa
import pyogrio
import pytest
import shapely

from spatial_assets import DeliveryError, check_delivery
from spatial_assets.pipeline.incidents.audit import audit
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.reading import open_features
from tests.support.reading import columns_of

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
    "with units": "code,width,lon,lat\n,m,degrees_east,degrees_north\n"
    "00420,1.5,9.1,48.7\n81500,,9.25,48.8\n",
    "with units, but none for its position": "code,width,lon,lat\n-,[m],,\n"
    "00420,1.5,9.1,48.7\n81500,,9.25,48.8\n",
    "in Japanese": "code,width,経度（世界測地系）,緯度（世界測地系）\n"  # noqa: RUF001
    "00420,1.5,9.1,48.7\n81500,,9.25,48.8\n",
    "in Russian": "code,width,Долгота,Широта\n00420,1.5,9.1,48.7\n81500,,9.25,48.8\n",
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
        (["4001.1", "4001.10", "4002"], ["4001.1", "4001.10", "4002"]),
        (["1.50", "2.25", "0", "0.0"], [1.5, 2.25, 0, 0]),
        (["7", '"10,20"', '"32,4"'], ["7", "10,20", "32,4"]),
        (['"101,102,103"', "7"], ["101,102,103", "7"]),
        (["1\N{NO-BREAK SPACE}200", "34'000"], [1200, 34000]),
        (["1.5", "#DIV/0!"], ["1.5", "#DIV/0!"]),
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
        ("Title\n\nname,lon,lat\n\nb,9°10'N,48\n", 'sites.csv .* row 5: lon is "9°10\'N"'),
        ("name,lon,lat\na,9,\n", 'row 2: lat is ""'),
        ("name;x;y\na;1.23,5;7\n", "row 2: x is"),
        ("name,wkt\na,POINT (9)\n", "row 2.* not a geometry"),
        ("start_lon,start_lat,end_lon,end_lat\n1,2,3,4\n", 'several columns.*"end_lat".*`xy:`'),
        ("Lon (°W),Lat\n70,41\n-71,41\n", "both signs"),
        ("geom\nSRID=4326;POINT(9 48)\nSRID=4258;POINT(9 48)\n", "SRIDs: EPSG:4258, EPSG:4326"),
        (f"wkt\n{'GEOMETRYCOLLECTION(' * 50_000}POINT(9 48){')' * 50_000}\n", "limit of 32"),
        ("name,lon,lat\na,9,1,48,7\n", "Row 2 of sites.csv has 5 cells"),
        ('lon,lat,name\n9,48,"a\n9,48,b\n', "quote in row 2"),
        ("lon,lat,name\n9,48,a\n9,4", "cut off"),
        ("name,lon,longitude,lat\na,1,2,3\n", "several columns"),
        ('x,y\n"530,123","180,456"\n', "decimals or thousands"),
        ('name,lon,lat\n"The" Inn,9,48\n', "stray quote in row 2"),
        ("name,lon,lat\na,#REF!,#REF!\n", "row 2.* not a coordinate"),
        ("name,street\na,b\n", "no header that names coordinates"),
    ],
    ids=lambda value: value[:30],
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


@pytest.mark.parametrize(
    "text",
    [
        "stop_lat,stop_lon\n-33.5,-70.25",
        "INTPTLAT,INTPTLONG,flat\n-33.5,-70.25,1",
        "Latitude (°S),Longitude (°W)\n33.5,70.25",
        "Latitude (°S),Longitude (°W)\n-33.5,-70.25",
        "lat_s,long_w\n33.5,70.25",
        "Lat (south is negative),Lon (E/W)\n-33.5,-70.25",
        "lat,lat_dir,lon,lon_dir\n33.5,S,70.25,W",
        "lat,lon\n33.5 S,W70.25",
        "lat;lon\n33°30'00,0\"S;70° 15\N{PRIME} 0\N{DOUBLE PRIME} W",
        "lat,lon\n-33 30.0,-70:15:00",
        "lat,lon\nS 33°30',70-15-00W",
        "geom\nSRID=4326;POINT(-70.25 -33.5)",
        "the_geom,lon,lat\nPOINT (-70.25 -33.5),-70.25,-33.5",
        "lat,lon,geodeticDatum\n-33.5,-70.25,WGS84",
        "lat,lon,datum\n-33.5,-70.25,2026-03-01",
        "lat,lon,epsg\n-33.5,-70.25,32719",
    ],
)
def test_position_is_read_however_it_is_written(csv, text):
    report = check_delivery(csv(text))
    assert (report.passed, report.extent[:2]) == (True, (-70.25, -33.5))


def test_coordinates_that_are_spelt_out_keep_their_text(csv):
    assert rows_of(csv("lon,lat\n9°6'E,48.7\n"))[0] == [["9°6'E", 48.7]]


def test_wkt_that_contradicts_the_degrees_beside_it_needs_a_crs(csv):
    assert check_delivery(csv("wkt,lon,lat\nPOINT (48 9),9,48\n")).verdict == "undeclared"


def test_xy_names_other_columns(site, csv):
    path = csv("Name;Nordwert;Ostwert;lon;lat\na;5394100,5;507350,5;1;2\n")
    site.configure(sites={"source": str(path), "xy": ["ostwert", "Nordwert"], "crs": 25832})
    site.settle()
    assert site.read("sites").total_bounds[:2] == pytest.approx((9.1, 48.7), abs=1e-3)
    assert "passed" in site.cli("check", path, "--xy", "Ostwert,Nordwert", "--crs", 25832)
    assert '"Ost" and "Nord"' in site.cli("check", path, "--xy", "Ost,Nord", status=2)


@pytest.mark.parametrize(
    "text",
    [
        "lat_nad27,lon_nad27\n37,-120\n",
        "decimalLatitude,decimalLongitude,geodeticDatum\n37,-120,North American Datum 1927\n",
        "lat,lon,srid,vertical_datum\n37,-120,4267,WGS84\n",
    ],
)
def test_tables_own_word_on_its_datum_is_heeded(csv, text):
    verdicts = [check_delivery(csv(text), crs=crs).verdict for crs in (None, 4326, 4267)]
    assert verdicts == ["undeclared", "crs_changed", "ok"]


def test_rows_in_another_datum_than_the_rest_are_bad_rows(csv):
    rows = "".join(f"37,-120,{datum}\n" for datum in ("WGS84", "NAD83", "NAD27", "unknown", ""))
    report = check_delivery(csv(f"lat,lon,geodeticDatum\n{rows}"))
    assert report.reason == "geometry_validity"
    assert '1 of 5 features cannot be read (row 4: its datum is "NAD27"' in report.message


def test_unreadable_coordinate_is_a_bad_row_and_not_a_bad_file(site, csv):
    rows = [f"r{n},9.{n}1,48.{n}3" for n in range(9)]
    rows[3], rows[6] = "r3,9.3l,48.33", "r6,,"
    site.configure(sites={"source": str(csv("\n".join(["ref,lon,lat", *rows])))})
    assert 'row 5: lon is "9.3l"' in " ".join(site.settle(status=1).split())

    site.configure(sites={"quarantine_up_to": 0.2})
    site.settle()
    assert list(site.read("sites").ref) == [f"r{n}" for n in range(9) if n != 3]
    aside = site.root.glob(".spatial-assets/quarantine/sites/*/offending.gpkg")
    assert ['"9.3l"' in pyogrio.read_dataframe(file).reason[0] for file in aside] == [True, True]
    assert audit(site.project, "sites")[1].passed


def test_column_that_was_text_stays_text(site, csv):
    def deliver(*codes):
        rows = "".join(f"{code},9.{n},48\n" for n, code in enumerate(codes))
        site.configure(sites={"source": str(csv(f"zip,lon,lat\n{rows}"))})

    deliver("30100", "30101")
    site.settle()
    deliver("02134", "30101")
    assert '"zip" was int64' in " ".join(site.settle(status=1).split())
    site.cli("accept", "sites")
    site.settle()
    for codes in (["30100", "30102"], ["", ""], ["30103", "30104"]):
        deliver(*codes)
        site.settle()
    assert list(site.read("sites").zip) == codes

    published = site.published()
    for file in (*site.root.glob("published/*.parquet"), *site.root.glob("**/data.parquet")):
        file.unlink()
    site.settle()
    assert site.published() == published  # made again by its recipe, with no baseline


def test_first_row_with_no_position_is_a_feature_unless_it_holds_units(csv):
    read = columns_of(csv("name,depth,lon,lat\nOld well,n.d.,,\nNew well,4,9.1,48.7\n"))
    assert read["name"] == ["Old well", "New well"]


def test_unit_may_say_that_longitudes_count_westwards(csv):
    read = columns_of(csv("lon,lat\ndegrees_west,degrees_north\n70.5,41.5\n"))
    assert read["geometry"] == ["POINT (-70.5 41.5)"]


LINE = shapely.LineString([(430000, 433000, 5), (430010, 433020, 6)])
GRID = '"crs":{"type":"name","properties":{"name":"EPSG:27700"}}'


@pytest.mark.parametrize(
    ("heading", "cell", "crs"),
    [
        ("geom", shapely.to_wkb(shapely.set_srid(LINE, 27700), hex=True, include_srid=True), 27700),
        ("geom", shapely.to_wkb(LINE, hex=True, byte_order=0, flavor="iso"), None),
        ("wkb_geometry", "\\x" + shapely.to_wkb(LINE, hex=True).lower(), None),
        ("st_asgeojson", shapely.to_geojson(LINE).replace("{", f"{{{GRID},"), 27700),
        (".geo", shapely.to_geojson(LINE), 4326),
    ],
)
def test_geometry_cell_may_be_hexadecimal_wkb_or_geojson(csv, heading, cell, crs):
    quoted = cell.replace('"', '""')
    path = csv(f'id,{heading}\n1,"{quoted}"\n2,\n3,"{quoted}"\n4,"{quoted[:-4]}"\n')
    with open_features(path, ReadOptions()) as features:
        assert (features.crs, [*features.unreadable]) == (crs and f"EPSG:{crs}", [3])
    assert columns_of(path)["geometry"] == [LINE.wkt, None, LINE.wkt, None]


@pytest.mark.parametrize(
    ("telling", "expected"), [("25/03/2024", date(2024, 4, 5)), ("03/25/2024", date(2024, 5, 4))]
)
def test_dates_that_turn_ambiguous_are_read_as_the_last_version_had_them(site, telling, expected):
    site.configure(sites={"source": "sites.csv"})
    for day in (telling, "05/04/2024", "", "05/04/2024"):
        (site.root / "sites.csv").write_text(f"lon,lat,visited\n9.1,48.7,{day}\n")
        site.settle(status=None)
    assert site.read("sites")["visited"].tolist() == [expected]

    published = site.published()
    for file in (*site.root.rglob("data.parquet"), site.root / "published" / "sites.parquet"):
        file.unlink()
    site.settle()
    assert site.published() == published
