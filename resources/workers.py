"""Call the `main` of one of our own modules in a process of its own."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from checks.crs.grids import Grids

_START = "import sys, spatial_assets.namesakes as start; start.work(*sys.argv[1:])"


def worker(
    module: str, *arguments: object, grids: Grids | None = None, also: Sequence[Path] = ()
) -> tuple[list[str], dict[str, str]]:
    """Its command and environment, to find our packages, then what we do, and `also` these."""
    # -P keeps the user's files from hiding ours, and -B keeps a cache from hiding an edit.
    command = [sys.executable, "-PBc", _START, module, *map(str, arguments)]
    folders = [str(Path(__file__).parents[1]), *sys.path, *map(str, also)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    if grids:  # or what it transforms would lie metres from what we do
        environment |= {"PROJ_USER_WRITABLE_DIRECTORY": grids.folder, "PROJ_NETWORK": "OFF"}
    return command, environment
