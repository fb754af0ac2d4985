"""`accept`, `recall` and `repair`: record a person's decision about a layer."""

import getpass
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from spatial_assets.cli.shared.group import Exit, cli, open_project, parsed_by, with_config_option
from spatial_assets.cli.shared.progress_display import progress_bar
from spatial_assets.cli.shared.terminal import say
from spatial_assets.resources.errors import ConfigError

if TYPE_CHECKING:
    from spatial_assets.pipeline.decisions.subjects import Decided

_arrival = click.option(
    "--arrival",
    type=click.IntRange(1, 2**31),
    metavar="N",
    help="The arrival number of the delivery that you mean, as `history` shows it.",
)
_why = click.option("--why", default="", help="A reason, for the incident's timeline.")
_dry_run = click.option("--dry-run", is_flag=True, help="Show the effect, and record nothing.")


@cli.command()
@click.argument("layers", nargs=-1, required=True, metavar="LAYER...")
@_arrival
@click.option(
    "--version", metavar="VERSION", help="The id of the rejected build, or of the recalled version."
)
@click.option(
    "--findings",
    metavar="CODE",
    help="Which rejection you mean, if the delivery was checked more than once.",
)
@click.option(
    "--only",
    type=click.Choice(["delivery", "recall"]),
    help="Whether you mean the rejection or the recall, where there are both.",
)
@_dry_run
@_why
def accept(layers: tuple[str, ...], **options: Any) -> Exit:
    """Publish a rejected delivery or build that is right after all, or undo a recall.

    If you name several layers, a layer that has nothing to accept does not hold up the others.
    If any name is mistyped, nothing is recorded.
    """
    from spatial_assets.pipeline.decisions import accepting

    names = [*dict.fromkeys(layers)]
    for option in ("arrival", "version", "findings"):
        if len(names) > 1 and options[option] is not None:
            raise click.UsageError(f"--{option} names one layer's delivery, so give one layer.")
    return _decide(accepting.accept, names, options)


@cli.command()
@click.argument("layer")
@click.option("--version", metavar="VERSION", help="The bad version.  [default: the published one]")
@click.option(
    "--since",
    metavar="VERSION",
    help="Also recall this earlier version, and every version after it.",
)
@_dry_run
@_why
def recall(layer: str, **options: Any) -> Exit:
    """Declare a version bad, and freeze what was built from it.

    The page that `evidence` writes for the publisher quotes the reason that you give with --why.
    """
    from spatial_assets.pipeline.decisions import recalling

    status = _decide(recalling.recall, [layer], options)
    if status is Exit.OK and not options["dry_run"]:
        _tell_of_freeze()
    return status


@cli.command()
@click.argument("layer")
@_arrival
@click.option(
    "--crs", callback=parsed_by("parse_crs"), help="The CRS that the coordinates are really in."
)
@click.option(
    "--swap-axes", is_flag=True, help="Swap x and y, which the delivery has the wrong way round."
)
@click.option("--wrap", is_flag=True, help="Convert longitudes of 0 to 360 into -180 to 180.")
@_dry_run
@_why
def repair(layer: str, **options: Any) -> Exit:
    """Say which CRS the misplaced rows of a delivery are really in, so that it can be published."""
    from spatial_assets.pipeline.decisions import repairing

    return _decide(repairing.repair, [layer], options)


def _decide(decide: Callable[..., "Decided"], layers: list[str], options: dict[str, Any]) -> Exit:
    """Make a decision on each layer in the name of the present user, and print what it did."""
    project, made = open_project(), []
    for layer in layers:
        project.layer(layer)  # a mistyped name is refused before anything is recorded
    for layer in layers:
        try:
            with progress_bar(layer):
                made.append(decide(project, layer, who=_who(), **options))
        except ConfigError as error:
            say(*map(with_config_option, error.lines), err=True)
        else:
            say(*map(with_config_option, made[-1].lines))

    if any(decided.is_new for decided in made) and not options["dry_run"]:
        say(with_config_option("To carry this out:  spatial-assets run"))
        say("If `dev` or a Dagster daemon is running, it carries the decision out by itself.")
    elif made:
        say("Nothing was recorded.")
    return Exit.OK if len(made) == len(layers) else Exit.UNUSABLE


def _tell_of_freeze() -> None:
    """Send the project's messages now, since the next run may be hours away."""
    from spatial_assets.pipeline.planning import ledger_plan
    from spatial_assets.reports.notifying.outbox import Outbox
    from spatial_assets.reports.notifying.sending import notify

    project = open_project()
    notify(project, ledger_plan(project))
    for problem in Outbox.read(project).problems(with_untried=False):
        say(problem)


def _who() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"
