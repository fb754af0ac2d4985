"""`status`, `history` and `evidence`: commands that change nothing."""

import json
from pathlib import Path

import click

from spatial_assets.cli.shared.group import Exit, cli, open_project
from spatial_assets.cli.shared.terminal import say

_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@cli.command()
@_as_json
def status(as_json: bool) -> Exit:
    """Show each layer's state, the open incidents, and what to do next."""
    from spatial_assets.cli.status.report import Status
    from spatial_assets.orchestration.runner import Runner

    runner = Runner(open_project())
    click.get_current_context().call_on_close(runner.close)
    found = Status(runner.project, runner.plan(runner.local_stamps(runner.project.sources)))
    if as_json:
        click.echo(json.dumps(found.to_dict(), indent=2))
    else:
        found.print()
    return found.exit_status()


@cli.command()
@click.argument("layer")
@_as_json
def history(layer: str, as_json: bool) -> None:
    """Show a layer's versions, deliveries and incidents."""
    from spatial_assets.cli.history.report import history_of, print_history

    found = history_of(open_project(), layer)
    if as_json:
        click.echo(json.dumps(found, indent=2))
    else:
        print_history(layer, found)


@cli.command()
@click.argument("layer")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="[default: LAYER-evidence.html]"
)
def evidence(layer: str, output: Path | None) -> None:
    """Write a page on the latest delivery, to send to its publisher."""
    from spatial_assets.reports.evidence.deliveries import write_evidence

    output = output or Path(f"{layer}-evidence.html")
    error = write_evidence(open_project(), layer, output)
    say(f"Wrote {output}. It needs no other file and no network.")
    if error:
        say(f"The page says only that the latest delivery has not been checked yet. {error}")
