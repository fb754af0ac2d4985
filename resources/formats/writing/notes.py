"""Gather what a format could not take as it was, while the rows stream past."""

from collections.abc import Callable, Sequence
from functools import partial

from spatial_assets.resources.formats.artifacts.extract import Adjustments

Note = Callable[[str], None]
"""Records one kind of change, as a sentence without its full stop. A repeat does no harm."""


class Notes:
    """Gathers a writer's notes: each sentence once, with the columns that it is about.

    >>> notes = Notes()
    >>> for column in ("depth", "height", "depth"):
    ...     notes.about(column)("NaN is null")
    >>> notes.adjustments(["depth", "x"], ["depth", "x_1"])
    Adjustments(renamed={'x': 'x_1'}, notes=['NaN is null: "depth", "height".'])
    """

    def __init__(self) -> None:
        self._columns: dict[str, list[str]] = {}

    def add(self, sentence: str, column: str | None = None) -> None:
        """Record a sentence, without its full stop, and the column that it is about, if any."""
        columns = self._columns.setdefault(sentence, [])
        if column is not None and column not in columns:
            columns.append(column)

    def about(self, column: str) -> Note:
        """Return a function that records sentences about this column."""
        return partial(self.add, column=column)

    def adjustments(self, names: Sequence[str] = (), written: Sequence[str] = ()) -> Adjustments:
        """Return the notes so far, and the columns whose `written` names differ from `names`."""
        renamed = {old: new for old, new in zip(names, written, strict=True) if old != new}
        lines = []
        for sentence, columns in self._columns.items():
            listed = ", ".join(f'"{column}"' for column in columns)
            lines.append(f"{sentence}: {listed}." if columns else f"{sentence}.")
        return Adjustments(renamed, lines)
