"""The program that every worker runs: `python -m <this module> MODULE PIPE PARENT`.

It loads no compiled library by itself, since SedonaDB must be loaded before any other.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection

from spatial_assets.resources.errors import TaskError
from spatial_assets.resources.processes.startup import own_process

CHECK_EVERY_S = 0.5


def run(module: str, pipe: int, parent: int) -> None:
    """Serve calls of the module's `main` until the pipe is closed, or the parent has gone.

    Args:
        pipe: The file descriptor through which the calls come.
        parent: The id of the process that started this one, which may have gone already.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is the parent's to explain
    # Dagster ignores SIGTERM in a background job. A user's process pool could then never be ended.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_when_orphaned, args=[parent], daemon=True).start()
    os.set_inheritable(pipe, False)
    del sys.argv[1:]  # a user's module may parse its arguments

    with own_process(), Connection(pipe) as connection:
        _serve(import_module(module).main, connection)


def _serve(main: Callable[..., object], connection: Connection) -> None:
    while True:
        try:
            arguments = connection.recv()
        except (EOFError, ConnectionError):
            return
        try:
            answer = main(*arguments)
        except TaskError as error:
            answer = error
        with suppress(ConnectionError):
            connection.send(answer)


def _exit_when_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(CHECK_EVERY_S)
    os._exit(1)


if __name__ == "__main__":
    run(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
