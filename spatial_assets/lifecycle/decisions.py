"""`recall` and `accept`. A decision is only recorded here; the next refresh carries it out."""

from typing import Literal

from checks.core.report import Report
from checks.core.wording import counted
from resources.errors import ConfigError
from resources.ledger.records import Records
from resources.ledger.snapshot import LedgerSnapshot
from resources.ledger.tables import Decision, DecisionKind, IncidentKind, Outcome, ValidationRecord
from spatial_assets.lifecycle import incidents
from spatial_assets.project import Project


def recall(project: Project, name: str, *, since: str | None, who: str, why: str = "") -> str:
    project.layer(name)
    with project.ledger.write() as records:
        served = records.snapshot([name]).served.get(name)
        if served is None:
            raise ConfigError(f"{name} has no published version to recall.")
        chosen = [served]
        if since is not None:
            versions = list(records.versions(name))
            named = [version for version in versions if since and version.version.startswith(since)]
            if len(named) != 1:
                raise ConfigError(
                    f'{name} has no single version "{since}". '
                    f"`spatial-assets history {name}` lists them."
                )
            first = named[0]
            chosen = [
                v
                for v in versions
                if v.passed_id >= first.passed_id or v.created_at >= first.created_at
            ]
        recalled = incidents.recall(records, chosen, who, why)
    if not recalled:
        return f"{name}: that is already recalled."
    below = incidents.assess(project, name)
    effect = f", which freezes {counted(len(below), 'layer')} below it" if below else ""
    return f"{name}: recalled {', '.join(recalled)}{effect}."


def accept(
    project: Project,
    name: str,
    *,
    who: str,
    why: str = "",
    only: Literal["delivery", "recall"] | None = None,
) -> str:
    """`only` says which is meant, where there is both a rejection and a recall."""
    project.layer(name)
    with project.ledger.write() as records:
        ledger = records.snapshot([name])
        record = ledger.validated.get(name)
        if record and record.outcome not in (Outcome.REJECTED, Outcome.UNREADABLE):
            record = None
        if record and only is None and ledger.incident(name, IncidentKind.RECALL):
            raise ConfigError(
                f"{name} has both a rejected delivery and a recall. Say which to accept, with "
                "`--only delivery` or `--only recall`."
            )
        if record and only != "recall":
            outcome = _waive(project, records, records.whole(ValidationRecord, record.id), who, why)
        elif only != "delivery" and (mistaken := _latest_recall(records, ledger, name)):
            outcome = _undo(records, name, mistaken, who, why)
        else:
            raise ConfigError(f"{name} has no such rejection to accept or recall to undo.")
        incidents.note_decision(records, name, outcome, who, why)
        incidents.close_mended(project, records)
    return f"{name}: {outcome}."


def _waive(project: Project, records: Records, record: ValidationRecord, who: str, why: str) -> str:
    failures = Report.from_dict(record.report).failures if record.report else []
    obstacles = [result.message for result in failures if not result.acceptable]
    if obstacles or not failures:
        raise ConfigError(
            f"{record.layer} cannot be accepted. {' '.join(obstacles) or record.message}"
        )
    if record.settings is None:
        raise ConfigError(
            f"{record.layer} has changed since it was rejected. `spatial-assets run` first."
        )
    scope = {
        "findings": [finding for result in failures for finding in result.findings],
        "shaping": project.layer(record.layer).shaping(record.settings),
    }
    incidents.decide(
        records, record.layer, DecisionKind.ACCEPT, record.subject, who, why, {**scope}
    )
    causes = dict.fromkeys([str(record.cause), *(result.check for result in failures[1:])])
    what = "delivery" if record.arrival_id else "build"
    return f"accepted the latest {what} despite {', '.join(causes)}"


def _latest_recall(records: Records, ledger: LedgerSnapshot, name: str) -> list[Decision]:
    """Its versions, of the recalls that still keep something from being published."""
    served, record = ledger.served.get(name), ledger.validated.get(name)
    relevant = []
    if record and record.outcome == Outcome.RECALLED and ledger.incidents:
        relevant = [d for d in ledger.recalls if d.subject == record.version]  # perhaps renamed
    if served and not relevant:
        newer = {v.version for v in records.versions(name) if v.passed_id >= served.passed_id}
        relevant = [d for d in ledger.recalls if d.layer == name and d.subject in newer]
    return [d for d in ledger.recalls if relevant and d.detail == relevant[0].detail]


def _undo(records: Records, name: str, recalls: list[Decision], who: str, why: str) -> str:
    for mistake in recalls:
        for layer in {mistake.layer, name}:  # they differ if it was renamed since
            incidents.decide(records, layer, DecisionKind.REINSTATE, mistake.subject, who, why)
        of_version = ValidationRecord.audit, ValidationRecord.version == mistake.subject
        if audit := records.latest(ValidationRecord, mistake.layer, *of_version):
            # What the audit found is waived, or the next would recall it again.
            failures = Report.from_dict(
                records.whole(ValidationRecord, audit.id).report or {}
            ).failures
            version = records.version(mistake.layer, mistake.subject)
            waived = [
                *version.report["waived"],
                *(f for result in failures for f in result.findings),
            ]
            version.report = version.report | {"waived": waived}
    return f"undid the recall of {', '.join(mistake.subject for mistake in recalls)}"
