"""`grids.lock`: the hash and the name of each grid, a line each, as `sha256sum` writes them."""

import re
from pathlib import Path

from spatial_assets.geo.proj.grids import Pins
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.storage.store import install, storage_failures

LOCK_FILE = "grids.lock"
LOCK_IS_MISSING = (
    f"This project pins datum grids, but there is no {LOCK_FILE} beside its configuration here, so "
    "nothing is transformed. Restore that file. To do without grids, leave the file empty."
)
_HEAD = (
    "# The datum grids that this project uses. Commit it. `spatial-assets grids` fetches them.\n"
)
_LINE = re.compile(r"([0-9a-fA-F]{64})\s+(\w[\w.+-]*)", re.ASCII)


def read_pins(path: Path) -> dict[str, str] | None:
    """Return each pinned grid's SHA-256 by its name, or None if there is no lock file."""
    with storage_failures(path):
        if not path.exists():
            return None
        lines = path.read_text("utf-8-sig", "replace").splitlines()

    pins: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        if not (text := line.partition("#")[0].strip()):
            continue
        found = _LINE.fullmatch(text)
        if not found:
            raise ConfigError(
                f"{path.name}, line {number}: this is not a SHA-256 and a grid's name, in UTF-8. "
                "Restore the file, or delete it and run `spatial-assets grids`."
            )
        if pins.setdefault(found[2], found[1].lower()) != found[1].lower():
            raise ConfigError(
                f"{path.name}, line {number}: {found[2]} has two hashes. Delete the line that has "
                "the wrong hash."
            )
    return pins


def write_pins(path: Path, pins: Pins, scratch: Path) -> None:
    """Replace the lock file atomically, with the grids in order of name."""
    staged = scratch / path.name
    staged.write_text(_HEAD + "".join(f"{pins[name]}  {name}\n" for name in sorted(pins)), "utf-8")
    install(staged, path, move=True)
