"""What happened to all layers over a period, for the report.

A project may have a million deliveries in that time, so the database counts them, and only the few
that were stopped or late are read.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.orm import aliased

from spatial_assets.resources.ledger.queries import newest_id
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import (
    IS_STOP,
    Arrival,
    Decision,
    DecisionKind,
    Moment,
    Outcome,
    Progress,
    Publication,
    ValidationRecord,
    Version,
)

_OF_ITS_VERSION = (Version.layer == Publication.layer) & (Version.version == Publication.version)


class Published(NamedTuple):
    """A publication, with the size of its version."""

    layer: str
    version: str
    at: datetime
    features: int
    is_rollback: bool
    changes: dict[str, int] | None
    change_map: str | None


class Stopped(NamedTuple):
    """A delivery that failed its first validation."""

    layer: str
    arrival_id: int
    number: int
    arrived_at: datetime
    cause: str
    defect: str | None
    title: str | None
    """The title of its first explanation for the publisher, if its report has one."""
    has_passed_since: bool
    is_accepted: bool
    is_repaired: bool
    next_arrived_at: datetime | None
    """When the layer's next delivery came, if one has."""


class Gap(NamedTuple):
    """The time from the last sight of one delivery to the arrival of the next."""

    layer: str
    began_at: datetime
    ended_at: datetime


def published_since(records: Records, moment: datetime) -> list[Published]:
    """Return the publications of all layers since `moment`, oldest first."""
    query = sa.select(
        Publication.layer,
        Publication.version,
        Publication.published_at,
        Version.features,
        Publication.rollback,
        Publication.changes,
        Publication.change_map,
    )
    query = query.join(Version, _OF_ITS_VERSION).where(Publication.published_at >= moment)
    return [Published(*row) for row in records.session.execute(query.order_by(Publication.id))]


def served_before(records: Records, moment: datetime) -> dict[str, tuple[str, int]]:
    """Return the version that each layer served at `moment`, with its number of features."""
    ids = sa.select(newest_id(Publication, Publication.published_at < moment)).select_from(Progress)
    query = sa.select(Publication.layer, Publication.version, Version.features)
    rows = records.session.execute(
        query.join(Version, _OF_ITS_VERSION).where(Publication.id.in_(ids))
    )
    return {layer: (version, features) for layer, version, features in rows}


def deliveries_by_period(records: Records, starts: Sequence[datetime]) -> dict[str, list[int]]:
    """Return how many deliveries each layer had in each period. The last period has no end."""
    since = [sa.func.count().filter(Arrival.arrived_at >= start) for start in starts]
    query = sa.select(Arrival.layer, *since).group_by(Arrival.layer)
    return {
        layer: [count - later for count, later in zip(counts, [*counts[1:], 0], strict=True)]
        for layer, *counts in records.session.execute(query)
    }


def stopped_since(records: Records, moment: datetime) -> list[Stopped]:
    """Return the deliveries since `moment` that were stopped, by layer and oldest first."""
    first, later, successor = ValidationRecord, aliased(ValidationRecord), aliased(Arrival)
    has_passed = sa.exists().where(later.arrival_id == Arrival.id, later.outcome == Outcome.PASSED)
    following = sa.select(successor.arrived_at).where(
        successor.layer == Arrival.layer, successor.id > Arrival.id
    )

    def is_decided(kind: DecisionKind, subject: sa.SQLColumnExpression[str]) -> sa.Exists:
        which = Decision.layer == Arrival.layer, Decision.kind == kind, Decision.subject == subject
        return sa.exists().where(*which)

    query = sa.select(
        Arrival.layer,
        Arrival.id,
        Arrival.number,
        Arrival.arrived_at,
        first.cause,
        first.defect,
        first.report[("complaints", 0, "title")].as_string(),
        has_passed,
        is_decided(DecisionKind.ACCEPT, "arrival " + sa.cast(Arrival.id, sa.Text)),
        is_decided(DecisionKind.REPAIR, Arrival.source_hash),
        following.order_by(successor.id).limit(1).scalar_subquery(),
    )
    query = query.select_from(first).join(Arrival, first.arrival_id == Arrival.id)
    query = query.where(
        first.id.in_(sa.select(first.id).where(IS_STOP).correlate(None)),
        Arrival.arrived_at >= moment,
    )
    return [
        Stopped._make(row)
        for row in records.session.execute(query.order_by(Arrival.layer, Arrival.id))
    ]


def recalled_arrivals(records: Records, recalls: Collection[Decision]) -> list[Arrival]:
    """Return the deliveries whose versions these recalls name."""
    keys = [(recall.layer, recall.subject) for recall in recalls]
    of_recalls = sa.select(Version.arrival_id).where(
        sa.tuple_(Version.layer, Version.version).in_(keys)
    )
    return list(records.session.scalars(sa.select(Arrival).where(Arrival.id.in_(of_recalls))))


def gaps_over(
    records: Records, layers: Collection[str], longest: timedelta, moment: datetime
) -> list[Gap]:
    """Return these layers' gaps between deliveries that exceed `longest` and end after `moment`."""
    before = aliased(Arrival)
    earlier = sa.select(before.seen_at).where(before.layer == Arrival.layer, before.id < Arrival.id)
    began_at = sa.type_coerce(earlier.order_by(before.id.desc()).limit(1).scalar_subquery(), Moment)
    length_s = sa.extract("epoch", Arrival.arrived_at) - sa.extract("epoch", began_at)
    query = sa.select(Arrival.layer, began_at, Arrival.arrived_at).where(
        Arrival.layer.in_(layers), Arrival.arrived_at >= moment, length_s > longest.total_seconds()
    )
    return [Gap(*row) for row in records.session.execute(query)]
