"""`dev`: start Dagster under the supervisor, serve the report and the metrics, and stop all."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from spatial_assets.cli.shared.group import PORT, Exit, cli, open_project
from spatial_assets.cli.shared.interrupts import stop_signals
from spatial_assets.cli.shared.terminal import say
from spatial_assets.reports.alerting import EXPORTER_HOST, EXPORTER_PORT
from spatial_assets.resources.errors import ServiceError

if TYPE_CHECKING:
    from spatial_assets.cli.dev.first_load import FirstLoad
    from spatial_assets.pipeline.project import Project

HOST = "127.0.0.1"  # Dagster's UI has no login
REPORT_PORT = 9479
POLL_S = 0.1
# If the supervisor has not finished by then, Dagster's storage is not answering.
MOST_STOPPING_S = 30


@cli.command()
@click.option(
    "--port", type=PORT, default=3000, show_default=True, help=f"The UI's port, on {HOST}."
)
@click.option(
    "--metrics-port",
    type=PORT,
    default=EXPORTER_PORT,
    show_default=True,
    help=f"The port of the Prometheus metrics, on {EXPORTER_HOST}.",
)
@click.option(
    "--report-port",
    type=PORT,
    default=REPORT_PORT,
    show_default=True,
    help=f"The report's port, on {HOST}. If it is taken, any free port is used.",
)
def dev(port: int, metrics_port: int, report_port: int) -> Exit:
    """Start the Dagster UI, the sensors, the report and the metrics on this project."""
    from spatial_assets.cli.dev import supervisor
    from spatial_assets.cli.dev.first_load import FirstLoad
    from spatial_assets.orchestration.definitions import loaded_definitions
    from spatial_assets.orchestration.execution import execution_of
    from spatial_assets.orchestration.instance import dagster_home
    from spatial_assets.pipeline.ownership.guarding import require_own_ledger
    from spatial_assets.pipeline.planning import plan_of
    from spatial_assets.pipeline.project import CONFIG_VARIABLE
    from spatial_assets.planner.observations import Observations
    from spatial_assets.reports.links import REPORT_VARIABLE, UI_VARIABLE
    from spatial_assets.reports.overview.serving import serving_report

    project = open_project()
    require_own_ledger(project)
    plan_of(project, project.lineage, Observations())
    if _answers(port):
        raise ServiceError(
            f"Port {port} is in use. If that is this project's Dagster, stop it first. "
            "Otherwise --port picks another."
        )
    with execution_of(project):  # makes Dagster's tables, which a stop must not leave half made
        pass

    report_url = click.get_current_context().with_resource(serving_report(project, report_port))
    os.environ.update({UI_VARIABLE: f"http://{HOST}:{port}", REPORT_VARIABLE: report_url})
    say(f"The report is at {report_url}")

    # Dagster drops the first entry of its path, taking it for a script's folder.
    folders = filter(None, [str(project.state_folder), os.environ.get("PYTHONPATH")])
    environment = os.environ | {
        CONFIG_VARIABLE: str(project.file),
        "DAGSTER_HOME": str(dagster_home(project)),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "PYTHONPATH": os.pathsep.join(folders),
        "PYTHONSAFEPATH": "1",  # keeps a user's files from hiding a library
    }
    project.state_folder.mkdir(exist_ok=True)
    log = project.state_folder / "dev.log"
    command = [sys.executable, "-m", supervisor.__name__]
    command += [sys.executable, "-m", "dagster", "dev", "-h", HOST, "-p", str(port)]
    command += ["-m", supervisor.WORKSPACE, "-d", str(project.state_folder)]

    first_load = FirstLoad(project)
    first_load.announce()
    say(f"Starting Dagster. Its log is {os.path.relpath(log)}.")
    with (
        _metrics_if_possible(project, metrics_port),
        log.open("w") as output,
        subprocess.Popen(
            command,
            bufsize=0,
            cwd=project.root,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # out of reach of the terminal's Ctrl-C
        ) as dagster,
    ):
        # Dagster would stay up with a broken project, and say so only in its UI. For thousands of
        # layers this test takes seconds, so it goes beside Dagster's start.
        loaded_definitions(project)
        signals = _stop_signals()
        _serve(dagster, port, signals, first_load)
        if signals:
            _stop(dagster, signals)
        with suppress(ProcessLookupError, PermissionError):  # in case the supervisor was killed
            os.killpg(dagster.pid, signal.SIGKILL)

    if not signals:
        raise ServiceError("Dagster stopped:", *_last_lines(log, supervisor.STOPPING))
    return Exit.OK


def _stop_signals() -> list[int]:
    """Catch the stop signals, and return a list to which each is added as it comes."""
    received: list[int] = []
    for number in stop_signals():
        signal.signal(number, lambda number, _: received.append(number))
    return received


def _serve(
    dagster: subprocess.Popen[bytes], port: int, signals: list[int], first_load: "FirstLoad"
) -> None:
    """Wait until Dagster ends or a stop signal comes, and say how Dagster is getting on."""
    is_up = False
    while dagster.poll() is None and not signals:
        if not is_up and (is_up := _answers(port)):
            say(f"The UI is at http://{HOST}:{port}, and the sensors are on. Ctrl-C stops it.")
        first_load.report()
        time.sleep(POLL_S)


def _stop(dagster: subprocess.Popen[bytes], signals: list[int]) -> None:
    """Pass each stop signal on to the supervisor, and wait a limited time for it to end."""
    assert dagster.stdin is not None
    with suppress(OSError):  # the terminal may be gone
        say("Stopping, and cancelling any runs. The next `dev` or `run` finishes their work.")
    passed_on, deadline = 0, time.monotonic() + MOST_STOPPING_S
    while dagster.poll() is None and time.monotonic() < deadline:
        if passed_on < len(signals):
            passed_on += 1
            with suppress(BrokenPipeError):
                dagster.stdin.write(b".")
        time.sleep(POLL_S)


def _last_lines(log: Path, before: str) -> list[str]:
    """Return the log's last five lines before the text `before`.

    What the log has after that text is the clearing up, and not the cause.
    """
    text = click.unstyle(log.read_text(errors="replace")).partition(before)[0]
    return text.strip().splitlines()[-5:]


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def _metrics_if_possible(project: "Project", port: int) -> Iterator[None]:
    """Serve the metrics during the block, or say why not and go on without them."""
    from spatial_assets.reports.alerting.exporter import Exporter
    from spatial_assets.resources.metrics.server import serving

    with ExitStack() as stack:
        try:
            url = stack.enter_context(serving(Exporter(project), EXPORTER_HOST, port))
            say(f"Serving metrics at {url}.")
        except ServiceError as error:
            say(f"{error} Going on without them; --metrics-port picks another port.", err=True)
        yield
