"""The `spatial-assets` command. Each subcommand imports what it needs, to start quickly."""

import click

from spatial_assets.startup import own_process


def command() -> click.Group:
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
    with own_process():
        command()(prog_name="spatial-assets")
