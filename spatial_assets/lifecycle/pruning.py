"""Remove old versions and old rejections, and whatever a crash left half-written."""

from resources.ledger.records import KEPT, Records
from resources.ledger.tables import Outcome
from sensors.states import frozen_assets
from spatial_assets.lifecycle.step import Step


def prune(step: Step, records: Records) -> list[str]:
    """Mark what lies beyond `keep_versions`, and return the folders that are now unused.

    Only folders that the ledger has listed are ever deleted, so a lost ledger costs no archive.
    """
    name, keep = step.name, step.project.config.keep_versions
    ledger, progress = records.snapshot(step.lineage.layers), records.progress(name)
    is_frozen = name in frozen_assets(step.lineage, ledger)
    listed, kept, good = set(progress.staging), [], 0
    for version in records.versions(name, KEPT):
        listed.add(version.folder)
        if good < keep or is_frozen or version is ledger.served[name]:
            kept.append(version)
            good += not ledger.is_tainted(version)
        else:
            version.pruned = True
    used = {version.folder for version in kept}

    needed = {version.source_hash for version in kept}
    for arrival in records.kept_arrivals(name):
        listed.add(arrival.folder)
        if arrival.source_hash in needed or arrival is ledger.arrived[name]:
            used.add(arrival.folder)
        else:
            arrival.pruned = True

    # A version needs only the latest account of the rows that it set aside.
    unaccounted, refusals = {version.version for version in kept}, 0
    for record in records.quarantined(name):
        listed.add(folder := str(record.quarantine))
        if record.outcome == Outcome.PASSED:
            is_kept = record.version in unaccounted
            unaccounted.discard(str(record.version))
        else:
            refusals += 1
            is_kept = refusals <= keep
        if is_kept:
            used.add(folder)
        else:
            record.quarantine = None
    progress.staging = sorted(listed - used)
    return progress.staging
