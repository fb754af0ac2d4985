"""The options of `status`. `report.py` has what it prints."""

import json

import click

from spatial_assets.cli.shared.group import Exit, cli, json_option, open_project


@cli.command()
@click.option("--trouble", is_flag=True, help="Leave out the layers that are up to date.")
@json_option
def status(trouble: bool, as_json: bool) -> Exit:
    """Show what needs a person and what to do about it, and then each layer's state."""
    from spatial_assets.cli.status.report import Status
    from spatial_assets.orchestration.runner import Runner

    runner = Runner(open_project())
    click.get_current_context().call_on_close(runner.close)
    found = Status(runner.project, runner.plan(runner.local_stamps(runner.project.sources)))
    if as_json:
        click.echo(json.dumps(found.to_dict(only_trouble=trouble), indent=2))
    else:
        found.print(only_trouble=trouble)
    return found.exit_status()
