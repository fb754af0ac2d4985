"""Which of a source's CRS failures still call for a person.

This is worked out here, and not by `increase()` in Prometheus, because the ledger knows of a batch
that came before the first scrape, of a history longer than the retention, and of repairs.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import sqlalchemy as sa

from checks.verdicts import Verdict
from resources.ledger.records import Records
from resources.ledger.tables import Judgement, Outcome

# The unit of `failures_per_hour`.
WINDOW = timedelta(hours=1)
# A stale extent is the owner's setting at fault and not the publisher's CRS, so it never pages.
HARMLESS = (Verdict.OK, Verdict.OUTSIDE_EXPECTED)

_OF_ARRIVAL = Judgement.arrival_id.is_not(None)
_FAILS = Judgement.verdict.not_in(HARMLESS) & Judgement.verdict.is_not(None)
# The CRS no longer blocks the layer. An empty delivery shows nothing either way.
_CLEARS = Judgement.outcome.in_([Outcome.PASSED, Outcome.RECALLED]) | (
    Judgement.verdict.in_(HARMLESS) & (Judgement.features > 0)
)


def _fails(row: Judgement) -> bool:
    return row.verdict is not None and row.verdict not in HARMLESS


@dataclass(frozen=True)
class Recent:
    """A source's verdicts of the last hour, and any older ones that still block it."""

    rows: list[Judgement]
    """Oldest first."""
    clearing: list[int]
    """The ids of those after which the CRS did not block the layer."""

    def _cleared_before(self, limit: float) -> int:
        return max((number for number in self.clearing if number < limit), default=0)

    @property
    def drift(self) -> Judgement | None:
        """The latest refused change of CRS that nothing has made good."""
        cleared = max(self.clearing, default=0)
        return next((r for r in reversed(self.rows) if r.id > cleared and r.expected_srid), None)

    @cached_property
    def failures(self) -> list[Judgement]:
        """Each failing arrival's first verdict, less those that were made good.

        A repair makes its own arrival good. A sound delivery makes good the run of refusals just
        before it, but no earlier run: a source that keeps relapsing is still failing.
        """
        last_word = {row.arrival_id: row for row in self.rows if row.verdict}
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
            and _fails(last_word[row.arrival_id])
            and row.id not in forgiven
        ]

    def offending(self, at: datetime) -> int:
        """How many features of the last hour failed."""
        return sum(
            row.offending - row.outside_expected
            for row in self.failures
            if row.checked_at > at - WINDOW
        )


def recent_verdicts(records: Records, at: datetime) -> dict[str, Recent]:
    """For any layer. One with nothing recent has an empty entry."""
    cleared = (
        sa.select(Judgement.layer, sa.func.max(Judgement.id).label("id"))
        .where(_OF_ARRIVAL, _CLEARS)
        .group_by(Judgement.layer)
        .subquery()
    )
    blocks = Judgement.id > sa.func.coalesce(cleared.c.id, 0)
    query = (
        sa.select(Judgement, _CLEARS)
        .outerjoin(cleared, cleared.c.layer == Judgement.layer)
        .where(_OF_ARRIVAL, blocks | (Judgement.checked_at > at - WINDOW))
        .order_by(Judgement.id)
    )
    found: dict[str, Recent] = defaultdict(lambda: Recent([], []))
    for row, clears in records.session.execute(query):
        found[row.layer].rows.append(row)
        if clears:
            found[row.layer].clearing.append(row.id)
    return found


def clean_spell_before(records: Records, failure: Judgement) -> timedelta:
    """It starts with a sound delivery, so neither a new source nor a silent bad one has any."""
    earlier = _OF_ARRIVAL, Judgement.layer == failure.layer, Judgement.id < failure.id
    last_failure = records.session.scalar(
        sa.select(sa.func.max(Judgement.id)).where(*earlier, _FAILS)
    )
    began = records.session.scalar(
        sa.select(sa.func.min(Judgement.checked_at)).where(
            *earlier, Judgement.id > (last_failure or 0), _CLEARS
        )
    )
    return failure.checked_at - began if began else timedelta(0)
