"""The ledger's account of what people are to be told, and of the messages that failed.

`records.py` adds and ends an incident's notice as the incident opens and closes.
"""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import Notice, SendingFailure, Topic, now


def every_notice(records: Records) -> list[Notice]:
    """Return the notices that have not ended, or that someone has yet to hear of, oldest first."""
    return list(records.session.scalars(sa.select(Notice).order_by(Notice.id)))


def standing(records: Records, topic: Topic) -> dict[str, Notice]:
    """Return the notices on this topic that have not ended, by layer."""
    query = sa.select(Notice).where(Notice.topic == topic, Notice.ended_at.is_(None))
    return {notice.layer: notice for notice in records.session.scalars(query)}


def begin(records: Records, topic: Topic, findings: Mapping[str, str]) -> None:
    """Add a notice with its finding for each of these layers, unless the layer has one standing."""
    known = standing(records, topic)
    records.session.add_all(
        Notice(layer=layer, topic=topic, finding=finding)
        for layer, finding in findings.items()
        if layer not in known
    )


def end_all_but(records: Records, topic: Topic, layers: Collection[str]) -> None:
    """End the standing notices on this topic, except for those of these layers."""
    for layer, notice in standing(records, topic).items():
        if layer not in layers:
            notice.ended_at = now()


def mark_told(records: Records, notices: Collection[Notice], address_id: str) -> None:
    """Record that an address has been told of these notices, as they were when they were read."""
    for notice in notices:
        if stored := records.session.get(Notice, notice.id):
            stored.told = stored.told | {address_id: notice.stage}


def forget(records: Records, notices: Collection[Notice]) -> None:
    """Delete these notices."""
    records.session.execute(sa.delete(Notice).where(Notice.id.in_([each.id for each in notices])))


def sending_failures(records: Records) -> dict[str, SendingFailure]:
    """Return the failure of each address whose last message failed, by the address's id."""
    return {each.address_id: each for each in records.session.scalars(sa.select(SendingFailure))}


def record_try(records: Records, address_id: str, problem: str | None, *, is_sent: bool) -> None:
    """Record how a try to reach an address ended. A message that is sent may have a problem too."""
    failure = records.session.get(SendingFailure, address_id)
    if problem is None:
        if failure:
            records.session.delete(failure)
        return

    failure = failure or records.add(SendingFailure(address_id=address_id, reason=problem))
    if not (failure.tries or is_sent):
        failure.first_at = now()
    failure.reason, failure.last_at = problem, now()
    failure.tries = 0 if is_sent else failure.tries + 1
