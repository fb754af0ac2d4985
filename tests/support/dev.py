"""`spatial-assets dev`, with its real daemon and web server."""

import signal
from contextlib import contextmanager

from tests.support.servers import free_port, running, wait_for
from tests.support.site import PROGRAM


@contextmanager
def dev_server(site, metrics_port=0):
    port = free_port()
    command = [PROGRAM, "dev", "--port", port, "--metrics-port", metrics_port]
    with running(command, site.root / "dev.log", port=port, stop=signal.SIGINT, cwd=site.root):
        yield f"http://127.0.0.1:{port}"


def finished_runs(site, count):
    """Oldest first, once there are this many and all have ended."""

    def ended():
        runs = instance.get_runs(ascending=True)
        return len(runs) >= count and all(run.is_finished for run in runs) and runs

    log = site.root / ".spatial-assets" / "dev.log"
    with site.dagster() as instance:
        return wait_for(ended, lambda: f"{count} runs:\n{log.read_text()}", 150)
