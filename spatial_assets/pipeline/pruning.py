"""Prune old versions by `keep_versions` and `keep_for`, of a layer and of the layers above it."""

from collections.abc import Collection
from contextlib import suppress

from spatial_assets.pipeline.incidents.quarantine import saved_by_people
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.states import frozen_assets
from spatial_assets.resources.ledger.locks import BusyError
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.retention import prune
from spatial_assets.resources.ledger.snapshot import LedgerSnapshot
from spatial_assets.resources.ledger.tables import Alteration, AlterationKind
from spatial_assets.resources.storage.kept_copies import keep_archived_file
from spatial_assets.resources.storage.store import Confirm


def mark_pruned(project: Project, records: Records, ledger: LedgerSnapshot, name: str) -> list[str]:
    """Mark what the layer need not keep as pruned, and return the folders for the caller to delete.

    `ledger` must cover the layers above this layer too.
    """
    is_frozen = name in frozen_assets(project.lineage.up_to(name), ledger)
    config, below = project.config, project.lineage.below([name])
    return prune(
        records, ledger, name, config.keep_versions, config.keep_for, below, is_frozen=is_frozen
    )


def kept_ancestors(project: Project, name: str) -> set[str]:
    """Return every `layer@version` that a kept version of this layer descends from."""
    if not project.layer(name).parents:
        return set()
    with project.ledger.read() as records:
        return records.kept_ancestors([name])


def prune_layers(project: Project, released: Collection[str]) -> None:
    """Prune these layers, which kept versions for the sake of a version below that is now gone."""
    # Lowest first, since pruning a layer may release versions above it.
    for name in (name for name in reversed(project.lineage.order) if name in released):
        # A layer that is busy prunes itself when its step ends.
        with suppress(BusyError), project.ledger.lock(name, wait=False) as confirm:
            with project.ledger.write() as records:
                confirm()
                ledger = records.snapshot(project.lineage.up_to(name).layers)
                unused = mark_pruned(project, records, ledger, name)
            for folder in unused:
                discard_unused(project, name, folder, confirm)


def discard_unused(project: Project, name: str, folder: str, confirm: Confirm) -> None:
    """Delete a pruned folder from the archive, but keep what someone has saved in a quarantine."""
    confirm()
    store = project.store
    for file in saved_by_people(store.archive / folder) if folder.startswith("quarantine/") else ():
        kept = keep_archived_file(store, name, file)
        kind = AlterationKind.IN_QUARANTINE
        with project.ledger.write() as records:
            records.add(Alteration(layer=name, export=file.name, kind=kind, kept=kept))
    store.discard(folder)
