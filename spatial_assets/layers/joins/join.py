"""`join`: each left row, with the attributes of each right row that it meets."""

from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import shapely

from spatial_assets.gate.request import Opener
from spatial_assets.geo.geometry.arrays import Geometries, Indices
from spatial_assets.geo.geometry.wkb import HOLE, POINT, Shapes
from spatial_assets.layers.base import LayerInputs
from spatial_assets.layers.joins.box_grid import BoxGrid
from spatial_assets.layers.joins.pairing import MOST_ROWS, MatchingLayer, Pair, Pairing, Pairs
from spatial_assets.layers.settings.fields import Growth
from spatial_assets.resources import limits

# About this many pairs of overlapping boxes are held at once, at about 100 bytes each. The number
# of left rows in a batch is fitted to that, and grows by at most `GROWTH` times from one batch to
# the next.
MOST_CANDIDATES = 1_000_000
GROWTH = 2
# Each predicate with its sides swapped, so that it can be asked of the right side, whose
# geometries are prepared once for all batches.
_CONVERSE = {
    "within": "contains",
    "contains": "within",
    "covers": "covered_by",
    "covered_by": "covers",
}
# For a left point, these predicates need only its coordinates, and no geometry.
_OF_COORDINATES = {
    "intersects": shapely.intersects_xy,
    "covered_by": shapely.intersects_xy,
    "within": shapely.contains_xy,
}


class Join(Pair):
    """The `join` setting: two layers, how their rows must meet, and whether all left rows stay."""

    predicate: Literal[
        "intersects", "within", "contains", "covers", "covered_by", "touches", "crosses", "overlaps"
    ] = "intersects"
    how: Literal["inner", "left"] = "inner"


class JoinLayer(MatchingLayer):
    """A layer that is a spatial join: a row for each pair that meets, with the left geometry."""

    join: Join
    max_growth: Growth = limits.GROWTH

    kind = "join"
    shaping_keys: ClassVar[set[str]] = {"join"}

    @property
    def parents(self) -> tuple[str, ...]:
        """The left layer, and then the right layer."""
        return self.join.left, self.join.right

    @property
    def summary(self) -> str:
        """A sentence that names the two layers and the predicate."""
        join = self.join
        return f"{join.left} joined to {join.right}, by {join.predicate}."

    def features(self, layer_inputs: LayerInputs) -> Opener:
        """Load the right layer into memory, and return a function that opens the joined rows."""
        return SpatialJoin(self, layer_inputs).open


class SpatialJoin(Pairing):
    """The pairing of rows whose geometries satisfy a predicate, such as `intersects`."""

    def __init__(self, layer: JoinLayer, layer_inputs: LayerInputs) -> None:
        super().__init__(layer.join, layer_inputs, keep_unmatched=layer.join.how == "left")
        self._predicate, self.max_growth = layer.join.predicate, layer.max_growth
        self._shapes = self.exact_right()
        self._geometries = self._shapes.geometries()
        shapely.prepare(self._geometries)
        self._parts = np.flatnonzero(self._shapes.role != HOLE)
        self._owners = self._shapes.owner[self._parts]
        self.rows_at_once = MOST_CANDIDATES // max(len(self._parts), 1) + 1

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(_boxed(self._shapes, self._geometries, self._parts))

    @cached_property
    def _grid(self) -> BoxGrid | None:
        return BoxGrid.of(self._shapes.run_bounds(self._shapes.points())[:, self._parts])

    def pairs(self, left: Shapes, first_row: int) -> Pairs:
        """Return the pairs that satisfy the predicate. A batch of points may use a faster grid."""
        left = self.exact_left(left, first_row)
        are_points = (np.flatnonzero(np.bincount(left.types)) % 1000 <= POINT).all()
        if are_points and self._predicate in _OF_COORDINATES and self._grid:
            rows, partners = self._of_points(left, self._grid)
        else:
            rows, partners = self._of_geometries(left)
        return Pairs(*_sorted(rows, partners, len(self.right)))

    def _of_points(self, left: Shapes, grid: BoxGrid) -> tuple[Indices, Indices]:
        """Return the matching left and right rows, for a batch of points, by way of the grid."""
        points = left.points()
        ours, theirs = grid.holding(points)
        self.rows_at_once = min(MOST_CANDIDATES // grid.crowd, MOST_ROWS)
        partners, kept = self._owners.take(theirs), np.zeros(len(ours), bool)
        # Testing one right geometry at a time keeps its index in the processor's cache. The keys
        # are cut to 16 bits, since those sort fastest.
        order = np.argsort(partners.astype(np.uint16), kind="stable")
        x, y = points.take(ours.take(order), axis=1)
        kept[order] = _OF_COORDINATES[self._predicate](self._geometries[partners[order]], x, y)
        return left.owner.take(ours.compress(kept)), partners.compress(kept)

    def _of_geometries(self, left: Shapes) -> tuple[Indices, Indices]:
        """Return the matching left and right rows, for any geometries, by way of the tree."""
        geometries, parts = left.geometries(), np.flatnonzero(left.role != HOLE)
        ours, theirs = self._tree.query(_boxed(left, geometries, parts))
        affordable = len(left) * MOST_CANDIDATES // (len(ours) + 1)
        self.rows_at_once = max(min(affordable, GROWTH * self.rows_at_once, MOST_ROWS), 1)
        rows, partners = left.owner[parts[ours]], self._owners[theirs]
        # It is the side with the larger shapes that repays being prepared.
        if left.size.sum() / len(left) > self._shapes.size.sum() / max(len(self.right), 1):
            shapely.prepare(geometries)
            rows, partners = _sorted(rows, partners, len(self.right))
            kept = getattr(shapely, self._predicate)(geometries[rows], self._geometries[partners])
        else:
            partners, rows = _sorted(partners, rows, len(left))
            holds = getattr(shapely, _CONVERSE.get(self._predicate, self._predicate))
            kept = holds(self._geometries[partners], geometries[rows])
        return rows[kept], partners[kept]


def _boxed(shapes: Shapes, geometries: Geometries, parts: Indices) -> Geometries:
    """Return, for each of these runs of vertices, a geometry that has the run's box.

    Each part is indexed by itself, since the box of a scattered shape holds everything between its
    parts.
    """
    owners = shapes.owner[parts]
    boxes = geometries[owners]
    if (several := np.bincount(owners, minlength=len(shapes))[owners] > 1).any():
        boxes[several] = shapely.box(*shapes.run_bounds(shapes.points())[:, parts[several]])
    return boxes


def _sorted(first: Indices, second: Indices, limit: int) -> tuple[Indices, Indices]:
    """Return the distinct pairs, sorted by `first` and then `second`, which is below `limit`."""
    keys = np.sort(first * limit + second, kind="stable")  # most are in order already
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], max(limit, 1))
