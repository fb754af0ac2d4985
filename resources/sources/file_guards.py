"""Whether local files are really the publisher's to deliver, and are finished."""

from collections.abc import Iterable
from pathlib import Path

from spatial_assets.resources import linux
from spatial_assets.resources.errors import DeliveryError, StillArrivingError
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.registry import format_with


def require_inside(folder: Path, files: Iterable[Path]) -> None:
    """Refuse a file that is a link out of the folder, or is not a plain file.

    A publisher who can drop a link must not have us publish the file that it points to.
    """
    home = folder.resolve()
    for file in files:
        if not file.resolve().is_relative_to(home) or not file.is_file():
            raise DeliveryError(
                f"{file.name} is a link that leaves its folder, or is not a regular file. "
                "To read the file that a link points to, give that file's own path as the source."
            )


def require_closed(files: Iterable[Path]) -> None:
    """Raise `StillArrivingError` if a program on this machine is known to be writing a file."""
    for file in files:
        if format_with(suffix(file)).journals or file.name.endswith(("-wal", "-journal")):
            continue  # viewers hold SQLite files open, and the header shows whether one is whole
        if linux.is_open_for_writing(file):
            raise StillArrivingError(f"{file.name} is still being written.")
