"""The ledger's account of what people are to be told, and of the messages that failed.

`records.py` adds and ends an incident's notice as the incident opens and closes.
"""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import Notice, SendingFailure, Topic, now
from spatial_assets.resources.messaging import Sending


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


def follow_layers(records: Records, layers: Collection[str]) -> None:
    """End the notices of layers that are not listed, and add any notice that an incident lacks.

    An open incident lacks a notice only if its layer was removed, and has been put back.
    """
    standing = [notice for notice in every_notice(records) if not notice.ended_at]
    for notice in standing:
        if notice.layer not in layers:
            notice.ended_at, notice.outcome = now(), "its layer was removed"
    noted = {notice.incident_id for notice in standing}
    for incident in records.open_incidents():
        if incident.layer in layers and incident.id not in noted:
            records.add(Notice.of(incident))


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


def record_sending(records: Records, address_id: str, sending: Sending) -> None:
    """Record how the sending of a message to an address ended."""
    failure = records.session.get(SendingFailure, address_id)
    if failure and (sending.is_sent or failure.has_reached_some):
        records.session.delete(failure)
        records.session.flush()
        failure = None
    if sending.problem is None:
        return

    failure = failure or records.add(SendingFailure(address_id=address_id, reason=sending.problem))
    failure.reason, failure.has_reached_some = sending.problem, sending.is_sent
    if sending.was_tried and not sending.is_sent:
        failure.tries, failure.last_at = failure.tries + 1, now()
