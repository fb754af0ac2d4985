"""The queries behind a `LedgerSnapshot`.

They are built once, since building them costs more than running them.
"""

from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from spatial_assets.resources.ledger.tables import (
    Arrival,
    Decision,
    DecisionKind,
    Incident,
    Progress,
    Publication,
    ValidationRecord,
    Version,
)

_LAST_WORD_ON_EACH_VERSION = (
    sa.select(sa.func.max(Decision.id))
    .where(Decision.kind.in_([DecisionKind.RECALL, DecisionKind.REINSTATE]))
    .group_by(Decision.layer, Decision.subject)
)
STANDING_RECALLS = (
    sa.select(Decision)
    .where(Decision.id.in_(_LAST_WORD_ON_EACH_VERSION), Decision.kind == DecisionKind.RECALL)
    .order_by(Decision.id.desc())
)


class SnapshotQueries(NamedTuple):
    """The queries that fill the fields of the same names in a `LedgerSnapshot`."""

    served: sa.Select[Any]
    published: sa.Select[Any]
    arrived: sa.Select[Any]
    validated: sa.Select[Any]
    decided: sa.Select[Any]
    amended: sa.Select[Any]
    progress: sa.Select[Any]
    incidents: sa.Select[Any]


def newest_id(table: Any, *conditions: Any) -> sa.ScalarSelect[int]:
    """Return a subquery for the id of a layer's newest row that meets the conditions.

    Use it in a select from `Progress`, where it costs one look into an index for each layer. A
    GROUP BY would read the table's whole history.
    """
    newest = sa.select(table.id).where(table.layer == Progress.layer, *conditions)
    return newest.order_by(table.id.desc()).limit(1).correlate(Progress).scalar_subquery()


@cache
def snapshot_queries(*, of_all: bool) -> SnapshotQueries:
    """Return a snapshot's queries. Unless `of_all` is true, they take the parameter `layers`."""

    def wanted(table: Any) -> Any:
        return sa.true() if of_all else table.layer.in_(sa.bindparam("layers", expanding=True))

    def is_latest(table: Any, *conditions: Any) -> Any:
        ids = sa.select(newest_id(table, *conditions)).select_from(Progress)
        return table.id.in_(ids.where(wanted(Progress)))

    def latest(table: Any, *conditions: Any) -> sa.Select[Any]:
        return sa.select(table).where(is_latest(table, *conditions))

    same = (Version.layer == Publication.layer) & (Version.version == Publication.version)
    is_open = Incident.closed_at.is_(None)
    return SnapshotQueries(
        served=sa.select(Version).join(Publication, same).where(is_latest(Publication)),
        published=latest(Publication),
        arrived=latest(Arrival),
        validated=latest(ValidationRecord, ValidationRecord.audit == sa.false()),
        decided=latest(Decision),
        amended=latest(Decision, Decision.kind.in_([DecisionKind.ACCEPT, DecisionKind.REPAIR])),
        progress=sa.select(Progress).where(wanted(Progress)),
        incidents=sa.select(Incident).where(is_open, wanted(Incident)).order_by(Incident.id),
    )
