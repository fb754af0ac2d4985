"""`take-over`: make this project the owner of tables and files that another ledger wrote."""

from collections.abc import Iterator, Sequence

from spatial_assets.pipeline.ownership.guarding import claim_ledger, is_another_projects_ledger
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.publishing.receipts import require_ours, sign_receipt
from spatial_assets.resources.storage.store import shown, storage_failures


def take_over(project: Project, layers: Sequence[str]) -> Iterator[str]:
    """Take over these layers, or all if none is named, and yield a sentence on each change.

    No row or file is replaced until the next run.

    Raises:
        ConfigError: The store has files that the ledger knows nothing of, and so cannot take over.
    """
    for name in layers:
        project.layer(name)
    if is_another_projects_ledger(project):
        claim_ledger(project)
        yield "Took over the ledger."

    store, names = project.store, layers or [*project.config.layers]
    for name in names:
        with storage_failures(store.published), project.ledger.lock(name) as confirm:
            if sign_receipt(store, project.ledger, name, confirm, take_over=True):
                yield f"{name}: took over its files in {shown(store.published)}."
            for export in project.exports[name]:
                if export.take_over():
                    yield f"{name}: took over {export.title}."

    with storage_failures(store.published):
        for name in names:
            require_ours(store, project.ledger, project.exports[name], inputs=())
