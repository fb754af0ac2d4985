"""What one pass over a layer's features saw."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spatial_assets.checks.core.comparison import Comparison
from spatial_assets.checks.core.corrected import CorrectionLog
from spatial_assets.checks.core.criteria import Baseline
from spatial_assets.checks.core.declaration import Declaration
from spatial_assets.checks.core.parts import Part
from spatial_assets.checks.core.survey import Survey
from spatial_assets.checks.core.tally import Tally
from spatial_assets.geo.geometry.arrays import Indices
from spatial_assets.geo.geometry.validity import Flaw
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.heights import Heights

# The most rows for which a reason is kept: as many as a rejection's file of offending rows holds.
MOST_REASONS = 20_000


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows of the pass, as `Check.see` is shown them."""

    first_row: int
    """The position of its first row among all the rows that are read, counted from 0."""
    attributes: Mapping[str, pa.Array]
    """The columns as they are published, by name."""
    delivered_attributes: Mapping[str, pa.Array]
    """All the delivered columns, under the publisher's names."""
    delivered: Shapes
    """The geometry in the delivery's own CRS."""
    published: Shapes
    """The geometry in EPSG:4326; null where a row has no place on Earth."""
    crs: str | None
    """The CRS of `delivered`, or None for a table."""
    sound: Callable[[], Shapes]
    """A function that returns the geometry in `crs`, with any repairs.

    The geometry is null where a row is invalid or has no place.
    """


@dataclass(frozen=True)
class PublishedColumn:
    """A column that `columns` and its companion settings publish."""

    name: str
    source: str
    """Its name in the delivery."""
    is_missing: bool
    """Whether the delivery lacks it."""
    is_typed: bool
    """Whether `columns` declares its type."""


class BadValues:
    """The rows in which a value does not have the type that `columns` declares."""

    def __init__(self) -> None:
        self.reasons: dict[int, str] = {}
        """What is wrong in each row, by its position, for up to `MOST_REASONS` rows."""
        self._rows: list[Indices] = [np.empty(0, np.int64)]

    def add(self, rows: Indices, reasons: Iterable[str]) -> None:
        """Record some rows by their positions, with what is wrong in each."""
        self._rows.append(rows)
        for row, reason in zip(rows[: MOST_REASONS - len(self.reasons)], reasons, strict=False):
            self.reasons.setdefault(int(row), reason)

    @property
    def rows(self) -> Indices:
        """The positions of all the recorded rows. A row that was added twice appears twice."""
        return np.concatenate(self._rows)


@dataclass(frozen=True)
class Scan:
    """All that one pass saw of a layer's features, as `Check.assess` is shown it."""

    declaration: Declaration
    overridden: str | None
    """The declared CRS, where `override` has put another in its place."""
    labelled: Declaration | None
    """The delivery's own declaration, where `override` or a repair of all rows has replaced it."""
    attributes: pa.Schema
    """The columns as they are published."""
    survey: Survey
    tally: Tally
    flaws: list[Flaw]
    """The first few invalid geometries."""
    stray_holes: list[int]
    """The repaired rows that had a hole outside their outline."""
    types: set[int]
    """The WKB type codes of the published geometries."""
    had_curves: bool
    measures: Mapping[str, float]
    """What the maker of the features counted, such as a join's `match_rate`."""
    unreadable: Mapping[int, str]
    """Why a row's geometry could not be read, by the position of each such row."""
    declares_columns: bool
    """Whether a column is there even if no row has a value for it. In GeoJSON it is not."""
    text_columns: Sequence[str]
    """The columns that were left as text because they had been text before."""
    dates_as_before: Mapping[str, str]
    """The order of day and month in each column where only the last version could tell it."""
    delivered_names: Sequence[str]
    selected: Sequence[PublishedColumn]
    """The columns that the settings choose. It is empty if columns are published as they come."""
    bad_values: BadValues
    parts: Sequence[Part]
    disagreements: Mapping[str, str]
    """How the delivery's parts differ in each column on which they disagree."""
    heights: Heights | None
    """What is declared of Z, or else what `crs` promises."""
    corrections: CorrectionLog
    compare: Callable[[Baseline], Comparison | None] = lambda baseline: None
    """A function that compares the rows with a version's, or gives None if it has no file."""
