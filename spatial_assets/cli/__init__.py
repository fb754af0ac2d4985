"""The `spatial-assets` command, with a module or a folder for each subcommand.

Start with `shared/group.py` for what they share, and `run/` for the main subcommand. Each
subcommand imports what it needs only when it runs, so that the program starts quickly.
"""

from importlib import import_module

import click

from spatial_assets.cli.shared.interrupts import raise_on_stop_signals
from spatial_assets.resources.processes.startup import own_process

# Importing one of these modules adds its command to the group.
_COMMANDS = (
    "alerts", "check.command", "decisions", "dev.command", "diff.command", "drill.command",
    "evidence", "export", "forget", "grids.command", "history.command", "init.command", "metrics",
    "move", "report.command", "run.command", "schema", "status.command", "take_over",
)  # fmt: skip


def command() -> click.Group:
    """Return the group of all subcommands."""
    from spatial_assets.cli.shared.group import cli

    for module in _COMMANDS:
        import_module(f"{__name__}.{module}")
    return cli


def main() -> None:
    """Run the `spatial-assets` command."""
    raise_on_stop_signals()
    with own_process():
        command()(prog_name="spatial-assets")
