"""`renamed_from`: give a layer the history that the ledger has under its former name.

The archive's files are first copied to the new name. One transaction then renames the ledger's
rows, and leaves the old files for the layer's next step to prune. So a crash leaves the history
whole under one name or the other.
"""

from contextlib import ExitStack
from dataclasses import replace

from spatial_assets.pipeline.exporting.announcing import update_catalog
from spatial_assets.pipeline.planning import pending_renames
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.ledger import whole_layers
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import Arrival, Progress
from spatial_assets.resources.publishing.receipts import require_ours
from spatial_assets.resources.storage.store import item_of, storage_failures


def take_over_histories(project: Project) -> None:
    """Carry out every rename that is due. The caller must hold no layer's lock.

    Raises:
        ConfigError: A layer has a history under both of its names, or is another project's.
    """
    if not pending_renames(project):
        return
    with project.ledger.lock(".rename"), storage_failures(project.store.archive):
        for name, former in pending_renames(project).items():
            # Lock the layers below too. A build that ended after the rename would record its input
            # under the former name, where no recall would reach it.
            with ExitStack() as stack:
                names = (former, name, *sorted(project.lineage.below([name])))
                confirms = [stack.enter_context(project.ledger.lock(each)) for each in names]
                _require_possible(project, former, name)
                old_folders = _copy_archive(project, former, name)
                # The old item goes now, since no later recall could mark it as deprecated.
                project.store.withdraw(item_of(former), confirms[0])
                with project.ledger.write() as records:
                    for confirm in confirms:
                        confirm()
                    _rename_in_ledger(project, records, former, name, old_folders)
            update_catalog(project, {name})


def _require_possible(project: Project, former: str, name: str) -> None:
    with project.ledger.read() as records:
        has_own = whole_layers.has_history(records, name)
        was_source = records.latest(Arrival, former) is not None
    if has_own:
        raise ConfigError(
            f"layers.{name}.renamed_from: {name} has had a run of its own since {former} was "
            "removed, and two histories cannot be joined.",
            f"To keep the history of {former}:  spatial-assets forget {name}",
            f"To keep the history of {name}, remove `renamed_from`.",
        )
    if was_source != (name in project.sources):
        kinds = ("a source", "derived") if was_source else ("derived", "a source")
        raise ConfigError(
            f"layers.{name}.renamed_from: {former} was {kinds[0]} and {name} is {kinds[1]}, so "
            "they cannot be one layer."
        )
    require_ours(
        project.store, project.ledger, [replace(project.exports[name][0], layer=former)], ()
    )


def _copy_archive(project: Project, former: str, name: str) -> list[str]:
    """Copy the kept versions and deliveries to the new name, and return the old folders.

    A quarantine folder stays where it is, since people may have its files open.
    """
    with project.ledger.write() as records:
        old_folders = sorted(records.kept_folders(former))
        copies = {folder: _under(name, folder) for folder in old_folders}
        # If the rename is never finished, the old layer's next step prunes the copies.
        progress = records.progress(former)
        progress.staging = sorted({*progress.staging, *copies.values()})

    with project.store.scratch(name) as scratch:
        for folder, copy in copies.items():
            if project.store.holds(folder):  # a folder that is lost stays lost
                project.store.duplicate(folder, copy, scratch)
    return old_folders


def _under(name: str, folder: str) -> str:
    """Return the key that a layer's folder in the archive has under another name.

    >>> _under("parcels", "versions/plots/3f1c09a2be47")
    'versions/parcels/3f1c09a2be47'
    """
    kind, _, rest = folder.split("/", 2)
    return f"{kind}/{name}/{rest}"


def _rename_in_ledger(
    project: Project, records: Records, former: str, name: str, old_folders: list[str]
) -> None:
    whole_layers.rename(records, former, name)
    progress = records.progress(name)
    progress.staging = sorted({*progress.staging, *old_folders})
    progress.receipt = None

    # The new layer withdraws the old files as it writes its own. The old tables stay with
    # the old name, and are marked as no longer updated, as those of any removed layer are.
    files = {t: each for t, each in progress.exports.items() if project.store.file_of(t)}
    if tables := {t: each for t, each in progress.exports.items() if t not in files}:
        records.add(Progress(layer=former, exports=tables))
    progress.exports = files
