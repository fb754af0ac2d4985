"""`forget`: remove the files and history of a layer that is no longer in layers.yaml."""

import click

from spatial_assets.cli.shared.group import Exit, cli, open_project
from spatial_assets.cli.shared.terminal import say


@cli.command()
@click.argument("layer")
@click.option("-y", "--yes", is_flag=True, help="Do not ask before removing anything.")
@click.option("--dry-run", is_flag=True, help="Show what would be removed, and remove nothing.")
def forget(layer: str, yes: bool, dry_run: bool) -> Exit:
    """Remove the files, versions and history of a layer that is no longer in layers.yaml."""
    from spatial_assets.pipeline import forgetting

    project = open_project()
    say(*forgetting.forgettable(project, layer).preview())
    if dry_run:
        say("Nothing was removed.")
        return Exit.OK
    if not (yes or _is_confirmed()):
        say("Nothing was removed. Without a terminal, add --yes.", err=True)
        return Exit.UNUSABLE

    forgetting.forget(project, layer)
    say(f"Forgot {layer}.")
    return Exit.OK


def _is_confirmed() -> bool:
    try:
        return click.confirm("Remove it?")
    except click.Abort:  # there was no answer to read
        say()
        return False
