"""The check that coordinates really are in the CRS that they are read in.

`crs/` has the search for misplaced rows and their true CRS.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from spatial_assets.checks.core.candidate import Candidate
from spatial_assets.checks.core.check import Assessment, Check, Finding
from spatial_assets.checks.core.criteria import SMOOTH_SHIFT, Baseline, Criteria, finding_id
from spatial_assets.checks.core.declaration import Declaration, same_crs, shortest_spelling
from spatial_assets.checks.core.report import CRS_DOMAIN, numbered
from spatial_assets.checks.core.scan import Batch, Scan
from spatial_assets.checks.core.survey import Flag, Survey
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.checks.crs.diagnosis import diagnose
from spatial_assets.checks.crs.for_owner import explain, is_conclusive
from spatial_assets.checks.crs.for_publisher import STALE_OVERRIDE, explanation_of
from spatial_assets.checks.crs.misplacements import Cause, Diagnosis, Expectation, Misplacement
from spatial_assets.checks.crs.stated_positions import StatedSample
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.geo.proj.datum import missing_grids
from spatial_assets.geo.proj.interpretation import (
    Interpretation,
    horizontal,
    is_custom,
    is_known,
    label,
    proj_string,
)
from spatial_assets.wording import counted

# These faults are in the places themselves, so whatever is built from a layer has them too.
HEREDITARY = (Cause.PLACEHOLDER, Cause.UNEXPECTED)
_PLAIN_REASONS = {
    Cause.PLACEHOLDER: "no position, only 0, 0",
    Cause.IMPOSSIBLE: "not a place on Earth",
    Cause.UNEXPECTED: "outside the area that we expected",
    Cause.FOREIGN_DATUM: "far from where its coordinate system is used",
    Cause.UNSURE_AXES: "may have its easting and northing swapped",
}
_OF_EVERY_ROW = (Cause.DECLARATION, Cause.FOREIGN_DATUM, Cause.UNSURE_AXES, Cause.SHIFTED)
_BEYOND_ACCEPTING = (Cause.IMPOSSIBLE, Cause.WRAPPED, Cause.DEGREES)
OVERRULED = frozenset(finding_id(CRS_DOMAIN, c) for c in Cause if c not in _BEYOND_ACCEPTING)
"""The waivers for every cause that a person can overrule."""
# If a greater percentage of the rows is at fault, setting them aside is not advised. The
# `quarantine_up_to` that is advised leaves room for twice as many rows.
MOST_SET_ASIDE_PERCENT = 25


class CrsDomain(Check):
    """The check that finds misplaced rows, and names the CRS that they are really in."""

    name = CRS_DOMAIN
    description = "The coordinates really are in the CRS that the delivery declares."
    by_row = needs_geometry = True

    def __init__(self) -> None:
        self._stated = StatedSample()

    def see(self, batch: Batch) -> None:
        """Keep a sample of any columns that seem to hold longitude and latitude."""
        self._stated.add(batch)

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        """Return a finding for each misplacement, accepted or not, and the verdict on the CRS."""
        survey = scan.survey
        diagnosis = diagnose(survey, scan.declaration, _expectation(scan, criteria, self._stated))
        found = [*diagnosis.findings, *diagnosis.accepted]
        findings = [_finding(each, diagnosis, scan, criteria) for each in found]
        read_as = label(survey.interpretation.crs) if survey.interpretation else "no CRS"
        return Assessment(
            f"The coordinates are consistent with {read_as}.",
            findings,
            figures={"verdict": str(diagnosis.verdict), "offending": diagnosis.offending},
            facts=_facts(diagnosis, survey, scan.declaration),
            tolerated=[finding_id(CRS_DOMAIN, *each) for each in diagnosis.tolerated.items()],
            warnings=diagnosis.warnings,
        )


def _expectation(scan: Scan, criteria: Criteria, stated: StatedSample) -> Expectation:
    """Gather what the diagnosis may know of the layer, besides the delivery's geometry."""

    def is_waived(cause: Cause, rows: Mask | None) -> bool:
        any_rows = finding_id(CRS_DOMAIN, cause)
        if cause in HEREDITARY and any(each.startswith(any_rows) for each in criteria.inherited):
            return True
        return criteria.waives(finding_id(CRS_DOMAIN, cause, rows))

    baseline = criteria.baseline
    known = (baseline.report.crs if baseline else None, criteria.crs, scan.overridden)
    repaired = [repair.rows for repair in criteria.repairs if repair.rows is not None]
    may_shift = SMOOTH_SHIFT in criteria.allow_content
    return Expectation(
        extent=criteria.extent,
        near=criteria.near,
        baseline=baseline.footprint if baseline else None,
        repaired_as=_repaired_as(baseline, scan.declaration.interpretation),
        labelled=scan.labelled.interpretation if scan.labelled else None,
        is_first=criteria.is_first,
        stated=partial(stated.pairs, repaired) if criteria.is_first else tuple,
        neighbours=criteria.neighbours,
        comparison=lambda: scan.compare(baseline) if baseline and not may_shift else None,
        familiar=tuple(crs for crs in known if isinstance(crs, str) and is_known(crs)),
        is_waived=is_waived,
    )


def _repaired_as(
    baseline: Baseline | None, as_read: Interpretation | None
) -> Interpretation | None:
    """Return how a repair had the baseline read, if its label was the CRS of this delivery."""
    repair = baseline.repair if baseline else None
    if not (baseline and repair and as_read) or baseline.report.declared_crs != label(as_read.crs):
        return None
    return Interpretation(repair.crs or as_read.crs, repair.swap_axes, repair.wrap)


def _finding(found: Misplacement, diagnosis: Diagnosis, scan: Scan, criteria: Criteria) -> Finding:
    """Return a misplacement as a finding. Only the gravest gets a full message."""
    is_first = bool(diagnosis.findings) and found is diagnosis.findings[0]
    is_sustained = diagnosis.sustained if is_first else found.rows.sum() == diagnosis.located
    explanation = explanation_of(found, scan, is_sustained=is_sustained)

    message = f"{counted(int(found.rows.sum()))}: {found.cause}."
    if is_first:
        message = explain(diagnosis, scan.survey, scan.declaration, criteria.near)
        if _override_is_spent(diagnosis, scan):
            message += (
                " So the declared CRS seems right, or has been mended: remove `override` from "
                "layers.yaml."
            )
            explanation = STALE_OVERRIDE
    elif any(found is other for other in diagnosis.findings):
        message = f"Also {message}"

    return Finding(
        found.cause,
        message,
        found.rows,
        reason=f"{found.verdict}: {found.cause}",
        plain_reason=_PLAIN_REASONS.get(found.cause, "in the wrong place"),
        acceptable=found.cause not in _BEYOND_ACCEPTING and found.verdict is not Verdict.UNDECLARED,
        separable=found.cause not in _OF_EVERY_ROW,
        doubtful=found.verdict is Verdict.OUTSIDE_EXPECTED or found.rests_on_extent,
        explanation=explanation,
        setting=_setting(found, diagnosis, scan.survey, criteria),
    )


def _setting(
    found: Misplacement, diagnosis: Diagnosis, survey: Survey, criteria: Criteria
) -> str | None:
    """Return the setting in layers.yaml that would let such a misplacement pass, if any would."""
    if found.cause is Cause.SHIFTED:
        return f"`allow_content: [{', '.join([*criteria.allow_content, SMOOTH_SHIFT])}]`"
    if found.verdict is Verdict.CRS_CHANGED and survey.interpretation:
        code = label(survey.interpretation.crs)
        return None if is_custom(code) or not found.candidates else f"`crs: {code}`"
    roams = found.cause is Cause.MOVED and found.rows.sum() == diagnosis.located
    is_proved = any(candidate.exact for candidate in found.candidates)
    if found.cause in (Cause.UNEXPECTED, Cause.FAR) or (roams and not is_proved):
        return "an `extent` that holds every place where its features may be"
    percent = math.ceil(100 * found.rows.sum() / len(survey))
    return None if percent > MOST_SET_ASIDE_PERCENT else f"`quarantine_up_to: {2 * percent}%`"


def _override_is_spent(diagnosis: Diagnosis, scan: Scan) -> bool:
    """Whether the best candidate is the very CRS that `override` has replaced."""
    declared = scan.overridden
    if declared is None or not diagnosis.candidates:
        return False
    best = diagnosis.candidates[0]
    if best.swap_axes or scan.survey.interpretation == Interpretation(declared):
        return False
    return same_crs(best.crs, declared)


def _facts(diagnosis: Diagnosis, survey: Survey, declaration: Declaration) -> dict[str, Any]:
    """Return the fields of the `Report` that the diagnosis fills."""
    misplaced = np.zeros(len(survey), bool)
    for found in diagnosis.findings:
        misplaced |= found.rows

    facts: dict[str, Any] = {
        "verdict": diagnosis.verdict,
        "offending": diagnosis.offending,
        "offending_rows": numbered(misplaced, survey.numbering),
        "out_of_domain": survey.count(Flag.IMPOSSIBLE),
        "outside_expected": diagnosis.outside_expected,
        "sustained": diagnosis.sustained,
        "candidates": diagnosis.candidates,
    }

    if diagnosis.findings:
        first = diagnosis.findings[0]
        facts |= {"cause": first.cause, "conclusive": is_conclusive(first, survey)}
        facts["misconverted"] = (
            first.in_words is not None and first.cause is not Cause.FOREIGN_DATUM
        )
        facts["beside"] = first.neighbour.name if first.neighbour else None
        facts["beside_is_right"] = first.clears_reference
        if first.is_repeat and survey.interpretation:
            facts["override"] = _override(survey.interpretation, first.candidates[0])
        if first.verdict is Verdict.AXIS_SWAPPED and first.rows.sum() == diagnosis.located:
            facts["xy_headings"] = declaration.xy_headings
        if crs := declaration.unshiftable:
            facts["unshiftable"] = proj_string(horizontal(crs))
            facts["needs_grid"] = bool(missing_grids(crs))
    return facts


def _override(as_read: Interpretation, actual: Candidate) -> dict[str, str | bool]:
    """Return the `override` setting that reads such deliveries as the `actual` candidate."""
    setting = {"declared": shortest_spelling(as_read.crs), "actual": shortest_spelling(actual.crs)}
    steps = {"swap_axes": actual.swap_axes, "wrap": actual.wrap}
    return {**setting, **{step: True for step in steps if steps[step]}}
