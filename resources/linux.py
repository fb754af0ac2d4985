"""The calls that only Linux has. Elsewhere each gives the answer that is safe without it."""

import fcntl
import os
import re
import signal
from pathlib import Path


def is_open_for_writing(file: Path) -> bool:
    """Whether a process on this machine is known to have the file open for writing.

    Linux grants a read lease only on a file that nobody has open for writing.
    """
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    descriptor = os.open(file, os.O_RDONLY)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # the default signal would end us
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return _is_local_disk(descriptor)
    except OSError:  # the file is another user's, or its file system has no leases
        return False
    finally:
        os.close(descriptor)
    return False


def default_acl(folder: Path) -> bytes | None:
    """Return the access control list that a new file in this folder inherits, if there is one."""
    try:
        return os.getxattr(folder, "system.posix_acl_default")
    except (OSError, AttributeError):
        return None


def _is_local_disk(descriptor: int) -> bool:
    """Whether an open file is not on NFS or SMB, which refuse leases for reasons of their own."""
    device = os.fstat(descriptor).st_dev
    mounts = Path("/proc/self/mountinfo").read_text().splitlines()
    ours = [line for line in mounts if line.split()[2] == f"{os.major(device)}:{os.minor(device)}"]
    return not any(re.search(r" - (nfs|cifs|smb)", line) for line in ours)
