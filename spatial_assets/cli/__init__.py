"""The `spatial-assets` command. Each subcommand imports what it needs, to start quickly."""

import argparse

import click

from spatial_assets.cli.interrupts import raise_on_stop_signals
from spatial_assets.namesakes import make_room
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


def _config_given() -> str | None:
    """Read ahead of click, since the subcommands import `resources`."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", nargs="?")
    config: str | None = parser.parse_known_args()[0].config
    return config


def main() -> None:
    if config := _config_given():  # importing this package has looked everywhere else
        make_room(config)
    raise_on_stop_signals()
    with own_process():
        command()(prog_name="spatial-assets")
