import numpy as np
import pyarrow as pa
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from checks.geometry.wkb import NotPlainError, Shapes
from tests.support.shapes import SQUARE, any_column


def ordinates(geometries):
    return shapely.get_coordinates(geometries, include_z=True, include_m=True)


@given(any_column())
def test_vertices_and_bounds_are_those_that_shapely_finds(geometries):
    shapes = Shapes.of(geometries)
    points = shapes.points()
    np.testing.assert_array_equal(points.T, shapely.get_coordinates(geometries))
    expected = shapely.bounds(geometries).T.reshape(4, -1)
    # Shapely bounds a polygon by its shell alone, which differs only if it is invalid.
    valid = shapely.is_valid(geometries) | shapely.is_missing(geometries)
    np.testing.assert_array_equal(
        shapes.feature_bounds(shapes.run_bounds(points))[:, valid], expected[:, valid]
    )


@given(any_column(), st.integers(0, 3))
def test_moving_changes_x_and_y_and_nothing_else_even_in_a_slice(geometries, skip):
    shapes = Shapes.scan(Shapes.of(geometries).column().slice(min(skip, len(geometries))))
    result = shapes.moved(shapes.points() * 2 + 1).geometries()
    expected = ordinates(geometries[skip:])
    expected[:, :2] = expected[:, :2] * 2 + 1
    np.testing.assert_array_equal(ordinates(result), expected)
    assert shapely.get_type_id(result).tolist() == shapely.get_type_id(geometries[skip:]).tolist()


@given(any_column())
def test_halving_every_edge_interpolates_every_ordinate(geometries):
    shapes = Shapes.of(geometries)
    edges = np.setdiff1d(np.arange(shapes.size.sum()), shapes.last)
    halved = shapes.subdivided(edges, np.full(len(edges), 0.5))
    before = ordinates(geometries)
    expected = np.insert(before, edges + 1, (before[edges] + before[edges + 1]) / 2, axis=0)
    np.testing.assert_array_equal(ordinates(halved.geometries()), expected)
    np.testing.assert_array_equal(halved.points().T, expected[:, :2])


@pytest.mark.parametrize("length", range(1, len(SQUARE.wkb), 7))
def test_cut_off_wkb_is_never_read_into_its_neighbour(length):
    with pytest.raises(NotPlainError):
        Shapes.scan(pa.array([SQUARE.wkb[:length], SQUARE.wkb]))
