"""`move` and `take-over`."""

import shlex
from pathlib import Path

import click

from spatial_assets.cli.shared.group import cli, command_line, open_project
from spatial_assets.cli.shared.terminal import say
from spatial_assets.wording import counted, listed


@cli.command()
@click.argument("new_config", metavar="NEW.yaml", type=click.Path(path_type=Path))
def move(new_config: Path) -> None:
    """Copy the ledger and the archive to where another layers.yaml keeps them.

    Stop `dev` and any scheduled `run` first. The old ones are only read.
    """
    from spatial_assets.pipeline.ownership import moving
    from spatial_assets.pipeline.project import Project

    copied = moving.move(open_project(), Project.open(new_config))
    say(f"Copied {counted(copied.files, 'file')} and {counted(copied.rows, 'row')}.")
    if copied.unlisted:
        say(f"Warning: {new_config} lacks {listed(copied.unlisted)}. History goes by name.")
    say(f"To publish from there:  spatial-assets -c {shlex.quote(str(new_config))} run")


@cli.command("take-over")
@click.argument("layers", nargs=-1, metavar="[LAYER]...")
def take_over(layers: tuple[str, ...]) -> None:
    """Become the owner of tables and published files that another ledger wrote.

    The next run replaces them, and the other project is refused from then on. Use this only where
    this project replaces the other for good, as it does after a lost ledger.
    """
    from spatial_assets.pipeline.ownership import taking_over

    has_taken = False
    for name, place in taking_over.take_over(open_project(), layers):
        say(f"{name}: took over {place}.")
        has_taken = True
    if has_taken:
        say(command_line("To publish there:  spatial-assets run"))
    else:
        say("There is nothing of another project's that can be taken over.")
