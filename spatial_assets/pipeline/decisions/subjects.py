"""What a decision is about, and whether a command that does not say so leaves any doubt.

A person reads of a rejection, and decides an hour later. By then the sensors may have rejected
another delivery for another reason. So every command that we print names its subject, and a bare
command is taken only where the person cannot have meant anything else.
"""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from datetime import timedelta
from itertools import pairwise

from spatial_assets.checks.core.report import Report
from spatial_assets.pipeline.decisions.commands import Command
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import (
    Arrival,
    Decision,
    DecisionKind,
    IncidentKind,
    Outcome,
    ValidationRecord,
    now,
)
from spatial_assets.resources.storage.digests import digest

ANYONE = "someone in the Dagster UI"
"""The name recorded for a person who decides in the Launchpad without giving one.

It may stand for a different person each time.
"""

# A person may still be acting on what they read this long ago, as after a week's leave.
REMEMBERED_FOR = timedelta(days=7)
# A feed that is validated every minute has thousands of validations in that time.
MOST_VERDICTS = 500
FINDINGS_LENGTH = 6


@dataclass(frozen=True)
class Subject:
    """The options that name a delivery, a build or a version in a decision."""

    arrival: int | None = None
    version: str | None = None
    findings: str | None = None
    """Tells apart the rejections of one delivery or build, if they found different faults."""
    only: str | None = None
    """The value of `--only`, which tells a rejected build from a recalled version of that id."""

    def to_dict(self) -> dict[str, int | str]:
        """Return the options that have a value."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def command(self, decision: str, layer: str, **how: str | bool) -> Command:
        """Return the command that makes this decision about the subject.

        >>> print(Subject(arrival=3).command("repair", "roads", swap_axes=True))
        spatial-assets repair roads --swap-axes --arrival 3
        """
        return Command(decision, layer, {**how, **self.to_dict()})


@dataclass(frozen=True)
class Decided:
    """What a decision has done, or in a dry run would do."""

    lines: list[str]
    is_new: bool = True
    """False if the same decision had been made already, so that there was nothing to record."""


def subject_of(records: Records, ledger: LedgerSnapshot, record: ValidationRecord) -> Subject:
    """Return the options with which `accept` names this rejection."""
    findings = None
    if was_rejected_otherwise(records, record):
        findings = findings_code(report_of(records, record))
    if record.arrival_id:
        latest = ledger.arrived[record.layer]
        number = (
            latest.number if latest.id == record.arrival_id else arrival_number(records, record)
        )
        return Subject(arrival=number, findings=findings)
    is_recalled = f"{record.layer}@{record.version}" in ledger.recalled
    only = "delivery" if is_recalled else None
    return Subject(version=record.version, findings=findings, only=only)


def subject_of_recall(ledger: LedgerSnapshot, layer: str, version: str) -> Subject:
    """Return the options with which `accept` undoes the recall of this version."""
    record = ledger.validated.get(layer)
    if record is None or record.outcome != Outcome.REJECTED or record.arrival_id:
        return Subject(version=version)
    return Subject(version=version, only="recall" if record.version == version else None)


def arrival_number(records: Records, record: ValidationRecord) -> int | None:
    """Return the number of the arrival that a validation was of, or None for a build."""
    return records.whole(Arrival, record.arrival_id).number if record.arrival_id else None


def title_of(records: Records, record: ValidationRecord) -> str:
    """Return what a message calls the delivery or build, such as "arrival 3"."""
    number = arrival_number(records, record)
    return f"arrival {number}" if number else f"build {record.version}"


def report_of(records: Records, record: ValidationRecord) -> Report | None:
    """Return a validation's report, or None if the delivery was unreadable."""
    stored = records.whole(ValidationRecord, record.id).report
    return Report.from_dict(stored) if stored else None


def findings_code(report: Report | None) -> str:
    """Return the value of `--findings` for what a report found."""
    return digest(sorted(report.findings) if report else [])[:FINDINGS_LENGTH]


def was_rejected_otherwise(records: Records, record: ValidationRecord) -> bool:
    """Whether this same delivery or build had an earlier rejection that lacked some findings.

    Only a rejection that could have been accepted counts.
    """
    if record.counted:  # it is the delivery's first validation
        return False
    same = ValidationRecord.arrival_id == record.arrival_id
    if not record.arrival_id:
        same = ValidationRecord.version == record.version
    rejections = ValidationRecord.outcome == Outcome.REJECTED, ~ValidationRecord.audit
    earlier = records.history(
        ValidationRecord, record.layer, same, ValidationRecord.id < record.id, *rejections
    )
    return any(accepts_less(records, each, record) for each in earlier)


def accepts_less(records: Records, earlier: ValidationRecord, latest: ValidationRecord) -> bool:
    """Whether a person could accept the earlier rejection without meaning to accept the latest."""
    then, report = report_of(records, earlier), report_of(records, latest)
    if then is None or not then.is_acceptable:
        return False
    if earlier.subject != latest.subject or report is None:
        return True
    return not set(then.findings).issuperset(report.findings)


def recent_rejection(
    records: Records,
    ledger: LedgerSnapshot,
    layer: str,
    who: str,
    could_be_meant: Callable[[ValidationRecord], bool],
    findings: Collection[str] = (),
) -> ValidationRecord | None:
    """Return an earlier rejection that this person may still have in mind, or None.

    A rejection counts while its incident is open, and for `REMEMBERED_FOR` after the next
    validation. A person who has accepted or repaired something since has moved on from it. But a
    repeated `accept` must not waive `findings` of another kind than it did the first time.
    """
    since = now() - REMEMBERED_FOR
    if incident := ledger.incident(layer, IncidentKind.REJECTION):
        since = min(since, incident.opened_at)

    is_amendment = Decision.kind.in_([DecisionKind.ACCEPT, DecisionKind.REPAIR])
    own = None
    if who != ANYONE:
        own = records.latest(Decision, layer, is_amendment, Decision.who == who)
    if own and own.kind == DecisionKind.ACCEPT:
        accepted_kinds = {*map(_kind_of, own.detail.get("findings", ()))}
        if not accepted_kinds.issuperset(map(_kind_of, findings)):
            own = None

    verdicts = records.history(ValidationRecord, layer, ~ValidationRecord.audit, most=MOST_VERDICTS)
    for successor, record in pairwise(verdicts):
        if successor.checked_at < since or (own and record.checked_at < own.decided_at):
            return None
        if record.outcome == Outcome.REJECTED and could_be_meant(record):
            return record
    return None


def _kind_of(finding: str) -> tuple[str, ...]:
    """Return the check and the cause in a finding's id."""
    return tuple(finding.split("/")[:2])


def recent_recalls(ledger: LedgerSnapshot, layers: Collection[str]) -> list[Decision]:
    """Return the standing recalls of these layers that a person may still have in mind."""
    since = now() - REMEMBERED_FOR
    return [
        recall
        for recall in ledger.recalls
        if recall.layer in layers and recall.decided_at > since and not recall.detail["superseded"]
    ]
