"""Turn the addresses in a configuration into its ledger, store, sources and exports."""

from collections.abc import Mapping
from pathlib import Path

from spatial_assets.config.model import ProjectConfig
from spatial_assets.resources.database import parse_url
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.ledger.ledger import LayerFacts, Ledger
from spatial_assets.resources.publishing.receipts import ledger_named_by
from spatial_assets.resources.sources.base import Source
from spatial_assets.resources.storage.store import (
    ARCHIVE_FOLDERS,
    CATALOG,
    Store,
    item_of,
    location,
    shown,
    storage_failures,
)

STATE = ".spatial-assets"
"""The folder beside `layers.yaml` for work in progress, and by default the ledger and archive."""


def ledger_of(config: ProjectConfig, root: Path) -> Ledger:
    """Return the project's ledger: in Postgres, or else a SQLite file, relative to `root`."""

    def layers() -> dict[str, LayerFacts]:
        return {
            name: LayerFacts(layer.settings(root), layer.parents, [*layer.code(root).values()])
            for name, layer in config.layers.items()
        }

    def named_by_store() -> Path | None:
        with storage_failures(config.store):
            return ledger_named_by(store_of(config, root), config.layers)

    address = config.ledger or f"{STATE}/ledger.db"
    if "://" in address and parse_url(address).get_backend_name() == "postgresql":
        return Ledger(address, layers)
    if "://" in address and not address.startswith("sqlite:///"):
        raise ConfigError("ledger: give a file's path, or a postgresql:// URL.")
    return Ledger(f"sqlite:///{root / address.removeprefix('sqlite:///')}", layers, named_by_store)


def store_of(config: ProjectConfig, root: Path) -> Store:
    """Return the project's store, with its archive and its folder for work in progress.

    Unless `archive` is set, a local store's archive is in `STATE`, and an S3 store's is under
    `_archive/` in the same bucket.
    """
    published, archive = location(config.store, root), config.archive or STATE
    if config.archive is None and not isinstance(published, Path):
        # The archive lies outside the store, whose readers must not get raw or rejected deliveries.
        bucket, _, prefix = config.store.removeprefix("s3://").strip("/").partition("/")
        if not prefix:
            raise ConfigError("archive: this key is required when `store` is a whole bucket.")
        archive = f"s3://{bucket}/_archive/{prefix}"
    return Store(published, location(archive, root), root / STATE / "work", config.store)


def sources_of(config: ProjectConfig, root: Path) -> dict[str, Source]:
    """Return the `Source` of each source layer, by the layer's name."""
    settle_s = config.settle.total_seconds()
    return {name: layer.open_source(root, settle_s) for name, layer in config.sources.items()}


def exports_of(
    config: ProjectConfig, store: Store, ledger: Ledger, sources: Mapping[str, Source]
) -> dict[str, list[Export]]:
    """Return each layer's exports, by the layer's name.

    Raises:
        ConfigError: A source would read, and so could lose, a file that this project writes.
    """
    exports = {
        name: [
            kind(name, store, config.export_settings(name, kind), ledger)
            for kind in layer.export_kinds
        ]
        for name, layer in config.layers.items()
    }

    files = [export.file for each in exports.values() for export in each if export.file]
    files += [CATALOG, *map(item_of, exports)]
    written = (("store", store.published, files), ("archive", store.archive, ARCHIVE_FOLDERS))
    for name, source in sources.items():
        for key, folder, names in written:
            if taken := source.would_read(folder, names):
                raise ConfigError(
                    f"layers.{name}.source: it would read {shown(folder / taken[0])}, which this "
                    f"project writes. Keep deliveries and the `{key}` in separate folders."
                )
    return exports
