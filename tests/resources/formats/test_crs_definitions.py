"""A CRS means what its whole definition says."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import shapely
from pyproj import CRS, Geod, Transformer
from pyproj.transformer import TransformerGroup

from spatial_assets import check_delivery
from spatial_assets.demo import town
from spatial_assets.geo.proj.interpretation import Interpretation
from spatial_assets.resources.formats.core.gdal_crs import definition_of_code
from tests.support.shapes import frame

GEOD = Geod(ellps="WGS84")


def wkt(code, old="", new=""):
    text = CRS(code).to_wkt("WKT1_GDAL")
    assert old in text
    return text.replace(old, new, 1) if old else text


def with_shift(code, towgs84):
    ellipsoid = f'AUTHORITY["EPSG","{CRS(code).ellipsoid.to_json_dict()["id"]["code"]}"]]'
    return wkt(code, ellipsoid, f"{ellipsoid},TOWGS84[{towgs84}]")


def shapefile(folder, prj, lonlat, made_with=None):
    """A point that lies at `lonlat` if its numbers are read by `made_with`, or else by `prj`."""
    numbers = Transformer.from_crs(4326, made_with or prj, always_xy=True).transform(*lonlat)
    path = town.deliver(frame([shapely.Point(numbers)], 4326), folder / "a.shp")
    path.with_suffix(".prj").write_text(prj)
    return path


def miss_m(report, lonlat):
    return GEOD.inv(*report.extent[:2], *lonlat)[2]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('UNIT["metre",1,AUTHORITY["EPSG","9001"]]', 'UNIT["foot",0.3048]'),
        ('"false_easting",500000', '"false_easting",32500000'),
        ('"central_meridian",9', '"central_meridian",15'),
    ],
)
def test_parameters_beat_the_code_that_a_definition_cites(tmp_path, old, new):
    path = shapefile(tmp_path, wkt(25832, old, new), (11.9, 50))
    report = check_delivery(path)
    assert report.passed
    assert miss_m(report, (11.9, 50)) < 0.01
    assert check_delivery(path, crs=25832).verdict == "crs_changed"


def test_own_datum_shift_is_used_and_keeps_the_promise_of_its_code(tmp_path):
    path = shapefile(tmp_path, with_shift(31467, "640,60,410,0,0,0,0"), (9, 50))
    report = check_delivery(path, crs=31467)
    assert (report.passed, report.declared_crs) == (True, "EPSG:31467")
    assert miss_m(report, (9, 50)) < 0.01
    assert "TOWGS84" in report.notes[0]
    assert miss_m(check_delivery(shapefile(tmp_path, wkt(31467), (9, 50))), (9, 50)) < 0.01


@pytest.mark.parametrize(
    "towgs84", ["0,0,0,0,0,0,0", "446.448,-125.157,542.06,0.15,0.247,0.842,-20.489"]
)
def test_shift_that_says_nothing_new_leaves_the_code(tmp_path, towgs84):
    report = check_delivery(shapefile(tmp_path, with_shift(27700, towgs84), (-1, 52), 27700))
    assert (report.notes, report.transformation.accuracy_m) == ([], 2)
    assert miss_m(report, (-1, 52)) < 0.01


def test_web_mercator_spelt_as_plain_mercator_is_web_mercator(tmp_path):
    prj = wkt(3395, '"3395"', '"3857"').replace("World Mercator", "Mercator")
    assert miss_m(check_delivery(shapefile(tmp_path, prj, (9, 50), 3857)), (9, 50)) < 0.01


def test_code_that_is_newer_than_pyproj_is_read(tmp_path):
    code = 11022  # which pyproj has only from 3.8
    crs = CRS(definition_of_code(code))
    west, south, east, north = crs.area_of_use.bounds
    place = (west + east) / 2, (south + north) / 2
    path = town.deliver(frame([shapely.Point(place)], 4326).to_crs(crs), tmp_path / "a.gpkg")
    report = check_delivery(path, crs=code, baseline=path)
    assert (report.passed, report.declared_crs) == (True, f"EPSG:{code}")
    assert miss_m(report, place) < 0.01


@pytest.mark.parametrize(
    "crs",
    [
        "+proj=sinu +R=6371007.181",
        "EPSG:3408",
        "EPSG:3411",
        "+proj=lcc +lat_1=50 +lat_2=70 +lon_0=-40 +R=6370000",
    ],
)
def test_latitudes_on_a_sphere_are_those_of_wgs84(tmp_path, crs):
    numbers = Transformer.from_crs(CRS(crs).geodetic_crs, crs, always_xy=True).transform(-45, 65)
    report = check_delivery(town.deliver(frame([shapely.Point(numbers)], crs), tmp_path / "a.shp"))
    assert report.passed
    assert miss_m(report, (-45, 65)) < 0.01


@pytest.mark.filterwarnings("ignore:Best transformation")
def test_island_beyond_every_datum_shift_takes_the_nearest(tmp_path):
    mainland, island = (-150, 61), (-179.1, 51.3)
    project = Transformer.from_crs(4267, 2964, always_xy=True).transform
    points = [shapely.Point(project(*place)) for place in (*[mainland] * 40, island, mainland)]
    report = check_delivery(town.deliver(frame(points, 2964), tmp_path / "a.gpkg"))

    name = "NAD27 to WGS 84 (21)"
    shifts = TransformerGroup(4267, 4326, always_xy=True).transformers
    right = next(each for each in shifts if name in each.description).transform(*island)
    assert GEOD.inv(*right, *island)[2] > 100
    assert miss_m(report, right) < 0.01
    assert any(name in operation for operation in report.transformation.operations)
    assert not report.transformation.ballpark
    assert "1 feature lay beyond the area of every datum shift" in report.notes[0]
    back = Interpretation("EPSG:2964").from_lonlat(np.array([right]).T)
    assert back[:, 0] == pytest.approx(project(*island), abs=0.1)


def test_geopackage_definition_beats_the_code_beside_it(tmp_path):
    in_feet = wkt(25832, 'UNIT["metre",1,AUTHORITY["EPSG","9001"]]', 'UNIT["foot",0.3048]')
    point = frame([shapely.Point(9, 50)]).to_crs(in_feet).set_crs(25832, allow_override=True)
    path = town.deliver(point, tmp_path / "a.gpkg")
    with closing(sqlite3.connect(path)) as database, database:
        edit = "UPDATE gpkg_spatial_ref_sys SET definition = ? WHERE srs_id = 25832"
        database.execute(edit, [in_feet])
    assert miss_m(check_delivery(path), (9, 50)) < 0.01


def test_shift_of_zeros_on_a_sphere_moves_nothing(tmp_path):
    sphere = CRS("+proj=lcc +lat_1=33 +lat_2=45 +lat_0=40 +lon_0=-97 +R=6370000").to_wkt(
        "WKT1_GDAL"
    )
    zeros = sphere.replace("6370000,0]", "6370000,0],TOWGS84[0,0,0,0,0,0,0]")
    assert zeros != sphere
    report = check_delivery(shapefile(tmp_path, zeros, (-90, 42), made_with=sphere))
    assert miss_m(report, (-90, 42)) < 0.01


def test_box_that_may_be_a_band_or_a_strip_is_refused(tmp_path):
    tropics = frame([shapely.box(-178, -23.5, 178, 23.5)], 4326)
    assert "long_edges" in check_delivery(town.deliver(tropics, tmp_path / "a.gpkg")).message
