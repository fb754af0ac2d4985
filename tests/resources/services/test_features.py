"""What a service holds is what is read: values, shapes, axes and the CRS."""

from datetime import UTC, date, datetime

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from pyproj import CRS

from spatial_assets.resources.errors import ConfigError, DeliveryError, ServiceError
from spatial_assets.resources.formats.pages import esri_json
from spatial_assets.resources.formats.pages.columns import TextPage, typed
from tests.support.fetching import fetch
from tests.support.services import gml
from tests.support.services.arcgis import ArcGis
from tests.support.services.ogcapi import OgcApi
from tests.support.services.socrata import Socrata
from tests.support.services.wfs import Wfs

SERVERS = [ArcGis, Wfs, OgcApi, Socrata]
SHAPES = [
    "POINT (9 50)",
    "POINT Z (9 50 3)",
    "MULTIPOINT (9 50, 9.1 50.2)",
    "MULTILINESTRING Z ((9 50 1, 9.1 50 2), (9 51 3, 9.1 51 4))",
    "MULTIPOLYGON (((9 50, 10 50, 10 51, 9 50), (9.5 50.1, 9.9 50.4, 9.9 50.1, 9.5 50.1)),"
    " ((8 50, 8.5 50, 8 51, 8 50)))",
]


def stations(wkt=SHAPES[0], crs=4326):
    columns = {
        "number": range(25),
        "name": ["Süd & <Ost>", None, "00420", "N/A", "1.50"] * 5,
        "zip": ["10115"] * 25,
        "depth": [4, 5, None, 6, 7] * 4 + [0.1 + 0.2] * 5,
        "big": [2**53 + 1] * 25,
        "opened": pd.date_range("1950-01-01 12:30:01.5", periods=25, tz="UTC"),
    }
    shapes = shapely.from_wkt([wkt, wkt, wkt, None, wkt] * 5)
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=4326).to_crs(crs)


@pytest.mark.parametrize("kind", SERVERS)
def test_values_keep_their_types_across_pages(kind):
    frame = stations()
    with kind(frame, cap=7) as service:
        read = fetch(service.url).frame
    for name in ("number", "name", "zip", "depth", "big"):
        pd.testing.assert_series_equal(read[name], frame[name])
    assert pd.to_datetime(read.opened, utc=True).tolist() == frame.opened.tolist()


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize(
    ("wkt", "crs"), [*zip(SHAPES, [4326, 4258, 25832, 31467, 3035], strict=True)]
)
def test_shapes_come_in_the_native_crs_with_x_first_and_exact(kind, wkt, crs):
    frame = stations(wkt, 4326 if kind is Socrata else crs)
    with kind(frame, cap=7) as service:
        read = fetch(service.url).frame
    assert read.crs == frame.crs
    assert read.geom_type.equals(frame.geom_type)
    found, sent = (each.normalize().get_coordinates(include_z=True) for each in (read, frame))
    # GDAL may read a number in GML as the float next to it.
    np.testing.assert_allclose(found, sent, rtol=2**-52 if kind is Wfs else 0)


@pytest.mark.parametrize("crs", ["EPSG:2263", "ESRI:102008", "+proj=tmerc +lon_0=9.5 +datum=WGS84"])
def test_map_server_is_asked_for_the_layers_own_crs(crs):
    frame = stations(crs=CRS(crs))
    with ArcGis(frame, kind="MapServer") as service:
        read = fetch(service.url).frame
    assert read.geometry.x.equals(frame.geometry.x)
    assert read.to_crs(4326).geometry[0].distance(frame.to_crs(4326).geometry[0]) < 1e-8


def square(low, high, *, is_hole=False):
    ring = [[low, low], [low, high], [high, high], [high, low], [low, low]]
    return ring[::-1] if is_hole else ring


@pytest.mark.parametrize(
    ("geometry", "beyond_xy", "wkt"),
    [
        ({"x": "NaN", "y": "NaN"}, "", None),
        ({"rings": []}, "", None),
        ({"x": 1, "y": 2, "z": None, "m": 4}, "zm", "POINT M (1 2 4)"),
        ({"paths": [[[0, 0, 5], [1, 1, 6]]]}, "m", "LINESTRING M (0 0 5, 1 1 6)"),
        ({"paths": [[[0, 0, 5, None], [1, 1, 6, None]]]}, "zm", "LINESTRING Z (0 0 5, 1 1 6)"),
    ],
)
def test_esri_ordinates_are_what_the_reply_says(geometry, beyond_xy, wkt):
    shape = shapely.from_wkb(esri_json._wkb(beyond_xy, geometry))
    assert (shape and shape.wkt) == wkt


def test_esri_holes_find_their_shells_in_any_order():
    holes = [square(4, 5, is_hole=True), square(1, 9, is_hole=True)]
    rings = [holes[0], square(20, 30), holes[1], square(3, 6), square(0, 10)]
    shape = shapely.from_wkb(esri_json._wkb("", {"rings": rings}))
    assert (shape.is_valid, shape.area) == (True, 100 + 100 - 64 + 9 - 1)


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        ([[None], [1], [2.5]], [None, 1, 2.5]),
        ([[1], ["a"], [1.1, True]], ["1", "a", "1.1", "true"]),
        ([[2**53 + 1], [0.5]], [str(2**53 + 1), "0.5"]),
        ([[10**30]], [str(10**30)]),
        ([["2024-01-31"], [None]], [date(2024, 1, 31), None]),
        ([["2024-01-31"], ["soon"]], ["2024-01-31", "soon"]),
        ([["2024-01-31T01:00:00+01:00"]], [datetime(2024, 1, 31, tzinfo=UTC)]),
        ([[{"a": [1]}]], ['{"a": [1]}']),
    ],
)
def test_undeclared_column_gets_the_type_that_all_its_pages_fit(tmp_path, pages, expected):
    texts = (
        TextPage.of([{"v": v} for v in page], pa.nulls(len(page), pa.binary())) for page in pages
    )
    batches = typed(texts, {}, (), tmp_path / "spool").batches
    assert [value for batch in batches for value in batch["v"].to_pylist()] == expected


@pytest.mark.parametrize(
    ("kind", "address", "settings"),
    [
        (ArcGis, "/arcgis/rest/services/Town/FeatureServer", {"layer": "Parks"}),
        (ArcGis, "/arcgis/rest/services/Town/FeatureServer/?f=pjson", {"layer": "1"}),
        (
            ArcGis,
            "/arcgis/rest/services/Town/FeatureServer/0/query?where=1=1&outFields=*&outSR=4326&f=geojson",
            {},
        ),
        (Wfs, "/wfs", {"layer": "parks"}),
        (
            Wfs,
            "/wfs?SERVICE=WFS&REQUEST=GetFeature&TYPENAME=town:parks&MAXFEATURES=5&outputFormat=json",
            {},
        ),
        (OgcApi, "/ogc", {"service": "ogcapi", "layer": "Parks"}),
        (OgcApi, "/ogc/collections?f=html", {"layer": "parks"}),
        (OgcApi, "/ogc/collections/parks/items?f=html&limit=5&offset=10", {}),
        (Socrata, "/resource/abcd-1234.geojson", {}),
        (Socrata, "/resource/abcd-1234.csv?$limit=5", {}),
        (Socrata, "/Transport/Stations/abcd-1234/about_data", {}),
        (Socrata, "/d/abcd-1234", {}),
        (Socrata, "/api/v3/views/abcd-1234/query.json", {}),
    ],
)
def test_address_as_people_copy_it_gives_the_whole_layer(kind, address, settings):
    with kind(stations(), cap=7, others=["parks"]) as service:
        assert len(fetch(service.origin + address, **settings).frame) == 25


@pytest.mark.parametrize(
    ("kind", "address"),
    [
        (ArcGis, "/arcgis/rest/services/Town/FeatureServer/0/query?where=depth=4"),
        (OgcApi, "/ogc/collections/stations/items?depth=4"),
        (Socrata, "/resource/abcd-1234.json?depth=4"),
    ],
)
def test_filter_in_the_address_is_kept_on_every_page(kind, address):
    with kind(stations(), cap=3) as service:
        assert fetch(service.origin + address).frame["number"].tolist() == [0, 5, 10, 15]


@pytest.mark.parametrize(
    ("kind", "address", "offered"),
    [
        (ArcGis, "/arcgis/rest/services/Town/FeatureServer", r"0 \(stations\), 1 \(parks\)"),
        (Wfs, "/wfs", r"town:stations \(Stations\), town:parks \(Parks\)"),
        (OgcApi, "/ogc/collections", r"stations \(Stations\), parks \(Parks\)"),
    ],
)
@pytest.mark.parametrize("layer", [None, "ponds"])
def test_error_lists_the_layers_that_there_are(kind, address, offered, layer):
    with kind(stations(), others=["parks"]) as service, pytest.raises(DeliveryError, match=offered):
        fetch(service.origin + address, layer=layer)


def test_wfs_whose_schema_says_nothing_is_read_from_its_features(monkeypatch):
    monkeypatch.setattr("tests.support.services.gml.schema_elements", lambda _: "")
    frame = stations(SHAPES[4], 3035)
    with Wfs(frame, cap=7) as service:
        read = fetch(service.url).frame
    assert read["number"].tolist() == [*range(25)]
    assert read.normalize().to_wkb().tolist() == frame.normalize().to_wkb().tolist()


def test_socrata_dataset_without_geometry_is_read_as_a_table(monkeypatch):
    view = Socrata._view
    monkeypatch.setattr(
        Socrata,
        "_view",
        lambda self: (
            view(self)
            | {"columns": [c for c in view(self)["columns"] if c["fieldName"] != "the_geom"]}
        ),
    )
    with Socrata(stations().assign(longitude=9.5, latitude=50.5), cap=7) as service:
        read = fetch(service.url).frame
    assert (set(read.geometry.to_wkt()), read["zip"][0]) == ({"POINT (9.5 50.5)"}, "10115")


@pytest.mark.parametrize("kind", SERVERS)
def test_missing_token_is_told_in_the_servers_words(kind):
    with kind(stations(), token="s3cret") as service:
        with pytest.raises(ServiceError, match="A valid token is required"):
            fetch(service.url)
        assert len(service.requests) == 1
        assert len(fetch(service.url, headers={"Authorization": "Bearer s3cret"}).frame) == 25


def test_repeated_parameter_reaches_the_server_as_it_was_given():
    with OgcApi(stations(), cap=7) as service:
        fetch(service.url + "/items?tag=a&tag=b")
    assert "tag=a&tag=b" in service.requests[0].query_string


def test_box_for_wfs_1_0_is_not_sent_as_another_versions():
    with Wfs(stations()) as service, pytest.raises(ConfigError, match=r"filter for WFS 1\.0"):
        fetch(service.url + "&version=1.0.0&bbox=5,45,15,55")


def test_service_that_was_taken_for_a_file_asks_for_its_protocol():
    with OgcApi(stations()) as service, pytest.raises(DeliveryError, match="`service: ogcapi`"):
        fetch(service.origin + "/ogc")


def test_link_from_a_wfs_feature_to_another_is_kept(monkeypatch):
    properties = gml.properties
    link = '<town:street xlink:href="#street.7"/>'
    monkeypatch.setattr(gml, "properties", lambda *given: [p + link for p in properties(*given)])
    with Wfs(stations(), cap=7) as service:
        assert set(fetch(service.url).frame["street_href"]) == {"#street.7"}
