"""A drill's trace in the ledger, which is the one place that every exporter can see.

It is an incident that is entered already closed, at a time still to come. So nothing that looks
for open incidents finds it, and it ends even if whoever started it is gone.
"""

from datetime import datetime, timedelta

from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import Incident, ValidationRecord, now

# No layer's name can start with an underscore.
DRILL = "_drill"
_SHOWN_IN_PAGES = (
    "declared_crs",
    "expected_srid",
    "observed_srid",
    "bounds_minx",
    "bounds_miny",
    "bounds_maxx",
    "bounds_maxy",
)


def enter_drill(records: Records, refusal: ValidationRecord, lasting: timedelta) -> datetime:
    """It replaces any drill in progress. Returns when it ends."""
    end = now() + lasting
    incident = records.add(
        Incident(
            layer=DRILL, kind="drill", cause=refusal.cause, summary=refusal.message, closed_at=end
        )
    )
    records.note(
        incident, refusal.message, **{key: getattr(refusal, key) for key in _SHOWN_IN_PAGES}
    )
    return end


def drill_in_progress(records: Records, at: datetime) -> ValidationRecord | None:
    """As much of the gate's refusal as a page shows."""
    for incident in records.history(Incident, DRILL, most=1):
        if incident.closed_at and incident.closed_at > at:
            return ValidationRecord(**records.timeline(incident)[0].detail)
    return None
