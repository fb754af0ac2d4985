"""`nearest`: each left row, with the nearest right row and the distance to it on the ellipsoid.

Rows that intersect are at a distance of 0. For the other rows, edges are cut into chords, and a
tree finds the few pairs of chords that could be the nearest. The closest points of those chords are
then measured along the geodesic.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import shapely
from pydantic import Field, field_validator

from spatial_assets.gate.request import Opener
from spatial_assets.geo.geometry.arrays import Floats, Geometries, Indices, Mask
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.layers.base import LayerInputs
from spatial_assets.layers.joins.ball_tree import BallTree, contenders
from spatial_assets.layers.joins.chords import Chords
from spatial_assets.layers.joins.pairing import MatchingLayer, Pair, Pairing, Pairs

# Left parts are looked up in blocks, which give this many pairs if every box overlaps every other.
MOST_OVERLAPS = 2_000_000
# In smaller blocks, the calls would cost more than the work.
SMALLEST_BLOCK = 64


class Nearest(Pair):
    """The `nearest` setting: the two layers, and how far to look."""

    within_m: float | None = Field(default=None, gt=0)
    """The greatest distance at which a right row counts as a match. None means no limit."""

    @field_validator("within_m")
    @classmethod
    def _infinity_is_no_limit(cls, metres: float | None) -> float | None:
        return None if metres == np.inf else metres  # JSON cannot hold infinity


class NearestLayer(MatchingLayer):
    """A layer that has each left row, with the attributes of the nearest right row."""

    nearest: Nearest

    kind = "nearest"
    shaping_keys: ClassVar[set[str]] = {"nearest"}

    @property
    def parents(self) -> tuple[str, ...]:
        """The left layer, and then the right layer."""
        return self.nearest.left, self.nearest.right

    @property
    def summary(self) -> str:
        """A sentence that names the two layers."""
        return f"Each row of {self.nearest.left}, with the nearest of {self.nearest.right}."

    def features(self, layer_inputs: LayerInputs) -> Opener:
        """Load the right layer into memory, and return a function that opens the paired rows."""
        return NearestJoin(self.nearest, layer_inputs).open


class NearestJoin(Pairing):
    """The pairing of each left row with the nearest right row.

    In a layer that is paired with itself, a row is not its own nearest.
    """

    extra_columns = ("distance_m",)

    def __init__(self, nearest: Nearest, layer_inputs: LayerInputs) -> None:
        super().__init__(nearest, layer_inputs, keep_unmatched=True)
        self._within_m = nearest.within_m or np.inf
        self._is_self_join = nearest.left == nearest.right
        can_win = _first_two_copies(self.right)
        chords = Chords.of(self.right)
        chords = chords[can_win[chords.owner]]
        self._balls = BallTree(chords, per_owner=False)
        self._parts, self._part_rows = _parts(self.exact_right(), np.flatnonzero(can_win))
        self._boxes = shapely.STRtree(self._parts)

    def pairs(self, left: Shapes, first_row: int) -> Pairs:
        """Return each left row's nearest right row within `within_m`, and the metres to it."""
        own = np.arange(len(left)) + first_row if self._is_self_join else np.full(len(left), -1)
        best_m, partner = np.full(len(left), np.inf), np.full(len(left), -1)
        for rows, partners, distances in self._contenders(left, first_row, own, best_m):
            # Of right rows that are equally near, the first wins, so that the result never depends
            # on batching.
            held = np.unique(rows)  # each row's best partner so far competes with the new pairs
            rows, partners = np.concatenate([rows, held]), np.concatenate([partners, partner[held]])
            distances = np.concatenate([distances.round(6), best_m[held]])
            order = np.lexsort([partners, distances, rows])
            winners = order[np.flatnonzero(np.diff(rows[order], prepend=-1))]
            best_m[held], partner[held] = distances[winners], partners[winners]
        found = np.flatnonzero((partner >= 0) & (best_m <= self._within_m))
        return Pairs(found, partner[found], [best_m[found]])

    def _contenders(
        self, left: Shapes, first_row: int, own: Indices, best_m: Floats
    ) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Yield the pairs that may be nearest, as left rows, right rows and distances in metres.

        `own` has the right row that each left row must pass over, or -1. The caller lowers `best_m`
        as it takes the pairs, so rows that intersect something are not searched any further.
        """
        for rows, partners in self._intersecting(self.exact_left(left, first_row), own):
            yield rows, partners, np.zeros(len(rows))
        chords = Chords.of(left)
        chords = chords[best_m[chords.owner] > 0]
        bound_m = np.full(len(left), self._within_m)
        for i, j in contenders(BallTree(chords, per_owner=True), self._balls, own, bound_m):
            ours, theirs = chords[i], self._balls.chords[j]
            yield ours.owner, theirs.owner, ours.distances_m(theirs)

    def _intersecting(self, left: Shapes, own: Indices) -> Iterator[tuple[Indices, Indices]]:
        """Yield the left rows and right rows that intersect, a block at a time."""
        parts, rows = _parts(left, np.arange(len(left)))
        block = max(MOST_OVERLAPS // max(len(self._parts), 1), SMALLEST_BLOCK)
        for start in range(0, len(parts), block):
            i, j = self._boxes.query(parts[start : start + block])
            other = self._part_rows[j] != own[rows[start + i]]
            i, j = start + i[other], j[other]
            shapely.prepare(self._parts[j])  # only here, since most parts never need the memory
            meet = shapely.intersects(self._parts[j], parts[i])
            if meet.any():
                yield rows[i[meet]], self._part_rows[j[meet]]


def _parts(shapes: Shapes, rows: Indices) -> tuple[Geometries, Indices]:
    """Return the single parts of these rows' geometries, and the row of each part.

    The box of a whole scattered multipolygon would overlap every other box.
    """
    geometries = shapes.geometries(rows)
    several = shapely.get_num_geometries(geometries) > 1
    parts, index = shapely.get_parts(geometries[several], return_index=True)
    return (
        np.concatenate([geometries[~several], parts]),
        np.concatenate([rows[~several], rows[several][index]]),
    )


def _first_two_copies(shapes: Shapes) -> Mask:
    """Return which rows are the first or the second to have their geometry.

    Of rows with the same geometry, only the first can be the nearest, or the second as the nearest
    to the first.
    """
    copies = shapes.column().dictionary_encode(null_encoding="encode").indices.to_numpy()
    order = np.argsort(copies, kind="stable")
    kept = np.ones(len(shapes), bool)
    kept[order[2:]] = copies[order[2:]] != copies[order[:-2]]
    return kept
