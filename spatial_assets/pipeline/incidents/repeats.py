"""Reject a delivery or build that repeats a recalled version, since a recall is about content."""

from dataclasses import replace

from spatial_assets.checks.core.criteria import finding_id
from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.report import CheckResult, Report
from spatial_assets.gate.validation import Validation
from spatial_assets.pipeline.step import Step
from spatial_assets.pipeline.versions.changes import placed_like
from spatial_assets.pipeline.versions.regridding import (
    artifact_with_grids_of,
)
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.recalled import Rows, repeated
from spatial_assets.resources.ledger.tables import Outcome, Version


def with_repeats(step: Step, validation: Validation, new: Version) -> Validation:
    """Return the validation with one more failure if it repeats a recalled version.

    A repeat has the same features as the recalled version, or makes the same changes. A repeat that
    a person has accepted is no failure.
    """
    baseline, report = step.baseline, validation.report
    # A layer that is gone may have been this one under another name.
    unrelated = step.project.config.layers.keys() - {step.name}
    in_force = [each for each in step.ledger.recalls if each.layer not in unrelated]
    is_hopeless = not all(result.acceptable for result in report.failures)
    if not in_force or is_hopeless or (baseline and baseline.checksum == new.checksum):
        return validation
    # Skip the baseline's own delivery under newer corrections. The recalled version may have had
    # those corrections too, and their edits would look like a repeat of its changes.
    if baseline and baseline.has_reading_of(new) and not baseline.is_twin_of(new):
        return validation
    with step.project.ledger.read() as records:
        recalled = [records.version(recall.layer, recall.subject) for recall in in_force]

    found, is_only_alike = {}, True
    for bad in recalled:
        finding = finding_id(Outcome.RECALLED, bad.version)
        # `publish_or_reject` refuses a twin.
        if bad.is_twin_of(new) or validation.criteria.waives(finding):
            continue
        is_related = bad.layer == step.name or (new.source_hash and baseline is None)
        is_unsettled = baseline is None or baseline.passed_id < bad.passed_id
        if step.archive.checksum(bad) == new.checksum:
            is_only_alike = False
            found[finding] = f"It has the same features as version {bad.version}"
        elif (
            is_related
            and bad.change
            and (what := repeated(bad.change, *_rows_beside(step, validation, bad)))
        ):
            found[finding] = f"It repeats {what} that came with version {bad.version}"
        elif bad.layer == step.name and bad.damaged and not bad.change and is_unsettled:
            found[finding] = f"It cannot be compared with the lost version {bad.version}"
    if not found:
        return validation

    message = f"{next(iter(found.values()))}, which was recalled."
    if baseline is None and is_only_alike:
        message += (
            " With no good version to compare with, nothing shows whether those changes were "
            "the fault. If the fault lay elsewhere and has been mended, accept this delivery."
        )
    result = CheckResult(Outcome.RECALLED, False, message, findings=[*found])
    explanation = Explanation(
        "It repeats a delivery that we had to withdraw",
        "It has the same content, or the same changes, as an earlier delivery that we found wrong.",
        "Please check that the fault in that delivery has been put right, and send the file again.",
    )
    report = replace(
        report, checks=[*report.checks, result], complaints=[*report.complaints, explanation]
    )
    return replace(validation, report=report)


def _rows_beside(step: Step, validation: Validation, bad: Version) -> tuple[Rows, Rows | None]:
    """Return the new rows and the baseline's, both placed with the grids of `bad`.

    What a recalled version changed is recognised by position, which another grid would move.
    """
    key = bad.report.get("key", ())
    new = Rows(placed_like(step, validation, bad), key)
    if step.baseline is None:
        return new, None
    last = step.with_report(step.baseline)
    path = artifact_with_grids_of(step, last, bad) or step.archive.artifact_if_whole(last)
    return new, Rows(Artifact(path, Report.from_dict(last.report)), key) if path else None
