"""`recall` and `accept`. A decision is only recorded here; the next refresh carries it out."""

from typing import Literal

from checks.core.report import Report
from checks.core.wording import counted, listed
from resources.errors import ConfigError
from resources.ledger import recalls
from resources.ledger.records import Records
from resources.ledger.tables import DecisionKind, IncidentKind, Outcome, ValidationRecord
from spatial_assets.lifecycle import incidents
from spatial_assets.lifecycle.recurring import lasting_remedy
from spatial_assets.project import Project


def recall(project: Project, name: str, *, since: str | None, who: str, why: str = "") -> str:
    project.layer(name)
    with project.ledger.write() as records:
        served = records.snapshot([name]).served.get(name)
        if served is None:
            raise ConfigError(f"{name} has no published version to recall.")
        chosen = [served]
        if since is not None:
            first = records.version_named(name, since)
            chosen = [
                v
                for v in records.versions(name)
                if v.passed_id >= first.passed_id or v.created_at >= first.created_at
            ]
        recalled = recalls.recall(records, chosen, who, why)
    if not recalled:
        return f"{name}: that is already recalled."
    untold, below = incidents.tell_readers(project, name), incidents.assess(project, name)
    effect = (
        f", which freezes {counted(len(below), 'layer')} below it: {listed(below, 100)}"
        if below
        else ""
    )
    return f"{name}: recalled {', '.join(recalled)}{effect}.{untold}"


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
        is_undone = not record or only == "recall"
        if record and not is_undone:
            outcome = _waive(project, records, records.whole(ValidationRecord, record.id), who, why)
        elif only != "delivery" and (mistaken := recalls.latest_recall(records, ledger, name)):
            recalls.undo(records, name, mistaken, who, why)
            outcome = f"undid the recall of {', '.join(each.subject for each in mistaken)}"
        else:
            raise ConfigError(f"{name} has no such rejection to accept or recall to undo.")
        records.note_decision(name, outcome, who, why)
        incidents.close_mended(project, records)
    return f"{name}: {outcome}." + (incidents.tell_readers(project, name) if is_undone else "")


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
    findings = [finding for result in failures for finding in result.findings]
    scope = {"findings": findings, "shaping": project.layer(record.layer).shaping(record.settings)}
    records.decide(record.layer, DecisionKind.ACCEPT, record.subject, who, why, **scope)
    causes = dict.fromkeys([str(record.cause), *(result.check for result in failures[1:])])
    what = "delivery" if record.arrival_id else "build"
    remedies = filter(None, (lasting_remedy(records, record.layer, each) for each in failures))
    outcome = f"accepted the latest {what} despite {', '.join(causes)}"
    return ". ".join([outcome, *(remedy.removesuffix(".") for remedy in remedies)])
