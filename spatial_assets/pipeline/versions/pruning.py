"""Apply `keep_versions` and `keep_for` to a layer, and to those above it."""

from collections.abc import Collection
from contextlib import suppress

from spatial_assets.pipeline.project import Project
from spatial_assets.planner.states import frozen_assets
from spatial_assets.resources.ledger.locks import BusyError
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.retention import prune
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot


def unused_folders(
    project: Project, records: Records, ledger: LedgerSnapshot, name: str
) -> list[str]:
    """They are marked as pruned, for the caller to delete. `ledger` has the layers above too."""
    is_frozen = name in frozen_assets(project.lineage.up_to(name), ledger)
    config, below = project.config, project.lineage.below([name])
    return prune(
        records, ledger, name, config.keep_versions, config.keep_for, below, is_frozen=is_frozen
    )


def kept_ancestors(project: Project, name: str) -> set[str]:
    if not project.layer(name).parents:
        return set()
    with project.ledger.read() as records:
        return records.kept_ancestors([name])


def prune_layers(project: Project, released: Collection[str]) -> None:
    """Those with versions that were kept only for a version below, which is now pruned."""
    # Lowest first, since each may release more.
    for name in (name for name in reversed(project.lineage.order) if name in released):
        # A layer that is busy prunes itself when its step ends.
        with suppress(BusyError), project.ledger.lock(name, wait=False) as confirm:
            with project.ledger.write() as records:
                confirm()
                ledger = records.snapshot(project.lineage.up_to(name).layers)
                unused = unused_folders(project, records, ledger, name)
            for folder in unused:
                confirm()
                project.store.discard(folder)
