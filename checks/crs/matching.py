"""Whether points land on a baseline's more often than chance would have them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammainc

from spatial_assets.checks.crs.references import PointMatch
from spatial_assets.geo.footprint import Marks, from_marks
from spatial_assets.geo.geometry.arrays import Floats, Indices, Mask, Points, spread
from spatial_assets.geo.geometry.extent import DEGREE_M, distances_m, in_space, offsets_m, shifted
from spatial_assets.geo.geometry.mapped import blocks
from spatial_assets.geo.proj.datum import GREATEST_SHIFT_M

# The tolerances of a match. The tightest suits the same operation undone, and the loosest suits one
# datum shift standing in for another.
TOLERANCES_M = (0.1, 1.0, 4.0, 12.0)
# Smaller moves come from re-exporting honestly with another datum shift.
LEAST_SHIFT_M = 10.0
# However sparse the baseline, an edited feature may land anywhere this near to where it was.
EDIT_RADIUS_M = 200.0
# Many CRSs are tried, so hits must be far likelier than chance, and several times as many.
SIGNIFICANCE = 1e-6
CHANCE_FACTOR = 3
# Chance is measured this many tolerances aside, where no true hit can count again.
ASIDE_TOLERANCES = 2.5
# A looser tolerance must multiply the hits by more than this, since it also gains a few by chance.
LEAST_GAIN = 1.02

# One or two rows can agree on anything.
LEAST_ROWS = 3
# A datum shift varies across a layer, so one offset fits it more loosely than its CRS does.
PEAK_TOLERANCES_M = (1.0, 4.0, 12.0, 36.0)
# Offsets within this many tolerances of a peak are its background. Those beyond are its rivals.
BACKGROUND_TOLERANCES = 5
# Lenient, because a peak is only a lead that `Targets.match` must confirm.
PEAK_SIGNIFICANCE = 0.05

# Samples of fixed size, so that a search costs the same on any size and density of layer.
MOST_PAIRS = 400_000
MOST_SEEDS = 200
DENSITY_PROBES = 16
RADIUS_PROBES = 20_000
# However dense the baseline, a peak needs points to vote for it.
LEAST_VOTERS = 16

_COMPASS = np.array([[[1], [0]], [[-1], [0]], [[0], [1]], [[0], [-1]]], float)


@dataclass(frozen=True)
class Peak:
    """The offset on which most pairs of a new and a vanished point agree."""

    offset_m: Points
    votes: int
    """How many points agree on the offset."""
    runner_up: int
    """The votes of the best offset that is clearly another, and at least 1."""
    tolerance_m: float


class _Landing(NamedTuple):
    """How far each of some points lies from its nearest target."""

    gaps_m: Floats
    places: Floats
    """The points themselves, as `in_space` gives them."""

    def count(self, tolerance_m: float) -> int:
        """Return how many points hit a target. Points that could hit one target count once."""
        hits = self.places[self.gaps_m <= tolerance_m]
        pairs = KDTree(hits).query_pairs(2 * tolerance_m, output_type="ndarray")
        return len(hits) - len(np.unique(pairs[:, 1]))


class Targets:
    """Known places, such as a baseline's marks, that delivered points might be put back on."""

    def __init__(self, marks: Marks) -> None:
        self.points = from_marks(np.unique(marks))
        self._tree = KDTree(in_space(self.points), balanced_tree=False, compact_nodes=False)

    def gaps_m(self, points: Points, within_m: float = np.inf) -> Floats:
        """Return the distance from each point to its nearest target; infinite beyond `within_m`."""
        gaps = self._tree.query(in_space(points), distance_upper_bound=within_m)[0]
        return np.asarray(gaps)

    def match(
        self,
        moved: Points,
        unmoved: Points | None = None,
        controls: Sequence[Points] = (),
        within_m: float = np.inf,
    ) -> PointMatch | None:
        """Return how `moved` lands on the targets, or None if it does no better than chance.

        Args:
            moved: The longitudes and latitudes that some mapping gives to the points.
            unmoved: Where those points were before.
            controls: The same points put elsewhere, where they can land only by chance.
            within_m: The loosest tolerance to try.
        """
        landing = self._landing(moved)
        if not landing.count(TOLERANCES_M[-1]):
            return None

        if unmoved is not None:
            # On a grid, or with rounded coordinates, the opposite move lands just as well.
            with np.errstate(invalid="ignore"):
                controls = [unmoved, 2 * unmoved - moved, *controls]
        rival = cache(lambda number: self._landing(controls[number]))

        def chances(tolerance: float) -> Iterator[float]:
            """Yield estimates of the hits by chance, cheapest first: one can refute a match."""
            yield moved.shape[1] * (tolerance / EDIT_RADIUS_M) ** 2
            yield from (rival(number).count(tolerance) for number in range(len(controls)))
            steps = ASIDE_TOLERANCES * tolerance * _COMPASS
            yield float(np.mean([self._landing(shifted(moved, s)).count(tolerance) for s in steps]))

        best, most = None, 0
        for tolerance in (each for each in TOLERANCES_M if each <= within_m):
            count = landing.count(tolerance)
            if count > most * LEAST_GAIN and all(_beats(count, c) for c in chances(tolerance)):
                hits = landing.gaps_m <= tolerance
                best, most = (
                    PointMatch(hits, tolerance, float(np.median(landing.gaps_m[hits]))),
                    count,
                )
        return best

    def _landing(self, points: Points) -> _Landing:
        return _Landing(self.gaps_m(points, TOLERANCES_M[-1]), in_space(points))

    def peak(self, points: Points) -> Peak | None:
        """Return the tightest offset to the targets that more points share than by chance, if any.

        Only offsets of a datum shift's size are looked for.
        """
        offsets, voters = self._pairs(points)
        if not len(voters):
            return None

        for tolerance in PEAK_TOLERANCES_M:
            tree = KDTree(offsets.T)
            seeds = offsets[:, _crowded(offsets, tolerance)].T
            votes = np.array([len(set(voters[n])) for n in tree.query_ball_point(seeds, tolerance)])
            seed, most = seeds[votes.argmax()], int(votes.max())

            radius = BACKGROUND_TOLERANCES * tolerance
            around = tree.query_ball_point(seed, radius, return_length=True) - most
            background = around / (BACKGROUND_TOLERANCES**2 - 1)  # in an area the size of the peak
            chance = max(background, points.shape[1] * (tolerance / GREATEST_SHIFT_M) ** 2)

            if most >= LEAST_ROWS and gammainc(most - 1, chance) * len(voters) < PEAK_SIGNIFICANCE:
                others = votes[np.hypot(*(seeds - seed).T) > radius]
                centre = np.median(offsets[:, tree.query_ball_point(seed, tolerance)], axis=1)
                return Peak(centre[:, None], most, int(others.max(initial=1)), tolerance)
        return None

    def _pairs(self, points: Points) -> tuple[Points, Indices]:
        """Return the offsets from points to the targets near them, and the point of each offset."""
        space = in_space(points)
        crowd = self._tree.query_ball_point(
            spread(space.T, DENSITY_PROBES).T, GREATEST_SHIFT_M, return_length=True
        )
        space = spread(space.T, max(LEAST_VOTERS, int(MOST_PAIRS / (crowd.mean() + 1)))).T
        points = spread(points, len(space))
        pairs = KDTree(space).sparse_distance_matrix(
            self._tree, GREATEST_SHIFT_M, output_type="ndarray"
        )
        pairs = pairs[pairs["v"] >= LEAST_SHIFT_M]
        return offsets_m(points[:, pairs["i"]], self.points[:, pairs["j"]]), pairs["i"]


def _beats(count: int, chance: float) -> bool:
    return bool(count > CHANCE_FACTOR * chance and gammainc(count, chance) < SIGNIFICANCE)


def _crowded(offsets: Points, tolerance: float) -> Indices:
    """Return the position of one offset from each of the fullest cells of a grid."""
    east, north = np.floor(offsets / tolerance).astype(np.int64)
    _, members, counts = np.unique(east * (1 << 20) + north, return_index=True, return_counts=True)
    return np.asarray(members[np.argsort(-counts, kind="stable")[:MOST_SEEDS]])


def nearest_marks(marks: Marks, place: Points, most: int) -> Mask:
    """Return a mask of about `most` marks, those that lie nearest to a place.

    With it, a search costs the same on any size of layer.
    """
    if len(marks) <= most:
        return np.ones(len(marks), bool)
    sample = from_marks(spread(marks, RADIUS_PROBES))
    radius = np.quantile(distances_m(sample, place), most / len(marks))
    near = np.zeros(len(marks), bool)
    for block, is_near in zip(blocks(marks), blocks(near), strict=True):
        points = from_marks(block)
        band = np.flatnonzero(np.abs(points[1] - place[1]) * DEGREE_M <= radius)
        is_near[band] = distances_m(points[:, band], place) <= radius
    return near
