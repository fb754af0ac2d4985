"""`alerts`: write the configuration of Prometheus, Alertmanager and Grafana."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from spatial_assets.cli.shared.group import cli
from spatial_assets.cli.shared.terminal import say
from spatial_assets.reports.alerting.addresses import Addresses

# A plain URL has no user, query or fragment, where secrets hide. It has no $ or brace either,
# which the monitoring tools would expand.
_PLAIN_URL = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?(/[\w./~%+=,:-]*)?", re.ASCII)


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
@_url_option("runbook", "The address of the runbook that each alert links to.")
@_url_option(
    "webhook", "The webhook's address. Alerts are sent to /page, /ticket and /platform below it."
)
@click.option("--token-file", metavar="PATH", help="Where Alertmanager finds the webhook's token.")
@_url_option("exporter", "Where Prometheus finds `spatial-assets metrics`.")
@_url_option("prometheus", "Where Grafana finds Prometheus.")
@_url_option("alertmanager", "Where Prometheus and Grafana find Alertmanager.")
@click.option(
    "--force", is_flag=True, help="Replace existing files that differ from the new files."
)
def alerts(folder: Path, force: bool, **given: Any) -> None:
    """Write the rules, routing and dashboard for Prometheus, Alertmanager and Grafana."""
    from spatial_assets.reports.alerting.files import write_files

    addresses = Addresses(**given)
    for path in write_files(folder, addresses, replace=force):
        say(f"Wrote {path}")
    say("", f"Pages go to {addresses.webhook}/page, and link to {addresses.runbook}.")
    say("Once the servers have loaded these files, rehearse a page:  spatial-assets drill")
