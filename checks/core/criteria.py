"""The settings, baseline and decisions by which a delivery or a build is read and checked."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from spatial_assets.checks.core.neighbour import Neighbour
from spatial_assets.checks.core.report import Report
from spatial_assets.geo.footprint import Footprint
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.places.place import Place
from spatial_assets.geo.proj.grids import Grids
from spatial_assets.geo.proj.interpretation import Interpretation

# The default of `max_loss`: the share of the baseline's rows that a delivery may lose.
MAX_LOSS = 0.5
SMOOTH_SHIFT = "smooth_shift"
"""The word for `allow_content` that lets all rows move together, as drifting buoys do."""


@dataclass(frozen=True)
class Baseline:
    """The last good version."""

    report: Report
    footprint: Footprint | None = None
    """Where its rows lay. If this is None, positions are not compared."""
    repair: "Repair | None" = None
    """The repair that all its rows were read by, if any."""
    has_same_filter: bool = True
    """Whether the `where` setting is as it was."""
    has_same_selection: bool = True
    """Whether the settings that choose, name and type its columns are as they were."""
    artifact: Callable[[], str | None] = lambda: None
    """A function that returns the path of its GeoParquet file, for the gate to compare with."""
    earlier: "Callable[[], Sequence[Baseline]]" = tuple
    """A function that loads the good versions before it, newest first."""


@dataclass(frozen=True)
class CrsOverride:
    """The `override` setting: a delivery that is labelled `declared` is read as `actual`."""

    declared: str
    actual: Interpretation


@dataclass(frozen=True)
class Repair:
    """A person's decision to read some or all of a delivery's rows in another way."""

    crs: str | None = None
    """The CRS to read the rows in. None keeps the CRS that the rest is read in."""
    swap_axes: bool = False
    wrap: bool = False
    rows: Mask | None = None
    """Which rows are repaired, or None for all."""
    where: str | None = None
    """Stands for the rows that had been left out when `rows` were counted, as by `where`."""


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """The settings, baseline and decisions by which a delivery or a build is checked."""

    crs: str | None = None
    """The CRS that the publisher promised."""
    override: CrsOverride | None = None
    repairs: Sequence[Repair] = ()
    make_valid: bool = False
    quarantine_up_to: float = 0
    """The share of the rows, from 0 to 1, that may be set aside so that the rest can pass."""
    set_aside: Mask | None = None
    """To replay a version: the rows that it left out, in place of `quarantine_up_to`."""
    set_aside_without_geometry: Sequence[int] = ()
    """To replay a version: the positions of the rows that it left out and that had no geometry."""
    extent: Extent | None = None
    near: Place | None = None
    allow_empty: bool = False
    max_loss: float = MAX_LOSS
    volatile_columns: Sequence[str] = ()
    key: Sequence[str] = ()
    allow_content: Sequence[str] = ()
    long_edges: str | None = None
    grids: Grids | None = None
    """The pinned datum grids. None lets PROJ use the machine's own."""
    keep_delivered: bool = False
    """Whether to write the geometry in its own CRS too."""
    baseline: Baseline | None = None
    is_first: bool = False
    """Whether it is a delivery with no good version before it, so other evidence must serve."""
    neighbours: Callable[[], Sequence[Neighbour]] = tuple
    """A function that loads the other sources with which a first delivery is compared."""
    changed_inputs: Sequence[str] = ()
    """A derived layer's inputs that have changed since its last good version."""
    waivers: frozenset[str] = frozenset()
    """Ids of findings that do not count. The start of an id covers all that begin with it."""
    accepted_messages: Sequence[str] | None = None
    """The rejections that were accepted, if the rows may have changed since, as a function's may.

    A waiver then covers a rule's finding only if that finding still quotes the same values.
    """
    inherited: frozenset[str] = frozenset()
    """The waivers of the versions that this is made from. A check says which carry over."""

    def is_volatile(self, column: str) -> bool:
        """Whether `volatile_columns` has a column's name, or a pattern that matches it."""
        return any(column == each or fnmatchcase(column, each) for each in self.volatile_columns)

    def waives(self, finding: str) -> bool:
        """Whether a waiver covers the finding with this id.

        >>> criteria = Criteria(waivers=frozenset({"schema/a"}))
        >>> criteria.waives("schema/a/1f"), criteria.waives("schema/ab")
        (True, False)
        """
        return any(f"{finding}/".startswith(f"{waiver}/") for waiver in self.waivers)


def finding_id(check: str, cause: str, rows: Mask | None = None) -> str:
    """Return a finding's id, as `check/cause`, followed by a digest of its rows if it has any.

    The same fault in other rows is another finding.
    """
    return f"{check}/{cause}" if rows is None else f"{check}/{cause}/{rows_digest(rows)[:12]}"


def rows_digest(rows: Mask) -> str:
    """Return a SHA-256 of which rows are chosen. Unchosen rows at the end do not change it."""
    return hashlib.sha256(np.packbits(rows).tobytes().rstrip(b"\0")).hexdigest()
