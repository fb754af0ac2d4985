"""After a recall, go back to the newest good version; after one is undone, come forward again."""

from contextlib import suppress

from spatial_assets.pipeline.incidents.audit import audit_version
from spatial_assets.pipeline.step import Step
from spatial_assets.pipeline.versions.restoring import restore
from spatial_assets.resources.errors import DamagedError
from spatial_assets.resources.ledger.tables import IncidentKind, Publication


def roll_back(step: Step) -> None:
    """Audit the layer's newest good version, and serve it in place of the published version.

    A version that proves wrong or lost is recorded as such, and the next newest is tried.
    """
    name, served = step.name, step.ledger.served[step.name]
    is_recalled = served.key in step.ledger.recalled
    while (good := step.ledger.newest_good.get(name)) and (
        is_recalled or good.passed_id > served.passed_id
    ):
        version = step.with_report(good)
        with suppress(DamagedError):
            restore(step, version)
            audit_version(step, version)

        with step.write() as records:
            newest = records.snapshot([name]).newest_good.get(name)
            if newest is None or newest.version != good.version:
                continue
            records.add(Publication(layer=name, version=good.version, rollback=is_recalled))
            if is_recalled and (incident := records.find_open_incident(name, IncidentKind.RECALL)):
                records.note(incident, f"Rolled {name} back to version {good.version}.")
        return
