"""Gather a layer's history from the ledger, and print it."""

from typing import Any

from spatial_assets.checks.core.report import Report
from spatial_assets.cli.shared.terminal import say, table
from spatial_assets.pipeline.exporting.alterations import describe
from spatial_assets.pipeline.project import Project
from spatial_assets.reports.facts import facts
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import Alteration, Arrival, Incident, ValidationRecord

MOST_SHOWN = 20


def incident_dict(records: Records, incident: Incident) -> dict[str, Any]:
    """Return an incident and its timeline as `--json` shows them."""
    return {
        "id": incident.id,
        "layer": incident.layer,
        "kind": incident.kind,
        "cause": incident.cause,
        "summary": incident.summary,
        "opened_at": incident.opened_at.isoformat(),
        "closed_at": incident.closed_at.isoformat() if incident.closed_at else None,
        "timeline": [
            {"at": e.at.isoformat(), "who": e.who, "what": e.what}
            for e in records.timeline(incident)
        ],
    }


def minute(moment: str) -> str:
    """Shorten an ISO timestamp to its date and minute, such as "2024-03-01 14:30"."""
    return moment[:16].replace("T", " ")


def history_of(project: Project, name: str) -> dict[str, Any]:
    """Return a layer's versions, validations, incidents and alterations, each newest first.

    This is what `history --json` prints. The validations are under `judgements`.
    """
    project.layer(name)
    with project.ledger.read() as records:
        ledger = records.snapshot([name])
        served = ledger.served.get(name)
        versions = [records.version(name, each.version) for each in list(records.versions(name))]
        validations = records.history(ValidationRecord, name)
        numbers = {arrival.id: arrival.number for arrival in records.history(Arrival, name)}
        incidents = [incident_dict(records, each) for each in records.history(Incident, name)]
        alterations = records.history(Alteration, name)

    return {
        "versions": [
            {
                "version": v.version,
                "published": v is served,
                "recalled": v.key in ledger.recalled,
                "contaminated": ledger.is_tainted(v) and v.key not in ledger.recalled,
                "pruned": v.pruned,
                "created_at": v.created_at.isoformat(),
                "artifact": None if v.pruned else project.store.shown(v.artifact),
                "source_hash": v.source_hash,
                "source_crs": v.source_crs,
                "inputs": v.inputs,
                "features": v.features,
                "changes": v.report.get("changes"),
                "report": v.report,
            }
            for v in versions
        ],
        "judgements": [
            {
                "checked_at": j.checked_at.isoformat(),
                "of": _subject(j, numbers),
                "outcome": j.outcome,
                "cause": j.cause,
                "version": j.version if j.outcome != "rejected" or j.audit else None,
                "quarantine": project.store.shown(j.quarantine) if j.quarantine else None,
            }
            for j in validations
        ],
        "incidents": incidents,
        "alterations": [
            {
                "found_at": each.found_at.isoformat(),
                "kind": each.kind,
                "message": describe(each, project.store),
            }
            for each in alterations
        ],
    }


def _subject(record: ValidationRecord, arrival_numbers: dict[int, int]) -> str:
    if record.audit:
        return "published version"
    return f"arrival {arrival_numbers[record.arrival_id]}" if record.arrival_id else "build"


def print_history(name: str, history: dict[str, Any]) -> None:
    """Print what `history_of` returned, with at most `MOST_SHOWN` entries of each kind."""
    if not history["judgements"]:
        say(f"{name} has no history yet.")

    for version in history["versions"][:MOST_SHOWN]:
        marks = [
            mark for mark in ("recalled", "contaminated", "published", "pruned") if version[mark]
        ]
        say(
            ", ".join(
                [f"Version {version['version']}", f"{minute(version['created_at'])} UTC", *marks]
            ),
            stress=next(iter(marks), None),
        )
        inputs = ", ".join(f"{layer} {used}" for layer, used in version["inputs"].items())
        own = {
            "artifact": version["artifact"],
            "source hash": version["source_hash"],
            "built from": inputs,
        }
        table(
            [
                *((k, v) for k, v in own.items() if v),
                *facts(Report.from_dict(version["report"])).items(),
            ],
            indent=2,
        )
        say()

    if history["judgements"]:
        say("Verdicts")
        keys = ("of", "outcome", "cause", "version", "quarantine")
        table(
            [
                [minute(j["checked_at"]), *(j[k] or "" for k in keys)]
                for j in history["judgements"][:MOST_SHOWN]
            ],
            indent=2,
        )

    for incident in history["incidents"][:MOST_SHOWN]:
        state = "closed" if incident["closed_at"] else "open"
        say("", f"Incident {incident['id']}: {incident['kind']}, {state}")
        for event in incident["timeline"]:
            say(f"{minute(event['at'])}  {event['who']}: {event['what']}", indent=2)

    if history["alterations"]:
        say("", "Files and tables that were changed or removed from outside")
    for alteration in history["alterations"][:MOST_SHOWN]:
        say(f"{minute(alteration['found_at'])}  {alteration['message']}", indent=2)

    if max(map(len, history.values())) > MOST_SHOWN:
        say("", f"Each list shows its latest {MOST_SHOWN} entries. --json gives them all.")
