"""Judge a published version by today's checks, and recall it if it fails them."""

from dataclasses import replace
from functools import partial

from checks.crs.interpretation import label
from checks.derivation import judge_match_rate
from checks.verdicts import Check, Result, Verdict
from resources.digests import digest
from resources.formats.features import ReadOptions
from resources.formats.reading import open_features
from resources.ledger.records import GATE
from resources.ledger.tables import DecisionKind, Judgement, Outcome, Version
from spatial_assets.config import FeatureLayer, MatchingLayer, SourceLayer
from spatial_assets.gate.report import Report
from spatial_assets.lifecycle import incidents
from spatial_assets.lifecycle.recording import entry
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.trials import Case, Rulings, Trial, rules_of, trial_of, try_delivery


def audit_version(step: Step, version: Version) -> Report:
    layer, version = step.project.layer(step.name), step.version(version.version)
    if not isinstance(layer, FeatureLayer):
        return Report.from_dict(version.report)
    if isinstance(layer, SourceLayer) and version.arrival_id:
        trial = _delivery_again(step, layer, version)
    else:
        trial = _artifact_again(step, layer, version)
    report = trial.report
    case = Case(digest(step.project.rules(step.name), report.passed), audit=True)
    outcome = Outcome.PASSED if report.passed else Outcome.REJECTED
    with step.ledger.write() as records:
        same = (Judgement.audit, Judgement.version == version.version)
        if [j.terms for j in records.history(Judgement, step.name, *same, most=1)] != [case.terms]:
            records.add(
                entry(step, case, outcome, report.message, replace(trial, version=version.version))
            )
    if not (report.passed or _only_unexpected(report, version)):
        why = f"it fails today's checks ({report.reason}). {report.message}".removesuffix(".")
        incidents.recall(step.project, step.name, [version], GATE, why)
    return report


def _only_unexpected(report: Report, version: Version) -> bool:
    """Whether all that faults it is `extent`, which is more often stale than right."""
    faults = report.offending - report.outside_expected + report.invalid
    by_row = all(result.check in (Check.CRS, Check.VALIDITY) for result in report.failures)
    unpublished = version.report["tally"]["set_aside"]
    return by_row and report.verdict is not Verdict.CRS_CHANGED and faults <= unpublished


def _delivery_again(step: Step, layer: SourceLayer, version: Version) -> Trial:
    """From its snapshot, shaped as it was then: only the delivered numbers show a wrong CRS."""
    recipe = dict(version.recipe)
    repairs = recipe.pop("repairs")
    recipe["crs"] = layer.crs or recipe["crs"]
    then = SourceLayer.model_validate(layer.model_dump(exclude_none=True) | recipe)
    with step.ledger.read() as records:
        passed = (
            Judgement.version == version.version,
            Judgement.outcome == Outcome.PASSED,
            ~Judgement.audit,
        )
        arrival = records.arrival(
            records.history(Judgement, step.name, *passed, most=1)[0].arrival_id or 0
        )
    rulings = Rulings.on(step, arrival)
    rulings = replace(
        rulings, repairs=[repair for repair in rulings.repairs if repair.id in repairs]
    )
    trial = try_delivery(step, then, arrival, rulings, None, write=False)
    if trial.reading == version.reading or not layer.crs or rulings.accepted:
        return trial
    message = f"It was read as {version.source_crs}, but `crs` is now {label(layer.crs)}."
    checks = [Result(Check.CRS, False, message), *trial.report.checks[1:]]
    return replace(trial, report=replace(trial.report, checks=checks, verdict=Verdict.CRS_CHANGED))


def _artifact_again(step: Step, layer: FeatureLayer, version: Version) -> Trial:
    with step.ledger.read() as records:
        accepted = bool(
            records.decisions(step.name, DecisionKind.ACCEPT, f"build {version.reading}")
        )
    opener = partial(open_features, step.fetch(version.artifact), ReadOptions(), step.scratch)
    # Whether it may be empty depends on its inputs, and was settled when it was built.
    rules = replace(
        rules_of(layer, accepted=accepted, baseline=None), allow_empty=True, quarantine_up_to=0
    )
    trial = trial_of(version.reading, opener, rules, step.scratch / "version", write=False)
    if not isinstance(layer, MatchingLayer):
        return trial
    rate = version.report["match_rate"]
    matching = judge_match_rate(
        rate, None, (), allow_empty=layer.allow_empty or accepted, max_drop=1
    )
    return replace(
        trial,
        report=replace(trial.report, checks=[*trial.report.checks, matching], match_rate=rate),
    )
