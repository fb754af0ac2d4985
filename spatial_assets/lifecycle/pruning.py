"""Remove old versions, and whatever a crash left half-written."""

from resources.ledger.records import Records
from resources.ledger.tables import Arrival, IncidentKind, Judgement, Outcome
from spatial_assets.lifecycle.step import Step


def prune(step: Step) -> None:
    """Mark what lies beyond `keep_versions`. `sweep` then deletes it."""
    keep = step.project.config.keep_versions
    with step.ledger.write() as records:
        books = step.standing(records).books
        if any(
            i.kind == IncidentKind.RECALL
            or (i.layer, i.kind) == (step.name, IncidentKind.REJECTION)
            for i in books.incidents
        ):
            return
        doomed, kept, good = [], [], 0
        for version in (v for v in records.versions(step.name) if not v.pruned):
            if good >= keep and version.version != books.served[step.name].version:
                version.pruned = True
                doomed.append(version.folder)
            else:
                kept.append(version)
                good += not books.is_tainted(version)
        latest = books.arrived.get(step.name)
        needed = {version.source_hash for version in kept} | {latest and latest.source_hash}
        for arrival in records.history(Arrival, step.name, ~Arrival.pruned):
            if arrival.source_hash not in needed:
                arrival.pruned = True
                doomed.append(arrival.folder)
        held = records.history(Judgement, step.name, Judgement.quarantine.is_not(None))
        refused = [row for row in held if row.outcome != Outcome.PASSED]
        set_aside = [
            r
            for r in held
            if r.outcome == Outcome.PASSED and r.version not in {v.version for v in kept}
        ]
        for row in (*refused[keep:], *set_aside):
            doomed.append(row.quarantine or "")
            row.quarantine = None
        progress = records.progress(step.name)
        progress.staging = [*progress.staging, *doomed]


def sweep(step: Step) -> None:
    """Delete those of the folders in `staging` that the ledger does not refer to.

    Nothing else is ever deleted, so a lost or swapped ledger cannot cost the archive.
    """
    with step.ledger.read() as records:
        progress = records.books([step.name]).progress.get(step.name)
        if progress is None or not progress.staging:
            return
        unwanted = set(progress.staging) - _referenced(records, step.name)
    for key in sorted(unwanted):
        step.store.discard(key)
    with step.ledger.write() as records:
        records.progress(step.name).staging = []


def _referenced(records: Records, name: str) -> set[str | None]:
    return {
        *(version.folder for version in records.versions(name) if not version.pruned),
        *(arrival.folder for arrival in records.history(Arrival, name, ~Arrival.pruned)),
        *(
            row.quarantine
            for row in records.history(Judgement, name, Judgement.quarantine.is_not(None))
        ),
    }
