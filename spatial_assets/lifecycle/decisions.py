"""`recall` and `accept`. A decision is only recorded here; the next refresh carries it out."""

from typing import Literal

from checks.verdicts import counted
from resources.errors import ConfigError
from resources.ledger.books import Books
from resources.ledger.records import Records
from resources.ledger.tables import Decision, DecisionKind, IncidentKind, Judgement, Outcome
from spatial_assets.gate.report import Report
from spatial_assets.lifecycle import incidents
from spatial_assets.project import Project


def recall(project: Project, name: str, *, since: str | None, who: str, why: str = "") -> str:
    project.layer(name)
    with project.ledger.read() as records:
        served, versions = records.books([name]).served.get(name), records.versions(name)
    if served is None:
        raise ConfigError(f"{name} has no published version to recall.")
    chosen = [served]
    if since is not None:
        first = [version for version in versions if since and version.version.startswith(since)]
        if len(first) != 1:
            raise ConfigError(
                f'{name} has no single version "{since}". '
                f"`spatial-assets history {name}` lists them."
            )
        newer = versions[: versions.index(first[0]) + 1]
        chosen = [v for v in versions if v in newer or v.created_at >= first[0].created_at]
    recalled = incidents.recall(project, name, chosen, who, why)
    if not recalled:
        return f"{name}: that is already recalled."
    below = project.standing().frozen.keys() & project.lineage.below([name])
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
        books = records.books([name])
        judged = books.judged.get(name)
        refused = (
            judged if judged and judged.outcome in (Outcome.REJECTED, Outcome.UNREADABLE) else None
        )
        if refused and only is None and records.open_incident(name, IncidentKind.RECALL):
            raise ConfigError(
                f"{name} has both a rejected delivery and a recall. Say which to accept, with "
                "`--only delivery` or `--only recall`."
            )
        if refused and only != "recall":
            outcome = _pass(records, refused, who, why)
        elif only != "delivery" and (mistaken := _latest_recall(records, books, name)):
            outcome = _undo(records, name, mistaken, who, why)
        else:
            raise ConfigError(f"{name} has no such rejection to accept or recall to undo.")
        incidents.note_decision(records, name, outcome, who, why)
    incidents.settle(project)
    return f"{name}: {outcome}."


def _pass(records: Records, judged: Judgement, who: str, why: str) -> str:
    stored = records.judgement(judged.id).report
    failures = Report.from_dict(stored).failures if stored else []
    obstacles = [result.message for result in failures if not result.acceptable]
    if obstacles or not stored:
        raise ConfigError(
            f"{judged.layer} cannot be accepted. {' '.join(obstacles) or judged.message}"
        )
    _vouch(records, judged, who, why)
    what = "delivery" if judged.arrival_id else "build"
    return f"accepted the latest {what} despite {judged.cause}"


def _vouch(records: Records, judged: Judgement, who: str, why: str) -> None:
    subject = (
        f"arrival {judged.arrival_id}" if judged.arrival_id else f"build {judged.terms.split()[0]}"
    )
    records.add(
        Decision(layer=judged.layer, ruling=DecisionKind.ACCEPT, subject=subject, who=who, why=why)
    )


def _latest_recall(records: Records, books: Books, name: str) -> list[Decision]:
    """Its versions, of the recalls that still keep something from being published."""
    served, judged = books.served.get(name), books.judged.get(name)
    recalls = records.standing_recalls()
    if judged and judged.outcome == Outcome.RECALLED and books.incidents:
        relevant = [d for d in recalls if d.subject == judged.version]  # perhaps under an old name
    else:
        relevant = []
    order = [version.version for version in records.versions(name)]
    newer = order[: order.index(served.version) + 1] if served else []
    relevant = relevant or [d for d in recalls if d.layer == name and d.subject in newer]
    return [d for d in recalls if relevant and d.detail == relevant[0].detail]


def _undo(records: Records, name: str, recalls: list[Decision], who: str, why: str) -> str:
    for mistake in recalls:
        for layer in {mistake.layer, name}:  # they differ if it was renamed since
            incidents.reinstate(records, layer, mistake.subject, who, why)
        verdicts = records.history(Judgement, name, Judgement.version == mistake.subject)
        if any(j.audit and j.outcome == Outcome.REJECTED for j in verdicts):
            # Or the next audit would recall it again.
            passed = next(j for j in verdicts if not j.audit and j.outcome == Outcome.PASSED)
            _vouch(records, passed, who, why)
    return f"undid the recall of {', '.join(mistake.subject for mistake in recalls)}"
