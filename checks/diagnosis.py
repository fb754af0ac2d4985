"""The CRS verdict: which rows offend, why, and what their CRS really is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from checks import area, domain, origin
from checks.arrays import Mask, as_bounds, spread, total_bounds
from checks.candidates import Candidate, Reference, Suspects, rank, relatives
from checks.declaration import Declaration, same_crs
from checks.extent import Extent
from checks.footprint import NOWHERE, Footprint, among, from_marks, ordered
from checks.frames import Frame, authority_code, horizontal
from checks.slips import in_other_unit, slips, swapped
from checks.survey import Flag, Survey
from checks.verdicts import Verdict

if TYPE_CHECKING:
    from checks.displacement import Displacement

BASELINE, EXPECTED, REST, NEIGHBOURS = (
    "the last good version",
    "the expected extent",
    "the rest of the layer",
    "the project's other layers",
)
# Only an extent this small shows that numbers near 0, 0 are a site's metres and not degrees.
SITE_M = 100_000.0


class Cause(StrEnum):
    NONE = "none"
    DECLARATION = "declaration"
    IMPOSSIBLE = "impossible coordinates"
    WRAPPED = "longitudes in 0..360"
    DEGREES = "degrees in a projected CRS"
    PLACEHOLDER = "placeholder at 0, 0"
    FAR = "far from the CRS's area of use"
    MOVED = "moved against the last good version"
    OFFSET = "moved by one common offset"
    UNEXPECTED = "outside the expected extent"


@dataclass(frozen=True)
class Expectation:
    """What is known of a layer besides the delivery itself."""

    extent: Extent | None = None
    baseline: Footprint | None = None
    neighbours: Callable[[], Extent | None] = lambda: None
    """Where the project's other layers lie. Only asked as a last resort."""
    familiar: tuple[str, ...] = ()
    accepted: bool = False
    """A person has vouched for the delivery, so only the impossible counts against it."""


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    cause: Cause
    rows: Mask
    candidates: list[Candidate] = field(default_factory=list)
    reference: str | None = None
    """What the candidates were compared with."""
    distance_m: float | None = None


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    """Gravest first. No row is in two."""
    located: int

    @property
    def verdict(self) -> Verdict:
        return self.findings[0].verdict if self.findings else Verdict.OK

    @property
    def candidates(self) -> list[Candidate]:
        return self.findings[0].candidates if self.findings else []

    @property
    def offending(self) -> int:
        return sum(int(finding.rows.sum()) for finding in self.findings)

    @property
    def outside_expected(self) -> int:
        """Those of the offending rows that only a stale extent may be faulting."""
        return sum(
            int(f.rows.sum()) for f in self.findings if f.verdict is Verdict.OUTSIDE_EXPECTED
        )

    @property
    def sustained(self) -> bool:
        """Whether the export has changed, as opposed to a few records being wrong."""
        if not self.findings or self.findings[0].cause is Cause.PLACEHOLDER:
            return False
        count = int(self.findings[0].rows.sum())
        many = count >= 3 and count >= 0.05 * self.located
        return count == self.located or many or (count >= 100 and bool(self.candidates))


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
            changed = replace(changed, candidates=[_candidate(survey.frame)])
        findings = [changed]
    return Diagnosis(findings, located)


def _candidate(frame: Frame) -> Candidate:
    code = authority_code(frame.crs) or frame.crs
    return Candidate(code, horizontal(code).name, frame.swap_axes, frame.wrap)


@dataclass(frozen=True)
class _Case:
    survey: Survey
    expectation: Expectation

    def findings(self, frame: Frame) -> list[Finding]:
        findings: list[Finding] = []
        blamed = np.zeros(len(self.survey), bool)
        for found in self._suspicions(frame, blamed):
            finding = replace(found, rows=found.rows & ~blamed)
            if not finding.rows.any():
                continue
            if findings and self._same_fault(findings[0], finding):
                findings[0] = replace(findings[0], rows=findings[0].rows | finding.rows)
            else:
                findings.append(finding if findings else self._explained(frame, finding))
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
            yield Finding(Verdict.OUT_OF_AREA, Cause.PLACEHOLDER, placeholders & self._new)
        yield Finding(Verdict.OUTSIDE_EXPECTED, Cause.UNEXPECTED, survey.flagged(Flag.UNEXPECTED))

    @cached_property
    def _new(self) -> Mask:
        """Rows that the baseline does not have in the same place."""
        baseline = self.expectation.baseline
        if baseline is None:
            return self.survey.located
        return self.survey.located & ~among(self.survey.footprint.firsts, ordered(baseline.firsts))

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
        survey, baseline = self.survey, self.expectation.baseline
        if baseline is None or baseline.extent is None or not (self._new & ~blamed).any():
            return None
        from checks.displacement import Comparison  # brings in SciPy, which a rerun never needs

        may_roam = self.expectation.extent is not None and not survey.raised & Flag.UNEXPECTED
        own, new = survey.footprint, self._new & ~blamed
        for marks, before in ((own.firsts, baseline.firsts), (own.centres, baseline.centres)):
            by_centres = marks is own.centres
            before = ordered(before)
            if by_centres:
                new = new & ~among(marks, before) & (marks != NOWHERE)
                if not new.any():
                    break
            vanished = before[~among(before, ordered(marks))]
            comparison = Comparison(
                survey,
                frame,
                baseline,
                baseline.extent,
                marks,
                new,
                vanished,
                self._familiar,
                by_centres,
            )
            if found := comparison.find(may_roam=may_roam):
                return found
            if comparison.stayed_share > 0.5 or np.array_equal(own.firsts, own.centres):
                break  # vertices kept their order, or these are points
        return None

    @property
    def _familiar(self) -> tuple[str, ...]:
        frame = self.survey.frame
        return (*self.expectation.familiar, *([frame.crs] if frame else []))

    def _explained(self, frame: Frame, finding: Finding) -> Finding:
        """With its candidates, and the verdict that the best of them implies."""
        if finding.cause in (Cause.PLACEHOLDER, Cause.OFFSET):
            return finding
        if finding.cause is Cause.IMPOSSIBLE and self._wraps(frame, finding.rows):
            return replace(
                finding, cause=Cause.WRAPPED, candidates=[_candidate(replace(frame, wrap=True))]
            )
        if finding.cause is Cause.UNEXPECTED:
            if not (finding.rows & self._new).any():
                return finding  # they lie where they always did, so it is the extent that is off
            finding = self._slipped_from_extent(frame, finding)
        finding = finding if finding.candidates else self.named(finding)
        if finding.verdict is Verdict.OUTSIDE_EXPECTED or not finding.candidates:
            return finding
        best = finding.candidates[0]
        if best.swap_axes != frame.swap_axes and same_crs(best.crs, frame.crs):
            return replace(
                finding, verdict=Verdict.AXIS_SWAPPED, rows=self._all_swapped(best, finding)
            )
        return finding

    def _wraps(self, frame: Frame, rows: Mask) -> bool:
        if not frame.is_geographic or frame.wrap:
            return False
        points = self.survey.outline(rows, 64)
        fits = not domain.outside_degrees(replace(frame, wrap=True).oriented(points)).any()
        return fits and bool(
            domain.outside_degrees(frame.oriented(points)).any() or self.survey.bounds[2, 0] > 180
        )

    def _slipped_from_extent(self, frame: Frame, finding: Finding) -> Finding:
        """Some CRS puts any numbers into any extent. Only a common mistake is evidence."""
        survey, extent = self.survey, self.expectation.extent
        assert extent is not None
        reference = Reference(EXPECTED, extent, slack=0.02, filled=True)
        everything, outside = (survey.outline(rows, 64) for rows in (survey.located, finding.rows))
        gap = np.median(extent.gaps_m(as_bounds(frame.place(outside))))
        for number, slip in enumerate(slips(frame)):
            verdict = Verdict.DISPLACED if number else Verdict.AXIS_SWAPPED
            whole = slip(everything)
            if reference.share_inside(whole) == 1 and (
                not number or reference.misfit(whole) < 0.75
            ):
                return replace(finding, verdict=verdict, rows=survey.located)
            part = not finding.rows[survey.located].all() and gap > extent.diagonal_m
            if part and reference.share_inside(slip(outside)) == 1:
                return replace(finding, verdict=verdict)
        return finding

    def _all_swapped(self, best: Candidate, finding: Finding) -> Mask:
        """A swap shows only where latitude passes 90. Rows that adjoin those are swapped too."""
        rest = self.survey.located & ~finding.rows
        if finding.reference or not rest.any():
            return finding.rows
        others, shown = (self.survey.outline(rows, 200) for rows in (rest, finding.rows))
        if domain.impossible(best.frame, others, best.frame.place(others)).any():
            return finding.rows
        a, b = (total_bounds(as_bounds(points))[:, 0] for points in (others, shown))
        gap = np.maximum(a[:2] - b[2:], b[:2] - a[2:]).max()
        adjoin = gap < max((a[2:] - a[:2]).max(), (b[2:] - b[:2]).max())
        return self.survey.located if adjoin else finding.rows

    def _same_fault(self, first: Finding, other: Finding) -> bool:
        """Whether the first finding's best candidate also brings the other's rows home."""
        if not first.candidates or other.cause is Cause.PLACEHOLDER:
            return False
        frame, points = first.candidates[0].frame, self.survey.outline(other.rows, 64)
        placed = frame.place(points)
        if first.cause is Cause.WRAPPED or domain.impossible(frame, points, placed).any():
            return False
        homes = [r for r in self._references(first.rows | other.rows) if r.name == first.reference]
        if not homes:  # a mere guess may take in other faults, but not what a stale extent cut off
            return other.cause is not Cause.UNEXPECTED
        return homes[0].share_inside(placed) > 0.9

    def named(self, finding: Finding) -> Finding:
        survey, rows = self.survey, finding.rows
        outline = survey.outline(rows, 48)
        if not outline.size:
            return finding
        suspects = Suspects(outline, survey.probes(rows, 400), survey.frame, self._familiar)
        for reference in self._references(rows):
            if reference.name == BASELINE:
                reference = self._with_targets(reference)
            if found := rank(suspects, reference):
                return replace(finding, candidates=found, reference=reference.name)
        # The kin of a CRS that has a place for the numbers would all have one too.
        placed = finding.cause in (Cause.MOVED, Cause.UNEXPECTED)
        return finding if placed else replace(finding, candidates=relatives(suspects))

    def _with_targets(self, reference: Reference) -> Reference:
        from checks.displacement import MOST_TARGETS
        from checks.matching import Targets

        assert self.expectation.baseline is not None
        # Of a large baseline a share is enough: that share of the probes still lands on it.
        marks = spread(self.expectation.baseline.firsts, 2 * MOST_TARGETS)
        return replace(reference, targets=Targets(marks[marks != NOWHERE]))

    def _references(self, rows: Mask) -> Iterator[Reference]:
        expectation = self.expectation
        rest = self.survey.located & ~rows & ~self.survey.flagged(Flag.IMPOSSIBLE | Flag.FAR)
        whole = not rest.any()
        if expectation.baseline and expectation.baseline.extent:
            yield Reference(BASELINE, expectation.baseline.extent, 0.25, whole)
        if expectation.extent:
            yield Reference(EXPECTED, expectation.extent, 0.02, whole)
        places = from_marks(self.survey.footprint.firsts[spread(np.flatnonzero(rest), 2000)])
        if own := Extent.around(as_bounds(places)):
            yield Reference(REST, own, 0.25 + 5000 / (own.diagonal_m + 1))
        if neighbours := expectation.neighbours():
            yield Reference(NEIGHBOURS, neighbours, 0.5)
