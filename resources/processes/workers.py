"""Call the `main` of one of our own modules in a process of its own, for a limited time.

Every worker starts in `worker_main.py`. A user's function and a query each get a worker of their
own, which leaves its result in a file, since that may not fit in memory. Only `sql/engine.py` keeps
a worker and talks to it through a pipe, since a condition asks it about every batch.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from spatial_assets.geo.proj.grids import Grids
from spatial_assets.resources.errors import TimeLimitError
from spatial_assets.resources.processes import worker_main

WATCH_EVERY_S = 0.2


def worker(
    module: str, *arguments: object, grids: Grids | None = None
) -> tuple[list[str], dict[str, str]]:
    """Return the command and the environment that call `main(*arguments)` of the module."""
    # -P keeps the user's files from hiding a library, and -B keeps a cache from hiding an edit.
    command = [sys.executable, "-PBm", worker_main.__name__, module, *map(str, arguments)]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        worker_main.PARENT_VARIABLE: str(os.getpid()),
    }
    if grids:  # or the worker's transformations would differ from ours by metres
        environment |= {"PROJ_USER_WRITABLE_DIRECTORY": grids.folder, "PROJ_NETWORK": "OFF"}
    return command, environment


def wait_for(
    process: subprocess.Popen[bytes],
    timeout: timedelta,
    subject: str,
    watch: Callable[[], object] = lambda: None,
) -> int:
    """Return a worker's exit status. `watch` is called meanwhile, and may stop it by raising.

    Raises:
        TimeLimitError: The worker ran out of time and was killed. The message calls it `subject`.
    """
    deadline = time.monotonic() + timeout.total_seconds()
    try:
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(WATCH_EVERY_S)
            watch()
        raise TimeLimitError(subject, timeout)
    except BaseException:
        _kill_with_children(process)
        raise


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    """Kill a worker, and any program that the user's function is waiting for."""
    import psutil

    children = []
    with suppress(psutil.Error):
        children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    process.wait()
