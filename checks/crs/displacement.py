"""Positive evidence that rows have moved against the last good version.

Edits, growth and moving vehicles leave new places and vanished ones with nothing between them.
A wrong CRS leaves a single mapping that puts the new places back on the vanished ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from spatial_assets.checks.core.candidate import Candidate
from spatial_assets.checks.core.survey import Flag, Survey
from spatial_assets.checks.crs.candidates import EXPLAINED_SHARE, OUTLINE_POINTS, candidate_of, rank
from spatial_assets.checks.crs.common_mistakes import (
    Mistake,
    ToLonLat,
    common_mistakes,
    sign_mistakes,
    swapped,
)
from spatial_assets.checks.crs.matching import LEAST_ROWS, LEAST_SHIFT_M, Targets, nearest_marks
from spatial_assets.checks.crs.naming import BASELINE, REGION
from spatial_assets.checks.crs.references import BASELINE_SLACK, ExpectedPlace, Suspects
from spatial_assets.geo.footprint import NOWHERE, Footprint, Marks, differences, from_marks
from spatial_assets.geo.geometry.arrays import (
    MAJORITY,
    Indices,
    Mask,
    Points,
    as_bounds,
    spread,
    spread_rows,
)
from spatial_assets.geo.geometry.extent import Extent, distances_m, offsets_m, shifted
from spatial_assets.geo.geometry.mapped import blocks, picked
from spatial_assets.geo.proj.area import ASTRAY_M, FAR_M
from spatial_assets.geo.proj.catalogue import WEB_MERCATOR
from spatial_assets.geo.proj.datum import GREATEST_SHIFT_M
from spatial_assets.geo.proj.domain import outside_degrees
from spatial_assets.geo.proj.interpretation import Interpretation

# Samples of fixed size, so that a search costs the same on any size of layer.
PROBES = 600
MOST_TARGETS = 150_000
BODY_PROBES = 5000
# More rows are drawn than probed, since duplicates and nudged rows drop out.
OVERSAMPLING = 4
# New rows come from a patch this many times smaller than the targets', to keep their old places in.
PATCH_RATIO = 4

# With a smaller share of rows still in place, the layer has moved as a whole.
WHOLE_STAYED_SHARE = 0.1
# With a smaller share of rows still in place, even those rows stayed only by chance.
CHANCE_STAYED_SHARE = 0.01
# A drift of the layer's middle is worth a search beyond a tenth of its diagonal, or this distance.
DRIFT_DIVISOR = 10
DRIFT_M = 20_000
# A drift this long may hide an offset beyond the reach of `Targets.peak`, so it is taken off first.
LONG_DRIFT_M = GREATEST_SHIFT_M / 2
# The tolerance of a match was found on a sample. Other rows may miss by this many times as much.
TOLERANCE_MARGIN = 2

# A grid of points has many peaks. The best must lead by `CLEAR_LEAD` times, or else put back
# `LEAST_CONTESTED_SHARE` of the probes.
CLEAR_LEAD = 3
LEAST_CONTESTED_SHARE = 0.8
# An offset must fit this closely, since a looser fit is a fleet on one heading. A long offset turns
# across the layer, so a share of its length is allowed too.
OFFSET_RESIDUAL_M = 1
OFFSET_RESIDUAL_SHARE = 0.01
# A smaller share of the rows, moved together by no known CRS, is an edit: someone dragged a block.
LEAST_OFFSET_SHARE = 0.05

# A layer has departed once it is its own size away, and further than a small one may wander.
DEPARTED_M = 2000
# Fewer rows than this say little of a layer's size, so they must go further.
FEW_ROWS = 10
FEW_DEPARTED_SIZES = 3
FEW_DEPARTED_M = 10_000

# An outlying row must be this far off before landing back in the extent counts as evidence.
OUTLYING_M = 50_000.0
# From this many times the layer's size away, few of the local CRSs hit it by chance.
REMOTE_SIZES = 5
# So many CRSs are then tried that they get little slack, and must be no wider than a region.
LOCAL_SLACK = 0.05
LOCAL_WIDTH_DEGREES = 30
# A mistake that undoes all but this share of a distance is no coincidence.
NEAR_SHARE = 0.01
# A layer's core leaves out this share of its rows on each side, which may be strays.
STRAY_SHARE = 0.1
# A stray lay this many times as far from the core as a row may lie that belongs.
STRAY_REACHES = 2


@dataclass(frozen=True)
class Displacement:
    """Rows that have moved against the baseline, with how far and any CRS that explains it."""

    rows: Mask
    distance_m: float
    candidates: list[Candidate] = field(default_factory=list)
    common_offset: bool = False
    """Whether the rows have all moved by one offset, which no CRS was found to explain."""
    reference: str = BASELINE
    """What the candidates were compared with."""
    in_words: str | None = None
    """A sentence that explains the move, where no CRS does."""


class _Window(NamedTuple):
    targets: Targets
    rows: Indices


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
    """Return evidence that some of the `new` rows have moved, or None if there is none.

    `vanished` has the baseline's marks that the delivery lacks. `may_roam` is for a layer that is
    still where its `extent` or `near` says: merely leaving the baseline's extent is then no fault.
    """
    own, extent = survey.footprint, baseline.extent
    if extent is None:
        return None

    compared = partial(MarkComparison, survey, interpretation, baseline, extent, familiar)
    first = compared(own.firsts, new, vanished)
    found = first.find(may_roam=may_roam)
    # The centres matter only if the vertices may have been reordered, which a point's cannot be.
    if (
        found
        or not len(first.vanished)
        or first.stayed_share > MAJORITY
        or all(map(np.array_equal, blocks(own.firsts), blocks(own.centres)))
    ):
        return found

    moved, vanished = differences(baseline.centres, own.centres)
    new = new & moved & (own.centres != NOWHERE)
    if not new.any():
        return None
    return compared(own.centres, new, vanished, by_centres=True).find(may_roam=may_roam)


@dataclass(frozen=True)
class MarkComparison:
    """A delivery beside its baseline, by one kind of mark."""

    survey: Survey
    interpretation: Interpretation
    baseline: Footprint
    extent: Extent
    """The baseline's extent."""
    familiar: Sequence[str]
    marks: Marks
    """The delivery's marks: its rows' first vertices, or their centres if `by_centres`."""
    new: Mask
    vanished: Marks
    by_centres: bool = False

    def places(self, rows: Indices) -> Points:
        """Return these rows' marks as longitude and latitude."""
        return from_marks(picked(self.marks, rows))

    def delivered(self, rows: Indices) -> Points:
        """Return these rows' marks as the numbers in the file."""
        if not self.by_centres:
            return picked(self.survey.firsts, rows)
        points = self.interpretation.from_lonlat(self.places(rows))
        return points[::-1] if self.interpretation.swap_axes else points

    @cached_property
    def _new_rows(self) -> Indices:
        return np.flatnonzero(self.new)

    @cached_property
    def _window(self) -> _Window:
        """The vanished places and the new rows to compare: all, or one patch of a large layer."""
        rows, gone = self._new_rows, self.vanished
        if len(gone) > MOST_TARGETS:
            centre = from_marks(self.marks[rows[[len(rows) // 2]]])
            share = MOST_TARGETS / len(gone)
            gone = gone[nearest_marks(gone, centre, MOST_TARGETS)]
            patch = int(len(rows) * share / PATCH_RATIO) + PROBES
            rows = rows[nearest_marks(picked(self.marks, rows), centre, patch)]
        rows = spread(rows, OVERSAMPLING * PROBES)
        _, distinct = np.unique(picked(self.marks, rows), return_index=True)
        return _Window(Targets(gone), rows[distinct])

    @cached_property
    def _probes(self) -> Indices:
        """A sample of the new rows, without those that a re-export merely nudged."""
        targets, rows = self._window
        nudged = targets.match(self.places(rows))
        if nudged and nudged.residual_m < LEAST_SHIFT_M:
            rows = rows[~nudged.hits]
        return spread(rows, PROBES)

    @cached_property
    def stayed_share(self) -> float:
        """The share of the located rows that are still in place, or were merely nudged."""
        stayed = 1 - len(self._new_rows) / self.survey.located.sum()
        sampled, probed = len(self._window.rows), len(self._probes)
        nudged = min(sampled, PROBES) > probed
        return float(stayed + (1 - stayed) * (1 - probed / sampled) * nudged)

    @cached_property
    def _outlying(self) -> Mask:
        """The new rows that lie beyond the baseline's extent by its diagonal and `OUTLYING_M`."""
        outlying = np.zeros(len(self.new), bool)
        own, limit = self.survey.footprint.extent, max(self.extent.diagonal_m, OUTLYING_M)
        if own and not self.extent.holds_all(own.as_bounds()):
            for rows in blocks(self._new_rows):
                outlying[rows] = self.extent.gaps_m(as_bounds(self.places(rows))) > limit
        return outlying

    def find(self, *, may_roam: bool) -> Displacement | None:
        """Return a displacement of the new rows, or None if nothing shows one.

        In turn it looks for a wrong sign, another CRS or one offset, a departure of the whole layer
        unless it `may_roam`, and outlying rows that a mistake explains.
        """
        has_pairs = len(self.vanished) and len(self._probes)
        if has_pairs and (found := self._mirrored() or self._mapped()):
            return found
        if not may_roam and (found := self._departed()):
            return found
        return self._mistaken_outliers()

    def _mirrored(self) -> Displacement | None:
        """Return a displacement if another sign puts new rows back on vanished places."""
        points, as_read = self.delivered(self._probes), self.places(self._probes)
        for mistake in sign_mistakes(self.interpretation):
            corrected = mistake.to_lonlat(points)
            if match := self._window.targets.match(corrected, as_read):
                rows = self._rows_put_back(mistake.to_lonlat, match.tolerance_m)
                rows = rows & ~self._corrected(rows, mistake.to_lonlat)
                distance = float(np.median(distances_m(corrected, as_read)[match.hits]))
                if rows.any() and distance > OUTLYING_M:
                    return Displacement(rows, distance, in_words=mistake.in_words)
        return None

    def _mapped(self) -> Displacement | None:
        """Return a displacement if another CRS, or one offset, puts new rows on vanished places."""
        targets, points = self._window.targets, self.delivered(self._probes)
        as_read = self.places(self._probes)
        mistaken = any(
            targets.match(mistake.to_lonlat(points), as_read)
            for mistake in common_mistakes(self.interpretation)
        )
        peak = None if mistaken else targets.peak(as_read)

        whole = self.stayed_share < WHOLE_STAYED_SHARE
        drift = offsets_m(_middle(as_read), _middle(targets.points))
        drift_m = np.hypot(*drift)[0]
        drifted = whole and drift_m > min(self.extent.diagonal_m / DRIFT_DIVISOR, DRIFT_M)
        too_few_to_vote = whole and len(self._new_rows) < LEAST_ROWS

        found = None
        if not (mistaken or peak) and self._outlying.any():
            found = self._explained(self.survey.probes(self._outlying, PROBES), self._outlying)
        elif mistaken or peak or drifted or too_few_to_vote:
            found = self._explained(points, self.new)
        if found:
            return found

        lead = np.zeros((2, 1))
        if whole and not peak and drift_m > LONG_DRIFT_M:
            lead, peak = drift, targets.peak(shifted(as_read, drift))
        if peak is None:
            return None
        contested = peak.votes < CLEAR_LEAD * peak.runner_up
        if contested and not whole:
            return None

        offset = lead + peak.offset_m
        length_m = float(np.hypot(*offset)[0])
        match = targets.match(shifted(as_read, offset), as_read)
        if match is None or (contested and match.hits.mean() < LEAST_CONTESTED_SHARE):
            return None
        if match.residual_m > OFFSET_RESIDUAL_M + OFFSET_RESIDUAL_SHARE * length_m:
            return None

        rows = self._rows_put_back(
            lambda p: shifted(self.interpretation.to_lonlat(p), offset), match.tolerance_m
        )
        if rows.sum() < max(LEAST_ROWS, LEAST_OFFSET_SHARE * self.survey.located.sum()):
            return None
        return Displacement(rows, length_m, common_offset=True)

    def _explained(self, points: Points, rows: Mask) -> Displacement | None:
        """Return a displacement if some CRS puts these delivered points on vanished places."""
        targets, outline = self._window.targets, self.survey.outline(rows, OUTLINE_POINTS)
        reference = ExpectedPlace("", self.extent, slack=BASELINE_SLACK, targets=targets)
        found = rank(Suspects(outline, points, self.interpretation, self.familiar), reference)
        if not found or not found[0].exact:
            return None

        to_lonlat = found[0].interpretation.to_lonlat
        corrected, as_read = to_lonlat(points), self.interpretation.to_lonlat(points)
        match = targets.match(corrected, as_read)
        distance = float(np.median(distances_m(corrected, as_read)))
        if match is None or distance < LEAST_SHIFT_M:
            return None

        rows = self._rows_put_back(to_lonlat, match.tolerance_m)
        rows = rows & ~self._corrected(rows, to_lonlat)
        return Displacement(rows, distance, found) if rows.any() else None

    def _corrected(self, rows: Mask, to_lonlat: ToLonLat) -> Mask:
        """Return which of the rows were strays in the baseline, and have since joined the rest."""
        corrected, rest = np.zeros_like(rows), self.survey.located & ~rows
        if rows.sum() >= rest.sum():
            return corrected
        core = _core(self.places(spread_rows(rest, BODY_PROBES)))
        if core:
            at, reach = np.flatnonzero(rows), max(core.diagonal_m, OUTLYING_M)
            is_in = core.holds(self.places(at), reach)
            was_out = ~core.holds(to_lonlat(self.delivered(at)), STRAY_REACHES * reach)
            corrected[at] = is_in & was_out
        return corrected

    def _rows_put_back(self, to_lonlat: ToLonLat, tolerance_m: float) -> Mask:
        """Return the new rows that a mapping explains, or all rows if hardly any stayed put."""
        if self.stayed_share < CHANCE_STAYED_SHARE:
            return self.survey.located
        windowed = len(self.vanished) > MOST_TARGETS
        targets = Targets(self.vanished) if windowed else self._window.targets
        explained = np.zeros(len(self.new), bool)
        for rows in blocks(self._new_rows):
            moved, reach = to_lonlat(self.delivered(rows)), TOLERANCE_MARGIN * tolerance_m
            gaps = targets.gaps_m(moved, reach)
            explained[rows] = gaps < targets.gaps_m(self.places(rows), reach)
            # Add rows that the baseline never had, but that come home from afar with the others.
            explained[rows] |= self._outlying[rows] & self._at_home(moved)
        return explained

    def _at_home(self, lonlat: Points) -> Mask:
        return self.extent.holds(lonlat, BASELINE_SLACK * self.extent.diagonal_m + GREATEST_SHIFT_M)

    def _departed(self) -> Displacement | None:
        """Return a displacement if the whole layer has left the place where it was."""
        own, was = self.survey.footprint.extent, self.extent
        count = min(
            self.survey.located.sum(), len(self.vanished) if len(self.baseline.firsts) else np.inf
        )
        if own is None or count < LEAST_ROWS:  # a vehicle or two can be anywhere tomorrow
            return None

        if count >= FEW_ROWS and len(self.vanished) and self.stayed_share < WHOLE_STAYED_SHARE:
            was = _without_strays(from_marks(spread(self.vanished, BODY_PROBES)), was)
        gap = float(was.gaps_m(own.as_bounds()).min())

        size = max(own.diagonal_m, was.diagonal_m)
        if count < FEW_ROWS:
            least_gap = max(FEW_DEPARTED_SIZES * size, FEW_DEPARTED_M)
        else:
            least_gap = max(size, DEPARTED_M)
        if gap < least_gap:
            return None
        return Displacement(self.survey.located, float(distances_m(own.centre, was.centre)[0]))

    def _mistaken_outliers(self) -> Displacement | None:
        """Return a displacement if rows lie far outside, and a likely mistake puts them inside."""
        points = self.survey.probes(self._outlying, PROBES)
        if not points.size:
            return None

        as_read, size = self.interpretation.to_lonlat(points), self.extent.diagonal_m
        rest = spread_rows(self.survey.located & ~self._outlying, BODY_PROBES)
        body = Extent.around(as_bounds(self.places(rest))) or self.extent
        gap = float(body.gaps_m(as_bounds(as_read)).min())
        astray = self.survey.flagged(Flag.ASTRAY)[self._outlying].all()
        # Growth joins on to the layer, and stays where a projection is meant to be used.
        if gap < size or not (self.interpretation.is_geographic or astray or gap > FAR_M):
            return None

        mistakes = [*common_mistakes(self.interpretation), *sign_mistakes(self.interpretation)]
        if astray and gap > REMOTE_SIZES * size:
            mistakes += [Mistake(local.to_lonlat) for local in self._local_interpretations(points)]
        for mistake in mistakes:
            corrected = mistake.to_lonlat(points)
            distance = float(np.median(distances_m(corrected, as_read)))
            if self._at_home(corrected).mean() > EXPLAINED_SHARE:
                return Displacement(self._outlying, distance, in_words=mistake.in_words)
            if self._is_tiny_baseline_among(corrected, gap):
                swap = [candidate_of(swapped(self.interpretation))] if mistake.is_swap else []
                return Displacement(self._outlying, distance, swap, reference=REGION)
        return None

    def _is_tiny_baseline_among(self, corrected: Points, gap_m: float) -> bool:
        """Whether the baseline has only a few rows, and the corrected points land around them.

        A few rows do not show how large their layer is, so the size of the new rows' extent counts.
        """
        box = Extent.around(as_bounds(corrected))
        if box is None or outside_degrees(corrected).any() or len(self.baseline.firsts) >= FEW_ROWS:
            return False
        reach = max(box.diagonal_m, NEAR_SHARE * gap_m)
        return gap_m > REMOTE_SIZES * reach and box.gaps_m(self.extent.as_bounds()).min() <= reach

    def _local_interpretations(self, points: Points) -> list[Interpretation]:
        """Return the CRSs that are used where the layer lies, and that bring these points there."""
        found = rank(
            Suspects(spread(points, OUTLINE_POINTS), points, self.interpretation),
            ExpectedPlace("", self.extent, slack=LOCAL_SLACK),
        )
        options = [candidate.interpretation for candidate in found if not candidate.swap_axes]
        return [
            option
            for option in options
            if option.area
            and option.area.holds(self.extent.centre, ASTRAY_M).all()
            and (option.crs == WEB_MERCATOR or option.area.width < LOCAL_WIDTH_DEGREES)
        ]


def _middle(points: Points) -> Points:
    return np.median(points, axis=1, keepdims=True)


def _without_strays(points: Points, extent: Extent) -> Extent:
    """Return the extent of the points without any far strays, or `extent` if there are none.

    One row that was left far astray must not make room for all the others.
    """
    core = _core(points)
    if core is None or core.width > 180:
        return extent
    kept = core.holds(points, max(REMOTE_SIZES * core.diagonal_m, FAR_M))
    return extent if kept.all() else Extent.around(as_bounds(points[:, kept])) or extent


def _core(points: Points) -> Extent | None:
    """Return the box round the points, leaving out `STRAY_SHARE` of them on each side."""
    points = points[:, np.isfinite(points).all(axis=0)]
    if not points.size:
        return None
    corners = np.quantile(points, [STRAY_SHARE, 1 - STRAY_SHARE], axis=1, method="nearest")
    return Extent(*corners.ravel().tolist())
