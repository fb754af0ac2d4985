"""`join`: each left row, with the attributes of each right row that it meets."""

from typing import ClassVar, Literal

import numpy as np
import shapely
from pydantic import Field

from checks.geometry.arrays import Geometries, Indices
from checks.geometry.wkb import HOLE, Shapes
from spatial_assets.gate.validation import Opener
from spatial_assets.kinds.base import Materials
from spatial_assets.kinds.pairing import MOST_ROWS, MatchingLayer, Pair, Pairing, Pairs

# Pairs of boxes held at once, at about 100 bytes each. The left rows taken at once are fitted to
# that, and grow by no more than this factor.
MOST_CANDIDATES = 1_000_000
GROWTH = 2
# The same question asked of the right side, whose geometries are prepared once for all batches.
_CONVERSE = {
    "within": "contains",
    "contains": "within",
    "covers": "covered_by",
    "covered_by": "covers",
}


class Join(Pair):
    predicate: Literal[
        "intersects", "within", "contains", "covers", "covered_by", "touches", "crosses", "overlaps"
    ] = "intersects"
    how: Literal["inner", "left"] = "inner"


class JoinLayer(MatchingLayer):
    join: Join
    max_growth: float = Field(default=100, ge=1, allow_inf_nan=False)

    kind = "join"
    shaping_keys: ClassVar[set[str]] = {"join"}

    @property
    def parents(self) -> tuple[str, ...]:
        return self.join.left, self.join.right

    @property
    def summary(self) -> str:
        join = self.join
        return f"{join.left} joined to {join.right}, by {join.predicate}."

    def features(self, materials: Materials) -> Opener:
        return SpatialJoin(self, materials).open


class SpatialJoin(Pairing):
    def __init__(self, layer: JoinLayer, materials: Materials) -> None:
        super().__init__(layer.join, materials, keep_unmatched=layer.join.how == "left")
        self._predicate, self.max_growth = layer.join.predicate, layer.max_growth
        shapes = self.exact_right()
        self._geometries, self._vertices = shapes.geometries(), shapes.size.sum()
        shapely.prepare(self._geometries)
        boxes, self._owners = _parts(shapes, self._geometries)
        self._tree = shapely.STRtree(boxes)
        self.rows_at_once = MOST_CANDIDATES // max(len(boxes), 1) + 1

    def pairs(self, left: Shapes, first_row: int) -> Pairs:
        left = self.exact_left(left, first_row)
        geometries = left.geometries()
        rows, partners = self._candidates(left, geometries)
        # It is the side with the larger shapes that repays being prepared.
        if left.size.sum() / len(left) > self._vertices / max(len(self.right), 1):
            shapely.prepare(geometries)
            rows, partners = _sorted(rows, partners, len(self.right))
            kept = getattr(shapely, self._predicate)(geometries[rows], self._geometries[partners])
        else:
            # One right geometry at a time keeps its index in the cache, and is far quicker.
            partners, rows = _sorted(partners, rows, len(left))
            holds = getattr(shapely, _CONVERSE.get(self._predicate, self._predicate))
            kept = holds(self._geometries[partners], geometries[rows])
        return Pairs(*_sorted(rows[kept], partners[kept], len(self.right)))

    def _candidates(self, left: Shapes, geometries: Geometries) -> tuple[Indices, Indices]:
        """Pairs of rows with parts whose boxes meet, which every predicate needs."""
        boxes, owners = _parts(left, geometries)
        ours, theirs = self._tree.query(boxes)
        affordable = len(left) * MOST_CANDIDATES // (len(ours) + 1)
        self.rows_at_once = max(min(affordable, GROWTH * self.rows_at_once, MOST_ROWS), 1)
        return owners[ours], self._owners[theirs]


def _parts(shapes: Shapes, geometries: Geometries) -> tuple[Geometries, Indices]:
    """Something with the box of each part, and its row. A scattered shape's own box holds all."""
    parts = np.flatnonzero(shapes.role != HOLE)
    owners = shapes.owner[parts]
    boxes = geometries[owners]
    if (several := np.bincount(owners, minlength=len(shapes))[owners] > 1).any():
        boxes[several] = shapely.box(*shapes.run_bounds(shapes.points())[:, parts[several]])
    return boxes, owners


def _sorted(first: Indices, second: Indices, limit: int) -> tuple[Indices, Indices]:
    """The distinct pairs, in order. Every `second` is below `limit`."""
    keys = np.sort(first * limit + second)
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], max(limit, 1))
