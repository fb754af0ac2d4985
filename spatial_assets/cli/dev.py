"""`dev`."""

import os
import signal
import subprocess
import sys

import click

from spatial_assets.cli.group import Exit, cli, open_project
from spatial_assets.cli.terminal import say


@cli.command()
@click.option("--port", default=3000, show_default=True, help="The Dagster UI's, on 127.0.0.1.")
def dev(port: int) -> int:
    """Start the Dagster UI and the sensors on this project."""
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
    with subprocess.Popen(command, cwd=project.root, env=os.environ | environment) as dagster:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: dagster.send_signal(signal.SIGINT))
        return Exit.UNUSABLE if dagster.wait() else Exit.OK
