"""The entries that recall versions and undo that, and which versions a recall covers."""

from collections.abc import Sequence

from spatial_assets.checks.core.report import Report
from spatial_assets.resources.ledger.records import GATE, Records
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import (
    Decision,
    DecisionKind,
    IncidentKind,
    Outcome,
    ValidationRecord,
    Version,
    now,
)


def recall(
    records: Records,
    versions: Sequence[Version],
    who: str,
    why: str,
    *,
    superseded: bool = False,
    part_of: Decision | None = None,
) -> list[str]:
    """Recall these versions of a layer, and any other that is the same. Returns all their ids.

    `superseded` is for a version that another reading of its own delivery has replaced.
    """
    layer = versions[0].layer
    already = records.snapshot([layer]).recalled
    bad = [
        each.version
        for each in records.versions(layer)
        if each.key not in already and any(_is_same(each, version) for version in versions)
    ]
    if not bad:
        return []
    summary = f"Recalled {layer} {', '.join(bad)}" + (f": {why}." if why else ".")
    incident = records.open_incident(layer, IncidentKind.RECALL)
    if part_of and incident:
        records.note(incident, summary, who)
        detail = part_of.detail
    else:
        incident = records.report_incident(layer, IncidentKind.RECALL, "recalled", summary, who)
        # An equal detail ties together the versions of one recall, for undoing it.
        detail = {"incident": incident.id, "at": now().isoformat(), "superseded": superseded}
    for version in bad:
        records.decide(layer, DecisionKind.RECALL, version, who, why, **detail)
    return bad


def _is_same(a: Version, b: Version) -> bool:
    has_same_content = a.checksum is not None and a.checksum == b.checksum
    return a.version == b.version or has_same_content or a.has_reading_of(b)


def recalled_twin(records: Records, version: Version, unrelated: set[str]) -> Version | None:
    """The recalled version that this one would bring back, whatever its layer was then called."""
    for each in records.standing_recalls():
        # A superseded version may return, if a person chooses its reading again.
        if each.layer not in unrelated and not each.detail["superseded"]:
            twin = records.version(each.layer, each.subject)
            if twin.version == version.version or twin.has_reading_of(version):
                return twin
    return None


def lift_supersession(records: Records, version: Version) -> None:
    if any(
        (d.layer, d.subject) == (version.layer, version.version) for d in records.standing_recalls()
    ):
        why = "its delivery is read so again"
        records.decide(version.layer, DecisionKind.REINSTATE, version.version, GATE, why)


def latest_recall(records: Records, ledger: LedgerSnapshot, layer: str) -> list[Decision]:
    """The decisions, one for each version, of the latest recall that still holds a layer back."""
    served, record = ledger.served.get(layer), ledger.validated.get(layer)
    relevant = []
    if record and record.outcome == Outcome.RECALLED and ledger.incidents:
        relevant = [d for d in ledger.recalls if d.subject == record.version]  # perhaps renamed
    if served and not relevant:
        newer = {v.version for v in records.versions(layer, Version.passed_id >= served.passed_id)}
        relevant = [d for d in ledger.recalls if d.layer == layer and d.subject in newer]
    return [d for d in ledger.recalls if relevant and d.detail == relevant[0].detail]


def undo(records: Records, layer: str, recalls: Sequence[Decision], who: str, why: str) -> None:
    for mistake in recalls:
        for name in {mistake.layer, layer}:  # they differ if it was renamed since
            records.decide(name, DecisionKind.REINSTATE, mistake.subject, who, why)
        of_version = ValidationRecord.audit, ValidationRecord.version == mistake.subject
        if audit := records.latest(ValidationRecord, mistake.layer, *of_version):
            # What the audit found is waived, or the next would recall it again.
            report = Report.from_dict(records.whole(ValidationRecord, audit.id).report or {})
            records.version(mistake.layer, mistake.subject).waive(report.findings)
