"""Keep the ledger and the raw deliveries out of a Git repository that holds the project."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_HEADING = "# Written by spatial-assets. These are a project's own records, and may be private.\n"


def keep_out_of_git(folder: Path, patterns: Iterable[str]) -> None:
    """Add to the folder's `.gitignore` those of the patterns that it does not have yet."""
    file = folder / ".gitignore"
    with suppress(OSError):  # the folder may be read-only to someone who only looks
        present = file.read_bytes() if file.exists() else b""
        lines = {line.strip() for line in present.decode(errors="replace").splitlines()}
        lacking = [pattern for pattern in patterns if pattern not in lines]
        if lacking and "*" not in lines:
            folder.mkdir(parents=True, exist_ok=True)
            with file.open("a", encoding="utf-8") as ignored:
                ignored.write(("\n" if present else "") + _HEADING + "\n".join(lacking) + "\n")
