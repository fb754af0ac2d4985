"""The `spatial-assets` command. Each subcommand imports what it needs, to start quickly."""

import click

from spatial_assets.cli.interrupts import raise_on_stop_signals
from spatial_assets.resources.startup import own_process


def command() -> click.Group:
    """Return the group of all subcommands. Importing each module registers its commands."""
    from spatial_assets.cli import (  # noqa: F401
        checking,
        deciding,
        dev,
        diffing,
        handing_over,
        inspecting,
        monitoring,
        moving,
        running,
        starting,
    )
    from spatial_assets.cli.group import cli

    return cli


def main() -> None:
    """Run the `spatial-assets` command."""
    raise_on_stop_signals()
    with own_process():
        command()(prog_name="spatial-assets")
