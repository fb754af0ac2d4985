"""Apply `keep_versions` to a layer, and to those above it that a rebuild no longer needs."""

from contextlib import suppress

from resources.ledger.locks import BusyError
from resources.ledger.records import Records
from resources.ledger.retention import prune
from resources.ledger.snapshot import LedgerSnapshot
from resources.ledger.tables import Version
from sensors.states import frozen_assets
from spatial_assets.project import Project


def unused_folders(
    project: Project, records: Records, ledger: LedgerSnapshot, name: str
) -> list[str]:
    """They are marked as pruned, for the caller to delete. `ledger` has the layers above too."""
    is_frozen = name in frozen_assets(project.lineage.up_to(name), ledger)
    keep, below = project.config.keep_versions, project.lineage.below([name])
    return prune(records, ledger, name, keep, below, is_frozen=is_frozen)


def release_ancestors(project: Project, before: Version, now: Version) -> None:
    """The versions that `before` was made from were kept for as long as it was served."""
    released = {key.partition("@")[0] for key in {*before.ancestors} - {*now.ancestors}}
    for name in sorted(released & project.lineage.above([now.layer])):
        # A layer that is busy prunes itself when its step ends.
        with suppress(BusyError), project.ledger.lock(name, wait=False):
            with project.ledger.write() as records:
                ledger = records.snapshot(project.lineage.up_to(name).layers)
                unused = unused_folders(project, records, ledger, name)
            for folder in unused:
                project.store.discard(folder)
