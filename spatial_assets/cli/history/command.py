"""The options of `history`. `report.py` has what it prints."""

import json

import click

from spatial_assets.cli.shared.group import cli, json_option, open_project


@cli.command()
@click.argument("layer")
@json_option
def history(layer: str, as_json: bool) -> None:
    """Show a layer's versions, deliveries and incidents."""
    from spatial_assets.cli.history.report import history_of, print_history

    found = history_of(open_project(), layer)
    if as_json:
        click.echo(json.dumps(found, indent=2))
    else:
        print_history(layer, found)
