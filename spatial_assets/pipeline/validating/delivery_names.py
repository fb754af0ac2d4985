"""Stop a delivery whose rows are sound, but whose name shows that it is the wrong delivery."""

from dataclasses import replace
from pathlib import Path

from spatial_assets.checks.core.criteria import finding_id
from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.report import CONTENT
from spatial_assets.gate.validation import Validation
from spatial_assets.pipeline.step import LayerView
from spatial_assets.resources.formats.match_names import release_in
from spatial_assets.resources.ledger.tables import Arrival


def last_delivery_name(view: LayerView) -> Path:
    """Return the file name that the baseline's delivery had."""
    assert view.baseline
    with view.project.ledger.read() as records:
        arrival = records.session.get(Arrival, records.last_pass(view.baseline).arrival_id)
    return Path(arrival.file_name if arrival else view.name)


def stopped(validation: Validation, cause: str, explanation: Explanation) -> Validation:
    """Return the validation with its content check failed, unless this cause has been accepted."""
    report, finding = validation.report, finding_id(CONTENT, cause)
    if validation.criteria.waives(finding):
        return validation
    checks = [
        replace(each, passed=False, is_warning=False, message=explanation.seen, findings=[finding])
        if each.check == CONTENT
        else each
        for each in report.checks
    ]
    report = replace(report, checks=checks, complaints=[*report.complaints, explanation])
    return replace(validation, report=report)


def unless_older_release(view: LayerView, validation: Validation, path: Path) -> Validation:
    """Stop a linked delivery that is an older release than the baseline.

    That happens when a publisher's page loses its newest link.
    """
    is_linked = view.project.source_layers[view.name].link is not None
    if not (is_linked and view.baseline and validation.report.passed):
        return validation
    last_name = last_delivery_name(view).name
    before, now = release_in(last_name), release_in(path.name)
    # A release of 2024 is not known to be older than a release of March 2024.
    if before is None or now is None or now >= before[: len(now)]:
        return validation
    explanation = Explanation(
        "The newest release is no longer offered",
        f"The newest link now leads to {path.name}, which is an older release than {last_name}.",
        "Please offer the newest release again, or tell us that it has been withdrawn.",
    )
    return stopped(validation, f"older_release/{path.name}", explanation)
