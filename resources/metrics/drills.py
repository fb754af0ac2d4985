"""Record a drill in the ledger, which is the only place that every metrics exporter can see.

A drill is entered as an incident whose closing time is already set, and lies in the future. So
nothing that looks for open incidents finds it, and it ends even if whoever started it is gone.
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
    """Record a drill, in place of any drill in progress, and return when it ends."""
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
    """Return the refusal of the drill that is running at this time, or None if none is.

    The record has only the columns that a paging alert shows.
    """
    for incident in records.history(Incident, DRILL, most=1):
        if incident.closed_at and incident.closed_at > at:
            return ValidationRecord(**records.timeline(incident)[0].detail)
    return None
