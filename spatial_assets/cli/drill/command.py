"""The options and the output of `drill`."""

from datetime import timedelta

import click

from spatial_assets.cli.shared.group import Exit, cli, open_project, parsed_by
from spatial_assets.cli.shared.terminal import say

# A mistyped unit must not leave a page open for days.
LONGEST_DRILL = timedelta(hours=1)


@cli.command()
@click.option(
    "--for",
    "lasting",
    metavar="TIME",
    default="3m",
    show_default=True,
    callback=parsed_by("parse_duration"),
    help="How long the alert fires. 0s ends a drill in progress.",
)
def drill(lasting: timedelta) -> Exit:
    """Rehearse a rejection: send a test to each `notify` address, and fire the paging alert.

    No real layer is touched.
    """
    from spatial_assets.cli.drill.rehearsing import start_drill
    from spatial_assets.reports.notifying.sending import send_drill
    from spatial_assets.resources.metrics.drills import DRILL

    if lasting > LONGEST_DRILL:
        raise click.BadParameter("a drill lasts an hour at most.", param_hint="--for")
    project = open_project()
    message, end = start_drill(project, lasting)
    if not lasting:
        say("No drill is in progress now.")
        return Exit.OK
    sendings = send_drill(project, message)
    for address, sending in sendings.items():
        if sending.problem is None:
            say(f"Sent a test message to {address}.")
        elif sending.is_sent:
            say(f"The test reached only some recipients of {address}: {sending.problem}")
        else:
            say(f"The test could not be sent to {address}: {sending.problem}")
    if sendings:
        say()

    say(f"{DRILL}: rejected. {message}", stress="rejected")
    say(
        f"That delivery is made up. If Prometheus scrapes this project, CRSDriftDetected now fires "
        f'for layer="{DRILL}", and pages. It resolves by itself at {end:%H:%M:%S} UTC.'
    )
    return Exit.UNUSABLE if any(each.problem for each in sendings.values()) else Exit.OK
