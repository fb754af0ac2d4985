import numpy as np
import shapely
from hypothesis import given, settings

from checks.geometry import validity
from checks.geometry.wkb import Shapes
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
