"""The CRS verdict: which rows offend, and why."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from spatial_assets.checks.core.candidate import Candidate
from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.declaration import Declaration, agrees, datum_code, same_numbers
from spatial_assets.checks.core.survey import TRIAL_POINTS, Flag, Survey
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.checks.crs import origin
from spatial_assets.checks.crs.candidates import EQUIVALENT_M, candidate_of, relatives
from spatial_assets.checks.crs.common_mistakes import in_other_unit, swapped
from spatial_assets.checks.crs.doubts import doubt
from spatial_assets.checks.crs.jumps import jumps
from spatial_assets.checks.crs.misplacements import Cause, Diagnosis, Expectation, Misplacement
from spatial_assets.checks.crs.naming import BASELINE, OWN_WORD, CrsSearch
from spatial_assets.checks.crs.references import BASELINE_SLACK, Suspects
from spatial_assets.geo.footprint import among, from_marks
from spatial_assets.geo.geometry.arrays import MAJORITY, Mask, as_bounds
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.geometry.mapped import picked
from spatial_assets.geo.places.whereabouts import whereabouts
from spatial_assets.geo.proj import area
from spatial_assets.geo.proj.interpretation import Interpretation

if TYPE_CHECKING:
    from spatial_assets.checks.crs.displacement import Displacement

# Only an extent this small shows that numbers near 0, 0 are a site's metres and not degrees.
SITE_M = 100_000.0
# Data in another unit may overhang the area by this much, and still count as inside.
OVERHANG_M = 20_000
# A feed's rows without a position vary by chance, up to this factor or by this many.
PLACEHOLDER_FACTOR, FEW_PLACEHOLDERS = 2, 5
_SUSPICIOUS = Flag.LIKE_DEGREES | Flag.FAR | Flag.ASTRAY | Flag.OVER_ORIGIN


def diagnose(survey: Survey, declaration: Declaration, expectation: Expectation) -> Diagnosis:
    """Find the misplaced rows of a delivery, why they are misplaced, and which CRS would fit.

    A misplacement that a person has waived goes into `accepted`. Warnings are given only if nothing
    else is found.
    """
    diagnoser, interpretation = _Diagnoser(survey, expectation), survey.interpretation
    located = int(survey.located.sum())
    if not located:
        return Diagnosis([], located)
    if interpretation is None:
        return Diagnosis([diagnoser.placed(diagnoser.undeclared(declaration))], located)

    findings: list[Misplacement] = []
    accepted: list[Misplacement] = []
    for finding in diagnoser.findings(interpretation):
        is_accepted = expectation.is_waived(finding.cause, finding.rows)
        if accepted and not findings and not is_accepted:  # now the gravest, so worth explaining
            finding = diagnoser.explained(interpretation, finding)
            is_accepted = expectation.is_waived(finding.cause, finding.rows)
        (accepted if is_accepted else findings).append(finding)

    if declaration.verdict is Verdict.CRS_CHANGED:
        changed = Misplacement(Verdict.CRS_CHANGED, Cause.DECLARATION, survey.located)
        if expectation.is_waived(changed.cause, changed.rows):
            accepted.append(changed)
        elif findings and findings[0].cause is not Cause.UNEXPECTED:  # the new label is wrong too
            first = findings[0]
            findings = [replace(changed, candidates=first.candidates, reference=first.reference)]
        elif declaration.has_only_a_word:
            findings = [changed]
        else:
            findings = [replace(changed, candidates=[candidate_of(interpretation)])]

    # A person who has put the delivery's own label aside has made the choice.
    is_open = expectation.is_first and not (findings or expectation.labelled)
    if is_open and (unsure := doubt(survey, declaration, diagnoser.first_evidence)):
        (accepted if expectation.is_waived(unsure.cause, unsure.rows) else findings).append(unsure)

    tolerated = diagnoser.tolerated(interpretation, findings)
    if findings:
        return Diagnosis([*map(diagnoser.placed, findings)], located, accepted, tolerated)
    warnings = [*diagnoser.jumps(), *diagnoser.first_evidence.warnings]
    return Diagnosis([], located, accepted, tolerated, warnings)


def _may_replace(unshiftable: str, candidate: Candidate, finding: Misplacement) -> bool:
    """Whether it is safe to advise a candidate in place of a CRS whose datum has no known shift.

    Landing in the right place is not enough, since a wrong datum lands within a kilometre too. The
    rows must match other geometry, or the label must agree with the candidate and name no datum.
    """
    if candidate.exact and (finding.reference == BASELINE or finding.neighbour):
        return True
    return datum_code(unshiftable) is None and same_numbers(unshiftable, candidate.crs)


def _without(rows: Mask, *others: Mask) -> Mask:
    """Return the rows that are in none of the other masks.

    It makes no copy in the usual case, where the other masks have no rows.
    """
    for other in filter(np.any, others):
        rows = rows & ~other
    return rows


@dataclass(frozen=True)
class _Diagnoser(CrsSearch):
    """The steps of `diagnose`, which decide which rows to suspect and of what."""

    def undeclared(self, declaration: Declaration) -> Misplacement:
        """Return the misplacement of a delivery with no usable CRS, with the CRSs that may fit."""
        finding = Misplacement(Verdict.UNDECLARED, Cause.DECLARATION, self.survey.located)
        if declaration.stated:
            stated = candidate_of(Interpretation(declaration.stated))
            return replace(finding, candidates=[stated], reference=OWN_WORD)
        finding, word = self.named(finding), declaration.word
        fitting = [each for each in finding.candidates if not word or agrees(word, each.crs)]
        if declaration.unshiftable:
            fitting = [c for c in fitting if _may_replace(declaration.unshiftable, c, finding)]
        return replace(finding, candidates=fitting)

    def placed(self, finding: Misplacement) -> Misplacement:
        """Add where a finding's candidates land, and whether the first is the baseline's repair."""
        points = self.survey.outline(finding.rows, TRIAL_POINTS)
        places = [each.interpretation.to_lonlat(points) for each in finding.candidates]
        candidates = [
            replace(each, whereabouts=whereabouts(place))
            for each, place in zip(finding.candidates, places, strict=True)
        ]
        repair, is_repeat = self.expectation.repaired_as, False
        if repair and places and finding.rows[self.survey.located].all():
            gaps = distances_m(repair.to_lonlat(points), places[0])
            is_repeat = bool(np.median(gaps) < EQUIVALENT_M)
        return replace(finding, candidates=candidates, is_repeat=is_repeat)

    def findings(self, interpretation: Interpretation) -> list[Misplacement]:
        """Return the misplacements, gravest first. Only the first goes through `explained`.

        No row is in two. Rows that the first one's best candidate also explains are added to it.
        """
        findings: list[Misplacement] = []
        blamed = np.zeros(len(self.survey), bool)
        for found in self._suspicions(interpretation, blamed):
            if not found.rows.any():
                continue
            finding = replace(found, rows=found.rows & ~blamed)
            if not finding.rows.any() or self._is_tolerated(found):
                continue
            if findings and self.same_fault(findings[0], finding):
                findings[0] = replace(findings[0], rows=findings[0].rows | finding.rows)
            else:
                findings.append(finding if findings else self.explained(interpretation, finding))
            blamed |= findings[0].rows | finding.rows
        return findings

    def tolerated(
        self, interpretation: Interpretation, faults: list[Misplacement]
    ) -> dict[Cause, Mask | None]:
        """Return what the sound rows would be suspected of, with no baseline and no waiver."""
        survey = self.survey
        if not (survey.raised & _SUSPICIOUS or self.unexpected.any()):
            return {}

        suspects = {
            Cause.DEGREES: origin.degrees_in_projection(survey, interpretation),
            Cause.FAR: survey.flagged(Flag.FAR | Flag.ASTRAY),
            Cause.PLACEHOLDER: origin.placeholders(survey, interpretation),
            Cause.UNEXPECTED: self.unexpected,
        }
        suspects[Cause.DEGREES] = suspects[Cause.DEGREES] & ~suspects[Cause.PLACEHOLDER]

        sound = survey.located.copy()
        for fault in faults:
            sound &= ~fault.rows
        # The waiver for `extent` covers only these rows, since another extent may exclude others.
        return {
            cause: rows if cause is Cause.UNEXPECTED else None
            for cause, rows in suspects.items()
            if (rows & sound).any()
        }

    def jumps(self) -> list[Caution]:
        """Return warnings of single rows that seem to have moved very far since the baseline."""
        baseline = self.expectation.baseline
        if baseline is None:
            return []
        now, numbering = self.survey.footprint.firsts, self.survey.numbering
        return jumps(baseline.firsts, now, self.new, self.changes[1], numbering)

    def _is_tolerated(self, suspicion: Misplacement) -> bool:
        rows = suspicion.rows if suspicion.cause is Cause.UNEXPECTED else None
        return self.expectation.is_waived(suspicion.cause, rows)

    def _suspicions(self, interpretation: Interpretation, blamed: Mask) -> Iterator[Misplacement]:
        """Yield each suspicion, gravest first. A suspicion may have no rows.

        The caller adds rows to `blamed` as it takes them, and later suspicions depend on that.
        """
        survey = self.survey
        yield Misplacement(Verdict.OUT_OF_DOMAIN, Cause.IMPOSSIBLE, survey.flagged(Flag.IMPOSSIBLE))

        placeholders = origin.placeholders(survey, interpretation)
        degrees = _without(origin.degrees_in_projection(survey, interpretation), placeholders)
        if degrees.any():
            yield Misplacement(Verdict.OUT_OF_AREA, Cause.DEGREES, self._unvouched(degrees, SITE_M))
        far = self._unvouched(_without(survey.flagged(Flag.FAR), placeholders))
        yield Misplacement(Verdict.OUT_OF_AREA, Cause.FAR, far)

        if moved := self._displacement(interpretation, blamed, placeholders):
            cause = Cause.OFFSET if moved.common_offset else Cause.MOVED
            reference = moved.reference if moved.candidates else None
            yield Misplacement(
                Verdict.DISPLACED,
                cause,
                moved.rows,
                moved.candidates,
                reference,
                moved.distance_m,
                moved.in_words,
            )
        elif not blamed.any() and (shift_m := self._smooth_shift_m()):
            rows = _without(survey.located, placeholders)
            yield Misplacement(Verdict.DISPLACED, Cause.SHIFTED, rows, distance_m=shift_m)
        yield Misplacement(
            Verdict.OUT_OF_AREA,
            Cause.FAR,
            self._mistaken_outside_area(interpretation, blamed, placeholders),
        )

        unblamed = _without(survey.located, blamed, placeholders)
        if unblamed.any() and (said := self.first_evidence.evidence(unblamed)):
            yield said

        if placeholders.any():
            yield Misplacement(Verdict.OUT_OF_AREA, Cause.PLACEHOLDER, self._unusual(placeholders))
        yield Misplacement(Verdict.OUTSIDE_EXPECTED, Cause.UNEXPECTED, self.unexpected)

    def _unusual(self, placeholders: Mask) -> Mask:
        """Return the rows at 0, 0 that the baseline does not vouch for.

        If the baseline had rows at 0, 0, this delivery may have twice as many, or five more,
        whichever is greater. The doubled allowance grows with the layer.
        """
        baseline, known = self.expectation.baseline, placeholders & ~self.new
        if baseline is None or not known.any():
            return placeholders
        marks = np.unique(picked(self.survey.footprint.firsts, np.flatnonzero(known)))
        before = np.count_nonzero(among(baseline.firsts, marks))
        growth = max(len(self.survey) / len(baseline.firsts), 1)
        is_usual = known.sum() <= max(
            PLACEHOLDER_FACTOR * growth * before, before + FEW_PLACEHOLDERS
        )
        return placeholders & self.new if is_usual else placeholders

    def _unvouched(self, rows: Mask, largest_m: float = np.inf) -> Mask:
        """Return the rows less those that lie where the owner expects, or where the baseline lay.

        An extent whose diagonal exceeds `largest_m` vouches for nothing.
        """
        if not rows.any():
            return rows

        extent, near, baseline = (
            self.expectation.extent,
            self.expectation.near,
            self.expectation.baseline,
        )
        is_small = near is not None and near.is_small and largest_m > SITE_M
        if is_small or (extent and extent.diagonal_m <= largest_m):
            rows = rows & self.unexpected

        if baseline and (was := baseline.extent) and was.diagonal_m <= largest_m:
            rows, at = rows.copy(), np.flatnonzero(rows)
            places = from_marks(picked(self.survey.footprint.firsts, at))
            rows[at] = ~was.holds(places, min(was.diagonal_m * BASELINE_SLACK, area.ASTRAY_M))
        return rows

    def _mistaken_outside_area(self, interpretation: Interpretation, *blamed: Mask) -> Mask:
        """Return the rows outside the area of use, if a swap or another unit puts them inside.

        Another unit counts only if the CRS has a twin in that unit.
        """
        rows = self._unvouched(_without(self.survey.flagged(Flag.ASTRAY), *blamed))
        none, area_of_use = np.zeros(len(rows), bool), interpretation.area
        if area_of_use is None or not rows.any():
            return none

        points = self.survey.outline(rows, TRIAL_POINTS)
        gap = float(
            np.median(area.area_gaps_m(interpretation, as_bounds(interpretation.to_lonlat(points))))
        )
        # Near the equator, a swap takes a neighbouring zone's honest numbers into this one.
        is_far = gap > min(*area_of_use.sides_m, area.FAR_M)
        if is_far and area_of_use.holds(swapped(interpretation).to_lonlat(points)).all():
            return rows

        # A twin may fit by chance too, for the outer part of a layer that merely spills over.
        has_other_rows = _without(self.survey.located, rows, *blamed).any()
        is_apart = not has_other_rows or gap > min(area_of_use.sides_m)
        if interpretation.is_geographic or not is_apart:
            return none
        if not area_of_use.holds(in_other_unit(interpretation)(points), OVERHANG_M).all():
            return none

        related = [c.interpretation for c in relatives(Suspects(points, points, interpretation))]
        has_twin = any(r.area == area_of_use and r.unit_m != interpretation.unit_m for r in related)
        return rows if has_twin else none

    @property
    def _is_baseline_refuted(self) -> bool:
        """Whether the baseline lay wholly outside the expected place, and this delivery within."""
        expected, baseline = self._expected(filled=False), self.expectation.baseline
        if expected is None or baseline is None or baseline.extent is None or self.unexpected.any():
            return False
        return bool(expected.extent.gaps_m(baseline.extent.as_bounds()).min())

    def _smooth_shift_m(self) -> float | None:
        """Return how far the rows have moved, if nearly all of them have moved together."""
        baseline = self.expectation.baseline
        has_moved = self.new.sum() > MAJORITY * self.survey.located.sum()
        if not (baseline and baseline.extent and has_moved) or self._is_baseline_refuted:
            return None
        from spatial_assets.checks.crs.smooth_shift import smooth_shift_m  # brings in SciPy

        comparison = self.expectation.comparison()
        return smooth_shift_m(comparison, baseline.extent) if comparison else None

    def _displacement(self, interpretation: Interpretation, *blamed: Mask) -> "Displacement | None":
        """Return any evidence that rows which are not yet blamed have moved since the baseline."""
        baseline, new = self.expectation.baseline, _without(self.new, *blamed)
        if baseline is None or not new.any() or self._is_baseline_refuted:
            return None
        # This brings in SciPy, which a rerun never needs.
        from spatial_assets.checks.crs.displacement import displacement

        may_roam = (
            bool(self.expectation.extent or self.expectation.near) and not self.unexpected.any()
        )
        return displacement(
            self.survey,
            interpretation,
            baseline,
            new,
            self.changes[1],
            self.familiar,
            may_roam=may_roam,
        )
