import struct

import numpy as np
import pyarrow as pa
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from spatial_assets.geo.geometry.wkb import (
    FEWEST_WALKED_TOGETHER,
    MOST_NESTING,
    NotPlainError,
    Shapes,
    TooDeepError,
)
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


# A few features are walked singly, and many together.
either_walk = pytest.mark.parametrize("copies", [1, FEWEST_WALKED_TOGETHER])


@either_walk
@pytest.mark.parametrize("length", range(1, len(SQUARE.wkb), 7))
def test_cut_off_wkb_is_never_read_into_its_neighbour(length, copies):
    with pytest.raises(NotPlainError):
        Shapes.scan(pa.array([SQUARE.wkb[:length], SQUARE.wkb] * copies))


@given(any_column(), st.sampled_from([FEWEST_WALKED_TOGETHER // 3, FEWEST_WALKED_TOGETHER]))
def test_features_have_the_same_runs_among_many_as_among_few(geometries, copies):
    few, many = Shapes.of(geometries), Shapes.of(np.tile(geometries, copies))
    np.testing.assert_array_equal(many.points(), np.tile(few.points(), copies))
    np.testing.assert_array_equal(many.role, np.tile(few.role, copies))
    owners = few.owner + len(few) * np.arange(copies)[:, None]
    np.testing.assert_array_equal(many.owner, owners.ravel())


def test_feature_of_many_parts_keeps_its_place_among_simple_ones():
    west = np.arange(5000.0)
    parts = shapely.box(west, 0, west + 0.5, 1)
    geometries = np.array([*parts[:100], shapely.multipolygons(parts), *parts[:100]])
    shapes = Shapes.of(geometries)
    np.testing.assert_array_equal(shapes.points().T, shapely.get_coordinates(geometries))
    assert np.bincount(shapes.owner).tolist() == [1] * 100 + [5000] + [1] * 100


def collection(*members):
    return struct.pack("<BII", 1, 7, len(members)) + b"".join(members)


def nested(depth):
    return struct.pack("<BII", 1, 7, 1) * depth + SQUARE.wkb


@either_walk
def test_collections_may_be_nested_up_to_the_limit_and_no_deeper(copies):
    shapes = Shapes.scan(pa.array([nested(MOST_NESTING)] * copies))
    assert shapely.area(shapes.geometries()).tolist() == [SQUARE.area] * copies
    for too_deep in (nested(MOST_NESTING + 1), collection(nested(2), nested(MOST_NESTING))):
        with pytest.raises(TooDeepError):
            Shapes.scan(pa.array([too_deep] * copies))


def test_nesting_that_would_crash_geos_is_refused():
    with pytest.raises(TooDeepError):
        Shapes.scan(pa.array([SQUARE.wkb, nested(200_000)]))


@either_walk
def test_collections_side_by_side_are_not_nested(copies):
    wide = collection(*[nested(2), collection()] * MOST_NESTING)
    assert len(Shapes.scan(pa.array([wide] * copies)).size) == MOST_NESTING * copies


def test_feature_beyond_two_gibibytes_of_a_column_is_still_found():
    vertices = 2**27
    line_bytes = 9 + 16 * vertices
    data = np.zeros(line_bytes + len(SQUARE.wkb), np.uint8)  # untouched, so it takes no memory
    data[:9] = list(struct.pack("<BII", 1, 2, vertices))
    data[line_bytes:] = list(SQUARE.wkb)
    buffers = [None, pa.py_buffer(np.array([0, line_bytes, len(data)])), pa.py_buffer(data)]
    shapes = Shapes.scan(pa.Array.from_buffers(pa.large_binary(), 2, buffers))
    last = np.array([1])
    assert shapes.column()[1].as_py() == SQUARE.wkb
    assert shapes.geometries(last).tolist() == [SQUARE]
    assert shapes.take(last).column().equals(pa.array([SQUARE.wkb], pa.binary()))
