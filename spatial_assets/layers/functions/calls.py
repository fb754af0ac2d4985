"""Call a user's function in a process of its own, so that its crash or exit cannot end a run."""

import signal
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from spatial_assets.geo.proj.grids import Grids
from spatial_assets.resources.errors import ServiceError, TaskError
from spatial_assets.resources.limits import require_within_limit
from spatial_assets.resources.processes.workers import WorkerEndedError, call_once

RESULT = "result.arrows"
MOST_QUOTED_CHARACTERS = 2000


class FunctionError(TaskError):
    """A failure of the user's function. Its text follows the function's name in a sentence."""


def call(
    module: str,
    root: Path,
    reference: str,
    folder: Path,
    timeout: timedelta,
    inputs: Sequence[Path] = (),
    grids: Grids | None = None,
) -> Path:
    """Run the user's function in a new process, and return the file that holds its result.

    Args:
        module: The name of one of our modules, whose `main` calls the user's function. It takes
            `root`, `reference`, `inputs` and the path at which to write the result.
        root: The project's folder.
        reference: The user's function, as `module:function`.
        folder: Where the process leaves its result.
        inputs: The files of the function's inputs.

    Raises:
        ServiceError: The function failed, or its process ended without a result.
        TimeLimitError: It ran for longer than `timeout`.
    """
    result = folder / RESULT

    def watch_size() -> None:  # a source's function may give a stream that never ends
        with suppress(FileNotFoundError):
            require_within_limit(f"What {reference} gives", result.stat().st_size)

    subject, arguments = f"python: {reference}", (root, reference, [*inputs], result)
    try:
        call_once(
            module, *arguments, subject=subject, timeout=timeout, watch=watch_size, grids=grids
        )
    except FunctionError as error:
        # The user's own error may hold bytes that are no text, which no ledger would store.
        raise ServiceError(f"{subject} {error}".encode(errors="replace").decode()) from None
    except WorkerEndedError as ended:
        raise ServiceError(f"{subject} {_ending(ended.status)}") from None
    return result


def _ending(status: int) -> str:
    """Say how a function's process ended, given its exit status."""
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)}). Is memory short?"
    return f"ended its process with status {status}, and gave no result."


@contextmanager
def as_failure(root: Path) -> Iterator[None]:
    """Turn an exception or an exit in the user's code into a `FunctionError` that says where."""
    try:
        yield
    except BaseException as error:
        # Arrow adds the traceback of whatever made a stream fail.
        told = str(error).partition(". Detail: Python exception")[0][:MOST_QUOTED_CHARACTERS]
        raise FunctionError(
            f"failed{_where(error, root)}: {type(error).__name__}: {told}"
        ) from None


def _where(error: BaseException, root: Path) -> str:
    """Return " at FILE, line N" for the last line of the user's code in the traceback, or ""."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)[1:]):
        if Path(frame.filename).is_relative_to(root) and "site-packages" not in frame.filename:
            return f" at {Path(frame.filename).name}, line {frame.lineno}"
    return ""
