"""The search for nearest rows, held against measuring every pair."""

import numpy as np
import pytest
import shapely

from spatial_assets.geo.geodesy import GEOD
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.layers.base import LayerInputs
from spatial_assets.layers.joins import ball_tree
from spatial_assets.layers.joins.chords import Chords
from spatial_assets.layers.joins.nearest import Nearest, NearestJoin
from tests.support.shapes import frame, plots, scatter

COLOGNE = (6.9, 50.9, 7, 51)
PLACES = {
    "among them": COLOGNE,
    "in the next town": (7.3, 50.7, 7.4, 50.8),
    "across an ocean": (-105.1, 39.6, -104.8, 39.9),
    "at the antipode": (-173.2, -51.1, -172.9, -50.8),
    "all over the world": (-179, -89, 179, 89),
}


def mixture(count, box, seed):
    """Points, lines, polygons and multipolygons, and a row without geometry."""
    areas = plots(5 * count, box, seed).geometry.to_numpy().reshape(5, count)
    return np.array(
        [
            *shapely.centroid(areas[0]),
            *shapely.linestrings([area.exterior.coords[:4] for area in areas[1]]),
            None,
            *areas[2],
            *shapely.multipolygons(areas[3:].T),
        ]
    )


def nearest(folder, left, right=None, **settings):
    """Each left row's partner, or -1, and its distance."""
    file, name = folder / "right.parquet", "a" if right is None else "b"
    frame(left if right is None else right).to_parquet(file)
    join = NearestJoin(
        Nearest(left="a", right=name, **settings),
        LayerInputs(files=[file, file], root=file.parent, scratch=file.parent),
    )
    pairs = join.pairs(Shapes.of(left), 0)
    partners, distances = np.full(len(left), -1), np.full(len(left), np.inf)
    partners[pairs.left], distances[pairs.left] = pairs.right, pairs.extra[0]
    return partners.tolist(), distances.tolist()


def brute_force(left, right=None, within_m=np.inf):
    others = left if right is None else right
    ours, theirs = Chords.of(Shapes.of(left)), Chords.of(Shapes.of(others))
    i, j = np.indices((len(ours), len(theirs))).reshape(2, -1)
    apart = np.full((len(left), len(others)), np.inf)
    np.minimum.at(apart, (ours.owner[i], theirs.owner[j]), ours[i].distances_m(theirs[j]).round(6))
    apart[shapely.intersects(left[:, None].copy(), others)] = 0
    if right is None:
        np.fill_diagonal(apart, np.inf)
    apart[apart > within_m] = np.inf
    least = apart.min(axis=1)
    return np.where(least < np.inf, apart.argmin(axis=1), -1).tolist(), least.tolist()


@pytest.mark.parametrize("place", PLACES)
def test_nearest_is_that_of_brute_force_however_far_away(tmp_path, place):
    left, right = mixture(5, PLACES[place], 1), mixture(15, COLOGNE, 2)
    assert nearest(tmp_path, left, right) == brute_force(left, right)


@pytest.mark.parametrize("box", [(7, 51, 7.01, 51.01), COLOGNE, (-179, -89, 179, 89)])
def test_nearest_within_one_layer_is_that_of_brute_force(tmp_path, box, monkeypatch):
    monkeypatch.setattr(ball_tree, "MOST_PAIRS", 50)  # as a large layer is searched in blocks
    layer = mixture(10, box, 3)
    assert nearest(tmp_path, layer) == brute_force(layer)
    assert nearest(tmp_path, layer, within_m=600) == brute_force(layer, within_m=600)


def test_far_point_is_nearest_by_the_geodesic_though_not_by_the_straight_line(tmp_path):
    east, north = GEOD.fwd(0, 0, 90, 9_000_000)[:2], GEOD.fwd(0, 0, 0, 9_000_010)[:2]
    found = nearest(tmp_path, shapely.points([(0, 0)]), shapely.points([north, east]))
    assert found == ([1], [9_000_000])


def test_first_of_equals_wins_among_duplicates_and_on_a_grid(tmp_path):
    steps = np.random.default_rng(4).integers(-3, 4, (200, 2))
    points = shapely.points(steps / 64)
    between = shapely.points((steps[:50] + np.array([0.5, 0])) / 64)
    assert nearest(tmp_path, points) == brute_force(points)
    assert nearest(tmp_path, between, points) == brute_force(between, points)


def test_only_row_of_a_layer_has_no_neighbour(tmp_path):
    assert nearest(tmp_path, plots(1, COLOGNE).geometry.to_numpy()) == ([-1], [np.inf])


@pytest.fixture
def comparisons(monkeypatch):
    """How many pairs of balls each call compares."""
    counts, limits = [], ball_tree._limits_m

    def counting(here, there, radii):
        counts.append(len(radii))
        return limits(here, there, radii)

    monkeypatch.setattr(ball_tree, "_limits_m", counting)
    return counts


def test_far_points_are_compared_with_few_right_rows(tmp_path, comparisons):
    left, right = scatter(50, PLACES["across an ocean"]), scatter(10_000, COLOGNE)
    nearest(tmp_path, left.geometry.to_numpy(), right.geometry.to_numpy())
    assert sum(comparisons) < len(left) * len(right) / 20


def test_comparisons_within_one_layer_grow_as_its_vertices_do(tmp_path, comparisons):
    centres, totals = shapely.points([(7, 51), (8, 51), (7, 52)]), []
    for vertices in (200, 2000):
        comparisons.clear()
        islands = shapely.buffer(centres, 0.1, quad_segs=vertices // 4)
        assert nearest(tmp_path, islands)[0] == [1, 0, 0]
        totals.append(sum(comparisons))
    assert totals[1] < 12 * totals[0]
