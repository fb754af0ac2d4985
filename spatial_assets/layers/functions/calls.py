"""Call a user's function in a process of its own, so that however it ends, ours goes on."""

import signal
import subprocess
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from spatial_assets.geo.proj.grids import Grids
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.limits import require_within_limit
from spatial_assets.resources.processes.workers import wait_for, worker

_PARTIAL, _RESULT, _ERROR = "partial", "result.arrows", "error.txt"

Work = Callable[[Path, str, list[Path], Path], None]
"""A function that does the work in the new process.

It is given the project's folder, the user's `module:function`, the files of the inputs, and the
path at which to write the result.
"""


class FunctionError(Exception):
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
        module: The name of one of our modules, whose `main` passes its arguments to `serve`.
        root: The project's folder.
        reference: The user's function, as `module:function`.
        folder: Where the process leaves its result or its error.
        inputs: The files of the function's inputs.

    Raises:
        ServiceError: The function failed, or its process ended without a result.
        TimeLimitError: It ran for longer than `timeout`.
    """
    command, environment = worker(module, reference, root, folder, *inputs, grids=grids)

    def watch_size() -> None:  # a source's function may give a stream that never ends
        with suppress(FileNotFoundError):
            require_within_limit(f"What {reference} gives", (folder / _PARTIAL).stat().st_size)

    with subprocess.Popen(command, env=environment) as process:
        status = wait_for(process, timeout, f"python: {reference}", watch_size)

    if (folder / _ERROR).exists():
        raise ServiceError(f"python: {reference} {(folder / _ERROR).read_text('utf-8')}")
    if status < 0:
        cause = f"signal {-status} ({signal.strsignal(-status)})"
        raise ServiceError(f"python: {reference} was ended by {cause}. Is memory short?")
    if not (folder / _RESULT).exists():
        raise ServiceError(
            f"python: {reference} ended its process with status {status}, and gave no result."
        )
    return folder / _RESULT


def serve(work: Work, reference: str, *paths: str) -> None:
    """Do the work in the process that `call` started, and leave a result or an error for it.

    `paths` are the project's folder, the folder for the result, and then the inputs' files.
    """
    root, folder, *inputs = map(Path, paths)
    try:
        work(root, reference, inputs, folder / _PARTIAL)
    except FunctionError as error:
        (folder / _ERROR).write_text(str(error), "utf-8", "replace")
        return
    (folder / _PARTIAL).rename(folder / _RESULT)


@contextmanager
def as_failure(root: Path) -> Iterator[None]:
    """Turn an exception or an exit in the user's code into a `FunctionError` that says where."""
    try:
        yield
    except (Exception, SystemExit) as error:
        # Arrow adds the traceback of whatever made a stream fail.
        told = str(error).partition(". Detail: Python exception")[0]
        raise FunctionError(
            f"failed{_where(error, root)}: {type(error).__name__}: {told}"
        ) from None


def _where(error: BaseException, root: Path) -> str:
    """Return " at FILE, line N" for the last line of the user's code in the traceback, or ""."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)[1:]):
        if Path(frame.filename).is_relative_to(root) and "site-packages" not in frame.filename:
            return f" at {Path(frame.filename).name}, line {frame.lineno}"
    return ""
