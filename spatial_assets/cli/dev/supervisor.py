"""The process between `dev` and Dagster, which ends Dagster and its runs however `dev` ends.

The supervisor leads the process group that Dagster and its runs are in. A byte on its standard
input, or the end of that input, tells it to stop them. A further byte tells it to hurry.
"""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from dagster import DagsterInstance, DagsterRun

WORKSPACE = "spatial_assets.workspace"
# The time that a user's own assets get to clear up. A layer's step can be killed anywhere.
GRACE_S = 8
POLL_S = 0.1
STOPPING = "Ending what is left of Dagster."
CANCELLED = "Cancelled, because `spatial-assets dev` was stopped."


def supervise(command: list[str]) -> None:
    """Run Dagster until it ends or `dev` asks to stop, and then end all of its processes."""
    signal.signal(signal.SIGINT, lambda *_: None)  # Dagster would inherit SIG_IGN
    dagster = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    try:
        from dagster import DagsterInstance

        with DagsterInstance.get() as instance:
            while dagster.poll() is None and _request() is None:
                pass
            os.write(1, f"{STOPPING}\n".encode())
            _stop(instance)
    finally:
        _kill_the_rest()


def _stop(instance: "DagsterInstance") -> None:
    """Cancel the unfinished runs, interrupt the process group, and kill what outlasts the grace."""
    from dagster import DefaultRunLauncher

    # The runs are marked first, or Dagster would record the interruption as a failure.
    for run in _unfinished_runs(instance):
        if isinstance(instance.run_launcher, DefaultRunLauncher):
            instance.report_run_canceling(run, CANCELLED)
        else:  # its process is not in this group
            instance.run_coordinator.cancel_run(run.run_id)

    os.killpg(0, signal.SIGINT)
    deadline = time.monotonic() + GRACE_S
    while any(_others()) and time.monotonic() < deadline:
        if request := _request():
            break
        if request is not None:  # a closed input never makes `select` wait
            time.sleep(POLL_S)
    _kill_the_rest()

    for run in _unfinished_runs(instance):
        instance.report_run_canceled(run, CANCELLED)
        if instance.event_log_storage.supports_global_concurrency_limits:
            instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)


def _request() -> bytes | None:
    """Read a byte from `dev`. Return b"" if `dev` is gone, or None after a moment's silence."""
    return os.read(0, 1) if select.select([0], [], [], POLL_S)[0] else None


def _unfinished_runs(instance: "DagsterInstance") -> Iterator["DagsterRun"]:
    """Yield the unfinished runs that were launched from the workspace of `dev`.

    That leaves out the runs of `spatial-assets run`, and of other code that shares the instance.
    """
    from dagster import DagsterRunStatus as Status
    from dagster import RunsFilter

    statuses = [Status.NOT_STARTED, Status.QUEUED, Status.STARTING, Status.STARTED]
    for listed in instance.get_runs(RunsFilter(statuses=[*statuses, Status.CANCELING])):
        origin = listed.remote_job_origin
        # Cancelling the runs before it takes time, in which this run may have succeeded.
        run = instance.get_run_by_id(listed.run_id)
        if run and not run.is_finished and origin and origin.location_name == WORKSPACE:
            yield run


def _others() -> Iterator[psutil.Process]:
    """Yield the other living members of this process group, even those whose parents have ended."""
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid != os.getpid() and os.getpgid(pid) == os.getpid():
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    yield process


def _kill_the_rest() -> None:
    while others := [*_others()]:
        for process in others:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(POLL_S)


if __name__ == "__main__":
    supervise(sys.argv[1:])
