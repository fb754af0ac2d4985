"""`init` and `run`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from resources.errors import ConfigError
from spatial_assets.cli.group import Exit, cli, command_line, config_path, open_project
from spatial_assets.cli.startup import do_without_pandas
from spatial_assets.cli.terminal import progress_bar, say, table

if TYPE_CHECKING:
    from spatial_assets.lifecycle.refresh import Refreshed


@cli.command()
@click.argument("folder", type=click.Path(path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write a layers.yaml, and the Dagster files, for the data in FOLDER."""
    from spatial_assets.scaffold import survey_folder, write_project

    config = (config_path() or Path("layers.yaml")).absolute()
    if config.exists():
        raise ConfigError(f"{config.name} exists already, and is left as it is.")
    with progress_bar("Reading"):
        layers = list(survey_folder(folder, config.parent))
    if not layers:
        raise ConfigError(
            f"There is no spatial data in {folder.absolute()}. Put a delivery there first."
        )
    table([[layer.name, layer.summary] for layer in layers])
    written = write_project(config, layers)
    say(f"\nWrote {', '.join(path.name for path in written)}.")
    say(command_line(f"Read through {config.name}, then:  spatial-assets run"))


@cli.command()
@click.argument("layers", nargs=-1, metavar="[LAYER]...")
def run(layers: tuple[str, ...]) -> Exit:
    """Bring layers up to date, and those that they are built from. Needs no daemon."""
    from checks.verdicts import counted
    from spatial_assets.cli.status import Status
    from spatial_assets.orchestration.listening import heard_by
    from spatial_assets.orchestration.runner import Runner

    project, errors = open_project(), {}
    if not project.runs_user_code:
        do_without_pandas()
    runner, changed = Runner(project), set()
    with progress_bar("Starting") as retitle:

        def listener(name: str, outcome: "Refreshed | None") -> None:
            retitle(name)
            if outcome and _print_outcome(outcome):
                changed.add(name)
            if outcome and outcome.ending == "error":
                errors[name] = outcome.problem

        with heard_by(listener):
            runner.run(layers)

    status, scope = Status(project, runner.lineage), runner.scope(layers)
    standing = status.standing
    for name in sorted(
        runner.executed.intersection(runner.lineage.foreign) - runner.failures.keys()
    ):
        say(f"{name}: materialized.")
    incidents = [incident for incident in status.books.incidents if incident.layer in scope]
    told = {(incident.layer, incident.summary) for incident in incidents}
    for name, problem in (errors | runner.failures).items():
        if (name, problem) not in told:
            say(f"{name}: error. {problem}", stress="error")
    for incident in incidents:
        if changed or incident is not incidents[0]:
            say()
        status.print_incident(incident)
    mine = [name for name in project.config.layers if name in scope]
    if waiting := [
        n
        for n in mine
        if runner.lineage.parents[n]
        and n not in standing.frozen
        and not all(map(standing.is_usable, runner.lineage.parents[n]))
    ]:
        say(f"\nWaiting for an input: {', '.join(waiting)}.")
    if current := [
        n for n in mine if n not in changed and n not in errors and standing.state(n) == "ok"
    ]:
        noun = "other layer" if len(current) < len(mine) else "layer"
        say("\n" * bool(incidents) + f"{counted(len(current), noun)} up to date.")
    return Exit.UNUSABLE if errors or runner.failures else status.exit_status(scope)


def _print_outcome(outcome: "Refreshed") -> bool:
    """A new version is told at once. Troubles are told at the end, where they are seen."""
    from checks.verdicts import counted

    version, report = outcome.version, outcome.report
    new = outcome.ending in ("published", "rolled back")
    if new and version and report:
        source = f" from {report.read_as}" if version.source_hash else ""
        matched = "" if report.match_rate is None else f", {report.match_rate:.1%} matched"
        mended = f", {report.repaired:,} repaired" * bool(report.repaired)
        aside = f", {report.tally.set_aside:,} set aside" * bool(report.tally.set_aside)
        what = "rolled back to" if outcome.ending == "rolled back" else "published"
        say(
            f"{outcome.layer}: {what} version {version.version}, "
            f"{counted(version.features)}{source}{matched}{mended}{aside}.",
            stress=outcome.ending,
        )
        for warning in report.warnings:
            say(f"Warning: {warning}", indent=2)
    for note in outcome.notes:
        say(note if new else f"{outcome.layer}: {note}", indent=2 * new)
    return new
