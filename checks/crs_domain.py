"""Whether the coordinates really are in the CRS that they are read in. `crs/` has the search."""

import math
from typing import Any

import numpy as np

from checks.core.check import Assessment, Check, Finding
from checks.core.criteria import Criteria, finding_id
from checks.core.report import CRS_DOMAIN, numbered
from checks.core.scan import Scan
from checks.core.wording import counted
from checks.crs.declaration import same_crs
from checks.crs.diagnosis import diagnose
from checks.crs.explanation import explain, is_conclusive
from checks.crs.interpretation import Interpretation, is_known, label
from checks.crs.misplacements import Cause, Diagnosis, Expectation, Misplacement
from checks.crs.survey import Flag, Survey
from checks.crs.verdicts import Verdict
from checks.geometry.arrays import Mask

# These faults are in the places themselves, so whatever is built from a layer has them too.
HEREDITARY = (Cause.PLACEHOLDER, Cause.UNEXPECTED)
_BEYOND_ACCEPTING = (Cause.IMPOSSIBLE, Cause.WRAPPED, Cause.DEGREES)
OVERRULED = frozenset(finding_id(CRS_DOMAIN, c) for c in Cause if c not in _BEYOND_ACCEPTING)
"""Waivers for all that a person can overrule."""
# Beyond this, setting rows aside is no advice to give. The advice leaves room for twice as many.
MOST_SET_ASIDE_PERCENT = 25


class CrsDomain(Check):
    name = CRS_DOMAIN
    description = "The coordinates really are in the CRS that the delivery declares."
    by_row = True

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        survey = scan.survey
        diagnosis = diagnose(survey, scan.declaration, _expectation(scan, criteria))
        findings = [_finding(each, diagnosis, scan) for each in diagnosis.findings]
        findings += [_finding(each, diagnosis, scan) for each in diagnosis.accepted]
        read_as = label(survey.interpretation.crs) if survey.interpretation else "no CRS"
        return Assessment(
            f"The coordinates are consistent with {read_as}.",
            findings,
            figures={"verdict": str(diagnosis.verdict), "offending": diagnosis.offending},
            facts=_facts(diagnosis, survey),
            tolerated=[finding_id(CRS_DOMAIN, *each) for each in diagnosis.tolerated.items()],
            warnings=diagnosis.warnings,
        )


def _expectation(scan: Scan, criteria: Criteria) -> Expectation:
    def is_waived(cause: Cause, rows: Mask | None) -> bool:
        any_rows = finding_id(CRS_DOMAIN, cause)
        if cause in HEREDITARY and any(each.startswith(any_rows) for each in criteria.inherited):
            return True
        return criteria.waives(finding_id(CRS_DOMAIN, cause, rows))

    baseline = criteria.baseline
    known = (baseline.report.read_as if baseline else None, criteria.crs, scan.overridden)
    return Expectation(
        criteria.extent,
        baseline.footprint if baseline else None,
        criteria.neighbours,
        familiar=tuple(crs for crs in known if crs and is_known(crs)),
        is_waived=is_waived,
    )


def _finding(found: Misplacement, diagnosis: Diagnosis, scan: Scan) -> Finding:
    message = f"{counted(int(found.rows.sum()))}: {found.cause}."
    if diagnosis.findings and found is diagnosis.findings[0]:
        message = explain(diagnosis, scan.survey, scan.declaration)
        if _override_is_spent(diagnosis, scan):
            message += (
                " So the label seems right, or has been mended: remove `override` from layers.yaml."
            )
    elif any(found is other for other in diagnosis.findings):
        message = f"Also {message}"
    return Finding(
        found.cause,
        message,
        found.rows,
        reason=f"{found.verdict}: {found.cause}",
        acceptable=found.cause not in _BEYOND_ACCEPTING and found.verdict is not Verdict.UNDECLARED,
        separable=found.cause is not Cause.DECLARATION,
        doubtful=found.verdict is Verdict.OUTSIDE_EXPECTED,
        setting=_setting(found, diagnosis, scan.survey),
    )


def _setting(found: Misplacement, diagnosis: Diagnosis, survey: Survey) -> str | None:
    if found.verdict is Verdict.CRS_CHANGED and survey.interpretation:
        code = label(survey.interpretation.crs)
        return None if code.startswith("custom") or not found.candidates else f"`crs: {code}`"
    roams = found.cause is Cause.MOVED and found.rows.sum() == diagnosis.located
    is_proved = any(candidate.exact for candidate in found.candidates)
    if found.cause in (Cause.UNEXPECTED, Cause.FAR) or (roams and not is_proved):
        return "an `extent` that holds every place where its features may be"
    share = math.ceil(100 * found.rows.sum() / len(survey))
    return None if share > MOST_SET_ASIDE_PERCENT else f"`quarantine_up_to: {2 * share}%`"


def _override_is_spent(diagnosis: Diagnosis, scan: Scan) -> bool:
    declared = scan.overridden
    if declared is None or not diagnosis.candidates:
        return False
    best = diagnosis.candidates[0]
    if best.swap_axes or scan.survey.interpretation == Interpretation(declared):
        return False
    return same_crs(best.crs, declared)


def _facts(diagnosis: Diagnosis, survey: Survey) -> dict[str, Any]:
    misplaced = np.zeros(len(survey), bool)
    for found in diagnosis.findings:
        misplaced |= found.rows
    facts: dict[str, Any] = {
        "verdict": diagnosis.verdict,
        "offending": diagnosis.offending,
        "offending_rows": numbered(misplaced),
        "out_of_domain": survey.count(Flag.IMPOSSIBLE),
        "outside_expected": diagnosis.outside_expected,
        "sustained": diagnosis.sustained,
        "candidates": diagnosis.candidates,
    }
    if diagnosis.findings:
        first = diagnosis.findings[0]
        facts |= {"cause": first.cause, "conclusive": is_conclusive(first, survey)}
        facts["misconverted"] = first.misconversion is not None
    return facts
