"""What a delivery or a build is read and judged by."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from spatial_assets.checks.core.neighbour import Neighbour
from spatial_assets.checks.core.report import Report
from spatial_assets.geo.footprint import Footprint
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.places.place import Place
from spatial_assets.geo.proj.grids import Grids
from spatial_assets.geo.proj.interpretation import Interpretation

MAX_LOSS = 0.5


@dataclass(frozen=True)
class Baseline:
    """The last good version."""

    report: Report
    footprint: Footprint | None = None
    """Without one, positions are not compared."""
    repair: "Repair | None" = None
    """The one that all its rows were read by."""
    has_same_filter: bool = True
    has_same_selection: bool = True
    """Whether the settings that choose, name and type its columns are as they were."""


@dataclass(frozen=True)
class Override:
    declared: str
    actual: Interpretation


@dataclass(frozen=True)
class Repair:
    crs: str | None = None
    """None keeps the CRS that the rest is read in."""
    swap_axes: bool = False
    wrap: bool = False
    rows: Mask | None = None
    """None for all."""
    where: str | None = None
    """The filter that `rows` were counted after."""


@dataclass(frozen=True, kw_only=True)
class Criteria:
    crs: str | None = None
    override: Override | None = None
    repairs: Sequence[Repair] = ()
    make_valid: bool = False
    quarantine_up_to: float = 0
    set_aside: Mask | None = None
    """To replay a version: the rows that it left out, in place of `quarantine_up_to`."""
    set_aside_without_geometry: Sequence[int] = ()
    extent: Extent | None = None
    near: Place | None = None
    allow_empty: bool = False
    max_loss: float = MAX_LOSS
    volatile_columns: Sequence[str] = ()
    long_edges: str | None = None
    grids: Grids | None = None
    """None leaves it to the machine's own."""
    keep_delivered: bool = False
    """Whether to write the geometry in its own CRS too."""
    baseline: Baseline | None = None
    is_first: bool = False
    """Whether it is a delivery with no good version before it, so other evidence must serve."""
    neighbours: Callable[[], Sequence[Neighbour]] = tuple
    changed_inputs: Sequence[str] = ()
    waivers: frozenset[str] = frozenset()
    """Ids of findings that do not count. The start of an id covers all that begin with it."""
    inherited: frozenset[str] = frozenset()
    """The waivers of the versions that this is made from. A check says which carry over."""

    def waives(self, finding: str) -> bool:
        """
        >>> criteria = Criteria(waivers=frozenset({"schema/a"}))
        >>> criteria.waives("schema/a/1f"), criteria.waives("schema/ab")
        (True, False)
        """
        return any(f"{finding}/".startswith(f"{waiver}/") for waiver in self.waivers)


def finding_id(check: str, cause: str, rows: Mask | None = None) -> str:
    """The same fault in other rows is another finding."""
    return f"{check}/{cause}" if rows is None else f"{check}/{cause}/{rows_digest(rows)[:12]}"


def rows_digest(rows: Mask) -> str:
    return hashlib.sha256(np.packbits(rows).tobytes().rstrip(b"\0")).hexdigest()
