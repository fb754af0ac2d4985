"""`take-over`: become the owner of another ledger's tables and files."""

import click

from spatial_assets.cli.shared.group import cli, open_project, with_config_option
from spatial_assets.cli.shared.terminal import say


@cli.command("take-over")
@click.argument("layers", nargs=-1, metavar="[LAYER]...")
def take_over(layers: tuple[str, ...]) -> None:
    """Become the owner of tables and published files that another ledger wrote.

    The next run replaces those tables and files, and the other project can no longer write them.
    Use this only if this project replaces the other for good, such as after a ledger was lost.
    """
    from spatial_assets.pipeline.ownership import guarding

    has_taken = False
    for sentence in guarding.take_over(open_project(), layers):
        say(sentence)
        has_taken = True
    if has_taken:
        say(with_config_option("To publish there:  spatial-assets run"))
    else:
        say("There is nothing of another project's that can be taken over.")
