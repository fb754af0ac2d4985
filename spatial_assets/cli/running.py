"""`run`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

from checks.verdicts import counted
from spatial_assets.cli.group import Exit, cli, open_project
from spatial_assets.cli.startup import do_without_pandas
from spatial_assets.cli.terminal import progress_bar, say

if TYPE_CHECKING:
    from spatial_assets.cli.status import Status
    from spatial_assets.gate.report import Report
    from spatial_assets.lifecycle.refresh import Refreshed


@cli.command()
@click.argument("layers", nargs=-1, metavar="[LAYER]...")
def run(layers: tuple[str, ...]) -> Exit:
    """Bring layers up to date, and those that they are built from. Needs no daemon."""
    from spatial_assets.cli.status import Status
    from spatial_assets.orchestration.listening import heard_by
    from spatial_assets.orchestration.runner import Runner

    project = open_project()
    if not project.runs_user_code:
        do_without_pandas()
    runner, account = Runner(project), _Account()
    click.get_current_context().call_on_close(runner.close)
    with progress_bar("Starting") as retitle:

        def listener(name: str, outcome: "Refreshed | None") -> None:
            retitle(name)
            if outcome:
                account.hear(outcome)

        with heard_by(listener):
            runner.run(layers)
    own = runner.executed.intersection(runner.lineage.foreign)
    for name in sorted(own - runner.failures.keys()):
        say(f"{name}: materialized.")
    account.errors |= runner.failures
    status, scope = Status(runner), runner.scope(layers)
    account.close(status, scope)
    return Exit.UNUSABLE if account.errors else status.exit_status(scope)


@dataclass
class _Account:
    """A new version is told at once. Troubles are told at the end, where they are seen."""

    changed: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)

    def hear(self, outcome: "Refreshed") -> None:
        name, version, report = outcome.layer, outcome.version, outcome.report
        if outcome.ending == "error":
            self.errors[name] = outcome.problem
        if outcome.ending in ("published", "rolled back") and version and report:
            self.changed.add(name)
            what = "rolled back to" if outcome.ending == "rolled back" else "published"
            source = f" from {report.read_as}" if version.source_hash else ""
            contents = ", ".join([counted(version.features) + source, *_particulars(report)])
            say(f"{name}: {what} version {version.version}, {contents}.", stress=outcome.ending)
            for line in (*(f"Warning: {warning}" for warning in report.warnings), *outcome.notes):
                say(line, indent=2)
        else:
            for note in outcome.notes:
                say(f"{name}: {note}")

    def close(self, status: "Status", scope: set[str]) -> None:
        standing, parents = status.standing, status.lineage.parents
        incidents = [incident for incident in status.books.incidents if incident.layer in scope]
        told = {(incident.layer, incident.summary) for incident in incidents}
        for name, problem in self.errors.items():
            if (name, problem) not in told:
                say(f"{name}: error. {problem}", stress="error")
        for incident in incidents:
            if self.changed or incident is not incidents[0]:
                say()
            status.print_incident(incident)
        layers = [name for name in status.project.config.layers if name in scope]
        quiet = [n for n in layers if n not in {*self.changed, *self.errors, *standing.frozen}]
        if waiting := [name for name in quiet if not all(map(standing.is_usable, parents[name]))]:
            say(f"\nWaiting for an input: {', '.join(waiting)}.")
        if current := [name for name in quiet if standing.state(name) == "ok"]:
            noun = "other layer" if len(current) < len(layers) else "layer"
            say("\n" * bool(incidents) + f"{counted(len(current), noun)} up to date.")


def _particulars(report: "Report") -> list[str]:
    tally = report.tally
    counts = {
        "repaired": report.repaired,
        "set aside": tally.set_aside,
        "without geometry": tally.without_geometry,
    }
    matched = [] if report.match_rate is None else [f"{report.match_rate:.1%} matched"]
    return matched + [f"{count:,} {what}" for what, count in counts.items() if count]
