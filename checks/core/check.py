"""The interface of a check. `checks/registry.py` lists those that a layer of features has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.scan import Batch, Scan
from spatial_assets.geo.geometry.arrays import Mask

BROKEN = "broken"
"""The cause of a finding of one of the user's rules."""


@dataclass(frozen=True)
class Faults:
    """The faults themselves, as shapes: an overlap, a gap, or what sticks out."""

    crs: str
    geometries: Sequence[Any]
    reasons: Sequence[str]
    rows: Sequence[Sequence[int]]
    """For each shape, the positions of the rows that make it."""
    title: str | None = None
    """What a map calls the shapes, if they are places all over and not single faults."""


@dataclass(frozen=True)
class Finding:
    """One fault. It blocks the layer unless it is accepted or its rows are set aside."""

    cause: str
    """A name that is equal whenever the same fault is found again. After a slash comes detail."""
    message: str
    rows: Mask | None = None
    """Which rows are at fault, or None if the fault is not in particular rows."""
    reason: str = ""
    """What the quarantine says of each of the rows, if not the cause."""
    reasons: Mapping[int, str] = field(default_factory=dict)
    """What the quarantine says of single rows, by their position, in place of `reason`."""
    plain_reason: str = ""
    """What the publisher is told of each of the rows, if not the same as the quarantine says."""
    acceptable: bool = True
    """Whether a person may overrule it. Nobody can make an impossible number right."""
    separable: bool = True
    """Whether the other rows are sound without these."""
    doubtful: bool = False
    """Whether a stale setting is as likely to be at fault. Such a finding recalls nothing."""
    setting: str | None = None
    """What in layers.yaml lets such faults pass for good, for a person who keeps accepting them."""
    explanation: Explanation | None = None
    """The finding in plain words for the publisher's page, which otherwise shows `message`."""
    faults: Faults | None = None


@dataclass(frozen=True)
class Assessment:
    """What one check makes of a delivery or a build, before any waiver is applied."""

    summary: str
    """What to say if nothing was found."""
    findings: Sequence[Finding] = ()
    figures: Mapping[str, int | float | str] = field(default_factory=dict)
    """The values that are shown beside the check in the Dagster UI."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """The fields of the `Report` that this check fills."""
    tolerated: Sequence[str] = ()
    """Waivers for what passed only because a baseline or an input vouched for it."""
    warnings: Sequence[Caution] = ()
    is_warning: bool = False
    """Whether `summary` tells of something that is wrong, and stops nothing."""
    warned_of: Finding | None = None
    """The fault that `summary` warns of, if it lies in particular rows."""
    error: Exception | None = None
    """Why the check could not run. It is raised unless another check fails, which may be why."""
    lacks_column: bool = False
    """Whether the `error` is that a column which it needs is not there."""


class Check(ABC):
    """A test that a delivery or a build must pass before it is published.

    An instance serves one validation, so it may gather what it likes from the batches.
    """

    name: str
    """Its name as a Dagster asset check, and in a report."""
    description: str
    """One sentence for the Dagster UI, which says what holds when the check passes."""
    needs_geometry = False
    """Whether it does not apply to a table."""
    by_row = False
    """Whether it assesses every row read. Other checks assess the rows that are not set aside."""

    def see(self, batch: Batch) -> None:  # noqa: B027
        """Take note of one batch. The gate passes every batch in order, before `assess`."""

    @abstractmethod
    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        """Return the check's findings, once the pass has seen every row."""


class NotApplicable(Check):
    """Stands in for a check of geometry, where a query or a function turns out to give a table.

    Dagster was promised a result of that check before anyone could know.
    """

    by_row = True

    def __init__(self, check: Check) -> None:
        self.name, self.description = check.name, check.description

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        return Assessment("The layer is a table, and has no geometry to check.")
