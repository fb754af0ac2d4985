"""`take-over`: make this project the owner of tables and files that another ledger wrote."""

from collections.abc import Iterator, Sequence

from spatial_assets.pipeline.project import Project
from spatial_assets.resources.publishing.receipts import sign_receipt
from spatial_assets.resources.storage.store import shown, storage_failures


def take_over(project: Project, layers: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each layer with each place that has changed hands. No row or file is replaced yet."""
    for name in layers:
        project.layer(name)
    store = project.store
    for name in layers or project.config.layers:
        with storage_failures(store.published), project.ledger.lock(name) as confirm:
            if sign_receipt(store, project.ledger, name, confirm, take_over=True):
                yield name, f"its files in {shown(store.published)}"
            for export in project.exports[name]:
                if export.take_over():
                    yield name, export.title
