"""`move`: copy the ledger and the archive to another place."""

import shlex
from pathlib import Path

import click

from spatial_assets.cli.shared.group import cli, open_project
from spatial_assets.cli.shared.terminal import say
from spatial_assets.wording import counted, listed


@cli.command()
@click.argument("new_config", metavar="NEW.yaml", type=click.Path(path_type=Path))
def move(new_config: Path) -> None:
    """Copy the ledger and the archive to where another layers.yaml keeps them.

    Stop `dev` and any scheduled `run` first. The old ledger and archive are only read.
    """
    from spatial_assets.pipeline.ownership import moving
    from spatial_assets.pipeline.project import Project

    copied = moving.move(open_project(), Project.open(new_config))
    say(f"Copied {counted(copied.files, 'file')} and {counted(copied.rows, 'row')}.")
    if copied.unlisted:
        say(
            f"Warning: {new_config} lacks {listed(copied.unlisted)}. A layer finds its history by "
            "its name, so keep the old names, or give `renamed_from`."
        )
    say(f"To publish from there:  spatial-assets -c {shlex.quote(str(new_config))} run")
