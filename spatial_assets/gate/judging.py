"""Run the pass, and put every check to what it saw."""

from dataclasses import replace
from pathlib import Path

from pyproj.exceptions import CRSError

from checks.completeness import judge_completeness
from checks.crs.declaration import Declaration, read_declaration, same_crs
from checks.crs.diagnosis import diagnose
from checks.crs.explanation import explain
from checks.crs.interpretation import Interpretation
from checks.crs.misplacements import Cause, Diagnosis, Expectation
from checks.crs.survey import Flag
from checks.geometry.validity import judge_validity
from checks.schema import judge_schema
from checks.verdicts import Result, Verdict
from resources.errors import DeliveryError
from resources.formats.features import Features
from spatial_assets.gate import footprints
from spatial_assets.gate.collecting import Correction, Handling
from spatial_assets.gate.report import Report
from spatial_assets.gate.reporting import report_on, warnings_on
from spatial_assets.gate.rules import Judged, Opener, Rules
from spatial_assets.gate.stream import stream


def judge(open_features: Opener, rules: Rules, folder: Path, *, write: bool = True) -> Judged:
    with open_features() as features:
        try:
            declaration, corrections, overridden = _reading(features, rules)
        except CRSError as error:
            raise DeliveryError(f"Its CRS cannot be parsed: {error}") from None
        handling = Handling(
            declaration.interpretation, corrections, rules.extent, rules.make_valid, write=write
        )
        seen = stream(features, handling, folder)
    baseline, interpretation = rules.baseline, declaration.interpretation
    known = (baseline and baseline.report.read_as, rules.crs, overridden and features.crs)
    expectation = Expectation(
        rules.extent,
        baseline.footprint if baseline else None,
        rules.neighbours,
        familiar=tuple(crs for crs in known if crs and not crs.startswith("custom")),
        accepted=rules.accepted,
    )
    diagnosis = diagnose(seen.survey, declaration, expectation)
    judged = Judged(Report([], seen.tally), seen, diagnosis, corrections)
    position = explain(diagnosis, seen.survey, declaration)
    if (
        overridden
        and interpretation
        and _override_is_spent(diagnosis, features.crs or "", interpretation)
    ):
        advice = (
            " The publisher seems to have mended the export: remove `override` from layers.yaml."
        )
        position = replace(position, message=position.message + advice)
    validity = judge_validity(
        features=seen.tally.read,
        failures=seen.survey.count(Flag.INVALID),
        repaired=seen.survey.count(Flag.MADE_VALID),
        examples=seen.flaws,
        making_valid=rules.make_valid,
    )

    kept, offenders = seen, judged.offenders
    whole = any(finding.cause is Cause.DECLARATION for finding in diagnosis.findings)
    if not whole and 0 < offenders.sum() <= rules.quarantine_up_to * len(offenders) + 1e-9:
        with open_features() as again:
            kept = stream(again, replace(handling, set_aside=offenders), folder)
        if (
            baseline
            and baseline.footprint
            and any(f.verdict is Verdict.DISPLACED for f in diagnosis.findings)
        ):
            footprints.carry_over(baseline.footprint, kept.survey.footprint, folder)
        position, validity = map(_set_aside, (position, validity))

    last = baseline.report if baseline and not rules.accepted else None
    completeness = judge_completeness(
        kept.tally,
        last.tally if last else None,
        allow_empty=rules.allow_empty or rules.accepted,
        max_loss=rules.max_loss,
    )
    # An empty GeoJSON file has no columns either, and `allow_empty` has spoken for that.
    schema = judge_schema(kept.columns, last.columns if last and kept.tally.read else None)
    report = report_on([position, validity, completeness, schema], judged, kept, features)
    warnings = warnings_on(report, rules, overridden=overridden)
    return replace(judged, report=replace(report, warnings=warnings))


def _reading(features: Features, rules: Rules) -> tuple[Declaration, list[Correction], bool]:
    """How the rows are to be read, and whether `override` had a part in that."""
    declaration = read_declaration(features.crs, assumed=features.assumed, promised=rules.crs)
    overridden = bool(rules.override and features.crs and same_crs(features.crs, rules.override[0]))
    if rules.override and overridden:
        declaration = Declaration(rules.override[1])
    corrections: list[Correction] = []
    for repair in rules.repairs:
        if crs := repair.crs or (declaration.interpretation and declaration.interpretation.crs):
            interpretation = Interpretation(crs, repair.swap_axes, repair.wrap)
            if repair.rows is None:
                declaration, corrections = Declaration(interpretation), []
            else:
                corrections.append(Correction(interpretation, repair.rows))
    return declaration, corrections, overridden


def _override_is_spent(diagnosis: Diagnosis, declared: str, interpretation: Interpretation) -> bool:
    best = diagnosis.candidates[0] if diagnosis.candidates else None
    return bool(
        best
        and not best.swap_axes
        and same_crs(best.crs, declared)
        and interpretation != Interpretation(declared)
    )


def _set_aside(result: Result) -> Result:
    if result.passed:
        return result
    return Result(result.check, True, f"Set aside under `quarantine_up_to`: {result.message}")
