"""Tell a person who keeps accepting one kind of finding which setting lets it pass for good."""

from dataclasses import replace

from spatial_assets.checks.core.report import CheckResult, Report
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import Decision, DecisionKind

# A finding that was accepted once may be an exception. At this many accepts it is the feed's habit.
HABIT = 2
# Older accepts say little of the feed as it is now.
MOST_ACCEPTS = 20


def lasting_remedy(records: Records, layer: str, result: CheckResult) -> str | None:
    """Return advice on a setting, if a failed check's kind of finding keeps being accepted."""
    if not (result.settings and result.acceptable):
        return None

    is_accept = Decision.kind == DecisionKind.ACCEPT
    accepts = records.history(Decision, layer, is_accept, most=MOST_ACCEPTS)
    waived = [records.whole(Decision, each.id).detail.get("findings", ()) for each in accepts]
    for cause, setting in result.settings.items():
        times = sum(any(f"{each}/".startswith(f"{cause}/") for each in ids) for ids in waived)
        if times >= HABIT:
            return (
                f"Such a finding has been accepted {times} times. If that is how this layer "
                f"behaves, {setting} in layers.yaml ends these stops."
            )
    return None


def with_remedies(records: Records, layer: str, report: Report) -> Report:
    """Return the report with any `lasting_remedy` added to each check's message."""
    checks = []
    for result in report.checks:
        remedy = lasting_remedy(records, layer, result)
        checks.append(replace(result, message=f"{result.message} {remedy}") if remedy else result)
    return replace(report, checks=checks)
