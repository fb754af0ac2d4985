import json

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given, settings

from spatial_assets.geo.geometry import validity
from spatial_assets.geo.geometry.wkb import Shapes
from tests.support.shapes import BOWTIE, any_column


def judged(check, geometries):
    shapes = Shapes.of(geometries)
    return check(shapes, shapes.points(), shapes.run_bounds(shapes.points()))


@settings(max_examples=300)
@given(any_column())
def test_verdict_is_that_of_geos_on_every_type(geometries):
    expected = ~shapely.is_valid(geometries) & ~shapely.is_missing(geometries)
    assert judged(validity.invalid, geometries).tolist() == expected.tolist()


def test_arithmetic_never_vouches_for_a_ring_that_geos_refuses():
    rng = np.random.default_rng(0)
    for corners in (3, 4, 5, 7, 12):
        for rings in (
            rng.integers(0, 5, (20_000, corners, 2)) * 1e-5 + 51.3,
            rng.random((20_000, corners, 2)),
        ):
            polygons = shapely.polygons(rings)
            proved = judged(validity.plainly_valid, polygons)
            assert shapely.is_valid(polygons[proved]).all()
            assert proved.any() or corners > 5


def outlines(rng, count, corners, *, size=1.0, roughness=0.2):
    """Loops that are mostly simple. On a grid, rough ones touch, cross and double back."""
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    loops = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.choice([-1, 1], (count, 1, 2))
    loops += rng.normal(0, roughness, (count, corners, 2)) * rng.random((count, 1, 1))
    return loops * size * rng.uniform(0.2, 1, (count, 1, 1)) + rng.normal(0, 0.2, (count, 1, 2))


def placed(rings, grid):
    return shapely.linearrings((np.round(rings * grid) if grid else rings) * 1e-5 + (-3.7, 51.3))


def assert_proofs_are_sound_and_of_use(geometries):
    proved, valid = judged(validity.plainly_valid, geometries), shapely.is_valid(geometries)
    assert not geometries[proved & ~valid].tolist()
    assert 0 < valid.sum() < len(valid)
    assert proved.sum() > valid.sum() / 2


@pytest.mark.parametrize("grid", [None, 8, 30])
@pytest.mark.parametrize("corners", [21, 60])
def test_long_outlines_are_proved_valid_only_if_geos_agrees(corners, grid):
    rings = outlines(np.random.default_rng(0), 4000, corners, roughness=6 / corners)
    assert_proofs_are_sound_and_of_use(shapely.polygons(placed(rings, grid)))


@pytest.mark.parametrize("grid", [None, 16])
@pytest.mark.parametrize("holes", [0, 1, 3])
def test_holes_and_parts_are_proved_valid_only_if_geos_agrees(holes, grid):
    rng, count = np.random.default_rng(0), 6000
    shells = placed(outlines(rng, count, 8, size=2), grid)
    inner = [placed(outlines(rng, count, 4, size=0.6), grid) for _ in range(holes)]
    polygons = shapely.polygons(shells, np.column_stack(inner) if holes else None)
    islands = outlines(rng, count, 5, size=0.5) + rng.normal(0, 1, (count, 1, 2))
    parts = rng.permuted(
        np.column_stack([polygons, shapely.polygons(placed(islands, grid))]), axis=1
    )
    assert_proofs_are_sound_and_of_use(np.concatenate([polygons, shapely.multipolygons(parts)]))


@pytest.mark.parametrize("teeth", [12, 400])
def test_one_crossing_is_found_however_many_edges_lie_beside_it(teeth):
    zigzag = [(100 * (n % 2) + 1 + n / 1000, n) for n in range(2 * teeth)]
    comb = np.array([*zigzag, (0, 2 * teeth), (0, -1)])
    combs = np.repeat(comb[None], teeth, axis=0)
    combs[np.arange(1, teeth), 2 * np.arange(1, teeth), 0] = -1
    assert judged(validity.invalid, shapely.polygons(combs)).tolist() == [False] + [True] * (
        teeth - 1
    )


def test_real_outlines_with_one_vertex_moved_get_the_verdict_of_geos(real_layer):
    rng = np.random.default_rng(0)
    tracts = geopandas.read_file(real_layer("ny8_tracts.gpkg")).to_crs(4326).geometry.to_numpy()

    def nudged(xy):
        xy[(xy == rng.choice(xy)).all(axis=1)] += rng.normal(0, np.ptp(xy, axis=0) / 20)
        return xy

    assert_proofs_are_sound_and_of_use(
        np.array([shapely.transform(t, nudged) for t in [*tracts] * 5])
    )


def test_a_pentagram_goes_round_its_centre_twice_and_is_invalid():
    angles = np.arange(5) * 4 * np.pi / 5 + 0.1
    star = shapely.Polygon(np.column_stack([np.cos(angles), np.sin(angles)]))
    assert judged(validity.invalid, np.array([star])).all()


def test_mending_keeps_the_dimension_or_gives_up():
    spiked = shapely.Polygon([(0, 0), (1, 0), (1, 1), (2, 2), (1, 1), (0, 1)])
    flat = shapely.Polygon([(0, 0), (1, 1), (2, 2)])
    bowtie, square, nothing = validity.made_valid(np.array([BOWTIE, spiked, flat]))
    assert bowtie.geom_type == "MultiPolygon"
    assert square.equals(shapely.box(0, 0, 1, 1))
    assert nothing is None


@pytest.mark.parametrize("stub", [[(0.5, 0.5)], [(0.5, 0.5)] * 2, [(0.4, 0.5), (0.6, 0.5)]])
@pytest.mark.parametrize("is_hole", [True, False])
def test_repair_drops_a_ring_of_too_few_points_and_keeps_the_outline(site, stub, is_hole):
    square = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]
    rings = [[(x / 1000 - 1.5, y / 1000 + 53.8) for x, y in ring] for ring in (square, stub)]
    parts = [rings] if is_hole else [[rings[1]], [rings[0]]]
    site.configure(plazas={"source": "plazas.geojson", "invalid": "repair"})
    geometry = {"type": "MultiPolygon", "coordinates": parts}
    (site.root / "plazas.geojson").write_text(json.dumps({"type": "Feature", "geometry": geometry}))
    site.settle()
    assert site.read("plazas").geometry[0].equals(shapely.Polygon(rings[0]))
