"""Pair rows that have no key: unchanged ones first, then edited ones, then moved ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spatial_assets.geo.geometry.arrays import Floats, Indices, Keys, Mask
from spatial_assets.geo.hashing import combined
from spatial_assets.resources.diff import pairing
from spatial_assets.resources.diff.artifact import Artifact, Boxes
from spatial_assets.resources.diff.digests import Digests
from spatial_assets.resources.diff.sides import Sides, gaps_m

# Among rows with the same attributes, a move is under this share of the way to the next of them.
# Any further, and it may as well be one row gone and another come.
SHARE_OF_SPACING = 0.5


@dataclass
class _Unpaired:
    """The rows of one side that have no partner yet."""

    artifact: Artifact
    digests: Digests
    rows: Indices
    boxes: Boxes

    @property
    def attributes(self) -> Keys:
        return self.digests.substance[self.rows]

    @property
    def geometry(self) -> Keys:
        return self.digests.geometry[self.rows]

    @property
    def is_placed(self) -> Mask:
        return np.asarray(np.isfinite(self.boxes[0]))

    def labels(self, *, by_attributes: bool) -> Keys:
        """Return a label for each row, which a row must share with its partner.

        Copies of a row get a label each, or they would all want the same few neighbours.
        """
        count = len(self.rows)
        attributes = self.attributes * np.uint64(by_attributes)
        copies = pairing.copy_numbers(combined([attributes, self.geometry], count))
        return combined([attributes, copies], count)

    def remove(self, which: Indices) -> None:
        self.rows, self.boxes = np.delete(self.rows, which), np.delete(self.boxes, which, axis=1)

    def spacing_m(self, which: Indices) -> Floats:
        """Return the metres from each row to the next with the same attributes, paired or not."""
        found, attributes = np.full(len(which), np.inf), self.digests.substance
        rows = self.rows[which]
        if (is_common := ~pairing.are_single(attributes)[rows]).any():
            alike = np.flatnonzero(pairing.among(attributes, attributes[rows[is_common]]))
            boxes = self.artifact.boxes(alike)
            at = np.searchsorted(alike, rows[is_common])
            found[is_common] = pairing.spacing_m(attributes[alike], boxes, at)
        return found


class ByContent:
    """Pairs the rows of two sides by their content. The result is in `partners` and `moved`."""

    def __init__(self, sides: Sides, old: Digests, new: Digests) -> None:
        self._sides = sides
        self.partners = pairing.equals(
            *(combined([each.attributes, each.geometry], len(each.geometry)) for each in (old, new))
        )
        """For each new row, the number of the old row that it is paired with, or -1 for none."""
        self.moved = np.zeros(len(sides.new), bool)

        olds = pairing.left_over(len(sides.old), self.partners)
        news = np.flatnonzero(self.partners < 0)
        if not (len(olds) and len(news)):
            return
        self._old = _Unpaired(sides.old, old, olds, sides.old.boxes(olds))
        self._new = _Unpaired(sides.new, new, news, sides.new.boxes(news))
        del olds, news

        self._pair_nearest(self._are_same, by_attributes=True)
        self._pair_nearest(self._are_in_one_place, by_attributes=False)
        self.moved = self.partners < 0
        self._pair_nearest(self._may_have_moved, by_attributes=True)
        self.moved &= self.partners >= 0

    def _pair_nearest(
        self, qualify: Callable[[Indices, Indices, Floats], Mask], *, by_attributes: bool
    ) -> None:
        """Pair the nearest rows that `qualify`, round after round, until no more do."""
        old, new = self._old, self._new
        while len(old.rows) and len(new.rows):
            olds, news = pairing.near_pairs(
                old.labels(by_attributes=by_attributes),
                old.boxes,
                new.labels(by_attributes=by_attributes),
                new.boxes,
            )
            gaps = gaps_m(old.boxes, olds, new.boxes, news)
            if not (kept := qualify(olds, news, gaps)).any():
                return
            olds, news = pairing.nearest_first(olds[kept], news[kept], gaps[kept])
            self.partners[new.rows[news]] = old.rows[olds]
            old.remove(olds)
            new.remove(news)

    def _are_same(self, olds: Indices, news: Indices, gaps: Floats) -> Mask:
        """Return which pairs have the same geometry. Shapes are read only if hashes differ."""
        old, new = self._old, self._new
        same = self._sides.may_be_same(gaps, old.boxes[2, olds])
        doubtful = same & (old.geometry[olds] != new.geometry[news])
        rows = old.rows[olds[doubtful]], new.rows[news[doubtful]]
        same[doubtful] = self._sides.have_same_geometry(*rows)
        return same

    def _are_in_one_place(self, olds: Indices, news: Indices, gaps: Floats) -> Mask:
        """Return which pairs have the same geometry. Two rows that have none do not count."""
        return self._are_same(olds, news, np.where(self._old.is_placed[olds], gaps, np.inf))

    def _may_have_moved(self, olds: Indices, news: Indices, gaps: Floats) -> Mask:
        """Return which pairs lie near enough to be one row that moved: see `SHARE_OF_SPACING`."""
        spacing_m = np.minimum(self._old.spacing_m(olds), self._new.spacing_m(news))
        return np.asarray((self._old.attributes[olds] != 0) & (gaps < SHARE_OF_SPACING * spacing_m))
