"""Execute the batches of one `run` on several cores: in this process, and in workers."""

import queue
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from spatial_assets.pipeline.project import Project
from spatial_assets.planner.batches import MOST_AT_ONCE
from spatial_assets.planner.selection import Run
from spatial_assets.resources import progress
from spatial_assets.resources.errors import SpatialAssetsError, TaskError
from spatial_assets.resources.processes.workers import Worker, WorkerEndedError

T = TypeVar("T")


class Outcome(NamedTuple):
    """What came of a run."""

    run: Run
    began: set[str]
    """The names whose steps began."""
    errors: dict[str, str]
    """The error message of each name whose step failed, other than by a rejection."""


def in_parallel(
    project: Project, runs: Sequence[Run], execute: Callable[[Run], Outcome]
) -> Iterator[Outcome]:
    """Execute runs that need nothing of each other, and yield their outcomes as they end.

    This process takes its share with `execute`. If a worker fails, its run has no outcome, so the
    planner finds the run's layers still due.
    """
    waiting, ended = queue.SimpleQueue[Run](), queue.SimpleQueue[Outcome]()
    first, *others = runs
    for run in others:
        waiting.put(run)

    def hand_runs_to(worker: Worker) -> None:
        with suppress(WorkerEndedError, TaskError):
            for run in _emptying(waiting):
                ended.put(worker.call(project.file, run, wait_s=sys.maxsize))

    processes = min(len(runs), MOST_AT_ONCE)
    # The workers are closed first, or an interrupted `run` would wait for all their batches.
    with ThreadPoolExecutor() as threads, ExitStack() as workers:
        handing = [
            threads.submit(hand_runs_to, workers.enter_context(closing(Worker(__name__))))
            for _ in range(processes - 1)
        ]
        yield execute(first)
        for run in _emptying(waiting):
            yield from _emptying(ended)
            yield execute(run)
        with progress.waiting_if_slow("Waiting for the batches that run on the other cores."):
            for each in handing:
                each.result()
        yield from _emptying(ended)


def _emptying(items: "queue.SimpleQueue[T]") -> Iterator[T]:
    """Yield a queue's items until it is empty. Other threads may take items meanwhile."""
    with suppress(queue.Empty):
        while True:
            yield items.get_nowait()


def main(file: Path, run: Run) -> Outcome:
    """Execute a run in a worker.

    Raises:
        TaskError: The project or Dagster's storage could not be used, or Ctrl-C was pressed.
    """
    from spatial_assets.orchestration.execution import execution_of

    try:
        project = Project.at(file)
        with project.ledger.kept_open(), execution_of(project) as execution:
            return Outcome(run, *execution.execute(run, project.lineage))
    except SpatialAssetsError as error:
        raise TaskError(str(error)) from None
    except KeyboardInterrupt:  # Dagster has caught Ctrl-C, which the parent explains
        raise TaskError("It was interrupted.") from None
