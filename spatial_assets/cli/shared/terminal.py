"""Print for a person. A publisher's text never becomes an escape sequence or a line of its own."""

import re
import shutil
import sys
import textwrap
from collections.abc import Sequence

import click

from spatial_assets.wording import plain

COLOURS = {
    **dict.fromkeys(("ok", "passed", "published"), "green"),
    **dict.fromkeys(("rolled back", "stale", "at_risk"), "yellow"),
    **dict.fromkeys(
        ("rejected", "check_failed", "error", "recalled", "contaminated", "frozen"), "red"
    ),
}


def _wrapped(line: str, width: int) -> list[str]:
    """Wrap a line to this width. A line with a command stays whole, so that it can be pasted."""
    if re.search(r":\s+spatial-assets ", line):
        return [line]
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False) or [""]


def say(*texts: str, indent: int = 0, stress: str | None = None, err: bool = False) -> None:
    """Print each text as a line, which is wrapped on a terminal. `stress` is a word to colour."""
    lines = [plain(text) for text in texts]
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 100) - indent
        lines = [part for line in lines for part in _wrapped(line, width)]
    text = "\n".join(" " * indent + line for line in lines)
    if stress in COLOURS:
        text = re.sub(
            rf"(?<=[ ,(]){stress}\b", click.style(stress, COLOURS[stress], bold=True), text, count=1
        )
    click.echo(text, file=sys.stderr if err else sys.stdout)


def table(rows: Sequence[Sequence[str]], indent: int = 0) -> None:
    """Print rows in aligned columns, and colour any cell that is a word in `COLOURS`."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            click.style(c.ljust(w), COLOURS[c]) if c in COLOURS else c.ljust(w)
            for c, w in zip(row, widths, strict=True)
        )
        click.echo((" " * indent + "  ".join(padded)).rstrip())
