import numpy as np
import pytest
import shapely

from spatial_assets.layers.joins.box_grid import BoxGrid

RNG = np.random.default_rng(0)
CORNERS = RNG.random((2, 2000))


@pytest.mark.parametrize(
    "boxes",
    [
        np.vstack([CORNERS, CORNERS + RNG.random((2, 2000)) ** 8 / 5]),
        np.hstack([np.vstack([CORNERS, CORNERS + 0.01]) / 10, [[-170], [-80], [170], [80]]]),
        np.vstack([CORNERS[0], np.zeros(2000), CORNERS[0] + 0.01, np.zeros(2000)]),
        np.full((4, 1), 0.5),
    ],
    ids=["of all sizes", "a town in a world", "along one line", "one point"],
)
def test_each_point_finds_the_boxes_that_a_tree_finds(boxes):
    others = np.random.default_rng(1).uniform(-0.5, 1.5, (2, 3000))
    points = np.hstack([boxes[:2], boxes[2:], others, others / 10, others * 1e8])
    expected = shapely.STRtree(shapely.box(*boxes)).query(shapely.points(points.T))
    grid = BoxGrid.of(boxes)
    assert sorted(zip(*grid.holding(points), strict=True)) == sorted(zip(*expected, strict=True))


def test_boxes_in_a_pile_and_no_boxes_have_no_grid():
    assert BoxGrid.of(np.tile([[0.0], [0], [1], [1]], 1000)) is None
    assert BoxGrid.of(np.empty((4, 0))) is None
