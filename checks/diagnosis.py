"""The CRS verdict: which rows offend, and why."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from checks import area, origin
from checks.arrays import Mask, as_bounds
from checks.candidates import Suspects, relatives
from checks.declaration import Declaration
from checks.findings import Cause, Diagnosis, Expectation, Finding
from checks.footprint import from_marks
from checks.frames import Frame
from checks.naming import BASELINE, Evidence, candidate_of
from checks.slips import in_other_unit, swapped
from checks.survey import Flag, Survey
from checks.verdicts import Verdict

if TYPE_CHECKING:
    from checks.displacement import Displacement

# Only an extent this small shows that numbers near 0, 0 are a site's metres and not degrees.
SITE_M = 100_000.0


def diagnose(survey: Survey, declaration: Declaration, expectation: Expectation) -> Diagnosis:
    case = _Case(survey, expectation)
    located = int(survey.located.sum())
    if survey.frame is None:
        finding = Finding(Verdict.UNDECLARED, Cause.DECLARATION, survey.located)
        return Diagnosis([case.named(finding)] if located else [], located)
    findings = case.findings(survey.frame) if located else []
    if declaration.verdict is Verdict.CRS_CHANGED and not expectation.accepted:
        changed = Finding(Verdict.CRS_CHANGED, Cause.DECLARATION, survey.located)
        if findings and findings[0].cause is not Cause.UNEXPECTED:  # and the new label is wrong
            changed = replace(
                changed, candidates=findings[0].candidates, reference=findings[0].reference
            )
        else:
            changed = replace(changed, candidates=[candidate_of(survey.frame)])
        findings = [changed]
    return Diagnosis(findings, located)


@dataclass(frozen=True)
class _Case(Evidence):
    def findings(self, frame: Frame) -> list[Finding]:
        findings: list[Finding] = []
        blamed = np.zeros(len(self.survey), bool)
        for found in self._suspicions(frame, blamed):
            finding = replace(found, rows=found.rows & ~blamed)
            if not finding.rows.any():
                continue
            if findings and self.same_fault(findings[0], finding):
                findings[0] = replace(findings[0], rows=findings[0].rows | finding.rows)
            else:
                findings.append(finding if findings else self.explained(frame, finding))
            blamed |= findings[0].rows | finding.rows
        return findings

    def _suspicions(self, frame: Frame, blamed: Mask) -> Iterator[Finding]:
        """In order of gravity. `blamed` grows as they are taken."""
        survey, expectation = self.survey, self.expectation
        yield Finding(Verdict.OUT_OF_DOMAIN, Cause.IMPOSSIBLE, survey.flagged(Flag.IMPOSSIBLE))
        placeholders = origin.placeholders(survey, frame)
        degrees = origin.degrees_in_projection(survey, frame) & ~placeholders
        if degrees.any():
            yield Finding(Verdict.OUT_OF_AREA, Cause.DEGREES, self._unvouched(degrees, SITE_M))
        if expectation.accepted:
            return
        far = self._unvouched(survey.flagged(Flag.FAR) & ~placeholders)
        yield Finding(Verdict.OUT_OF_AREA, Cause.FAR, far)
        if moved := self._displacement(frame, blamed | placeholders):
            cause = Cause.OFFSET if moved.common_offset else Cause.MOVED
            reference = BASELINE if moved.candidates else None
            yield Finding(
                Verdict.DISPLACED, cause, moved.rows, moved.candidates, reference, moved.distance_m
            )
        yield Finding(
            Verdict.OUT_OF_AREA, Cause.FAR, self._slipped_from_area(frame, blamed | placeholders)
        )
        if placeholders.any():
            yield Finding(Verdict.OUT_OF_AREA, Cause.PLACEHOLDER, placeholders & self.new)
        yield Finding(Verdict.OUTSIDE_EXPECTED, Cause.UNEXPECTED, survey.flagged(Flag.UNEXPECTED))

    def _unvouched(self, rows: Mask, largest_m: float = np.inf) -> Mask:
        """Less the rows that lie where the owner expects them, or where the baseline lay."""
        if not rows.any():
            return rows
        expected, baseline = self.expectation.extent, self.expectation.baseline
        if expected and expected.diagonal_m <= largest_m:
            rows = rows & self.survey.flagged(Flag.UNEXPECTED)
        if baseline and (was := baseline.extent) and was.diagonal_m <= largest_m:
            rows, at = rows.copy(), np.flatnonzero(rows)
            places = from_marks(self.survey.footprint.firsts[at])
            rows[at] = ~was.holds(places, min(was.diagonal_m / 4, area.ASTRAY_M))
        return rows

    def _slipped_from_area(self, frame: Frame, blamed: Mask) -> Mask:
        """Rows outside the area of use, if a swap or a twin CRS in another unit puts them in."""
        rows = self._unvouched(self.survey.flagged(Flag.ASTRAY) & ~blamed)
        none = np.zeros_like(rows)
        if frame.area is None or not rows.any():
            return none
        points = self.survey.outline(rows, 64)
        gap = float(np.median(area.area_gaps_m(frame, as_bounds(frame.place(points)))))
        # Near the equator, a swap takes a neighbouring zone's honest numbers into this one.
        if (
            gap > min(*frame.area.sides_m, area.FAR_M)
            and frame.area.holds(swapped(frame).place(points)).all()
        ):
            return rows
        # A twin is chance too, for the outer part of a layer that merely spills over.
        alone = (rows | blamed)[self.survey.located].all() or gap > min(frame.area.sides_m)
        if (
            frame.is_geographic
            or not alone
            or not frame.area.holds(in_other_unit(frame)(points), 20_000).all()
        ):
            return none
        kin = [candidate.frame for candidate in relatives(Suspects(points, points, frame))]
        return rows if any(k.area == frame.area and k.unit_m != frame.unit_m for k in kin) else none

    def _displacement(self, frame: Frame, blamed: Mask) -> "Displacement | None":
        baseline, new = self.expectation.baseline, self.new & ~blamed
        if baseline is None or not new.any():
            return None
        from checks.displacement import displacement  # brings in SciPy, which a rerun never needs

        may_roam = self.expectation.extent is not None and not self.survey.raised & Flag.UNEXPECTED
        return displacement(
            self.survey, frame, baseline, new, self.changes[1], self.familiar, may_roam=may_roam
        )
