"""Real servers, on loopback, for the length of a test."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

STARTUP = str(Path(__file__).with_name("startup"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def program(name, *also_in):
    """Its path. Without it the test skips, which CI counts as a failure."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, also_in)]))
    return found or pytest.skip(f"{name} is not installed")


def wait_for(condition, what, timeout=120):
    """The first true value of `condition`. A refused connection counts as false."""
    deadline = time.monotonic() + timeout
    while (asked := time.monotonic()) < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        # Mostly asleep, since what is waited for needs the cores.
        time.sleep(min(0.1 + 10 * (time.monotonic() - asked), 2))
    pytest.fail(f"Gave up waiting for {what() if callable(what) else what}")


def is_listening(port):
    with socket.create_connection(("127.0.0.1", port), timeout=1):
        return True


@contextmanager
def running(arguments, log: Path, *, port=None, stop=signal.SIGTERM, **options):
    """A process in a group of its own, so that its children end with it."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            [*map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **options,
        )
    try:
        if port:
            wait_for(lambda: is_listening(port), lambda: f"{arguments[0]}:\n{log.read_text()}")
        yield process
    finally:
        process.send_signal(stop)
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
