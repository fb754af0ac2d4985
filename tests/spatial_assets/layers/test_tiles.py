"""Tiles, read back with GDAL and with the reference reader of PMTiles."""

import gzip
from datetime import date
from decimal import Decimal

import numpy as np
import pyogrio
import pytest
import shapely
from pmtiles.reader import MemorySource, Reader, all_tiles

from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.demo import town
from spatial_assets.layers.base import LayerInputs
from spatial_assets.layers.tiles import TilesLayer
from spatial_assets.layers.zooms import Layout, deepest_zoom
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.pmtiles.contents import feature_ids
from spatial_assets.resources.formats.pmtiles.mercator import TILE_BYTES
from tests.support.shapes import SQUARE, frame, plots, scatter

EUROPE = (-10, 36, 40, 70)
BLOCK = (10, 50, 10.002, 50.002)


def buildings(count):
    """Of about 10 m, across a continent."""
    x, y = shapely.get_coordinates(scatter(count, EUROPE).geometry).T
    return frame(shapely.box(x, y, x + 1e-4, y + 1e-4))


def with_text(layer, length):
    """Which does not compress."""
    rng = np.random.default_rng(0)
    return layer.assign(text=[rng.bytes(length // 2).hex() for _ in range(len(layer))])


def stored(folder, layers):
    for name, layer in layers.items():
        layer.to_parquet(folder / f"{name}.parquet")
    return [folder / f"{name}.parquet" for name in layers]


def tiled(folder, layers, **settings):
    """The report and the file."""
    layer_inputs = LayerInputs(files=stored(folder, layers), root=folder, scratch=folder)
    layer = TilesLayer(tiles=list(layers), **settings)
    return layer.run_gate(layer_inputs, Criteria(), folder).report, folder / "data.pmtiles"


def deepest(path, layer):
    return pyogrio.read_dataframe(path, layer=layer, CLIP="NO")


def held(path, layer):
    return sorted(set(deepest(path, layer)["n"]))


def header(path):
    return Reader(MemorySource(path.read_bytes())).header()


def tiles_of(path):
    return dict(all_tiles(MemorySource(path.read_bytes())))


def test_tiles_hold_each_input_as_a_layer_with_its_own_columns_at_every_zoom(site):
    stations = town.stations()
    site.deliver("stations", stations)
    site.deliver("wards", town.wards())
    site.configure(map={"tiles": ["stations", "wards"]})
    site.settle()
    path = site.root / "published" / "map.pmtiles"
    assert set(deepest(path, "wards")["ward"]) == set(town.WARDS)
    assert set(deepest(path, "stations")["station"]) == set(stations["station"])
    described = Reader(MemorySource(path.read_bytes())).metadata()["vector_layers"]
    assert {
        v["id"]: ({*v["fields"], "geometry"}, v["minzoom"], v["maxzoom"]) for v in described
    } == {
        "stations": (set(stations.columns), 0, 14),
        "wards": (set(town.wards().columns), 0, 14),
    }
    assert {zoom for zoom, _, _ in tiles_of(path)} == set(range(15))
    assert (header(path)["min_zoom"], header(path)["max_zoom"]) == (0, 14)


def test_dense_points_are_all_at_the_deepest_zoom_and_every_tile_is_light(tmp_path):
    points = with_text(scatter(1500, (10, 50, 10.01, 50.01)), 1000)
    report, path = tiled(tmp_path, {"a": points}, min_zoom=12)
    assert report.passed
    assert held(path, "a") == list(range(1500))
    assert max(map(len, tiles_of(path).values())) < TILE_BYTES


@pytest.mark.parametrize("shuffled_bytes", [2**24, 2**20])
@pytest.mark.slow_cases
def test_full_tile_is_thinned_evenly(tmp_path, monkeypatch, shuffled_bytes):
    monkeypatch.setattr(
        "spatial_assets.resources.formats.pmtiles.writer._SHUFFLED_BYTES", shuffled_bytes
    )
    y, x = np.divmod(np.arange(3600), 60) * np.array(3e-4) + [[50.02], [10.03]]
    houses = with_text(frame(shapely.box(x, y, x + 2e-4, y + 2e-4)), 1000)
    _, path = tiled(tmp_path, {"a": houses}, min_zoom=10, max_zoom=14)
    (tile,) = (tile for (zoom, _, _), tile in tiles_of(path).items() if zoom == 10)
    ((_, ids),) = feature_ids(tile)
    assert 100 < len(ids) < 1800
    assert np.histogram(ids, 4, (1, 3600))[0].min() > len(ids) / 6


def test_duplicates_at_one_spot_are_all_kept_and_ask_for_no_deeper_zoom(tmp_path):
    points = with_text(frame([shapely.Point(10, 50)] * 1500), 1000)
    report, path = tiled(tmp_path, {"a": points}, min_zoom=14)
    assert report.passed
    assert held(path, "a") == list(range(1500))
    assert header(path)["max_zoom"] == 14


def test_small_buildings_across_a_continent_are_all_drawn_as_they_are(tmp_path):
    layer = buildings(200)
    report, path = tiled(tmp_path, {"a": layer})
    assert (report.passed, report.warnings) == (True, [])
    found = deepest(path, "a").to_crs(3857).dissolve("n")
    np.testing.assert_allclose(found.area, layer.to_crs(3857).area, rtol=0.25)


def test_zoom_too_shallow_for_the_features_fails_and_names_one_that_passes(site):
    site.deliver("a", buildings(50))
    site.configure(map={"tiles": ["a"], "max_zoom": 5})
    output = " ".join(site.settle(status=1).split())
    assert "map: rejected (completeness). 50 of 50 features in a are too small" in output
    assert "Set `max_zoom: 13`" in output
    assert "map.pmtiles" not in site.published()
    site.configure(map={"max_zoom": 13})
    site.settle()
    assert held(site.root / "published" / "map.pmtiles", "a") == list(range(50))


@pytest.mark.parametrize("settings", [{}, {"max_zoom": 12}])
def test_slivers_and_lines_of_no_length_keep_their_place_and_dimension(tmp_path, settings):
    specks = [
        shapely.Polygon([(10, 50), (10.001, 50), (10.0005, 50 + 1e-10)]),
        shapely.box(10, 50, 10 + 1e-9, 50 + 1e-9),
        shapely.LineString([(10, 50, 7), (10, 50, 9)]),
        shapely.GeometryCollection([shapely.LineString([(10, 50), (10 + 1e-9, 50)])]),
    ]
    layer = frame([None, *specks, *plots(40, BLOCK).geometry])
    report, path = tiled(tmp_path, {"a": layer}, **settings)
    assert report.passed
    assert "4 features of a (first rows 2, 3, 4, 5)" in report.warnings[0]
    found = deepest(path, "a").to_crs(4326).drop_duplicates("n").sort_values("n")
    assert found["n"].tolist() == list(range(1, 45))
    drawn = found.geometry.to_numpy()[:4]
    assert shapely.get_dimensions(drawn).tolist() == [2, 2, 1, 1]
    np.testing.assert_allclose(shapely.bounds(drawn), shapely.bounds(specks), atol=5e-5, rtol=0)


def test_collections_count_once_and_rows_without_geometry_not_at_all(tmp_path):
    mixed = shapely.GeometryCollection([SQUARE, shapely.Point(10.02, 50), SQUARE.boundary])
    layers = {"a": frame([None, mixed, shapely.Polygon(), SQUARE]), "b": frame([None])}
    report, path = tiled(tmp_path, layers)
    assert report.message == "Zoom 14 holds every feature: 2 of a, 0 of b."
    assert held(path, "a") == [1, 3]


def test_columns_named_like_gdals_own_are_kept_and_confuse_no_count(tmp_path):
    layer = scatter(3, BLOCK).assign(fid=[7, 7, 9], mvt_id=["x", "y", "z"], id=[0, -1, 5])
    report, path = tiled(tmp_path, {"a": layer})
    assert (report.passed, report.warnings) == (True, [])
    (described,) = Reader(MemorySource(path.read_bytes())).metadata()["vector_layers"]
    assert set(described["fields"]) == {"n", "fid", "mvt_id", "id"}


def test_values_of_every_type_are_kept_as_numbers_or_as_text(tmp_path):
    values = {
        "large": (2**40 + 1, 2**40 + 1),
        "share": (0.1, 0.1),
        "open": (True, True),
        "day": (date(2020, 1, 2), "2020-01-02"),
        "price": (Decimal("1.10"), "1.10"),
        "photo": (b"\x00\xff", "00ff"),
        "tags": (["a", "b"], '["a", "b"]'),
        "level": ("ground", "ground"),
        "row_number": (0, 0),
    }
    layer = scatter(1, BLOCK).assign(**{name: [given] for name, (given, _) in values.items()})
    _, path = tiled(tmp_path, {"a": layer}, min_zoom=14)
    row = deepest(path, "a").iloc[0]
    assert {name: row[name] for name in values} == {
        name: kept for name, (_, kept) in values.items()
    }


def test_same_inputs_give_the_same_bytes(tmp_path):
    layers = {"wards": town.wards().to_crs(4326), "streets": town.streets().to_crs(4326)}
    first, second = (tiled(tmp_path, layers)[1].read_bytes() for _ in range(2))
    assert first == second


def test_features_at_a_pole_or_on_the_antimeridian_are_held_at_the_maps_edge(tmp_path):
    polar = [shapely.Point(20, -90), shapely.box(0, 86, 10, 90)]
    others = [shapely.Point(180, 0), shapely.Point(-180, 0), shapely.box(0, -90, 10, -80)]
    report, path = tiled(tmp_path, {"a": frame([*polar, *others])}, max_zoom=3)
    assert report.passed
    assert report.warnings == [
        "Beyond 85.05°, and drawn at the map's edge: 2 features of a (first rows 1, 2)."
    ]
    assert held(path, "a") == list(range(5))
    pole = deepest(path, "a").to_crs(4326).query("n == 0").get_coordinates()
    assert pole.iloc[0].tolist() == pytest.approx([20, -85.05], abs=0.01)


def test_layer_that_lies_beyond_the_maps_edge_is_refused_by_name(tmp_path):
    report, _ = tiled(tmp_path, {"camps": scatter(5, (0, 87, 10, 89))})
    assert not report.passed
    assert "Take camps out of `tiles`" in report.message


def test_small_features_do_not_drive_wide_polygons_to_millions_of_tiles(tmp_path):
    layers = {"land": frame([shapely.box(*EUROPE)]), "houses": buildings(100)}
    zoom = deepest_zoom([Layout.of(file) for file in stored(tmp_path, layers)])
    assert zoom == 11  # 285 by 346 tiles


def test_tiles_of_nothing_are_valid_pmtiles(tmp_path):
    report, path = tiled(tmp_path, {"a": frame([])})
    assert report.passed
    # The specification allows neither an empty directory nor a tile of no bytes.
    ((place, tile),) = tiles_of(path).items()
    assert (place, gzip.decompress(tile)) == ((0, 0, 0), b"")
    assert header(path)["addressed_tiles_count"] == 1
    metadata = Reader(MemorySource(path.read_bytes())).metadata()
    assert metadata["vector_layers"] == [{"id": "a", "fields": {}, "minzoom": 0, "maxzoom": 0}]
    assert len(pyogrio.read_dataframe(path, layer="a")) == 0


def test_zoom_that_would_take_hours_is_refused_at_once(tmp_path):
    with pytest.raises(ConfigError, match=r"about \d+ million tiles, past the limit"):
        tiled(tmp_path, {"europe": frame([shapely.box(*EUROPE)])}, max_zoom=14)
