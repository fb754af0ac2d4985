"""What counts as a change, between two real files."""

import datetime as dt
from decimal import Decimal

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shapely
from pyproj import Geod

from spatial_assets.demo import town
from spatial_assets.geo import hashing
from spatial_assets.resources.diff import artifact, values
from spatial_assets.resources.diff.comparison import compare

X, Y = town.WEST, town.SOUTH


@pytest.fixture
def diff(published):
    def compared(old, new, key=(), suffix=".parquet"):
        return compare(published(old), published(new, suffix), key)

    return compared


def changes(found):
    return {kind: n for kind, n in found.counts.items() if n and kind != "unchanged"}


def along(*metres, **columns):
    return gpd.GeoDataFrame(columns, geometry=[shapely.Point(X + m, Y) for m in metres], crs=27700)


def shape(wkt):
    """In metres from the town's corner."""
    geometry = gpd.GeoSeries.from_wkt([wkt]).translate(X, Y)
    return gpd.GeoDataFrame({"id": [1]}, geometry=geometry, crs=27700)


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ([10], [10.0], False),
        ([10], ["10.0"], False),
        (pa.array([7], pa.int32()), [7], False),
        (pa.array([0.1], pa.float32()), [0.1], False),
        (pa.array([0.1], pa.float32()), [float(np.float32(0.1))], False),
        ([1 / 3], [0.333333333333333], False),
        ([Decimal("1.50")], [1.5], False),
        ([dt.date(2024, 3, 10)], ["2024-03-10"], False),
        ([dt.date(2024, 3, 10)], [dt.datetime(2024, 3, 10)], False),
        ([dt.datetime(2024, 3, 1, 10, tzinfo=dt.UTC)], ["2024-03-01T12:00:00+02:00"], False),
        ([True], [1], False),
        ([False], ["false"], False),
        ([None], [""], False),
        (pa.array([None], pa.float64()), [float("nan")], False),
        (pa.array(["a"]).dictionary_encode(), ["a"], False),
        ([2**53 + 1], [float(2**53)], True),
        ([float(2**53)], [float(2**53 + 2)], True),
        (["007"], [7], True),
        (["1.0"], ["1"], True),
        ([100], ["1"], True),
        ([0], pa.array([None], pa.int64()), True),
        ([0.1], [0.1000001], True),
        ([1e-20], [2e-20], True),
        ([1 / 3e9], [round(1 / 3e9, 15)], False),
        ([dt.date(2024, 3, 1)], [dt.datetime(2024, 3, 1, 0, 0, 1)], True),
        ([[1, 2]], [[2, 1]], True),
    ],
)
def test_value_is_compared_and_not_its_type(old, new, differs):
    old, new = pa.array(old), pa.array(new)
    assert values.differ(old, new).tolist() == values.differ(new, old).tolist() == [differs]


def test_hash_tells_any_bit_or_length_apart_wherever_the_value_lies():
    flipped = [(1 << bit).to_bytes(21, "little") for bit in range(168)]
    texts = pa.array([*flipped, *(bytes(size) for size in range(30))])
    hashes = hashing.of_bytes(texts)
    assert len(set(hashes)) == len(texts)
    assert hashing.of_bytes(texts[170:]).tolist() == hashes[170:].tolist()


SQUARE = "POLYGON ((0 0, 90 0, 90 90, 0 90, 0 0))"
SLOPE = "LINESTRING Z (0 0 0, 80 0 8)"


@pytest.mark.parametrize(
    ("old", "new", "metres"),
    [
        (SQUARE, "MULTIPOLYGON (((90 90, 90 0, 0 0, 0 90, 90 90)))", None),
        (SQUARE, "POLYGON ((0 0, 40 0, 90 0, 90 90, 0 90, 0 0))", None),
        ("MULTIPOINT (0 0, 5 5)", "MULTIPOINT (5 5, 0 0)", None),
        ("POINT (0 0)", "POINT Z (0.05 0 0)", None),
        (SLOPE, "LINESTRING Z (0 0 0, 20 0 2, 80 0 8)", None),
        ("POINT EMPTY", None, None),
        ("POINT (0 0)", "POINT (0.3 0)", 0.3),
        (SQUARE, "POLYGON ((0 0, 40 0.3, 90 0, 90 90, 0 90, 0 0))", 0.3),
        (SQUARE, SQUARE[:-1] + ", (40 40, 50 40, 50 50, 40 40))", 40),
        (SQUARE, "LINESTRING (0 0, 90 0, 90 90, 0 90, 0 0)", 0),
        ("LINESTRING (0 0, 9 9)", "LINESTRING (9 9, 0 0)", 0),
        ("LINESTRING (0 0, 0 9, 9 0, 9 9)", "LINESTRING (0 0, 0 9, 9 0, 0 0, 9 9)", 0),
        ("POINT Z (0 0 1)", "POINT Z (0 0 2)", 0),
        (SLOPE, "LINESTRING Z (0 0 0, 20 0 5, 80 0 8)", 0),
        ("POINT (0 0)", None, np.nan),
    ],
)
@pytest.mark.parametrize("key", [(), ("ID",)])
def test_shape_is_compared_and_not_its_spelling(diff, old, new, metres, key):
    found = diff(shape(old), shape(new), key)
    assert changes(found) == ({} if metres is None else {"moved": 1})
    if metres is not None:
        [distance] = found.sides.distances_m(np.array([0]), np.array([0]))
        assert distance == pytest.approx(metres, abs=0.02, nan_ok=True)


@pytest.mark.parametrize(("old", "new"), [((179.9999, 60), (-179.9999, 60)), ((0, 0), (40, 70))])
def test_distance_is_on_the_ellipsoid(diff, old, new):
    frames = (
        gpd.GeoDataFrame({"id": [1]}, geometry=[shapely.Point(p)], crs=4326) for p in (old, new)
    )
    [distance] = diff(*frames).sides.distances_m(np.array([0]), np.array([0]))
    assert distance == pytest.approx(Geod(ellps="WGS84").inv(*old, *new)[2], abs=0.001)


@pytest.mark.parametrize("crs", [4326, 3857])
def test_long_edges_are_no_change_in_another_crs_but_a_new_corner_is(diff, crs):
    old = shape("POLYGON ((0 0, 150000 0, 150000 200000, 0 0))")
    assert changes(diff(old.drop(columns="id"), old.drop(columns="id").to_crs(crs))) == {}
    bent = shape("POLYGON ((0 0, 75000 30, 150000 0, 150000 200000, 0 0))")
    assert changes(diff(old, bent.to_crs(crs))) == {"moved": 1}


def test_tolerance_widens_only_between_datums(diff):
    old, new = along(0, name=["a"]), along(1, name=["a"])
    assert changes(diff(old, new)) == {"moved": 1}
    assert changes(diff(old, new.to_crs(4326))) == {}
    assert changes(diff(old, along(5, name=["a"]).to_crs(4326))) == {"moved": 1}


@pytest.mark.parametrize(
    ("name", "crs", "suffix"),
    [
        ("world_countries.zip", 4326, ".geojson"),
        ("nc_counties.zip", 32119, ".gpkg"),
        ("koeln_districts.zip", 4326, ".fgb"),
        ("ny8_tracts.gpkg", 3857, ".zip"),
    ],
)
def test_real_layer_is_the_same_in_another_order_crs_and_format(
    diff, real_layer, name, crs, suffix
):
    old = gpd.read_file(real_layer(name))
    new = old.sample(frac=1, random_state=1).reset_index(drop=True).to_crs(crs)
    new = new.set_geometry(new.normalize())[new.columns[::-1]]
    found = diff(old, new, suffix=suffix)
    assert (changes(found), found.counts["unchanged"]) == ({}, len(old))


@pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized/laundered")
def test_shortened_names_and_row_ids_are_no_edit_and_columns_are_named_once(diff):
    old = along(0, 50, OBJECTID=[1, 2], population_20=[1, 2], population_21=[3, 4], gone=[5, 6])
    new = old[::-1].assign(OBJECTID=[1, 2], fresh=[7, 8]).drop(columns="gone")
    found = diff(old, new.reset_index(drop=True), suffix=".zip")
    columns = found.sides.columns
    assert changes(found) == {}
    assert (columns.added, columns.dropped, columns.row_ids) == (["fresh"], ["gone"], ["OBJECTID"])


@pytest.mark.parametrize("crs", [27700, 4326])
def test_copies_of_a_row_are_counted(diff, crs):
    old, new = along(*[0] * 9, 50, kind=["a"] * 10), along(*[0] * 7, 50, 50, kind=["a"] * 9)
    assert changes(diff(old, new.to_crs(crs))) == {"added": 1, "removed": 2}


def test_alike_rows_move_to_the_nearest_and_no_move_is_invented(diff):
    old, new = along(0, 100, 200, 300, kind=["oak"] * 4), along(110, 5, 200, 900, kind=["oak"] * 4)
    found = diff(old, new)
    assert found.partners.tolist() == [1, 0, 2, -1]
    assert changes(found) == {"added": 1, "removed": 1, "moved": 2}


@pytest.mark.parametrize("columns", [{}, {"name": [None]}, {"name": [""]}])
def test_attributes_that_say_nothing_pair_nothing(diff, columns):
    assert changes(diff(along(0, **columns), along(1, **columns))) == {"added": 1, "removed": 1}


def test_concentric_shapes_without_attributes_find_their_own(diff):
    old = gpd.GeoDataFrame(
        geometry=shapely.buffer(shapely.Point(X, Y), range(10, 300, 10)), crs=27700
    )
    assert changes(diff(old, old[::-1].reset_index(drop=True).to_crs(4326))) == {}


@pytest.mark.parametrize("ids", [[1, 1], [1, None]])
def test_unsound_key_gives_way_to_content_and_says_so(diff, ids):
    found = diff(along(0, 50, id=[1, 2]), along(0, 50, id=ids), ["id"])
    assert changes(found) == {"edited": 1}
    assert "repeats or is empty in the new rows" in found.why_not_by_key


@pytest.mark.parametrize("key", [(), ("id",)])
def test_empty_side_is_all_added_or_all_removed(diff, key):
    some = along(0, 50, id=[1, 2])
    assert changes(diff(some[:0], some, key)) == {"added": 2}
    assert changes(diff(some, some[:0], key)) == {"removed": 2}


def test_rows_are_fetched_in_any_order_through_many_pieces(diff, monkeypatch):
    for name, value in {"BATCH_ROWS": 7, "PIECE_BYTES": 500, "MOST_OPEN_PIECES": 3}.items():
        monkeypatch.setattr(artifact, name, value)
    old = town.stations()
    new = pd.concat([old[3:], old[:3].set_geometry(old[:3].translate(1, 0))])
    new = new.sample(frac=1, random_state=1).reset_index(drop=True)
    assert changes(diff(old, new.set_geometry(new.translate(0, 0.01)), ["station"])) == {"moved": 3}


@pytest.mark.parametrize("by_way_of", [7855, 4326])
def test_move_shows_through_a_change_of_datum_whose_shift_is_accurate(diff, by_way_of):
    points = shapely.points(320_000 + 100 * np.arange(12), 5_810_000)
    old = gpd.GeoDataFrame({"id": range(12)}, geometry=points, crs=28355)
    new = old.to_crs(by_way_of).to_crs(7855)
    new.loc[3, "geometry"] = shapely.affinity.translate(new.geometry[3], 5)
    assert changes(diff(old, new, ["id"])) == {"moved": 1}
