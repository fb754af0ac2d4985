"""Which rows were added, removed, moved and edited between two artifacts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spatial_assets.geo.geometry.arrays import Floats, Indices, Keys, Mask, spread
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.by_content import ByContent
from spatial_assets.resources.diff.columns import PairedColumns
from spatial_assets.resources.diff.digests import digests_of, keys_of
from spatial_assets.resources.diff.pairing import Pairs, among, blocks, equals, left_over
from spatial_assets.resources.diff.sides import Sides, gaps_m
from spatial_assets.wording import listed

# If this share of the sampled shapes is the same to the bit, nothing was rounded: rounding would
# have changed more of them.
VERBATIM_SHARE, VERBATIM_PROBES = 0.9, 2000


@dataclass(frozen=True)
class Diff:
    """How the rows of an old and a new artifact pair up, and which of them changed.

    `partners`, `moved` and `edited` have an entry for each row of the new side.
    """

    sides: Sides
    partners: Indices
    """The number of the old row that each new row is paired with, or -1 if it was added."""
    moved: Mask
    """Whether the row's geometry changed."""
    edited: Mask
    """Whether the row's attributes changed, even if it moved too."""
    shifts_m: Floats | None
    """For each moved row, how far the centre of its bounds went. None unless paired by key."""
    why_not_by_key: str | None
    """A sentence on why the key could not be used, if one was given and could not."""

    @property
    def is_by_key(self) -> bool:
        """Whether the rows were paired by their key, and not by their content."""
        return self.shifts_m is not None

    @property
    def removed(self) -> Indices:
        """The numbers of the old rows that have no partner."""
        return left_over(len(self.sides.old), self.partners)

    @property
    def changed_rows(self) -> tuple[Mask, Mask]:
        """Which old rows, and which new rows, are not the same on the other side."""
        are_same = (self.partners >= 0) & ~self.moved & ~self.edited
        were_changed = np.ones(len(self.sides.old), bool)
        were_changed[self.partners[are_same]] = False
        return were_changed, ~are_same

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows by kind of change. A row that moved and was edited counts as moved."""
        paired, moved = int((self.partners >= 0).sum()), int(self.moved.sum())
        edited = int((self.edited & ~self.moved).sum())
        return {
            "added": len(self.sides.new) - paired,
            "removed": len(self.sides.old) - paired,
            "moved": moved,
            "edited": edited,
            "unchanged": paired - moved - edited,
        }


def compare(
    old: Artifact, new: Artifact, key: Sequence[str] = (), *, exactly: bool = False
) -> Diff:
    """Pair the rows of two artifacts, and return what changed between them.

    Rows are paired by `key` if both sides have it, and it is never empty or repeated. Otherwise
    they are paired by their content. With `exactly`, row ids are compared too, and no allowance is
    made for rounded coordinates.
    """
    sides = Sides(old, new, PairedColumns.of(old, new, key, with_row_ids=exactly))
    partners, fault = _by_key(sides)
    before, after = digests_of(sides)
    sides = replace(sides, is_verbatim=exactly or _is_verbatim(before.geometry, after.geometry))

    shifts_m = why_not = None
    if partners is None:
        found = ByContent(sides, before, after)
        partners, moved = found.partners, found.moved
        if key:
            why_not = f"The key ({listed(key)}) {fault}, so rows were matched by their content."
    else:
        moved, shifts_m = _moves(sides, _differing(before.geometry, after.geometry, partners))

    edited = np.zeros(len(new), bool)
    olds, news = _differing(before.attributes, after.attributes, partners)
    edited[news] = sides.are_edited(olds, news)
    return Diff(sides, partners, moved, edited, shifts_m, why_not)


def _is_verbatim(old: Keys, new: Keys) -> bool:
    """Whether nearly all of a sample of the new geometries are on the old side, byte for byte."""
    sample = spread(new, VERBATIM_PROBES)
    sample = sample[sample != 0]
    return bool(len(sample) and among(sample, old[among(old, sample)]).mean() >= VERBATIM_SHARE)


def _by_key(sides: Sides) -> tuple[Indices | None, str]:
    """Return each new row's partner by key, or else None and what is wrong with the key."""
    if not sides.columns.key:
        return None, "is not on both sides"
    old, new = keys_of(sides)
    if old is None or new is None:
        return None, f"repeats or is empty in the {'old' if old is None else 'new'} rows"
    return equals(old, new), ""


def _differing(old: Keys, new: Keys, partners: Indices) -> Pairs:
    """Return the pairs of rows whose hashes differ."""
    differs = partners >= 0
    for block in blocks(len(new) if len(old) else 0):
        differs[block] &= old[partners[block]] != new[block]
    return partners[differs], np.flatnonzero(differs)


def _moves(sides: Sides, pairs: Pairs) -> tuple[Mask, Floats]:
    """Return which new rows moved, of these pairs, and how many metres each one's centre went.

    Most moves show in the bounds, and then no geometry is read.
    """
    olds, news = pairs
    before, after = sides.old.boxes(olds), sides.new.boxes(news)
    every = np.arange(len(olds))
    shifts_m = gaps_m(before, every, after, every)
    same = sides.may_be_same(shifts_m, before[2])
    shifts_m[np.isnan(before[0] + after[0])] = np.nan
    del before, after, every
    same[same] = sides.have_same_geometry(olds[same], news[same])
    moved = np.zeros(len(sides.new), bool)
    moved[news] = ~same
    return moved, shifts_m[~same]
