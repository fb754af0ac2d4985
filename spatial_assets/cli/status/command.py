"""The options of `status`. `report.py` has what it prints."""

import json

import click

from spatial_assets.cli.shared.group import Exit, cli, json_option, open_project


@cli.command()
@json_option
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
