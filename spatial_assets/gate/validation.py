"""Run the pass over a delivery or a build, and have every check assess what it saw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from spatial_assets.checks.core.check import BROKEN, Assessment, Faults, Finding, NotApplicable
from spatial_assets.checks.core.criteria import Criteria, finding_id
from spatial_assets.checks.core.explanation import ACCEPTED, SET_ASIDE, Explanation
from spatial_assets.checks.core.parts import parts_with
from spatial_assets.checks.core.report import CRS_DOMAIN, CheckResult, Report, numbered
from spatial_assets.checks.core.scan import Scan
from spatial_assets.checks.crs.misplacements import Cause
from spatial_assets.checks.schema import Schema
from spatial_assets.gate.collecting import ARTIFACT
from spatial_assets.gate.comparing import with_comparisons
from spatial_assets.gate.handling import RowRepair, handling_of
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

# Allows for rounding: in floating point, a share of 0.29 of 100 rows is just under 29.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Validation:
    """A delivery or a build that has been through the gate, with its files in `folder`."""

    report: Report
    folder: Path
    criteria: Criteria
    scan: Scan | None = None
    """What the pass saw of every row, before any was set aside. None for a tile set."""
    open_features: Opener | None = None
    """A function that reads the features again, as is needed to copy the offending rows."""
    findings: dict[str, list[Finding]] = field(default_factory=dict)
    """By check name, the findings that were not waived. Each blocks, or has its rows set aside."""
    row_repairs: Sequence[RowRepair] = ()
    set_aside: Mask | None = None
    """Which rows were left out so that the rest could pass, or None if none were."""
    checksums: dict[str, str] = field(default_factory=dict)
    """The checksum of each file in `folder`, by name. Empty unless the features were written."""
    warned_of: dict[str, list[Finding]] = field(default_factory=dict)
    """By check name, the faults that stop nothing, because their rule only warns."""

    def of_warnings(self) -> "Validation":
        """Return a copy whose findings are the warnings, so that their rows can be shown."""
        return replace(self, findings=self.warned_of)

    def offenders(self, *checks: str) -> Mask:
        """Return which rows the named checks fault, or which any check does if none is named."""
        rows = np.zeros(self.report.tally.read, bool)
        for check in checks or self.findings:
            for finding in self.findings.get(check, ()):
                if finding.rows is not None:
                    rows |= finding.rows
        return rows

    @property
    def faults(self) -> dict[str, Faults]:
        """The shapes of the faults, such as overlaps, by the name of each check that drew any."""
        found = ((check, f.faults) for check, findings in self.findings.items() for f in findings)
        return {check: faults for check, faults in found if faults and faults.geometries}

    def with_whereabouts(self) -> "Validation":
        """Return a copy whose report says in words where the features lie.

        It is a separate step because it loads the geographic data, which a redelivery that passes
        does not need.
        """
        if self.scan is None:
            return self
        places = from_marks(self.scan.survey.footprint.vertices)
        words = whereabouts(places, self.criteria.near)
        return replace(self, report=replace(self.report, whereabouts=words))

    @property
    def is_published_whole(self) -> bool:
        """Whether it passed with every row."""
        return self.report.passed and not self.report.tally.set_aside

    @property
    def has_certain_failure(self) -> bool:
        """Whether a finding blocks it that cannot be put down to an outdated setting."""
        return any(
            not finding.doubtful and not _is_set_aside(finding, self.set_aside)
            for findings in self.findings.values()
            for finding in findings
        )


def validate(request: GateRequest) -> Validation:
    """Put the features through the gate, and return every check's result with the files made.

    The features are read once, or twice if some rows are set aside. A check that fails gives a
    failed report, and no exception. If a check could not be applied and no other failed, its error
    is raised.
    """
    with using(request.criteria.grids):
        return _validate(request)


def _validate(request: GateRequest) -> Validation:
    open_features, criteria, folder = request.open_features, request.criteria, request.folder
    is_compared = bool(criteria.baseline and criteria.baseline.artifact())
    with open_features() as features:
        checks = [
            NotApplicable(check) if check.needs_geometry and not features.has_geometry else check
            for check in request.checks
        ]
        handling = handling_of(features, criteria, write=request.write or is_compared)
        scan, hashed = stream(features, handling, folder, checks)
    if is_compared:
        scan = with_comparisons(scan, folder / ARTIFACT, criteria)

    # The checks of single rows go first, since their findings decide which rows are set aside.
    assessments = {c.name: _by_part(c.assess(scan, criteria), scan) for c in checks if c.by_row}
    findings = {name: _unwaived(name, each, criteria) for name, each in assessments.items()}

    kept = scan
    set_aside = _rows_to_set_aside([f for each in findings.values() for f in each], scan, criteria)
    if set_aside is not None:
        with open_features() as again:
            kept, hashed = stream(again, replace(handling, set_aside=set_aside), folder)
        moved = any(f.cause in (Cause.MOVED, Cause.OFFSET) for f in findings.get(CRS_DOMAIN, ()))
        if moved and criteria.baseline and criteria.baseline.footprint:
            footprints.carry_over(criteria.baseline.footprint, kept.survey.footprint, folder)

    for check in (check for check in checks if not check.by_row):
        assessments[check.name] = check.assess(kept, criteria)
        findings[check.name] = _unwaived(check.name, assessments[check.name], criteria)

    results = [_result(c.name, assessments[c.name], criteria, scan, set_aside) for c in checks]
    errors = [each.error for each in assessments.values() if each.error]
    if errors and all(result.passed for result in results):
        raise errors[0]
    results = _with_unusable_rules_failed(results, assessments)

    facts = {key: fact for each in assessments.values() for key, fact in each.facts.items()}
    waived = [w for name, each in assessments.items() for w in _waived(name, each, criteria)]
    warnings = [warning for each in assessments.values() for warning in each.warnings]
    explanations = [
        explanation
        for name, each in assessments.items()
        for explanation in _explanations(name, each, criteria, set_aside)
    ]
    if set_aside is not None:
        facts["set_aside_without_geometry"] = np.flatnonzero(
            set_aside & ~_gave_geometry(scan)
        ).tolist()
    report = Report(
        results, kept.tally, waived=waived, cautions=warnings, complaints=explanations, **facts
    )

    validation = Validation(
        report, folder, criteria, scan, open_features, findings, handling.row_repairs, set_aside
    )
    misplaced = validation.offenders(CRS_DOMAIN)
    report = report_on(report, features, handling, criteria, scan, kept, misplaced)
    of_files = checksums(folder, hashed) if request.write else {}
    warned_of = {name: [each.warned_of] for name, each in assessments.items() if each.warned_of}
    return replace(validation, report=report, checksums=of_files, warned_of=warned_of)


def _with_unusable_rules_failed(
    results: list[CheckResult], assessments: dict[str, Assessment]
) -> list[CheckResult]:
    """Fail each rule that lacks a column, or that broke down when the columns changed.

    Such a failure cannot be accepted. An accept would bring no column back, so every run after it
    would fail.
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
    """Return the assessment, with each finding saying which parts of the layer its rows are in."""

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
        explanation = finding.explanation
        if explanation:
            explanation = replace(explanation, seen=f"{explanation.seen} {where}")
        return replace(finding, message=f"{finding.message} {where}", explanation=explanation)

    return replace(assessment, findings=[*map(located, assessment.findings)])


def _is_waived(check: str, finding: Finding, criteria: Criteria) -> bool:
    """Whether a person has accepted the finding. See `Criteria.accepted_messages` for rules."""
    shown = criteria.accepted_messages if finding.cause.startswith(BROKEN) else None
    if shown is not None and not any(finding.message in message for message in shown):
        return False
    return finding.acceptable and criteria.waives(finding_id(check, finding.cause, finding.rows))


def _unwaived(check: str, assessment: Assessment, criteria: Criteria) -> list[Finding]:
    return [each for each in assessment.findings if not _is_waived(check, each, criteria)]


def _waived(check: str, assessment: Assessment, criteria: Criteria) -> list[str]:
    """Return the ids of the waivers that a check needed in order to pass."""
    accepted = [each for each in assessment.findings if _is_waived(check, each, criteria)]
    return [*assessment.tolerated, *(finding_id(check, f.cause, f.rows) for f in accepted)]


def _explanations(
    check: str, assessment: Assessment, criteria: Criteria, aside: Mask | None
) -> Iterator[Explanation]:
    """Yield each finding's explanation, marked if it was accepted or its rows were set aside."""
    for finding in assessment.findings:
        handling = SET_ASIDE if _is_set_aside(finding, aside) else ""
        if finding.explanation:
            is_waived = _is_waived(check, finding, criteria)
            yield replace(finding.explanation, handling=ACCEPTED if is_waived else handling)


def _gave_geometry(scan: Scan) -> Mask:
    """Return which rows have a geometry, even an unreadable one, or have a bad value."""
    rows = scan.survey.located.copy()
    rows[[*scan.unreadable]] = rows[scan.bad_values.rows] = True
    return rows


def _rows_to_set_aside(findings: list[Finding], scan: Scan, criteria: Criteria) -> Mask | None:
    """Return which rows to leave out so that the rest can pass, or None to leave out none.

    Rows are set aside only if every finding is separable and they are within `quarantine_up_to`.
    When a version is replayed, they are the rows that it left out.
    """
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


def _result(
    check: str, assessment: Assessment, criteria: Criteria, scan: Scan, aside: Mask | None
) -> CheckResult:
    """Return a check's result: it fails if a finding is neither waived nor wholly set aside."""

    def told(findings: Sequence[Finding]) -> str:
        return " ".join(finding.message for finding in findings)

    standing, figures = _unwaived(check, assessment, criteria), dict(assessment.figures)
    if blocking := [finding for finding in standing if not _is_set_aside(finding, aside)]:
        ids = [finding_id(check, finding.cause, finding.rows) for finding in blocking]
        acceptable = all(finding.acceptable for finding in blocking)
        settings = {
            finding_id(check, f.cause.partition("/")[0]): f.setting for f in blocking if f.setting
        }
        return CheckResult(check, False, told(blocking), acceptable, ids, figures, settings)

    message = assessment.summary
    if standing:
        message = f"Set aside under `quarantine_up_to`: {told(standing)}"
    elif assessment.findings:
        message = f"Accepted: {told(assessment.findings)}"
    rows = assessment.warned_of.rows if assessment.warned_of else None
    return CheckResult(
        check,
        True,
        message,
        figures=figures,
        is_warning=assessment.is_warning,
        warned_rows=[] if rows is None else numbered(rows, scan.survey.numbering),
    )
