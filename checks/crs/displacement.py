"""Positive evidence that rows have moved against the last good version.

Edits, growth and moving vehicles leave new places and vanished ones with nothing between them.
A wrong CRS leaves a single mapping that puts the new places back on the vanished ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from checks.crs.area import ASTRAY_M, FAR_M
from checks.crs.candidates import Candidate, Reference, Suspects, rank
from checks.crs.catalogue import WEB_MERCATOR
from checks.crs.common_mistakes import Placement, common_mistakes, sign_mistakes
from checks.crs.footprint import NOWHERE, Footprint, Marks, differences, from_marks
from checks.crs.interpretation import Interpretation
from checks.crs.matching import GREATEST_SHIFT_M, LEAST_SHIFT_M, Targets, nearest_marks
from checks.crs.survey import Flag, Survey
from checks.geometry.arrays import Indices, Mask, Points, as_bounds, spread
from checks.geometry.extent import Extent, distances_m, offsets_m, shifted

PROBES = 600
MOST_TARGETS = 150_000
# Fewer rows than this, moved together by no known CRS, are an edit: someone dragged a block.
LEAST_OFFSET_SHARE = 0.05
# An outlying row must be this far off before landing back in the extent counts as evidence.
OUTLYING_M = 50_000.0
_BLOCK = 1 << 18


@dataclass(frozen=True)
class Displacement:
    rows: Mask
    distance_m: float
    candidates: list[Candidate] = field(default_factory=list)
    common_offset: bool = False


def displacement(
    survey: Survey,
    interpretation: Interpretation,
    baseline: Footprint,
    new: Mask,
    vanished: Marks,
    familiar: Sequence[str],
    *,
    may_roam: bool,
) -> Displacement | None:
    """Among the `new` rows. A layer that is still within its `extent` `may_roam`."""
    own, extent = survey.footprint, baseline.extent
    if extent is None:
        return None
    compared = partial(Comparison, survey, interpretation, baseline, extent, familiar)
    first = compared(own.firsts, new, vanished)
    found = first.find(may_roam=may_roam)
    # The centres matter only if the vertices may have been reordered, which a point's cannot be.
    if (
        found
        or not len(first.vanished)
        or first.stayed_share > 0.5
        or np.array_equal(own.firsts, own.centres)
    ):
        return found
    moved, vanished = differences(baseline.centres, own.centres)
    new = new & moved & (own.centres != NOWHERE)
    if not new.any():
        return None
    return compared(own.centres, new, vanished, by_centres=True).find(may_roam=may_roam)


@dataclass(frozen=True)
class Comparison:
    """A delivery beside its baseline, by one kind of mark."""

    survey: Survey
    interpretation: Interpretation
    baseline: Footprint
    extent: Extent
    """The baseline's."""
    familiar: Sequence[str]
    marks: Marks
    new: Mask
    vanished: Marks
    by_centres: bool = False

    def delivered(self, rows: Indices) -> Points:
        """These rows' marks, as the numbers in the file."""
        if not self.by_centres:
            return np.asarray(self.survey.firsts[:, rows])
        points = self.interpretation.from_lonlat(from_marks(self.marks[rows]))
        return points[::-1] if self.interpretation.swap_axes else points

    @cached_property
    def _new_rows(self) -> Indices:
        return np.flatnonzero(self.new)

    @cached_property
    def _window(self) -> tuple[Targets, Indices]:
        """The vanished places and the new rows to compare: all, or one patch of a large layer."""
        rows, gone = self._new_rows, self.vanished
        if len(gone) > MOST_TARGETS:
            centre = from_marks(self.marks[rows[[len(rows) // 2]]])
            share = MOST_TARGETS / len(gone)
            gone = gone[nearest_marks(gone, centre, MOST_TARGETS)]
            rows = rows[
                nearest_marks(self.marks[rows], centre, int(len(rows) * share / 4) + PROBES)
            ]
        rows = spread(rows, 4 * PROBES)
        return Targets(gone), rows[np.unique(self.marks[rows], return_index=True)[1]]

    @cached_property
    def _probes(self) -> Indices:
        """New rows, less those that a re-export merely nudged."""
        targets, rows = self._window
        nudged = targets.match(from_marks(self.marks[rows]))
        if nudged and nudged.residual_m < LEAST_SHIFT_M:
            rows = rows[~nudged.hits]
        return spread(rows, PROBES)

    @cached_property
    def stayed_share(self) -> float:
        stayed = 1 - len(self._new_rows) / self.survey.located.sum()
        nudged = min(len(self._window[1]), PROBES) > len(self._probes)
        return float(
            stayed + (1 - stayed) * (1 - len(self._probes) / len(self._window[1])) * nudged
        )

    @cached_property
    def _outlying(self) -> Mask:
        outlying = np.zeros(len(self.new), bool)
        own, limit = self.survey.footprint.extent, max(self.extent.diagonal_m, OUTLYING_M)
        if own and not self.extent.holds_all(own.as_bounds()):
            for start in range(0, len(self._new_rows), _BLOCK):
                rows = self._new_rows[start : start + _BLOCK]
                outlying[rows] = self.extent.gaps_m(as_bounds(from_marks(self.marks[rows]))) > limit
        return outlying

    def find(self, *, may_roam: bool) -> Displacement | None:
        return (
            (self._mapped() if len(self.vanished) and len(self._probes) else None)
            or (None if may_roam else self._departed())
            or self._mistaken_outliers()
        )

    def _mapped(self) -> Displacement | None:
        """Another CRS, or one offset, puts new rows back on vanished places."""
        targets, points = self._window[0], self.delivered(self._probes)
        as_read = from_marks(self.marks[self._probes])
        mistaken = any(
            targets.match(mistake(points), as_read)
            for mistake in common_mistakes(self.interpretation)
        )
        peak = None if mistaken else targets.peak(as_read)
        whole = self.stayed_share < 0.1
        drift = offsets_m(_middle(as_read), _middle(targets.points))
        drifted = whole and np.hypot(*drift)[0] > min(self.extent.diagonal_m / 10, 20_000)
        too_few_to_vote = whole and len(self._new_rows) < 3
        if mistaken or peak or drifted or too_few_to_vote or self._outlying.any():
            rows = self._outlying if self._outlying.any() and not (mistaken or peak) else self.new
            if found := self._explained(
                points if rows is self.new else self.survey.probes(rows, PROBES), rows
            ):
                return found
        lead = np.zeros((2, 1))
        if whole and not peak and np.hypot(*drift)[0] > GREATEST_SHIFT_M / 2:
            lead, peak = drift, targets.peak(shifted(as_read, drift))
        if peak is None or not (peak.votes >= 3 * peak.runner_up or whole):
            return None
        offset = lead + peak.offset_m
        match = targets.match(shifted(as_read, offset), as_read)
        rival_peaks = peak.votes < 3 * peak.runner_up
        if match is None or match.hits.mean() < (0.8 if rival_peaks else 0):
            return None
        # A loose fit is a fleet on one heading, unless the offset is so long that it turns.
        if match.residual_m > 1 + 0.01 * np.hypot(*offset)[0]:
            return None
        rows = self._rows_put_back(
            lambda p: shifted(self.interpretation.to_lonlat(p), offset), match.tolerance_m
        )
        if rows.sum() < max(3, LEAST_OFFSET_SHARE * self.survey.located.sum()):
            return None
        return Displacement(rows, float(np.hypot(*offset)[0]), common_offset=True)

    def _explained(self, points: Points, rows: Mask) -> Displacement | None:
        targets, outline = self._window[0], self.survey.outline(rows, 48)
        reference = Reference("", self.extent, slack=0.25, targets=targets)
        found = rank(Suspects(outline, points, self.interpretation, self.familiar), reference)
        if not found or not found[0].exact:
            return None
        place, as_read = found[0].interpretation.to_lonlat, self.interpretation.to_lonlat(points)
        match = targets.match(place(points), as_read)
        distance = float(np.median(distances_m(place(points), as_read)))
        if match is None or distance < LEAST_SHIFT_M:
            return None
        return Displacement(self._rows_put_back(place, match.tolerance_m), distance, found)

    def _rows_put_back(self, place: Placement, tolerance_m: float) -> Mask:
        """The new rows that a mapping explains. If none stayed in place, it explains them all."""
        if self.stayed_share < 0.01:
            return self.survey.located
        targets = self._window[0] if len(self.vanished) <= MOST_TARGETS else Targets(self.vanished)
        explained = np.zeros(len(self.new), bool)
        for start in range(0, len(self._new_rows), _BLOCK):
            rows = self._new_rows[start : start + _BLOCK]
            moved, reach = place(self.delivered(rows)), 2 * tolerance_m
            gaps = targets.gaps_m(moved, reach)
            explained[rows] = gaps < targets.gaps_m(from_marks(self.marks[rows]), reach)
            # Rows that the baseline never had, but that come home from afar with the others.
            explained[rows] |= self._outlying[rows] & self._at_home(moved)
        return explained

    def _at_home(self, lonlat: Points) -> Mask:
        return self.extent.holds(lonlat, self.extent.diagonal_m / 4 + GREATEST_SHIFT_M)

    def _departed(self) -> Displacement | None:
        """The whole layer has left the place where it was."""
        own = self.survey.footprint.extent
        count = min(
            self.survey.located.sum(), len(self.vanished) if len(self.baseline.firsts) else np.inf
        )
        if own is None or count < 3:  # a vehicle or two can be anywhere tomorrow
            return None
        gap = float(self.extent.gaps_m(own.as_bounds()).min())
        size = max(own.diagonal_m, self.extent.diagonal_m)
        if gap < (max(size, 2000) if count >= 10 else max(3 * size, 10_000)):
            return None
        return Displacement(
            self.survey.located, float(distances_m(own.centre, self.extent.centre)[0])
        )

    def _mistaken_outliers(self) -> Displacement | None:
        """Rows lie far outside the layer, and a likely mistake puts them all inside it."""
        points = self.survey.probes(self._outlying, PROBES)
        if not points.size:
            return None
        as_read, size = self.interpretation.to_lonlat(points), self.extent.diagonal_m
        rest = from_marks(
            self.marks[spread(np.flatnonzero(self.survey.located & ~self._outlying), 5000)]
        )
        body = Extent.around(as_bounds(rest)) or self.extent
        gap = float(body.gaps_m(as_bounds(as_read)).min())
        astray = self.survey.flagged(Flag.ASTRAY)[self._outlying].all()
        # Growth joins on to the layer, and stays where a projection is meant to be used.
        if gap < size or not (self.interpretation.is_geographic or astray or gap > FAR_M):
            return None
        mistakes = [*common_mistakes(self.interpretation), *sign_mistakes(self.interpretation)]
        if astray and gap > 5 * size:  # from so far, few of the local CRSs hit the layer by chance
            mistakes += [
                interpretation.to_lonlat for interpretation in self._local_interpretations(points)
            ]
        for mistake in mistakes:
            if self._at_home(mistake(points)).mean() > 0.9:
                return Displacement(
                    self._outlying, float(np.median(distances_m(mistake(points), as_read)))
                )
        return None

    def _local_interpretations(self, points: Points) -> list[Interpretation]:
        """The CRSs that are used where the layer lies, and that bring these points there."""
        found = rank(
            Suspects(spread(points, 48), points, self.interpretation),
            Reference("", self.extent, slack=0.05),
        )
        interpretations = [
            candidate.interpretation for candidate in found if not candidate.swap_axes
        ]
        local = [
            f
            for f in interpretations
            if f.area and f.area.holds(self.extent.centre, ASTRAY_M).all()
        ]
        return [f for f in local if f.crs == WEB_MERCATOR or (f.area and f.area.width < 30)]


def _middle(points: Points) -> Points:
    return np.median(points, axis=1, keepdims=True)
