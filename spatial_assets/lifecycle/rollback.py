"""After a recall, go back to the newest good version; after one is undone, come forward again."""

from resources.errors import DamagedError
from resources.ledger.tables import IncidentKind, Publication, Version
from spatial_assets.lifecycle.audit import audit_version
from spatial_assets.lifecycle.repeats import note_changes
from spatial_assets.lifecycle.replay import restore
from spatial_assets.lifecycle.step import Step


def roll_back(step: Step) -> None:
    """A version that proves bad or lost is recorded as such, which makes the next the newest."""
    name, served = step.name, step.ledger.served[step.name]
    is_recalled = served.key in step.ledger.recalled
    note_changes(step)
    while (good := step.ledger.newest_good.get(name)) and (
        is_recalled or good.passed_id > served.passed_id
    ):
        problem = _problem(step, step.with_report(good))
        with step.write() as records:
            incident = records.open_incident(name, IncidentKind.RECALL)
            if problem and incident:
                records.note(incident, f"Passed over version {good.version}: {problem}")
            if problem or good.key in records.snapshot([name]).recalled:
                continue
            records.add(Publication(layer=name, version=good.version, rollback=is_recalled))
            if incident and is_recalled:
                records.note(incident, f"Rolled {name} back to version {good.version}.")
        return


def _problem(step: Step, version: Version) -> str | None:
    try:
        restore(step, version)
    except DamagedError as error:
        return str(error)
    audit_version(step, version)
    return None
