"""What one pass over a layer's features saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from checks.crs.declaration import Declaration
from checks.crs.survey import Survey
from checks.geometry.validity import Flaw
from checks.geometry.wkb import Shapes


@dataclass(frozen=True)
class Batch:
    first_row: int
    attributes: Mapping[str, pa.Array]
    delivered: Shapes
    """In the delivery's own CRS."""
    published: Shapes
    """In EPSG:4326; null where a row has no place on Earth."""


@dataclass(frozen=True)
class Tally:
    declared: int | None
    """What the file's header says, if it says."""
    read: int
    written: int
    set_aside: int
    without_geometry: int

    @property
    def located(self) -> int:
        return self.written - self.without_geometry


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
