"""Report a disk that will not take an export as a failure that may pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spatial_assets.resources.errors import ServiceError


@contextmanager
def write_failures(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Turn an `OSError`, or an error in `also`, from writing `path` into a `ServiceError`.

    Close the file within this block, since that is when its last bytes are written.
    """
    failures: tuple[type[Exception], ...] = (OSError, *also)
    try:
        yield
    except failures as error:
        raise ServiceError(f"{path.name} could not be written: {error}") from None
