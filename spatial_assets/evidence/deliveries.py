"""The page for a layer's latest delivery, from the ledger."""

from dataclasses import replace
from pathlib import Path

from checks.core.complaint import CORRECTED, Complaint
from checks.core.report import Report
from resources.errors import ConfigError
from resources.ledger.records import GATE, Records
from resources.ledger.tables import Arrival, Decision, Outcome, ValidationRecord, Version
from spatial_assets.evidence import plain
from spatial_assets.evidence.pages import Page, Row
from spatial_assets.gate.map_files import stored_maps
from spatial_assets.project import Project

MOST_HISTORY = 10


def write_evidence(project: Project, name: str, path: Path) -> None:
    """Of the latest delivery or build, or of the audit that has faulted it since."""
    project.layer(name)
    with project.ledger.read() as records:
        is_news = ~ValidationRecord.audit | (ValidationRecord.outcome != Outcome.PASSED)
        rows = records.history(ValidationRecord, name, is_news, most=MOST_HISTORY + 1)
        if not rows:
            raise ConfigError(
                f"{name} has not been judged yet. Run `spatial-assets run {name}` first."
            )
        latest = records.whole(ValidationRecord, rows[0].id)
        recalls = {r.subject: r for r in records.standing_recalls() if r.layer == name}
        history = [_line(records, row, row.version in recalls) for row in rows[:MOST_HISTORY]]
        shown = _before_its_repair(records, latest) or latest
        version = next(records.versions(name, Version.version == latest.version), None)
    report = Report.from_dict(shown.report) if shown.report else None
    complaints = plain.complaints(report) if report else [plain.unreadable(latest.message)]
    if shown is not latest:
        rest = [
            c
            for c in Report.from_dict(latest.report or {}).complaints
            if c.title != complaints[0].title
        ]
        complaints = [replace(complaints[0], handling=CORRECTED), *rest]
    recall = recalls.get(str(latest.version)) if latest.outcome != Outcome.REJECTED else None
    if recall or latest.outcome == Outcome.RECALLED:
        complaints = [_withdrawal(recall), *complaints]
    Page(
        title=history[0]["File"] or name,
        complaints=complaints,
        is_used=latest.outcome == Outcome.PASSED and not recall,
        report=report,
        maps=stored_maps(project.store, shown.quarantine or (version.folder if version else None)),
        history=history,
        has_more_history=len(rows) > MOST_HISTORY,
    ).write(path)


def _before_its_repair(records: Records, latest: ValidationRecord) -> ValidationRecord | None:
    """The rejection that a repair or `override` has ended, since that shows the fault."""
    is_mended = latest.report and any(
        c.handling == CORRECTED for c in Report.from_dict(latest.report).complaints
    )
    if not (is_mended and latest.arrival_id):
        return None
    same = (
        ValidationRecord.arrival_id == latest.arrival_id,
        ValidationRecord.outcome == Outcome.REJECTED,
    )
    earlier = records.history(
        ValidationRecord, latest.layer, *same, ValidationRecord.id < latest.id
    )
    return records.whole(ValidationRecord, earlier[-1].id) if earlier else None


def _withdrawal(recall: Decision | None) -> Complaint:
    why = recall.why.strip().rstrip(".") if recall and recall.who != GATE else ""
    return Complaint(
        "We have had to withdraw this delivery",
        "We found it to be wrong after we had begun to use it" + (f": {why}." if why else "."),
        "Please look into this, and send a corrected file.",
    )


def _line(records: Records, row: ValidationRecord, is_recalled: bool) -> Row:
    arrival = records.whole(Arrival, row.arrival_id) if row.arrival_id else None
    outcomes = {
        Outcome.PASSED: "withdrawn" if is_recalled else "used",
        Outcome.UNREADABLE: "unreadable",
    }
    return {
        "Checked (UTC)": f"{row.checked_at:%Y-%m-%d %H:%M}",
        "File": arrival.file_name if arrival else "",
        "Records": f"{row.features:,}" if row.verdict else "",
        "Coordinate system": row.declared_crs or "",
        "Outcome": outcomes.get(Outcome(row.outcome), "not used"),
    }
