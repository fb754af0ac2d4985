"""The `spatial-assets` command. Each subcommand imports what it needs, to start quickly."""

import os

import click


def command() -> click.Group:
    from spatial_assets.cli import deciding, dev, inspecting, monitoring, working  # noqa: F401
    from spatial_assets.cli.group import cli

    return cli


def main() -> None:
    # NumPy would start a thread for each core, for linear algebra that nothing here does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    command()(prog_name="spatial-assets")
