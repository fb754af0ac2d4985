"""Run the pass, and put every check to what it saw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from spatial_assets.checks.core.check import Assessment, Faults, Finding
from spatial_assets.checks.core.criteria import Criteria, finding_id
from spatial_assets.checks.core.explanation import ACCEPTED, SET_ASIDE, Explanation
from spatial_assets.checks.core.parts import parts_with
from spatial_assets.checks.core.report import CRS_DOMAIN, Report, Result
from spatial_assets.checks.core.scan import Scan
from spatial_assets.checks.crs.misplacements import Cause
from spatial_assets.checks.schema import Schema
from spatial_assets.gate.handling import Correction, handling_of
from spatial_assets.gate.reporting import report_on
from spatial_assets.gate.request import GateRequest, Opener
from spatial_assets.gate.stream import stream
from spatial_assets.geo.footprint import from_marks
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.geo.places.whereabouts import whereabouts
from spatial_assets.geo.proj.grids import using
from spatial_assets.resources.formats.artifacts import footprints
from spatial_assets.resources.storage.digests import checksums
from spatial_assets.wording import listed

# A share such as 0.29 of 100 rows comes to a hair under 29.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Validation:
    """A delivery or a build that has been through the gate, with its files in `folder`."""

    report: Report
    folder: Path
    criteria: Criteria
    scan: Scan | None = None
    """Of every row, before any was set aside. A tile set has no rows of its own."""
    open_features: Opener | None = None
    findings: dict[str, list[Finding]] = field(default_factory=dict)
    """By check: what blocks it, and what was set aside."""
    corrections: Sequence[Correction] = ()
    set_aside: Mask | None = None
    checksums: dict[str, str] = field(default_factory=dict)
    """Of each file in its folder, if the features were written."""

    def offenders(self, *checks: str) -> Mask:
        """The rows that these checks fault, or that any does."""
        rows = np.zeros(self.report.tally.read, bool)
        for check in checks or self.findings:
            for finding in self.findings[check]:
                if finding.rows is not None:
                    rows |= finding.rows
        return rows

    @property
    def faults(self) -> dict[str, Faults]:
        """By check."""
        found = ((check, f.faults) for check, findings in self.findings.items() for f in findings)
        return {check: faults for check, faults in found if faults and faults.geometries}

    def with_whereabouts(self) -> "Validation":
        """This loads the geography, which a clean redelivery is spared."""
        if self.scan is None:
            return self
        places = from_marks(self.scan.survey.footprint.vertices)
        return replace(self, report=replace(self.report, whereabouts=whereabouts(places)))

    @property
    def is_disproved(self) -> bool:
        """Whether it fails for more than a setting that may be out of date."""
        return any(
            not finding.doubtful and not _is_set_aside(finding, self.set_aside)
            for findings in self.findings.values()
            for finding in findings
        )


def validate(request: GateRequest) -> Validation:
    """Read the features in one pass, and return every check's verdict with the files made."""
    with using(request.criteria.grids):
        return _validate(request)


def _validate(request: GateRequest) -> Validation:
    open_features, checks = request.open_features, request.checks
    criteria, folder = request.criteria, request.folder
    with open_features() as features:
        handling = handling_of(features, criteria, write=request.write)
        scan, hashed = stream(features, handling, folder, checks)
    assessments = {c.name: _by_part(c.assess(scan, criteria), scan) for c in checks if c.by_row}
    findings = {name: _unwaived(name, each, criteria) for name, each in assessments.items()}

    kept = scan
    set_aside = _rows_to_set_aside([f for each in findings.values() for f in each], scan, criteria)
    if set_aside is not None:
        with open_features() as again:
            kept, hashed = stream(again, replace(handling, set_aside=set_aside), folder)
        moved = any(f.cause in (Cause.MOVED, Cause.OFFSET) for f in findings[CRS_DOMAIN])
        if moved and criteria.baseline and criteria.baseline.footprint:
            footprints.carry_over(criteria.baseline.footprint, kept.survey.footprint, folder)
    for check in (check for check in checks if not check.by_row):
        assessments[check.name] = check.assess(kept, criteria)
        findings[check.name] = _unwaived(check.name, assessments[check.name], criteria)

    results = [_result(c.name, assessments[c.name], criteria, set_aside) for c in checks]
    errors = [each.error for each in assessments.values() if each.error]
    if errors and all(result.passed for result in results):
        raise errors[0]
    results = _with_unusable_rules_failed(results, assessments)
    facts = {key: fact for each in assessments.values() for key, fact in each.facts.items()}
    waived = [w for name, each in assessments.items() for w in _waived(name, each, criteria)]
    warnings = [warning for each in assessments.values() for warning in each.warnings]
    complaints = [
        c
        for name, each in assessments.items()
        for c in _explanations(name, each, criteria, set_aside)
    ]
    if set_aside is not None:
        facts["set_aside_without_geometry"] = np.flatnonzero(
            set_aside & ~_gave_geometry(scan)
        ).tolist()
    report = Report(
        results, kept.tally, waived=waived, cautions=warnings, complaints=complaints, **facts
    )
    validation = Validation(
        report, folder, criteria, scan, open_features, findings, handling.corrections, set_aside
    )
    misplaced = validation.offenders(CRS_DOMAIN)
    report = report_on(report, features, handling, criteria, scan, kept, misplaced)
    of_files = checksums(folder, hashed) if request.write else {}
    return replace(validation, report=report, checksums=of_files)


def _with_unusable_rules_failed(
    results: list[Result], assessments: dict[str, Assessment]
) -> list[Result]:
    """Fail each rule that lacks a column, or that broke down when the columns changed.

    An accept would bring no column back, so it must not be offered: every run after it would fail.
    """
    have_columns_changed = any(each.check == Schema.name and not each.passed for each in results)

    def is_unusable(assessment: Assessment) -> bool:
        return assessment.lacks_column or (have_columns_changed and assessment.error is not None)

    return [
        replace(result, passed=False, acceptable=False, is_warning=False)
        if is_unusable(assessments[result.check])
        else result
        for result in results
    ]


def _by_part(assessment: Assessment, scan: Scan) -> Assessment:
    """With the parts in which each finding's rows lie."""

    def located(finding: Finding) -> Finding:
        if finding.rows is None or finding.rows.all() or len(scan.parts) < 2:
            return finding
        numbers = scan.survey.numbering.of(np.flatnonzero(finding.rows))
        places = parts_with(numbers, scan.parts)
        names = listed([*dict.fromkeys(name for name, _ in places)])
        where = (
            f"It is row {places[0][1]:,} of {names}."
            if len(places) == 1
            else f"They are in {names}."
        )
        explanation = finding.explanation and replace(
            finding.explanation, seen=f"{finding.explanation.seen} {where}"
        )
        return replace(finding, message=f"{finding.message} {where}", explanation=explanation)

    return replace(assessment, findings=[*map(located, assessment.findings)])


def _is_waived(check: str, finding: Finding, criteria: Criteria) -> bool:
    return finding.acceptable and criteria.waives(finding_id(check, finding.cause, finding.rows))


def _unwaived(check: str, assessment: Assessment, criteria: Criteria) -> list[Finding]:
    return [each for each in assessment.findings if not _is_waived(check, each, criteria)]


def _waived(check: str, assessment: Assessment, criteria: Criteria) -> list[str]:
    accepted = [each for each in assessment.findings if _is_waived(check, each, criteria)]
    return [*assessment.tolerated, *(finding_id(check, f.cause, f.rows) for f in accepted)]


def _explanations(
    check: str, assessment: Assessment, criteria: Criteria, aside: Mask | None
) -> Iterator[Explanation]:
    for finding in assessment.findings:
        handling = SET_ASIDE if _is_set_aside(finding, aside) else ""
        if finding.explanation:
            is_waived = _is_waived(check, finding, criteria)
            yield replace(finding.explanation, handling=ACCEPTED if is_waived else handling)


def _gave_geometry(scan: Scan) -> Mask:
    rows = scan.survey.located.copy()
    rows[[*scan.unreadable]] = rows[scan.bad_values.rows] = True
    return rows


def _rows_to_set_aside(findings: list[Finding], scan: Scan, criteria: Criteria) -> Mask | None:
    if criteria.set_aside is not None:
        rows = criteria.set_aside & _gave_geometry(scan)
        rows[[*criteria.set_aside_without_geometry]] = True
        return rows if rows.any() else None
    if not findings or not all(finding.separable for finding in findings):
        return None
    rows = np.zeros(scan.tally.read, bool)
    for finding in findings:
        if finding.rows is not None:
            rows |= finding.rows
    return rows if 0 < rows.sum() <= criteria.quarantine_up_to * len(rows) + _ROUNDING else None


def _is_set_aside(finding: Finding, rows: Mask | None) -> bool:
    return finding.rows is not None and rows is not None and bool(rows[finding.rows].all())


def _result(check: str, assessment: Assessment, criteria: Criteria, aside: Mask | None) -> Result:
    def told(findings: Sequence[Finding]) -> str:
        return " ".join(finding.message for finding in findings)

    standing, figures = _unwaived(check, assessment, criteria), dict(assessment.figures)
    if blocking := [finding for finding in standing if not _is_set_aside(finding, aside)]:
        ids = [finding_id(check, finding.cause, finding.rows) for finding in blocking]
        acceptable = all(finding.acceptable for finding in blocking)
        settings = {
            finding_id(check, f.cause.partition("/")[0]): f.setting for f in blocking if f.setting
        }
        return Result(check, False, told(blocking), acceptable, ids, figures, settings)
    message = assessment.summary
    if standing:
        message = f"Set aside under `quarantine_up_to`: {told(standing)}"
    elif assessment.findings:
        message = f"Accepted: {told(assessment.findings)}"
    return Result(check, True, message, figures=figures, is_warning=assessment.is_warning)
