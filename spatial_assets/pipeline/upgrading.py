"""Bring what an earlier release left in the store and the archive up to this release."""

from contextlib import suppress

from spatial_assets.pipeline.incidents.quarantine import separate_from_snapshots
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.errors import SpatialAssetsError
from spatial_assets.resources.ledger.locks import BusyError
from spatial_assets.resources.publishing.receipts import sign_receipt
from spatial_assets.resources.storage.store import Confirm, storage_failures


def upgrade_files(project: Project, name: str, confirm: Confirm) -> None:
    """Take the paths out of a layer's receipt, and the hard links out of its quarantine.

    The layer's tables are signed where every step writes their comments.
    """
    sign_receipt(project.store, project.ledger, name, confirm)
    separate_from_snapshots(project.store, name)


def upgrade_removed_layers(project: Project) -> None:
    """Upgrade the files of the layers that have left layers.yaml, and so have no step to do it."""
    with project.ledger.read() as records:
        removed = records.layers_to_upgrade().difference(project.config.layers)
    for name in removed:
        # A failure is no fault of the layer whose step this is, and the next step tries again.
        with (
            suppress(SpatialAssetsError, BusyError),
            storage_failures(project.store.published),
            project.ledger.lock(name, wait=False) as confirm,
        ):
            upgrade_files(project, name, confirm)
            with project.ledger.write() as records:
                records.progress(name).needs_upgrade = False
