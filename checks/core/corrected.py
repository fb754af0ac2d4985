"""What became of each of a layer's `corrections` in one delivery."""

from dataclasses import dataclass, field
from enum import StrEnum

import pyarrow as pa

from spatial_assets.checks.core.explanation import Explanation

_HANDLING = "We correct our own copy of each delivery."


class Effect(StrEnum):
    """What a correction did."""

    APPLIED = "applied"
    NO_ROW = "no_row"
    NOT_NEEDED = "not_needed"
    """The delivery already has the values that the correction sets."""
    OUTDATED = "outdated"
    """It was applied, over a value that the publisher has changed since it was first applied."""


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """One correction, and what it met in a delivery. A report stores these."""

    key: str
    """The row's key in words, such as "parcel_id 17"."""
    stamp: str
    """A digest of the correction as it is written."""
    why: str
    effect: Effect = Effect.NO_ROW
    is_drop: bool = False
    values: dict[str, str] = field(default_factory=dict)
    """What it sets, as text by column. The geometry counts as a column."""
    delivered: dict[str, str] = field(default_factory=dict)
    """What this delivery has in those columns."""
    first_delivered: dict[str, str] = field(default_factory=dict)
    """What those columns held in the first delivery to which the correction was applied."""
    crs: str | None = None
    """The CRS of the geometry that it sets."""
    geometry: str | None = None
    """A digest of the geometry that it sets."""

    @property
    def has_changed_row(self) -> bool:
        """Whether it dropped its row, or gave it another value."""
        is_applied = self.effect in (Effect.APPLIED, Effect.OUTDATED)
        return is_applied and (self.is_drop or bool(self.values))

    @property
    def request(self) -> Explanation:
        """What the publisher is asked to do about the row."""
        title, why = f"The record with {self.key} needs correcting", f"Our note: {self.why}"
        if self.is_drop:
            seen = f"We believe that it should not be there. {why}"
            return Explanation(title, seen, "Please remove it, or tell us why it stays.", _HANDLING)
        faults = [
            f"its {column} should be {value}, and not {self.delivered[column]}"
            for column, value in self.values.items()
            if self.delivered[column] != value
        ]
        degrees = " The geometry is in WGS 84 longitude and latitude." if self.geometry else ""
        seen = f"We believe that {'; '.join(faults)}.{degrees} {why}"
        return Explanation(
            title, seen, "Please correct it, or tell us that it is right.", _HANDLING
        )


@dataclass
class CorrectionLog:
    """What the corrections did in one pass. It is complete once every batch has been read.

    A row is given by its position among the rows that reach the gate.
    """

    entries: list[Corrected] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Sentences on the corrections that cannot be applied, such as one for a missing column."""
    ambiguous: list[str] = field(default_factory=list)
    """The keys, in words, that several rows have."""
    values: dict[str, dict[int, pa.Scalar]] = field(default_factory=dict)
    """By published column, the new value of each row."""
    moved: dict[int, str] = field(default_factory=dict)
    """The rows that were given a geometry, each with its key in words."""
    excused: dict[str, dict[int, str]] = field(default_factory=dict)
    """By a rule's name, the rows that need not meet it, each with its key in words."""

    def patched(self, name: str, column: pa.Array, first_row: int) -> pa.Array:
        """Return one batch of a published column, with the values that corrections set."""
        end = first_row + len(column)
        here = {
            row - first_row: v
            for row, v in self.values.get(name, {}).items()
            if first_row <= row < end
        }
        return with_values(column, here)


def with_values(column: pa.Array, values: dict[int, pa.Scalar]) -> pa.Array:
    """Return a column with other values in some rows. It works for every type, unlike Arrow's own.

    >>> with_values(pa.array(["a", "b", "c"]), {1: pa.scalar("x")}).to_pylist()
    ['a', 'x', 'c']
    """
    if not values:
        return column
    pieces, start = [], 0
    for row in sorted(values):
        pieces += [column[start:row], pa.repeat(values[row], 1).cast(column.type)]
        start = row + 1
    return pa.concat_arrays([*pieces, column[start:]])
