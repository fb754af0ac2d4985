"""What one pass over a layer's features saw."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.declaration import Declaration
from spatial_assets.checks.core.parts import Part
from spatial_assets.checks.core.survey import Survey
from spatial_assets.geo.geometry.arrays import Indices
from spatial_assets.geo.geometry.validity import Flaw
from spatial_assets.geo.geometry.wkb import Shapes

# As many as a rejection's file of offending rows holds.
MOST_REASONS = 20_000


@dataclass(frozen=True)
class Batch:
    first_row: int
    attributes: Mapping[str, pa.Array]
    delivered_attributes: Mapping[str, pa.Array]
    """All of them, under the publisher's names."""
    delivered: Shapes
    """In the delivery's own CRS."""
    published: Shapes
    """In EPSG:4326; null where a row has no place on Earth."""
    crs: str
    sound: Callable[[], Shapes]
    """In `crs`, with any repairs; null where a row is invalid or has no place."""


@dataclass(frozen=True)
class Tally:
    declared: int | None
    """What the file's header says, if it says."""
    read: int
    written: int
    set_aside: int
    without_geometry: int
    filtered: int = 0
    """Left out by `where`. They are not among those that were read."""

    @property
    def delivered(self) -> int:
        return self.read + self.filtered

    @property
    def located(self) -> int:
        return self.written - self.without_geometry


@dataclass(frozen=True)
class Selected:
    """A column that `columns` and its companions publish."""

    name: str
    source: str
    is_missing: bool
    is_typed: bool


class BadValues:
    """The rows in which a value does not have the type that `columns` declares."""

    def __init__(self) -> None:
        self.reasons: dict[int, str] = {}
        """Of the first of them."""
        self._rows: list[Indices] = [np.empty(0, np.int64)]

    def add(self, rows: Indices, reasons: Iterable[str]) -> None:
        self._rows.append(rows)
        for row, reason in zip(rows[: MOST_REASONS - len(self.reasons)], reasons, strict=False):
            self.reasons.setdefault(int(row), reason)

    @property
    def rows(self) -> Indices:
        return np.concatenate(self._rows)


@dataclass(frozen=True)
class Scan:
    declaration: Declaration
    overridden: str | None
    """The declared CRS, where `override` has put another in its place."""
    labelled: Declaration | None
    """The delivery's own, where `override` or a repair of all its rows has taken its place."""
    attributes: pa.Schema
    survey: Survey
    tally: Tally
    flaws: list[Flaw]
    """The first few invalid geometries."""
    stray_holes: list[int]
    """The repaired rows that had a hole outside their outline."""
    types: set[int]
    had_curves: bool
    measures: Mapping[str, float]
    """What the maker of the features counted, such as a join's `match_rate`."""
    unreadable: Mapping[int, str]
    """Why each of these rows' geometry could not be read."""
    declares_columns: bool
    """Whether a column is there even if no row has a value for it. In GeoJSON it is not."""
    text_columns: Sequence[str]
    """Those that were left as text because they had been text before."""
    delivered_names: Sequence[str]
    selected: Sequence[Selected]
    """Empty if its columns are published as they come."""
    bad_values: BadValues
    parts: Sequence[Part]
    disagreements: Mapping[str, str]
    """By column, how its parts differ."""
