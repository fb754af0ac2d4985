"""Reject a delivery or build that repeats a recalled version, since a recall is about content."""

from dataclasses import replace
from functools import cache

from spatial_assets.checks.core.criteria import finding_id
from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.report import CheckResult
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.changes import Rows, repeated
from spatial_assets.pipeline.step import Step
from spatial_assets.pipeline.versions.regridding import (
    artifact_with_grids_of,
    delivery_with_grids_of,
)
from spatial_assets.resources.formats.artifacts.row_keys import read_rows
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
    with step.project.ledger.read() as records:
        recalled = [records.version(recall.layer, recall.subject) for recall in in_force]

    @cache
    def new_rows() -> Rows:
        return read_rows(validation.folder / new.file_name)

    @cache
    def last_rows() -> Rows | None:
        last = step.archive.artifact_if_whole(baseline) if baseline else None
        return read_rows(last) if last else None

    def rows_beside(bad: Version) -> tuple[Rows, Rows | None]:
        """Return the new rows and the baseline's, both placed with the grids of `bad`.

        What a recalled version changed is recognised by position, which another grid would move.
        """
        again = delivery_with_grids_of(step, validation, bad)
        last = artifact_with_grids_of(step, step.with_report(baseline), bad) if baseline else None
        return read_rows(again) if again else new_rows(), read_rows(last) if last else last_rows()

    found = {}
    for bad in recalled:
        finding = finding_id(Outcome.RECALLED, bad.version)
        is_twin = bad.version == new.version or bad.has_reading_of(
            new
        )  # `publish_or_reject` refuses it
        if is_twin or validation.criteria.waives(finding):
            continue
        is_related = bad.layer == step.name or (new.source_hash and baseline is None)
        is_unsettled = baseline is None or baseline.passed_id < bad.passed_id
        if step.archive.checksum(bad) == new.checksum:
            found[finding] = f"It has the same features as version {bad.version}"
        elif is_related and bad.change and (what := repeated(bad.change, *rows_beside(bad))):
            found[finding] = f"It repeats {what} that came with version {bad.version}"
        elif bad.layer == step.name and bad.damaged and not bad.change and is_unsettled:
            found[finding] = f"It cannot be compared with the lost version {bad.version}"
    if not found:
        return validation

    message = f"{next(iter(found.values()))}, which was recalled."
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
