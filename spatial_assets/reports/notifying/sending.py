"""Bring the ledger's notices up to date, and send each address one message on what is new to it.

A notice is marked as told only after its message has gone. A crash in between sends the message
twice, which is better than not sending it.
"""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from spatial_assets.pipeline.planning import overdue_sources, pending_renames
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.plan import Plan
from spatial_assets.planner.states import State
from spatial_assets.reports.concerns import Concerns
from spatial_assets.reports.notifying.messages import drill_message, message_of
from spatial_assets.reports.notifying.outbox import Outbox, all_addresses
from spatial_assets.resources.ledger import notices
from spatial_assets.resources.ledger.locks import BusyError
from spatial_assets.resources.ledger.tables import Notice, Topic, now
from spatial_assets.resources.messaging import Address, Message, Sending

# One try may take `TIMEOUT_S`. No try begins after `LAST_START_S`, since Dagster gives a sensor's
# tick 60 s. An address that has not had its turn by then gets it the next time.
TIMEOUT_S, LAST_START_S, MOST_AT_ONCE = 15, 20, 8
# The sensor tries an address again after the first wait, which doubles up to the longest.
FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=30), timedelta(minutes=15)
# While runs go on, their stops are gathered for one message, but for no longer than this.
MOST_GATHERING = timedelta(minutes=5)
_LOCK = ".notify"


def notify(project: Project, plan: Plan) -> None:
    """Send every address what it has yet to hear of, now. A failure is recorded, and not raised."""
    outbox = _brought_up_to_date(project, plan)
    _tell(project, plan, [*outbox.untold])


def notify_when_due(project: Project, plan: Plan, is_running: bool, is_launching: bool) -> None:
    """Do as `notify` does, at the pace of a sensor that calls this at every tick.

    While runs are going on, only a freeze is told at once. While the tick has runs to launch,
    nothing is, since Dagster launches them only when the tick ends.
    """
    outbox = _brought_up_to_date(project, plan)

    def is_due(address: Address, untold: list[Notice]) -> bool:
        freezes = [
            each.began_at for each in untold if not each.ended_at and each.layer in plan.frozen
        ]
        if failure := outbox.failures.get(address.id):
            wait = min(FIRST_WAIT * 2 ** min(failure.tries - 1, 10), LONGEST_WAIT)
            has_new_freeze = any(began_at > failure.last_at for began_at in freezes)
            is_paused = failure.tries and now() - failure.last_at < wait and not has_new_freeze
            if is_paused or not address.is_at_hand:
                return False

        waited = now() - min(each.ended_at or each.began_at for each in untold)
        if waited > MOST_GATHERING:
            return True
        return not is_launching and (bool(freezes) or not is_running)

    _tell(project, plan, [each for each, untold in outbox.untold.items() if is_due(each, untold)])


def send_drill(project: Project, finding: str) -> dict[Address, Sending]:
    """Send a test message to every address, and return how each try ended."""
    message = drill_message(project, finding)
    addresses = all_addresses(project)
    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        sendings = pool.map(lambda address: address.send(message, TIMEOUT_S), addresses)
        return dict(zip(addresses, sendings, strict=True))


def _brought_up_to_date(project: Project, plan: Plan) -> Outbox:
    """Begin and end the notices of frozen, overdue and removed layers, and return the outbox."""
    outbox = Outbox.read(project)
    noted = {
        (each.topic, each.layer, each.incident_id) for each in outbox.notices if not each.ended_at
    }
    present: set[tuple[str, str, int | None]] = {
        *((Topic.INCIDENT, each.layer, each.id) for each in plan.ledger.incidents),
        *(
            (topic, name, None)
            for topic, names in _conditions(project, plan).items()
            for name in names
        ),
    }
    # Until a rename is carried out, the layer's freeze and its incidents would seem to be over.
    if noted != present and not pending_renames(project):
        with project.ledger.write() as records:
            notices.follow_layers(records, project.config.layers)
            # The caller's plan may be older than a notice, and must not end that notice.
            plan = replace(plan, ledger=records.snapshot(plan.lineage.layers))
            for topic, findings in _conditions(project, plan).items():
                notices.begin(records, topic, findings)
                notices.end_all_but(records, topic, findings)
        outbox = Outbox.read(project)

    if finished := outbox.finished:
        with project.ledger.write() as records:
            notices.forget(records, finished)
    return outbox


def _conditions(project: Project, plan: Plan) -> dict[Topic, dict[str, str]]:
    """Return the layers that are frozen by another's recall or are overdue, each with a finding."""
    frozen = {
        name: " ".join(plan.recalls_behind(name))
        for name, state in plan.frozen.items()
        if state is not State.RECALLED and name not in plan.lineage.own
    }
    overdue = dict.fromkeys(sorted(overdue_sources(project, plan.ledger)), "")
    return {Topic.FROZEN: frozen, Topic.OVERDUE: overdue}


def _tell(project: Project, plan: Plan, addresses: list[Address]) -> None:
    """Send these addresses their messages, unless another process is doing so."""
    if not addresses:
        return
    with suppress(BusyError), project.ledger.lock(_LOCK, wait=False):
        untold = Outbox.read(project).untold
        # The ledger is read after the notices, so that it has all that they are about.
        concerns = Concerns(
            project, replace(plan, ledger=project.ledger.snapshot(plan.lineage.layers))
        )
        # What has ended in between is told of the next time, as over.
        news = {
            address: [
                each
                for each in untold.get(address, ())
                if each.ended_at or concerns.of_notice(each)
            ]
            for address in addresses
        }
        messages = {a: message_of(project, concerns, told) for a, told in news.items() if told}

        for address, sending in _sent(messages):
            with project.ledger.write() as records:
                notices.record_sending(records, address.id, sending)
                if sending.is_sent:
                    notices.mark_told(records, news[address], address.id)


def _sent(messages: Mapping[Address, Message]) -> Iterator[tuple[Address, Sending]]:
    """Send the messages side by side, and yield how each try ended as soon as it has."""
    deadline = time.monotonic() + LAST_START_S

    def send(address: Address) -> Sending | None:
        return address.send(messages[address], TIMEOUT_S) if time.monotonic() < deadline else None

    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        tries = {pool.submit(send, address): address for address in messages}
        for finished in as_completed(tries):
            if sending := finished.result():
                yield tries[finished], sending
