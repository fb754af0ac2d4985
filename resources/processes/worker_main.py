"""The program that every worker process runs: `python -m <this module> MODULE ARGUMENT...`.

It imports only the standard library, since SedonaDB must be loaded before any other library.
"""

import os
import signal
import sys
import threading
import time
from importlib import import_module

from spatial_assets.resources.processes.startup import own_process

PARENT_VARIABLE = "SPATIAL_ASSETS_PARENT"
CHECK_EVERY_S = 0.5


def run(module: str, *arguments: str) -> None:
    """Call the module's `main`, and end the process early if the step that started it has gone."""
    parent = int(os.environ[PARENT_VARIABLE])  # not getppid(), since it may have gone already
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is the parent's to explain
    threading.Thread(target=_exit_when_orphaned, args=[parent], daemon=True).start()

    with own_process():
        import_module(module).main(*arguments)


def _exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(CHECK_EVERY_S)
    os._exit(1)


if __name__ == "__main__":
    run(*sys.argv[1:])
