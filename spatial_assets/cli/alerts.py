"""`metrics`, `alerts` and `drill`."""

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from spatial_assets.cli.shared.group import cli, open_project, parsed_by
from spatial_assets.cli.shared.terminal import say
from spatial_assets.reports.alerting import EXPORTER_HOST, EXPORTER_PORT
from spatial_assets.reports.alerting.addresses import Addresses

PORT = click.IntRange(0, 65535)
# A mistyped unit must not leave a page open for days.
LONGEST_DRILL = timedelta(hours=1)
# No user, query or fragment, where secrets hide, and no $ or brace, which the tools would expand.
_PLAIN_URL = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?(/[\w./~%+=,:-]*)?", re.ASCII)


@cli.command()
@click.option("--port", type=PORT, default=EXPORTER_PORT, show_default=True)
@click.option("--host", default=EXPORTER_HOST, show_default=True, help="The address to listen on.")
@click.option("--once", is_flag=True, help="Print them, and stop.")
def metrics(port: int, host: str, once: bool) -> None:
    """Serve Prometheus metrics, read from the ledger at each scrape."""
    from prometheus_client import generate_latest

    from spatial_assets.reports.alerting.exporter import Exporter
    from spatial_assets.resources.metrics.server import serving

    exporter = Exporter(open_project())
    text = generate_latest(exporter)  # a ledger that cannot be used is said once, and now
    if once:
        click.echo(text, nl=False)
        return
    with suppress(KeyboardInterrupt), serving(exporter, host, port) as url:
        say(f"Serving metrics at {url}. Ctrl-C stops it.")
        threading.Event().wait()


def _url(_context: click.Context, parameter: click.Parameter, value: str) -> str:
    if value != parameter.default and not _PLAIN_URL.fullmatch(value):
        raise click.BadParameter("give a plain http:// or https:// URL, with no password or query.")
    return value.rstrip("/")


def _url_option(name: str, meaning: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    default = getattr(Addresses, name)
    return click.option(
        f"--{name}", metavar="URL", default=default, show_default=True, callback=_url, help=meaning
    )


@cli.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False), default="monitoring")
@_url_option("runbook", "The page that alerts link to.")
@_url_option("webhook", "Notifications go to /page, /ticket and /platform below it.")
@click.option("--token-file", metavar="PATH", help="Where Alertmanager finds the webhook's token.")
@_url_option("exporter", "Where Prometheus finds `spatial-assets metrics`.")
@_url_option("prometheus", "Where Grafana finds Prometheus.")
@_url_option("alertmanager", "Where Prometheus and Grafana find Alertmanager.")
@click.option("--force", is_flag=True, help="Replace files that differ.")
def alerts(folder: Path, force: bool, **given: Any) -> None:
    """Write the rules, routing and dashboard for Prometheus, Alertmanager and Grafana."""
    from spatial_assets.reports.alerting.files import write_files

    addresses = Addresses(**given)
    for path in write_files(folder, addresses, replace=force):
        say(f"Wrote {path}")
    say("", f"Pages go to {addresses.webhook}/page, and link to {addresses.runbook}.")
    say("Once the servers have loaded these, rehearse a page:  spatial-assets drill")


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
def drill(lasting: timedelta) -> None:
    """Send a wrong delivery through the gate to rehearse a page. No real layer is touched."""
    from spatial_assets.cli.drill.rehearsing import start_drill
    from spatial_assets.resources.metrics.drills import DRILL

    if lasting > LONGEST_DRILL:
        raise click.BadParameter("a drill lasts an hour at most.", param_hint="--for")
    message, end = start_drill(open_project(), lasting)
    if not lasting:
        say("No drill is in progress now.")
        return
    say(f"{DRILL}: rejected. {message}", stress="rejected")
    say(
        f'CRSDriftDetected now fires for layer="{DRILL}" wherever this project\'s metrics are '
        f"scraped, and should page data stewardship. It resolves by itself at {end:%H:%M:%S} UTC."
    )
