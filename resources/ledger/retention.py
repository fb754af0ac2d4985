"""Choose which versions, deliveries and rejections are kept. A crash's leftovers are not kept."""

from collections.abc import Collection
from datetime import timedelta

from spatial_assets.resources.ledger.records import KEPT, Records
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Outcome, now

# Dates begin with the year 1.
LONGEST = timedelta(days=365_000)


def prune(
    records: Records,
    ledger: LedgerSnapshot,
    name: str,
    keep: int,
    keep_for: timedelta | None,
    below: Collection[str],
    *,
    is_frozen: bool,
) -> list[str]:
    """Mark what lies beyond `keep_versions` and `keep_for`, and return the unused folders.

    A version stays while a layer `below` keeps a version made from it, because that layer's
    geometry as delivered is found there. A frozen layer keeps all its versions.

    The caller deletes the folders, which stay in `Progress.staging` meanwhile. Only folders that
    the ledger has listed are ever deleted, so a lost ledger costs no archive.
    """
    progress = records.progress(name)
    listed, kept, good_count = set(progress.staging), [], 0
    versions = list(records.versions(name, KEPT))
    in_use = records.kept_ancestors(below) if below and len(versions) > keep else set()
    if keep_for is not None and len(versions) > keep:
        since = now() - min(keep_for, LONGEST)
        in_use |= {f"{name}@{version}" for version in records.published_since(name, since)}

    for version in versions:
        listed.add(version.folder)
        is_needed = is_frozen or version is ledger.served[name] or version.key in in_use
        if good_count < keep or is_needed:
            kept.append(version)
            good_count += not ledger.is_tainted(version)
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

    # A version needs only the latest account of the rows that were set aside or warned of.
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
