"""A file system of its own, which can be filled."""

import os
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def small_disk(folder, size):
    """Gives a function that fills it, up to so many free bytes."""

    def fill(free_bytes):
        room = os.statvfs(folder)
        (folder / ".ballast").write_bytes(bytes(room.f_bavail * room.f_frsize - free_bytes))

    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted here")
    try:
        yield fill
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
