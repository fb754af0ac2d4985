"""`join`: each left row, with the attributes of each right row that it meets."""

from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
import shapely

from checks.geometry.wkb import Shapes
from spatial_assets.gate.validation import Opener
from spatial_assets.kinds.base import Materials
from spatial_assets.kinds.pairing import MatchingLayer, Pair, Pairing, Pairs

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

    kind = "join"
    shaping_keys: ClassVar[set[str]] = {"join"}

    @property
    def parents(self) -> tuple[str, ...]:
        return self.join.left, self.join.right

    def features(self, materials: Materials) -> Opener:
        return SpatialJoin(self.join, *materials.files).open


class SpatialJoin(Pairing):
    def __init__(self, join: Join, left: Path, right: Path) -> None:
        super().__init__(join, left, right, keep_unmatched=join.how == "left")
        self._predicate = join.predicate
        self._geometries = self.right.geometries()
        self._tree = shapely.STRtree(self._geometries)
        shapely.prepare(self._geometries)

    def pairs(self, left: Shapes, first_row: int) -> Pairs:
        geometries = left.geometries()
        if left.size.sum() / len(left) > self.right.size.sum() / max(len(self.right), 1):
            rows, partners = self._tree.query(geometries, self._predicate)
        else:
            rows, partners = self._tree.query(geometries)
            # One right geometry at a time keeps its index in the cache, and is far quicker.
            together = np.argsort(partners, kind="stable")
            rows, partners = rows[together], partners[together]
            holds = getattr(shapely, _CONVERSE.get(self._predicate, self._predicate))
            kept = holds(self._geometries[partners], geometries[rows])
            rows, partners = rows[kept], partners[kept]
        order = np.argsort(rows * len(self._geometries) + partners)
        return Pairs(rows[order], partners[order])
