"""A table's positions are read by everything that it says of them."""

import pytest
import shapely

from spatial_assets import DeliveryError, check_delivery
from spatial_assets.layers.source import SourceLayer
from spatial_assets.pipeline.decisions.subjects import Subject
from spatial_assets.reports.advice import aligned, next_steps
from tests.support.reading import columns_of


@pytest.fixture
def csv(tmp_path):
    def write(*lines):
        (tmp_path / "sites.csv").write_text("\n".join(lines))
        return tmp_path / "sites.csv"

    return write


def first_point(path, **options):
    return shapely.from_wkt(columns_of(path, **options)["geometry"][0]).coords[0]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("lat_deg,lat_min,lat_sec,lon_deg,lon_min,lon_sec", "48,51,36,-0,15,0"),
        ("Latitude,min,sec,Longitude,min,sec", "48,51,36,-0,15,0"),
        ("lat_d,lat_m,lat_s,lon_d,lon_m,lon_s,lon_dir", "48,51,36,0,15,0,W"),
        ("LatDeg,LonDeg,LatMin,LonMin", "48,-0,51.6,15"),
        ("lat,lon,lat_min,lat_max,lon_min,lon_max", "48.86,-0.25,48,49,-1,0"),
    ],
)
def test_minutes_and_seconds_in_columns_of_their_own_count(csv, header, row):
    assert first_point(csv(header, row)) == pytest.approx((-0.25, 48.86))


def test_row_that_lacks_its_minutes_is_a_bad_row(csv):
    path = csv("lat_deg,lat_min,lon_deg,lon_min", "48,51,2,17", "45,45,4,50", "43,n/a,5,22")
    assert 'row 4: lat_deg is "43 n/a"' in check_delivery(path).message


def test_columns_about_a_position_are_not_taken_for_it(csv):
    path = csv("lat_error,lon_error,Breite,Laenge", "0.5,0.4,50.1,8.1")
    with pytest.raises(DeliveryError, match="Name the x and y columns with `xy:`"):
        columns_of(path)


def test_xy_with_the_latitude_first_is_refused(csv):
    path = csv("start_lat,start_lng,end_lat,end_lng", "50.1,8.1,50.2,8.2")
    with pytest.raises(DeliveryError, match='it is "start_lng, start_lat"'):
        columns_of(path, xy=("start_lat", "start_lng"))


def test_coordinates_with_both_marks_are_read(csv):
    assert first_point(csv("x;y", "400.123,50;5.600.123,25")) == (400123.5, 5600123.25)


@pytest.mark.parametrize(
    "lines",
    [
        ("lat,lon", "33.4 S,70.6 W", "33.5,70.7", "33.6 S,70.8 W"),
        ("lat,lat_hem,lon,lon_hem", "33.4,S,70.6,W", "33.5,,70.7,", "33.6,S,70.8,W"),
    ],
)
def test_row_that_lacks_the_others_hemisphere_is_a_bad_row(csv, lines):
    assert "row 3: lat has no hemisphere" in check_delivery(csv(*lines)).message


@pytest.mark.parametrize(
    ("heading", "usual", "other"),
    [
        ("epsg", "25832", "25833"),
        ("crs", "ETRS89 / UTM zone 32N", "ETRS89 / UTM zone 33N"),
        ("utm_zone", "32N", "33N"),
    ],
)
def test_tables_own_word_on_its_zone_is_heeded(csv, heading, usual, other):
    def judged(*words):
        rows = (f"40{n}000,5600000,{word}" for n, word in enumerate(words))
        return check_delivery(csv(f"x,y,{heading}", *rows), crs=25832)

    assert judged(usual, usual).passed
    assert "1 of 3 features cannot be read (row 4: its" in judged(usual, usual, other).message
    assert judged(other, other).verdict == "crs_changed"


@pytest.mark.parametrize(
    ("lines", "promised", "advised"),
    [
        (("x,y,epsg", "400000,5600000,25833"), "EPSG:25832", "EPSG:25833"),
        (("x,y,epsg", "400000,5600000,25833"), None, "EPSG:25833"),
        (("# Coordinates are in NAD27", "lat,lon", "40,-100"), None, "EPSG:4267"),
        (("lat,lon,HORZ_DTM", "40,-100,NAD27"), "EPSG:4326", "EPSG:4267"),
    ],
)
def test_advice_follows_the_tables_own_word(csv, lines, promised, advised):
    report = check_delivery(path := csv(*lines), crs=promised)
    steps = next_steps("sites", SourceLayer(source="a.csv", crs=promised), report, None, Subject(1))
    assert f"`crs: {advised}`" in "".join(aligned(steps))
    assert check_delivery(path, crs=advised).passed


def test_uneven_commas_are_lists_unless_the_coordinates_have_commas(csv):
    lines = ("x;y;lines;price", "400000;5600000;10,20;1,50", "400100;5600000;3,7;2,25")
    columns = columns_of(csv(*lines))
    assert (columns["lines"], columns["price"]) == (["10,20", "3,7"], [1.5, 2.25])
