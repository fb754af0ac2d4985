"""Two artifacts, and whether rows whose hashes differ really differ, by reading the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spatial_assets.checks.core.declaration import same_crs
from spatial_assets.geo.geometry.arrays import Floats, Indices, Mask
from spatial_assets.geo.geometry.extent import EARTH_RADIUS_M, distances_m
from spatial_assets.geo.proj.datum import DirectShift
from spatial_assets.geo.proj.interpretation import is_known
from spatial_assets.resources.diff import outlines, values
from spatial_assets.resources.diff.artifact import Artifact, Boxes, side_by_side
from spatial_assets.resources.diff.columns import PairedColumns
from spatial_assets.resources.diff.outlines import Outlines
from spatial_assets.resources.diff.pairing import blocks
from spatial_assets.resources.formats.core.features import GEOMETRY

# Rounding degrees to six decimals moves a vertex by up to 8 cm.
TOLERANCE_M = 0.1
VERBATIM_M = 0.001
# The accuracy assumed of a datum shift that states none. Most stated accuracies are within this.
UNSTATED_ACCURACY_M = 5.0


@dataclass(frozen=True)
class Sides:
    """The old and the new artifact of a comparison, and how their columns pair up.

    Its methods take pairs of rows, as an array of old row numbers and an array of new ones.
    """

    old: Artifact
    new: Artifact
    columns: PairedColumns
    is_verbatim: bool = False
    """Whether nearly all geometry is the same to the bit, so that nothing has been rounded."""

    @cached_property
    def tolerance_m(self) -> float:
        """How many metres a vertex may move while its geometry still counts as the same.

        It allows for rounding and, if the sides differ in their CRS or grids, for the accuracy of
        the datum shift between them.
        """
        if self.is_verbatim:
            return VERBATIM_M
        return TOLERANCE_M + (self._direct.accuracy_m if self._direct else self._shifts_m)

    @cached_property
    def _shifts_m(self) -> float:
        """How far apart the sides' own shifts to WGS 84 may have put one and the same vertex."""
        before, now = self.old.report, self.new.report
        a, b = before.crs or "custom", now.crs or "custom"
        has_same_crs = a == b or (is_known(a) and is_known(b) and same_crs(a, b))
        if has_same_crs and before.grids == now.grids:
            return 0
        stated = [each.transformation.accuracy_m for each in (before, now) if each.transformation]
        return sum(UNSTATED_ACCURACY_M if m is None else m for m in stated)

    @cached_property
    def _direct(self) -> DirectShift | None:
        """The shift from the old CRS to the new, if it is more accurate than going by WGS 84."""
        before, now = self.old.report, self.new.report
        if not (self._shifts_m and before.extent) or before.grids or now.grids:
            return None
        if not (before.crs and now.crs and is_known(before.crs) and is_known(now.crs)):
            return None
        shift = DirectShift.between(before.crs, now.crs, before.extent)
        return shift if shift and shift.accuracy_m < self._shifts_m else None

    def may_be_same(self, gaps_m: Floats, spans_m: Floats) -> Mask:
        """Return which pairs may have the same geometry, by the gap between their bounds' centres.

        A greater span allows a greater gap, since a long edge bows in another CRS and shifts the
        centre.
        """
        reach_m = self.tolerance_m if self.is_verbatim else TOLERANCE_M + self._shifts_m
        bow_m = np.nan_to_num(spans_m) ** 2 / EARTH_RADIUS_M
        return np.asarray(gaps_m <= 2 * reach_m + bow_m)

    def have_same_geometry(self, olds: Indices, news: Indices) -> Mask:
        """Return which pairs of rows have the same geometry, within `tolerance_m`."""
        same = np.zeros(len(olds), bool)
        for piece, before, after in self._outlines(olds, news):
            same[piece] = outlines.are_same(self._shifted(before), after, self.tolerance_m)
            # The publisher may have converted by way of WGS 84, as we do.
            if self._direct and not same[piece].all():
                same[piece] |= outlines.are_same(before, after, self.tolerance_m)
        return same

    def distances_m(self, olds: Indices, news: Indices) -> Floats:
        """Return the most metres by which a vertex of each pair lies from the other's outline."""
        found = np.zeros(len(olds))
        for piece, before, after in self._outlines(olds, news):
            found[piece] = outlines.distances_m(self._shifted(before), after)
        return found

    def are_edited(self, olds: Indices, news: Indices) -> Mask:
        """Return which pairs differ in their attributes by more than rounding.

        Pass only pairs whose hashes differ. If no column can have been rounded, all count as
        edited.
        """
        pairs, edited = self.columns.compared, np.zeros(len(olds), bool)
        if not any(values.may_be_rounded(pair.old.type, pair.new.type) for pair in pairs):
            return ~edited
        old_names, new_names = [p.old.name for p in pairs], [p.new.name for p in pairs]
        for piece, before, after in side_by_side(
            self.old, olds, old_names, self.new, news, new_names
        ):
            for old, new in zip(before.columns, after.columns, strict=True):
                edited[piece] |= values.differ(old, new)
        return edited

    def _shifted(self, old: Outlines) -> Outlines:
        """Return old outlines as they would be published had they come in the new CRS."""
        if self._direct is None or not old.points.size:
            return old
        return Outlines(old.shapes.moved(self._direct.apply(old.points)), old.crs)

    def _outlines(self, olds: Indices, news: Indices) -> Iterator[tuple[slice, Outlines, Outlines]]:
        old, new = self.old, self.new
        for piece, before, after in side_by_side(old, olds, [GEOMETRY], new, news, [GEOMETRY]):
            yield (
                piece,
                Outlines.of(before[0], old.report.crs),
                Outlines.of(after[0], new.report.crs),
            )


def gaps_m(old: Boxes, olds: Indices, new: Boxes, news: Indices) -> Floats:
    """Return the metres between the centres of pairs of boxes. Two rows with no geometry give 0."""
    found = np.zeros(len(olds))
    for block in blocks(len(olds)):
        found[block] = distances_m(old[:2, olds[block]], new[:2, news[block]])
    return found
