"""`dev`."""

import os
import signal
import socket
import subprocess
import sys
import time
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

HOST = "127.0.0.1"  # Dagster's UI has no login


@cli.command()
@click.option("--port", type=PORT, default=3000, show_default=True, help=f"The UI's, on {HOST}.")
@click.option(
    "--metrics-port",
    type=PORT,
    default=EXPORTER_PORT,
    show_default=True,
    help=f"That of the Prometheus metrics, on {EXPORTER_HOST}.",
)
def dev(port: int, metrics_port: int) -> Exit:
    """Start the Dagster UI, the sensors and the metrics on this project."""
    from sensors.observations import Observations
    from spatial_assets.orchestration.definitions import whole_definitions
    from spatial_assets.orchestration.instance import dagster_home
    from spatial_assets.planning import plan_of
    from spatial_assets.project import CONFIG_VARIABLE

    # What cannot be used is said once and now, and not by each of Dagster's processes.
    project = open_project()
    plan_of(project, project.lineage, Observations())
    whole_definitions(project)
    if _answers(port):
        raise ServiceError(
            f"Port {port} is in use. If that is this project's Dagster, stop it first. "
            "Otherwise --port picks another."
        )
    environment = os.environ | {
        CONFIG_VARIABLE: str(project.file),
        "DAGSTER_HOME": str(dagster_home(project)),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "PYTHONSAFEPATH": "1",  # keeps a user's resources.py from hiding ours
    }
    project.state.mkdir(exist_ok=True)
    log = project.state / "dev.log"
    command = [sys.executable, "-m", "dagster", "dev", "-h", HOST, "-p", str(port)]
    command += ["-m", "spatial_assets.workspace", "-d", str(project.state)]
    # A background job starts with SIGINT ignored, and Dagster must not inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    say(f"Starting Dagster. Its log is {os.path.relpath(log)}.")
    with (
        _metrics_if_possible(project, metrics_port),
        log.open("w") as output,
        subprocess.Popen(
            command, cwd=project.root, env=environment, stdout=output, stderr=output
        ) as dagster,
    ):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: dagster.send_signal(signal.SIGINT))
        while dagster.poll() is None and not _answers(port):
            time.sleep(0.2)
        if dagster.poll() is None:
            say(f"The UI is at http://{HOST}:{port}, and the sensors are on. Ctrl-C stops it.")
        if dagster.wait():
            raise ServiceError("Dagster stopped:\n" + "\n".join(log.read_text().splitlines()[-5:]))
    return Exit.OK


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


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
