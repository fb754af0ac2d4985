"""`accept`, `recall` and `repair`."""

import getpass
import os
from typing import Literal

import click

from spatial_assets.cli.group import cli, command_line, open_project, parsed_by
from spatial_assets.cli.progress_display import progress_bar
from spatial_assets.cli.terminal import say

_why = click.option("--why", default="", help="A reason, for the incident's timeline.")


def _who() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


def _recorded(outcome: str) -> None:
    say(outcome)
    say(command_line("The drift sensor carries this out. Without the daemon:  spatial-assets run"))


@cli.command()
@click.argument("layer")
@click.option(
    "--only",
    type=click.Choice(["delivery", "recall"]),
    help="Which is meant, where there are both.",
)
@_why
def accept(layer: str, only: Literal["delivery", "recall"] | None, why: str) -> None:
    """Pass a delivery or build that is right although it differs, or undo a recall."""
    from spatial_assets.lifecycle import decisions

    _recorded(decisions.accept(open_project(), layer, who=_who(), why=why, only=only))


@cli.command()
@click.argument("layer")
@click.option("--since", metavar="VERSION", help="Recall every version from this one on.")
@_why
def recall(layer: str, since: str | None, why: str) -> None:
    """Declare the published version bad, and freeze what lies below it."""
    from spatial_assets.lifecycle import decisions

    _recorded(decisions.recall(open_project(), layer, since=since, who=_who(), why=why))


@cli.command()
@click.argument("layer")
@click.option("--crs", callback=parsed_by("parse_crs"), help="What the coordinates really are.")
@click.option("--swap-axes", is_flag=True, help="x and y are exchanged.")
@click.option("--wrap", is_flag=True, help="Longitudes run from 0 to 360.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and record nothing.")
@_why
def repair(
    layer: str, crs: str | None, swap_axes: bool, wrap: bool, dry_run: bool, why: str
) -> None:
    """Say how the latest delivery's offending rows are really to be read."""
    from spatial_assets.lifecycle import repairs

    with progress_bar(layer):
        outcome = repairs.repair(
            open_project(),
            layer,
            crs=crs,
            swap_axes=swap_axes,
            wrap=wrap,
            who=_who(),
            why=why,
            dry_run=dry_run,
        )
    if dry_run:
        say(outcome, "Nothing was recorded.")
    else:
        _recorded(outcome)
