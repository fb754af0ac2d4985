"""Call a function of ours in a process of its own, for a limited time.

A user's function, a layer's query and a rule's condition all run in a `Worker`. Each call's
arguments and its answer go through a pipe. Rows that may not fit in memory go through a file.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import timedelta
from multiprocessing import Pipe
from typing import Any

from spatial_assets.geo.proj.grids import Grids
from spatial_assets.resources.errors import TaskError, TimeLimitError
from spatial_assets.resources.processes import worker_main

WATCH_EVERY_S = 0.2
EXIT_WAIT_S = 10

Watch = Callable[[], object]
"""A function that is called while a worker is busy, and may stop the worker by raising."""


class WorkerEndedError(Exception):
    """A worker's process ended without an answer."""

    def __init__(self, status: int) -> None:
        self.status = status
        """The exit status, or the negative number of the signal that ended the process."""


class Worker:
    """A process that imports one of our modules, and calls that module's `main` when asked."""

    def __init__(self, module: str, grids: Grids | None = None) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        if grids:  # or the worker's transformations would differ from ours by metres
            environment |= {"PROJ_USER_WRITABLE_DIRECTORY": grids.folder, "PROJ_NETWORK": "OFF"}

        self._pipe, theirs = Pipe()
        with theirs:
            # -P keeps the user's files from hiding a library, and -B a cache from hiding an edit.
            # With -u, what a function has printed is not lost if the process is killed.
            program = [sys.executable, "-PBum", worker_main.__name__]
            arguments = [module, str(theirs.fileno()), str(os.getpid())]
            self._process = subprocess.Popen(
                [*program, *arguments], env=environment, pass_fds=[theirs.fileno()]
            )

    def call(
        self, *arguments: object, wait_s: float, watch: Watch = lambda: None, is_last: bool = False
    ) -> Any:
        """Return what the module's `main` returns for these arguments.

        With `is_last`, also wait a little for the process to end, since a user's code may have
        exit handlers to run.

        Raises:
            TaskError: The function raised this error.
            TimeoutError: There was no answer within `wait_s`.
            WorkerEndedError: The process ended without an answer.
        """
        deadline = time.monotonic() + wait_s
        try:
            self._pipe.send(arguments)
            while not self._pipe.poll(WATCH_EVERY_S):
                # A process that the user's function has forked may hold the pipe open.
                if self._process.poll() is not None and not self._pipe.poll():
                    raise EOFError
                if time.monotonic() >= deadline:
                    raise TimeoutError
                watch()
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise WorkerEndedError(self._finish(deadline)) from None

        if is_last:
            with suppress(TimeoutError):  # a thread that was left running is ended with the worker
                self._finish(time.monotonic() + EXIT_WAIT_S)
        if isinstance(answer, TaskError):
            raise answer
        return answer

    def _finish(self, deadline: float) -> int:
        """Let the process end by itself before the deadline, and return its exit status."""
        self._pipe.close()
        try:
            return self._process.wait(max(deadline - time.monotonic(), WATCH_EVERY_S))
        except subprocess.TimeoutExpired:
            raise TimeoutError from None

    def close(self) -> None:
        """Kill the process if it is still running, and any program that it has started."""
        self._pipe.close()
        if self._process.poll() is not None:
            return
        import psutil

        children = []
        with suppress(psutil.Error):
            children = psutil.Process(self._process.pid).children(recursive=True)
        self._process.kill()
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        self._process.wait()


def call_once(
    module: str,
    *arguments: object,
    subject: str,
    timeout: timedelta,
    watch: Watch,
    grids: Grids | None,
) -> Any:
    """Call a module's `main` in a new worker, and return its answer once the worker has ended.

    Raises:
        TimeLimitError: The call took longer than `timeout`. The message calls the work `subject`.
        TaskError, WorkerEndedError: See `Worker.call`.
    """
    with closing(Worker(module, grids)) as worker:
        try:
            return worker.call(
                *arguments, wait_s=timeout.total_seconds(), watch=watch, is_last=True
            )
        except TimeoutError:
            raise TimeLimitError(subject, timeout) from None
