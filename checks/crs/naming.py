"""Find what explains some offending rows, from the best evidence to hand."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from spatial_assets.checks.core.candidate import Candidate
from spatial_assets.checks.core.declaration import same_crs
from spatial_assets.checks.core.survey import TRIAL_POINTS, Flag, Survey
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.checks.crs.candidates import (
    EXPLAINED_SHARE,
    OUTLINE_POINTS,
    candidate_of,
    rank,
    relatives,
)
from spatial_assets.checks.crs.first_evidence import FirstEvidence
from spatial_assets.checks.crs.misplacements import Cause, Expectation, Misplacement
from spatial_assets.checks.crs.nearness import away_from, expected_place, is_abroad_by_mistake
from spatial_assets.checks.crs.outside import by_common_mistake, by_local_crs
from spatial_assets.checks.crs.references import BASELINE_SLACK, ROUGH_M, ExpectedPlace, Suspects
from spatial_assets.geo.footprint import NOWHERE, Marks, differences, from_marks
from spatial_assets.geo.geometry.arrays import (
    Mask,
    Points,
    as_bounds,
    spread,
    spread_rows,
    total_bounds,
)
from spatial_assets.geo.geometry.extent import Extent, distances_m
from spatial_assets.geo.geometry.mapped import picked
from spatial_assets.geo.proj import domain
from spatial_assets.geo.proj.interpretation import Interpretation

if TYPE_CHECKING:
    from spatial_assets.checks.crs.matching import Targets

# The names of references, as messages give them.
BASELINE = "the last good version"
REGION = "the region of the last good version"
REST = "the rest of the layer"
OWN_WORD = "its own word"
NEIGHBOURS = "the project's other layers"

# Each reference's `slack`. The less it says of where these rows belong, the more it gets.
REST_SLACK = 0.25
NEIGHBOURS_SLACK = 0.5
# The rest of the layer may be a single point, so it also gets a margin that needs no diagonal.
REST_MARGIN_M = 5000
# Some CRS puts any numbers into a project wider than this, and several into one a fifth as wide.
WIDEST_PROJECT_M = 1_500_000
TELLING_PROJECT_M = 300_000

# Samples of fixed size, so that a search costs the same on any size of layer.
ADJOINING_POINTS = 200  # to see whether two sets of rows adjoin
SUSPECT_PROBES = 400  # to match against the baseline's marks
REST_PROBES = 2000  # to find the extent of the other rows
# A share of a large baseline's marks is enough: that share of the probes still lands on them.
MOST_BASELINE_MARKS = 300_000

# A conversion leaves numbers that are sound in their CRS, and only in the wrong place.
_MOVES = (Cause.FAR, Cause.MOVED, Cause.OFFSET, Cause.SHIFTED, Cause.UNEXPECTED)


@dataclass(frozen=True)
class CrsSearch:
    """The search for the CRS or mistake that explains a delivery's misplaced rows."""

    survey: Survey
    expectation: Expectation

    @cached_property
    def changes(self) -> tuple[Mask, Marks]:
        """Which rows have a first vertex that the baseline lacks, and the marks that vanished."""
        baseline = self.expectation.baseline
        if baseline is None:
            return self.survey.located, np.empty(0, np.uint64)
        return differences(baseline.firsts, self.survey.footprint.firsts)

    @cached_property
    def new(self) -> Mask:
        """The rows with a geometry that the baseline does not have in the same place."""
        if self.expectation.baseline is None:
            return self.survey.located
        changed, _ = self.changes
        return self.survey.located & changed

    @cached_property
    def unexpected(self) -> Mask:
        """The rows that lie outside `extent`, or away from `near`."""
        survey, near = self.survey, self.expectation.near
        rows = survey.flagged(Flag.UNEXPECTED)
        if near is None or survey.interpretation is None:
            return rows
        if self.expectation.is_first and is_abroad_by_mistake(near, survey, survey.interpretation):
            return survey.located
        return rows | away_from(near, survey)

    @cached_property
    def first_evidence(self) -> FirstEvidence:
        """The search by the layer's own columns and its neighbours, which gathers its warnings."""
        return FirstEvidence(self.survey, self.expectation, self.familiar)

    def _expected(self, *, filled: bool) -> ExpectedPlace | None:
        extent, near = self.expectation.extent, self.expectation.near
        return expected_place(extent, near, filled=filled)

    @property
    def familiar(self) -> tuple[str, ...]:
        """The CRSs that the layer is known by, with the CRS that this delivery is read in."""
        interpretation = self.survey.interpretation
        return (*self.expectation.familiar, *([interpretation.crs] if interpretation else []))

    def explained(self, interpretation: Interpretation, finding: Misplacement) -> Misplacement:
        """Return the finding with its candidates, and the verdict that the best of them implies.

        Its cause and its rows may change too, as when a swap turns out to affect every row.
        """
        if finding.cause is Cause.PLACEHOLDER or finding.in_words:
            return finding
        if finding.cause in (Cause.OFFSET, Cause.SHIFTED):  # no CRS has been found to fit
            return self._misconverted(interpretation, finding) or finding
        if finding.cause is Cause.IMPOSSIBLE and self._wraps(interpretation, finding.rows):
            return replace(
                finding,
                cause=Cause.WRAPPED,
                candidates=[candidate_of(replace(interpretation, wrap=True))],
            )

        if finding.cause is Cause.UNEXPECTED and (expected := self._expected(filled=True)):
            misfiled = by_local_crs(self.survey, expected, finding, self.familiar)
            if not (finding.rows & self.new).any():
                # They lie where they always did, so unless all are out, the extent is off.
                return misfiled if misfiled and finding.rows[self.survey.located].all() else finding
            finding = by_common_mistake(self.survey, expected, finding)
            if misfiled and finding.verdict is Verdict.OUTSIDE_EXPECTED:
                finding = misfiled

        finding = finding if finding.candidates else self.named(finding)
        if misconverted := self._misconverted(interpretation, finding):
            return misconverted
        if finding.verdict is Verdict.OUTSIDE_EXPECTED or not finding.candidates:
            return finding

        best = finding.candidates[0]
        if finding.cause is Cause.MOVED and finding.rows[self.survey.located].all():
            points = self.survey.outline(finding.rows, TRIAL_POINTS)
            is_vouched_for = self.first_evidence.is_vouched_for(best.interpretation, points)
            finding = replace(finding, blames_reference=is_vouched_for)
        if best.swap_axes != interpretation.swap_axes and same_crs(best.crs, interpretation.crs):
            return replace(
                finding, verdict=Verdict.AXIS_SWAPPED, rows=self._all_swapped(best, finding)
            )
        return finding

    def _misconverted(
        self, interpretation: Interpretation, finding: Misplacement
    ) -> Misplacement | None:
        """Return the finding as a conversion from the wrong CRS, if the baseline shows one."""
        baseline = self.expectation.baseline
        is_named = bool(finding.candidates) and (
            finding.candidates[0].exact or finding.reference == REGION
        )
        is_near = finding.distance_m is not None and finding.distance_m < ROUGH_M
        if is_named or is_near or finding.cause not in _MOVES or not (baseline and baseline.extent):
            return None
        from spatial_assets.checks.crs.misconversion import misconversion  # brings in SciPy

        as_read = interpretation.to_lonlat(self.survey.probes(finding.rows, SUSPECT_PROBES))
        targets = self._targets
        if targets is None or not as_read.size:
            return None
        found = misconversion(as_read, baseline.extent, targets)
        if found is None:
            return None
        verdict = Verdict.DISPLACED if finding.cause is Cause.UNEXPECTED else finding.verdict
        return replace(finding, verdict=verdict, candidates=[], reference=None, in_words=str(found))

    def _wraps(self, interpretation: Interpretation, rows: Mask) -> bool:
        """Whether these rows are impossible only because their longitudes run from 0 to 360."""
        if not interpretation.is_geographic or interpretation.wrap:
            return False
        points = self.survey.outline(rows, TRIAL_POINTS)
        fits = not domain.outside_degrees(replace(interpretation, wrap=True).oriented(points)).any()
        _, _, east, _ = self.survey.bounds[:, 0]
        overflows = domain.outside_degrees(interpretation.oriented(points)).any() or east > 180
        return fits and bool(overflows)

    def _all_swapped(self, best: Candidate, finding: Misplacement) -> Mask:
        """Return the rows whose axes are swapped: the finding's rows, or all of them.

        A swap shows only where latitude passes 90. Rows that adjoin those are swapped too.
        """
        rest = self.survey.located & ~finding.rows
        if finding.reference or not rest.any():
            return finding.rows
        others = self.survey.outline(rest, ADJOINING_POINTS)
        shown = self.survey.outline(finding.rows, ADJOINING_POINTS)
        swapped = best.interpretation
        if domain.impossible(swapped, others, swapped.to_lonlat(others)).any():
            return finding.rows
        a, b = (total_bounds(as_bounds(points))[:, 0] for points in (others, shown))
        gap = np.maximum(a[:2] - b[2:], b[:2] - a[2:]).max()
        adjoin = gap < max((a[2:] - a[:2]).max(), (b[2:] - b[:2]).max())
        return self.survey.located if adjoin else finding.rows

    def same_fault(self, first: Misplacement, other: Misplacement) -> bool:
        """Whether the first finding's best candidate also brings the other's rows home."""
        if not first.candidates or other.cause is Cause.PLACEHOLDER:
            return False
        interpretation = first.candidates[0].interpretation
        points = self.survey.outline(other.rows, TRIAL_POINTS)
        lonlat = interpretation.to_lonlat(points)
        if first.cause is Cause.WRAPPED or domain.impossible(interpretation, points, lonlat).any():
            return False
        homes = [r for r in self._references(first.rows | other.rows) if r.name == first.reference]
        if not homes:
            # No reference confirms the candidate. It may still explain other faults, but not rows
            # outside the extent, since the extent may be out of date.
            return other.cause is not Cause.UNEXPECTED
        return homes[0].share_inside(lonlat) > EXPLAINED_SHARE

    def named(self, finding: Misplacement) -> Misplacement:
        """Return the finding with candidates for its rows, from the first source that gives any.

        The sources are the first evidence, then each reference in turn, and last the relatives of
        the declared CRS.
        """
        survey, rows = self.survey, finding.rows
        outline = survey.outline(rows, OUTLINE_POINTS)
        if not outline.size:
            return finding

        # Rows outside an extent have been tested against the first evidence already.
        if finding.cause is not Cause.UNEXPECTED:
            said = self.first_evidence.evidence(rows)
            if said and said.candidates and not said.blames_reference:
                return replace(
                    finding,
                    candidates=said.candidates,
                    reference=said.reference,
                    neighbour=said.neighbour,
                )

        firsts = survey.probes(rows, SUSPECT_PROBES)
        suspects = Suspects(outline, firsts, survey.interpretation, self.familiar)
        for reference in self._references(rows):
            if reference.name == BASELINE:
                reference = replace(reference, targets=self._targets)
            found = rank(suspects, reference, thorough=True)
            if found := [each for each in found if self._undoes(each, finding, outline)]:
                if reference.name == NEIGHBOURS and reference.extent.diagonal_m > TELLING_PROJECT_M:
                    found = [replace(each, contested=True) for each in found]
                return replace(finding, candidates=found, reference=reference.name)

        # These rows have a valid place as they are read, so every related CRS would fit them too.
        if finding.cause in (Cause.MOVED, Cause.UNEXPECTED):
            return finding
        return replace(finding, candidates=relatives(suspects))

    def _undoes(self, candidate: Candidate, finding: Misplacement, outline: Points) -> bool:
        """Whether a candidate is exact, or moves the rows over half as far as they are displaced.

        A stray may have stretched the reference so far that a mere datum seems to fit.
        """
        as_read = self.survey.interpretation
        if candidate.exact or finding.distance_m is None or as_read is None:
            return True
        moves = distances_m(candidate.interpretation.to_lonlat(outline), as_read.to_lonlat(outline))
        return bool(np.median(moves) > finding.distance_m / 2)

    @cached_property
    def _targets(self) -> "Targets | None":
        from spatial_assets.checks.crs.matching import (
            Targets,  # brings in SciPy, which a rerun never needs
        )

        assert self.expectation.baseline is not None
        marks = spread(self.expectation.baseline.firsts, MOST_BASELINE_MARKS)
        marks = marks[marks != NOWHERE]
        return Targets(marks) if len(marks) else None

    def _references(self, rows: Mask) -> Iterator[ExpectedPlace]:
        """Yield the places where these rows may belong, the most telling first."""
        expectation = self.expectation
        rest = self.survey.located & ~rows & ~self.survey.flagged(Flag.IMPOSSIBLE | Flag.FAR)
        whole = not rest.any()

        if expectation.baseline and expectation.baseline.extent:
            yield ExpectedPlace(BASELINE, expectation.baseline.extent, BASELINE_SLACK, filled=whole)
        expected = self._expected(filled=whole)
        if expected and (expectation.extent or whole):
            yield expected

        places = from_marks(picked(self.survey.footprint.firsts, spread_rows(rest, REST_PROBES)))
        if own := Extent.around(as_bounds(places)):
            yield ExpectedPlace(REST, own, REST_SLACK + REST_MARGIN_M / (own.diagonal_m + 1))
        if expected and not (expectation.extent or whole):  # a part may lie far from a named town
            yield expected

        boxes = [each.extent.as_bounds() for each in expectation.neighbours() if each.is_local]
        project = Extent.around(np.hstack(boxes)) if boxes and not expected else None
        if project and project.diagonal_m < WIDEST_PROJECT_M:
            yield ExpectedPlace(NEIGHBOURS, project, NEIGHBOURS_SLACK)
