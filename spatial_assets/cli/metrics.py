"""`metrics`: serve the project's Prometheus metrics."""

import threading
from contextlib import suppress

import click

from spatial_assets.cli.shared.group import PORT, cli, open_project
from spatial_assets.cli.shared.terminal import say
from spatial_assets.reports.alerting import EXPORTER_HOST, EXPORTER_PORT


@cli.command()
@click.option(
    "--port", type=PORT, default=EXPORTER_PORT, show_default=True, help="The port to listen on."
)
@click.option("--host", default=EXPORTER_HOST, show_default=True, help="The address to listen on.")
@click.option("--once", is_flag=True, help="Print the metrics, and stop.")
def metrics(port: int, host: str, once: bool) -> None:
    """Serve Prometheus metrics, read from the ledger at each scrape."""
    from prometheus_client import generate_latest

    from spatial_assets.reports.alerting.exporter import Exporter
    from spatial_assets.resources.metrics.server import serving

    exporter = Exporter(open_project())
    text = generate_latest(exporter)  # report an unusable ledger now, before serving starts
    if once:
        click.echo(text, nl=False)
        return
    with suppress(KeyboardInterrupt), serving(exporter, host, port) as url:
        say(f"Serving metrics at {url}. Ctrl-C stops it.")
        threading.Event().wait()
