"""Record recalls and their undoing, and work out which versions a recall covers."""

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
    """Recall these versions of a layer and any that are the same, and return the recalled ids.

    Versions that are already recalled are left out. The recall is entered in the layer's recall
    incident, which is opened if need be.

    Args:
        superseded: Whether another reading of the version's own delivery has replaced it.
        part_of: An earlier recall that this one extends, so that they are undone together.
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
    incident = records.find_open_incident(layer, IncidentKind.RECALL)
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
    """Whether two versions have the same id, the same bytes, or one reading of one delivery."""
    has_same_content = a.checksum is not None and a.checksum == b.checksum
    return a.version == b.version or has_same_content or a.has_reading_of(b)


def recalled_twin(records: Records, version: Version, unrelated: set[str]) -> Version | None:
    """Return the recalled version that this version would bring back, if there is one.

    The layer may have had another name then, so the recalls of all layers count, except for the
    layers named in `unrelated`.
    """
    for each in records.standing_recalls():
        # A superseded version may return, if a person chooses its reading again.
        if each.layer not in unrelated and not each.detail["superseded"]:
            twin = records.version(each.layer, each.subject)
            if twin.is_twin_of(version):
                return twin
    return None


def lift_supersession(records: Records, version: Version) -> None:
    """Reinstate a version that passes again, if a recall of it still stands.

    Call this only if `recalled_twin` found nothing, so that any such recall is a supersession.
    """
    if any(
        (d.layer, d.subject) == (version.layer, version.version) for d in records.standing_recalls()
    ):
        why = "its delivery is read so again"
        records.decide(version.layer, DecisionKind.REINSTATE, version.version, GATE, why)


def latest_recall(records: Records, ledger: LedgerSnapshot, layer: str) -> list[Decision]:
    """Return the latest recall that still holds a layer back, as one decision for each version."""
    served, record = ledger.served.get(layer), ledger.validated.get(layer)
    relevant = []
    if record and record.outcome == Outcome.RECALLED and ledger.incidents:
        # Any layer's recall may match, since this layer may have had another name.
        relevant = [d for d in ledger.recalls if d.subject == record.version]
    if served and not relevant:
        newer = {v.version for v in records.versions(layer, Version.passed_id >= served.passed_id)}
        relevant = [d for d in ledger.recalls if d.layer == layer and d.subject in newer]
    return [d for d in ledger.recalls if relevant and d.detail == relevant[0].detail]


def undo(records: Records, layer: str, recalls: Sequence[Decision], who: str, why: str) -> None:
    """Reinstate the versions of these recalls, and waive what their latest audits found."""
    for mistake in recalls:
        for name in {mistake.layer, layer}:  # they differ if the layer has a new name
            records.decide(name, DecisionKind.REINSTATE, mistake.subject, who, why)
        of_version = ValidationRecord.audit, ValidationRecord.version == mistake.subject
        if audit := records.latest(ValidationRecord, mistake.layer, *of_version):
            # The audit's findings are waived, or the next audit would recall the version again.
            report = Report.from_dict(records.whole(ValidationRecord, audit.id).report or {})
            records.version(mistake.layer, mistake.subject).waive(report.findings)
