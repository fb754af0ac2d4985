"""Which of a source's CRS failures still call for a person.

This is worked out here, and not by `increase()` in Prometheus, because the ledger knows of a batch
that came before the first scrape, of a history longer than the retention, and of repairs.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import sqlalchemy as sa

from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.resources.ledger.queries import newest_id
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import Outcome, Progress, ValidationRecord

# The unit of `failures_per_hour`.
WINDOW = timedelta(hours=1)
# A stale extent is the owner's setting at fault and not the publisher's CRS, so it never pages.
HARMLESS = (Verdict.OK, Verdict.OUTSIDE_EXPECTED)

# An audit never has an arrival, so the second condition is redundant. It lets the database use the
# index of the latest rows.
_OF_ARRIVAL = ValidationRecord.arrival_id.is_not(None) & (ValidationRecord.audit == sa.false())
_FAILS = ValidationRecord.verdict.not_in(HARMLESS) & ValidationRecord.verdict.is_not(None)
# A validation that leaves the layer unblocked by its CRS. An empty delivery shows nothing.
_CLEARS = ValidationRecord.outcome.in_([Outcome.PASSED, Outcome.RECALLED]) | (
    ValidationRecord.verdict.in_(HARMLESS) & (ValidationRecord.features > 0)
)


def _fails(row: ValidationRecord) -> bool:
    return row.verdict is not None and row.verdict not in HARMLESS


@dataclass(frozen=True)
class Recent:
    """A source's validations of the last hour, and any older validations that still block it."""

    rows: list[ValidationRecord]
    """The validations, oldest first."""
    clearing: list[int]
    """The ids of the validations after which the CRS did not block the layer."""

    def _cleared_before(self, limit: float) -> int:
        """Return the latest clearing validation's id that is below `limit`, or 0."""
        return max((number for number in self.clearing if number < limit), default=0)

    @property
    def drift(self) -> ValidationRecord | None:
        """The latest refused change of CRS that nothing has made good."""
        cleared = max(self.clearing, default=0)
        return next((r for r in reversed(self.rows) if r.id > cleared and r.expected_srid), None)

    @cached_property
    def failures(self) -> list[ValidationRecord]:
        """The first validation of each failing arrival, except the failures that were made good.

        A repair makes its own arrival good. A sound delivery makes good the run of refusals just
        before it, but no earlier run: a source that keeps relapsing is still failing.
        """
        latest_by_arrival = {row.arrival_id: row for row in self.rows if row.verdict}
        refused = {row.id for row in self.rows if _fails(row)} - {*self.clearing}
        forgiven = set()
        if refused and max(refused) < max(self.clearing, default=0):
            began = self._cleared_before(max(refused))
            forgiven = {number for number in refused if number > began}
        return [
            row
            for row in self.rows
            if row.counted
            and _fails(row)
            and _fails(latest_by_arrival[row.arrival_id])
            and row.id not in forgiven
        ]

    def offending(self, at: datetime) -> int:
        """Return how many features failed in the hour before `at`, and were not made good.

        Features that only lie outside the expected extent do not count.
        """
        return sum(
            row.offending - row.outside_expected
            for row in self.failures
            if row.checked_at > at - WINDOW
        )


def recent_validations(
    records: Records, sources: Collection[str], at: datetime
) -> dict[str, Recent]:
    """Return the recent validations of the source layers, by layer.

    Looking up any other layer, or a source with nothing recent, gives an empty `Recent`.
    """
    cleared_id = sa.func.coalesce(newest_id(ValidationRecord, _OF_ARRIVAL, _CLEARS), 0)
    cleared = sa.select(Progress.layer, cleared_id, newest_id(ValidationRecord, _OF_ARRIVAL))
    wanted = [ValidationRecord.checked_at > at - WINDOW]
    for name, number, newest in records.session.execute(cleared.where(Progress.layer.in_(sources))):
        if newest and newest > number:
            wanted.append((ValidationRecord.layer == name) & (ValidationRecord.id > number))

    query = sa.select(ValidationRecord, _CLEARS).where(_OF_ARRIVAL)
    rows = {row for each in wanted for row in records.session.execute(query.where(each))}

    found: dict[str, Recent] = defaultdict(lambda: Recent([], []))
    for row, clears in sorted(rows, key=lambda each: each[0].id):
        found[row.layer].rows.append(row)
        if clears:
            found[row.layer].clearing.append(row.id)
    return found


def clean_spell_before(records: Records, failure: ValidationRecord) -> timedelta:
    """Return how long the source had delivered without a CRS failure before this failure.

    A clean spell starts with a sound delivery. So a new source has none, and neither has a source
    that was only silent after a bad delivery.
    """
    earlier = _OF_ARRIVAL, ValidationRecord.layer == failure.layer, ValidationRecord.id < failure.id
    last_failure = records.session.scalar(
        sa.select(sa.func.max(ValidationRecord.id)).where(*earlier, _FAILS)
    )
    began = records.session.scalar(
        sa.select(sa.func.min(ValidationRecord.checked_at)).where(
            *earlier, ValidationRecord.id > (last_failure or 0), _CLEARS
        )
    )
    return failure.checked_at - began if began else timedelta(0)
