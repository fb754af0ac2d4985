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
"""Given the project's folder, the function's name, its inputs' files and one to write."""


class FunctionError(Exception):
    """Its text follows the function's name in a sentence."""


def call(
    module: str,
    root: Path,
    reference: str,
    folder: Path,
    timeout: timedelta,
    inputs: Sequence[Path] = (),
    grids: Grids | None = None,
) -> Path:
    """The `main` of our `module` is to `serve` it. Returns the file that it wrote."""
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
    """In that process. It leaves a result or an error."""
    root, folder, *inputs = map(Path, paths)
    try:
        work(root, reference, inputs, folder / _PARTIAL)
    except FunctionError as error:
        (folder / _ERROR).write_text(str(error), "utf-8", "replace")
        return
    (folder / _PARTIAL).rename(folder / _RESULT)


@contextmanager
def as_failure(root: Path) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        # Arrow adds the traceback of whatever made a stream fail.
        told = str(error).partition(". Detail: Python exception")[0]
        raise FunctionError(
            f"failed{_where(error, root)}: {type(error).__name__}: {told}"
        ) from None


def _where(error: BaseException, root: Path) -> str:
    """The last line of the user's own that it passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)[1:]):
        if Path(frame.filename).is_relative_to(root) and "site-packages" not in frame.filename:
            return f" at {Path(frame.filename).name}, line {frame.lineno}"
    return ""
