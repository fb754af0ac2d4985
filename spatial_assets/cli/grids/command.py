"""The output of `grids`. `fetching.py` does the work."""

from spatial_assets.cli.shared.group import Exit, cli, open_project, with_config_option
from spatial_assets.cli.shared.progress_display import progress_bar
from spatial_assets.cli.shared.terminal import say


@cli.command()
def grids() -> Exit:
    """Fetch the datum grids that the layers need, and pin them in grids.lock."""
    from spatial_assets.cli.grids.fetching import fetch_grids

    with progress_bar("Looking"):
        outcome = fetch_grids(open_project())
    for line in outcome.lines:
        say(line)
    for problem in dict.fromkeys(outcome.problems):
        say(problem, err=True)
    if outcome.has_new_pins:
        say(with_config_option("Commit grids.lock. To publish with the grids:  spatial-assets run"))
    return Exit.UNUSABLE if outcome.problems else Exit.OK
