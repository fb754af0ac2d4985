"""`dev`."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from resources.errors import ServiceError
from spatial_assets.alerting import EXPORTER_HOST, EXPORTER_PORT
from spatial_assets.cli.group import Exit, cli, open_project
from spatial_assets.cli.monitoring import PORT
from spatial_assets.cli.terminal import say

if TYPE_CHECKING:
    from spatial_assets.project import Project


@cli.command()
@click.option("--port", default=3000, show_default=True, help="The Dagster UI's, on 127.0.0.1.")
@click.option(
    "--metrics-port",
    type=PORT,
    default=EXPORTER_PORT,
    show_default=True,
    help=f"That of the Prometheus metrics, on {EXPORTER_HOST}.",
)
def dev(port: int, metrics_port: int) -> int:
    """Start the Dagster UI, the sensors and the metrics on this project."""
    from spatial_assets.orchestration.instance import dagster_home
    from spatial_assets.project import CONFIG_VARIABLE

    project = open_project()
    project.ledger.books()  # a ledger that cannot be used is said once, and now
    environment = {
        CONFIG_VARIABLE: str(project.file),
        "DAGSTER_HOME": str(dagster_home(project)),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "PYTHONSAFEPATH": "1",  # keeps a user's resources.py from hiding ours
        "PYTHONWARNINGS": "ignore",
    }
    project.state.mkdir(exist_ok=True)
    target = ["-m", "spatial_assets.workspace", "-d", str(project.state)]
    options = [
        "-h",
        "127.0.0.1",
        "-p",
        str(port),
        "--log-level",
        "warning",
        "--code-server-log-level",
        "warning",
    ]
    say(
        f"Starting the Dagster UI at http://127.0.0.1:{port}, with the sensors on. Ctrl-C stops it."
    )
    command = [sys.executable, "-m", "dagster", "dev", *target, *options]
    with (
        _metrics_if_possible(project, metrics_port),
        subprocess.Popen(command, cwd=project.root, env=os.environ | environment) as dagster,
    ):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: dagster.send_signal(signal.SIGINT))
        return Exit.UNUSABLE if dagster.wait() else Exit.OK


@contextmanager
def _metrics_if_possible(project: "Project", port: int) -> Iterator[None]:
    from resources.metrics.server import serving
    from spatial_assets.alerting.exporter import Exporter

    with ExitStack() as stack:
        try:
            url = stack.enter_context(serving(Exporter(project), EXPORTER_HOST, port))
            say(f"Serving metrics at {url}.")
        except ServiceError as error:
            say(f"{error} Going on without them; --metrics-port picks another port.", err=True)
        yield
