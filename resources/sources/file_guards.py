"""Whether local files are really the publisher's to deliver, and are finished."""

import fcntl
import os
import re
import signal
from collections.abc import Iterable
from pathlib import Path

from spatial_assets.resources.errors import DeliveryError, StillArrivingError
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.registry import format_with


def require_inside(folder: Path, files: Iterable[Path]) -> None:
    """A publisher who can drop a link must not have us publish the file that it points to."""
    home = folder.resolve()
    for file in files:
        if not file.resolve().is_relative_to(home) or not file.is_file():
            raise DeliveryError(
                f"{file.name} is a link that leaves its folder, or is no plain file. "
                "If you mean its target, name that instead."
            )


def require_closed(files: Iterable[Path]) -> None:
    """Linux grants a read lease only on a file that nobody has open for writing."""
    for file in files if hasattr(fcntl, "F_SETLEASE") else ():
        if format_with(suffix(file)).journals or file.name.endswith(("-wal", "-journal")):
            continue  # viewers hold these open, and the header shows whether they are whole
        descriptor = os.open(file, os.O_RDONLY)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the default would end us
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            if _is_local_disk(descriptor):
                raise StillArrivingError(f"{file.name} is still being written.") from None
        except OSError:
            pass  # not our file, or no leases here: the settling time has to do
        finally:
            os.close(descriptor)


def _is_local_disk(descriptor: int) -> bool:
    """NFS and SMB refuse leases for reasons of their own."""
    device = os.fstat(descriptor).st_dev
    mounts = Path("/proc/self/mountinfo").read_text().splitlines()
    ours = [line for line in mounts if line.split()[2] == f"{os.major(device)}:{os.minor(device)}"]
    return not any(re.search(r" - (nfs|cifs|smb)", line) for line in ours)
