"""The stand-ins judge our clients, so GDAL's clients judge the stand-ins."""

import subprocess

import geopandas as gpd
import pandas as pd
import pytest
import requests
import shapely

from tests.support.servers import program
from tests.support.services.arcgis import ArcGis
from tests.support.services.base import TRAPS
from tests.support.services.ogcapi import OgcApi
from tests.support.services.socrata import Socrata
from tests.support.services.wfs import Wfs

SHAPES = [
    "POINT Z (9 50 3)",
    "MULTIPOINT (9 50, 9.1 50.2)",
    "MULTILINESTRING Z ((9 50 1, 9.1 50 2), (9 51 3, 9.1 51 4))",
    "MULTIPOLYGON (((9 50, 10 50, 10 51, 9 50), (9.5 50.1, 9.9 50.4, 9.9 50.1, 9.5 50.1)),"
    " ((8 50, 8.5 50, 8 51, 8 50)))",
]
QUERY = "/query?where=1%3D1&outFields=*&returnZ=true&orderByFields=OBJECTID&f=json"


def stations(wkt=SHAPES[0], crs=4326):
    columns = {
        "number": range(25),
        "name": ["Süd & <Ost>", None, "c", "d", "e"] * 5,
        "depth": [0.1, 2.5, None, 4, 5] * 5,
        "staffed": [True, False, True, True, False] * 5,
        "opened": pd.date_range("2020-01-01 12:30", periods=25, tz="UTC"),
    }
    shapes = shapely.from_wkt([wkt, wkt, wkt, None, wkt] * 5)
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=4326).to_crs(crs)


@pytest.mark.parametrize(("wkt", "crs"), list(zip(SHAPES, [4326, 25832, 4326, 3035], strict=True)))
@pytest.mark.parametrize(
    ("kind", "options", "address"),
    [
        (ArcGis, {}, "ESRIJSON:{}" + QUERY),
        (OgcApi, {}, "OAPIF:{}"),
        (OgcApi, {"cursor": True, "counts": False}, "OAPIF:{}"),
        (Wfs, {"advertises_cap": True}, "WFS:{}"),
        (Wfs, {"version": "1.1.0", "cap": 25}, "WFS:{}"),
    ],
)
def test_gdal_reads_what_was_published(tmp_path, kind, options, address, wkt, crs):
    frame, copy = stations(wkt, crs), tmp_path / "copy.gpkg"
    with kind(frame, **{"cap": 10} | options) as service:
        subprocess.run([program("ogr2ogr"), copy, address.format(service.url)], check=True)
    read = gpd.read_file(copy).to_crs(crs)
    for name in ("number", "name", "depth", "staffed"):
        pd.testing.assert_series_equal(read[name].astype(frame[name].dtype), frame[name])
    if pd.api.types.is_string_dtype(read.opened):  # GDAL 3.6 leaves Esri's dates as it got them
        read["opened"] = pd.to_datetime(read.opened.astype(int), unit="ms")
    assert pd.to_datetime(read.opened, utc=True).tolist() == frame.opened.tolist()
    assert read.has_z.equals(frame.has_z)
    same = read.normalize().geom_equals_exact(frame.normalize(), 1e-9 if crs == 4326 else 0.01)
    assert same.equals(frame.geometry.notna())


@pytest.mark.parametrize("trap", TRAPS)
@pytest.mark.parametrize(
    ("kind", "page"),
    [
        (ArcGis, ArcGis(stations()).path + QUERY + "&resultOffset=10"),
        (OgcApi, OgcApi.path + "/items?offset=10"),
        (Wfs, "/wfs?service=WFS&version=2.0.0&request=GetFeature&typeNames=stations&startIndex=10"),
        (Socrata, "/resource/abcd-1234.json?$order=:id&$offset=10"),
    ],
)
def test_trap_spoils_its_own_page(monkeypatch, kind, page, trap):
    for module in ("ogcapi", "wfs"):
        monkeypatch.setattr(f"tests.support.services.{module}.time_stamp", str)

    def fetch():
        try:
            return requests.get(service.origin + page, timeout=10).text
        except requests.exceptions.ChunkedEncodingError:
            return None

    with kind(stations(), cap=10, traps={3: trap}) as service:
        assert fetch() == fetch() != fetch()
    assert len(service.states) == (2 if trap.startswith("row_") else 1)
