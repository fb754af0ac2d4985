"""The report as text, for a terminal or a mail from cron."""

from spatial_assets.cli.shared.group import config_path
from spatial_assets.cli.shared.terminal import say, table
from spatial_assets.reports.advice import aligned
from spatial_assets.reports.overview.changes import KINDS
from spatial_assets.reports.overview.overview import Overview
from spatial_assets.reports.overview.publishers import Publisher
from spatial_assets.wording import counted, listed


def print_report(overview: Overview) -> None:
    """Print the report's three parts."""
    say(f"{overview.project.title}, {overview.project.when(overview.written_at)}")
    say("", "WHAT NEEDS ME?")
    _print_concerns(overview)
    say("", f"WHAT CHANGED SINCE {overview.project.when(overview.since)}?")
    _print_changes(overview)
    say("", f"HOW HAS EACH PUBLISHER BEHAVED SINCE 1 {overview.month_starts[0]:%B %Y}?")
    _print_publishers(overview)


def _print_concerns(overview: Overview) -> None:
    for concern in overview.concerns:
        say(
            "",
            f"{concern.layer}: {concern.heading}. {concern.finding}",
            stress=concern.heading.split()[0],
        )
        say(concern.use, *concern.remarks, *aligned(concern.steps, config_path()), indent=2)
    if not overview.concerns:
        say("No layer is frozen, stopped or overdue.")
    for problem in overview.unsent:
        say("", problem)
    if overview.behind:
        say("", f"Waiting for a run, or for an input: {listed(overview.behind)}.")


def _print_changes(overview: Overview) -> None:
    rows = [["LAYER", *map(str.upper, KINDS), "SIZE", ""]]
    for change in overview.changes:
        counts = [f"{change.counts[kind]:,}" if change.counts else "-" for kind in KINDS]
        rows.append([change.layer, *counts, change.size, change.remark])
    if overview.changes:
        table(rows)
    if overview.unchanged:
        say(overview.unchanged_line)
    elif not overview.changes:
        say("Nothing has been published yet.")


def _print_publishers(overview: Overview) -> None:
    for publisher in overview.publishers:
        if not publisher.is_flawless:
            say("")
            _print_summary(publisher)
    if flawless := [each for each in overview.publishers if each.is_flawless]:
        names = listed([each.name for each in flawless])
        total = sum(each.deliveries for each in flawless)
        deliveries = "1 delivery" if total == 1 else f"{total:,} deliveries"
        publishers = counted(len(flawless), "publisher")
        say("", f"Nothing was stopped or late in {deliveries} from {publishers}: {names}.")


def _print_summary(publisher: Publisher) -> None:
    has_own_name = publisher.layers != [publisher.name]
    say(f"{publisher.name} ({listed(publisher.layers)})" if has_own_name else publisher.name)
    reasons = [f"{reason} ({count:,})" for reason, count in publisher.reasons.items()]
    why = [("" if number else "Why", reason) for number, reason in enumerate(reasons)]
    table([*publisher.facts.items(), *why], indent=2)


def print_publisher(overview: Overview, publisher: Publisher) -> None:
    """Print one publisher's record, with each delivery that was stopped or withdrawn."""
    say(f"Deliveries since 1 {overview.month_starts[0]:%B %Y}", "")
    _print_summary(publisher)
    if publisher.faults:
        say()
        table(
            [
                [overview.project.when(each.arrived_at), each.layer, each.reason, each.fate]
                for each in publisher.faults
            ]
        )
