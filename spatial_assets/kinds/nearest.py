"""`nearest`: each left row, with the nearest right row and the distance to it on the ellipsoid.

Edges are cut into short chords in Earth-centred space, where a tree sees no antimeridian and no
poles. The closest points of the few chords that could win are then measured along the geodesic.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import shapely
from pydantic import Field, field_validator

from checks.geometry.arrays import Floats, Indices
from checks.geometry.extent import EARTH_RADIUS_M
from checks.geometry.wkb import Shapes
from spatial_assets.gate.validation import Opener
from spatial_assets.kinds.base import Materials
from spatial_assets.kinds.geodesy import GEOD, Edges, from_space, to_space
from spatial_assets.kinds.pairing import MatchingLayer, Pair, Pairing, Pairs

# A chord of 1 km runs 2 cm below the ground. Shorter ones also keep the search narrow.
CHORD_M = (50.0, 1000.0)
MOST_CHORDS = 5_000_000
MOST_PAIRS = 250_000
# Edges up to this many times the usual length are left whole.
CHORD_EDGES = 4
# Each round of the search asks for this many times as many neighbours as the last.
WIDENING = 4
# Covers a chord's depth below the ground, and rounding.
SLACK_M = 0.1


class Nearest(Pair):
    within_m: float | None = Field(default=None, gt=0)

    @field_validator("within_m")
    @classmethod
    def _infinity_is_no_limit(cls, metres: float | None) -> float | None:
        return None if metres == np.inf else metres  # which JSON could not hold


class NearestLayer(MatchingLayer):
    nearest: Nearest

    kind = "nearest"
    shaping_keys: ClassVar[set[str]] = {"nearest"}

    @property
    def parents(self) -> tuple[str, ...]:
        return self.nearest.left, self.nearest.right

    def features(self, materials: Materials) -> Opener:
        return NearestJoin(self.nearest, *materials.files).open


@dataclass(frozen=True)
class Chords:
    start: Floats
    end: Floats
    owner: Indices

    @classmethod
    def of(cls, shapes: Shapes) -> Self:
        edges = Edges.of(shapes)
        lengths = np.linalg.norm(to_space(edges.end) - to_space(edges.start), axis=1)
        usual = np.clip(CHORD_EDGES * np.median(lengths), *CHORD_M) if len(lengths) else CHORD_M[1]
        edges = edges.no_longer_than(max(usual, lengths.sum() / MOST_CHORDS))
        return cls(to_space(edges.start), to_space(edges.end), shapes.owner[edges.run])

    @property
    def middles(self) -> Floats:
        return (self.start + self.end) / 2

    @property
    def half_lengths(self) -> Floats:
        return np.asarray(np.linalg.norm(self.end - self.start, axis=1) / 2)


def _foot(points: Floats, start: Floats, end: Floats) -> Floats:
    """The point of each chord that is nearest to each point."""
    along = end - start
    share = ((points - start) * along).sum(axis=1) / np.maximum((along**2).sum(axis=1), 1e-18)
    return np.asarray(start + np.clip(share, 0, 1)[:, None] * along)


def _distances_m(left: Chords, i: Indices, right: Chords, j: Indices) -> Floats:
    """Between chords that do not cross, whose closest points include one of their four ends."""
    a, b, c, d = left.start[i], left.end[i], right.start[j], right.end[j]
    options = [(a, _foot(a, c, d))]
    if (a != b).any():
        options += [(b, _foot(b, c, d)), (_foot(c, a, b), c), (_foot(d, a, b), d)]
    ends = np.array(options)
    best = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=2).argmin(axis=0)
    here, there = (from_space(ends[best, side, np.arange(len(i))]) for side in (0, 1))
    return np.asarray(GEOD.inv(*here, *there)[2], float).reshape(-1)


class NearestJoin(Pairing):
    extra_columns = ("distance_m",)

    def __init__(self, nearest: Nearest, left: Path, right: Path) -> None:
        from scipy.spatial import KDTree  # slow to import, and every command loads this module

        super().__init__(nearest, left, right, keep_unmatched=True)
        self._within_m = nearest.within_m or np.inf
        self._is_self_join = nearest.left == nearest.right
        self._chords = Chords.of(self.right)
        self._reach_m = float(self._chords.half_lengths.max(initial=0))
        self._tree = KDTree(self._chords.middles)
        self._geometries = self.right.geometries()
        self._overlaps = shapely.STRtree(self._geometries)
        shapely.prepare(self._geometries)

    def pairs(self, left: Shapes, first_row: int) -> Pairs:
        own = np.arange(len(left)) + first_row if self._is_self_join else np.full(len(left), -1)
        best_m, partner = np.full(len(left), np.inf), np.full(len(left), -1)
        for rows, partners, distances in self._contenders(left, own, best_m):
            # Of equals, the first right row wins, so that the result never depends on batching.
            rows, partners = (
                np.concatenate([rows, held := np.unique(rows)]),
                np.concatenate([partners, partner[held]]),
            )
            distances = np.concatenate([distances.round(6), best_m[held]])
            order = np.lexsort([partners, distances, rows])
            winners = order[np.flatnonzero(np.diff(rows[order], prepend=-1))]
            best_m[held], partner[held] = distances[winners], partners[winners]
        found = np.flatnonzero((partner >= 0) & (best_m <= self._within_m))
        return Pairs(found, partner[found], [best_m[found]])

    def _contenders(
        self, left: Shapes, own: Indices, best_m: Floats
    ) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Left rows, right rows and distances. `best_m` falls as they are taken."""
        geometries = left.geometries()
        rows, partners = self._overlaps.query(geometries)
        meet = (partners != own[rows]) & shapely.intersects(
            self._geometries[partners], geometries[rows]
        )
        yield rows[meet], partners[meet], np.zeros(meet.sum())

        chords, total = Chords.of(left), len(self._chords.owner)
        middles, slack = chords.middles, chords.half_lengths + self._reach_m
        pending, done, count = np.flatnonzero(best_m[chords.owner] > 0), 0, 1
        bound = np.full(len(left), self._within_m)  # as a chord; it only ever falls
        while len(pending) and done < total:
            ranks = list(range(done + 1, min(count, total) + 1))
            going = []
            for block in np.array_split(pending, len(pending) * len(ranks) // MOST_PAIRS + 1):
                apart, near = self._tree.query(middles[block], ranks)
                owner = chords.owner[block]
                other = self._chords.owner[near] != own[owner, None]
                np.minimum.at(
                    bound, owner, np.where(other, apart, np.inf).min(axis=1, initial=np.inf)
                )
                # The shorter chord is not quite always the shorter geodesic, on an ellipsoid.
                limit = (
                    bound[owner] * (1 + np.minimum(bound[owner] / EARTH_RADIUS_M, 2) ** 2 / 200)
                    + slack[block]
                    + SLACK_M
                )
                i, k = np.nonzero(other & (apart <= limit[:, None]))
                yield (
                    owner[i],
                    self._chords.owner[near[i, k]],
                    _distances_m(chords, block[i], self._chords, near[i, k]),
                )
                going.append(block[apart[:, -1] <= limit])
            pending, done, count = np.concatenate(going), count, count * WIDENING
