"""What a layer that has left layers.yaml has left behind, and how `forget` removes it."""

from dataclasses import dataclass
from typing import Any, Self

from spatial_assets.pipeline.exporting.announcing import abandon, update_catalog
from spatial_assets.pipeline.ownership.guarding import require_own_ledger
from spatial_assets.pipeline.planning import pending_renames
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.pruning import discard_unused
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.exports.postgis.destination import Destination
from spatial_assets.resources.ledger import whole_layers
from spatial_assets.resources.ledger.records import KEPT
from spatial_assets.resources.ledger.tables import Progress
from spatial_assets.resources.publishing.receipts import require_owner
from spatial_assets.resources.storage.digests import checksum, content_checksum
from spatial_assets.resources.storage.sqlite_files import is_geopackage, logged_bytes, sidecars
from spatial_assets.resources.storage.store import item_of, receipt_of, shown, storage_failures
from spatial_assets.wording import counted, listed


@dataclass(frozen=True)
class Leftovers:
    """What the ledger knows to be left of a layer."""

    project: Project
    layer: str
    versions: int
    """How many versions are kept."""
    recalls: int
    """How many recalls still stand."""
    folders: list[str]
    """The keys of its folders in the archive."""
    exports: dict[str, Any]
    """The ledger's entry for each file and table that it wrote, by target."""

    @classmethod
    def of(cls, project: Project, layer: str) -> Self:
        """Read a layer's leftovers from the ledger."""
        with project.ledger.read() as records:
            progress = records.session.get(Progress, layer) or Progress(exports={}, staging=[])
            quarantine = (str(record.quarantine) for record in records.quarantined(layer))
            return cls(
                project,
                layer,
                len([*records.versions(layer, KEPT)]),
                sum(recall.layer == layer for recall in records.standing_recalls()),
                sorted({*records.kept_folders(layer), *quarantine, *progress.staging}),
                progress.exports,
            )

    @property
    def files(self) -> dict[str, dict[str, Any]]:
        """The ledger's entry for each of its files in the store, by the file's name."""
        named = ((self.project.store.file_of(t), entry) for t, entry in self.exports.items())
        return {name: entry for name, entry in named if name}

    @property
    def summary(self) -> str:
        """What is left, in a few words."""
        parts = [counted(self.versions, "version")] if self.versions else []
        parts += [counted(self.recalls, "recall")] if self.recalls else []
        return listed([*parts, *sorted(self.files)]) or "its entries in the ledger"

    def removable_files(self) -> list[str]:
        """Return its files that are in the store as they were written, and that nothing reads."""
        store, sources = self.project.store, self.project.sources.values()
        with storage_failures(store.published):
            return [
                name
                for name, entry in sorted(self.files.items())
                if self._is_as_written(name, entry)
                and not any(source.would_read(store.published, [name]) for source in sources)
            ]

    def _is_as_written(self, name: str, entry: dict[str, Any]) -> bool:
        path, stamp = self.project.store.published / name, self.project.store.stamp(name)
        if stamp is None or logged_bytes(path) or sidecars(path):
            return False
        if stamp == entry["stamp"]:
            return True
        found = content_checksum(path) if is_geopackage(path) else checksum(path)
        return found == entry.get("content", entry.get("checksum"))

    def preview(self) -> list[str]:
        """Return lines that say what `forget` would remove, and what it would leave."""
        store, removable = self.project.store, self.removable_files()
        lines = [f"Forgetting {self.layer} removes these for good:"]
        lines += [f"  {shown(store.published / name)}" for name in removable]
        if self.folders:
            kept = counted(self.versions, "version")
            lines.append(f"  {kept} in {shown(store.archive)}, with its deliveries and rejections")
        lines.append("  its history, decisions and incidents in the ledger")
        if self.recalls:
            recalls = counted(self.recalls, "recall")
            lines.append(f"  {recalls}, so that nothing stops the same data from coming back")

        others = [name for name in self.files if name not in removable and store.stamp(name)]
        if others:
            lines.append(f"These stay, since they are changed or in use: {listed(others)}.")
        if any(Destination.from_target(self.layer, target) for target in self.exports):
            lines.append("Its table in PostGIS stays, marked as no longer updated.")
        return lines


def removed_layers(project: Project) -> list[Leftovers]:
    """Return the leftovers of each layer that the ledger knows, and layers.yaml no longer has.

    A former name of a layer is left out, as is a layer that never had a delivery or a build.
    """
    with project.ledger.read() as records:
        others = records.layers() - {*project.config.layers, *project.config.renames.values()}
        names = [name for name in sorted(others) if whole_layers.has_history(records, name)]
    return [Leftovers.of(project, name) for name in names]


def forgettable(project: Project, layer: str) -> Leftovers:
    """Return a layer's leftovers, or raise `ConfigError` if they must not be removed."""
    require_own_ledger(project)
    renames = pending_renames(project)
    # A new name's own history may go, if that is what keeps it from taking over the older one.
    if layer in project.config.layers and layer not in renames:
        raise ConfigError(f"{layer} is still in layers.yaml. Remove it there first.")
    for name in (name for name, former in renames.items() if former == layer):
        raise ConfigError(f"{name} is `renamed_from` {layer}, and is yet to take over its history.")

    with project.ledger.read() as records:
        if layer not in records.layers():
            raise ConfigError(f'The ledger knows no layer "{layer}". `status` lists what is left.')
        ledger = records.snapshot(project.lineage.layers)
        # Without the layer's recalls, a version that was built from a bad one would seem sound.
        bad = {key for key in ledger.recalled if key.partition("@")[0] == layer}
        users = [
            name
            for name, version in ledger.served.items()
            if (bad and not bad.isdisjoint(records.kept_ancestors([name])))
            or (layer not in renames and any(k.startswith(f"{layer}@") for k in version.ancestors))
        ]
    if users:
        raise ConfigError(
            f"{layer} cannot be forgotten yet, since {listed(users)} still keeps a version that "
            "was built from it. Try again once newer versions have replaced that version."
        )
    require_owner(project.store, project.ledger, layer)
    return Leftovers.of(project, layer)


def forget(project: Project, layer: str) -> None:
    """Remove what is left of a layer. The ledger's rows go last, so that a crash can be resumed."""
    store = project.store
    with project.ledger.lock(layer) as confirm, storage_failures(store.published):
        leftovers = forgettable(project, layer)
        for target in leftovers.exports:
            abandon(project, layer, target)
        for name in (*leftovers.removable_files(), item_of(layer), receipt_of(layer)):
            store.withdraw(name, confirm)
        for folder in leftovers.folders:
            discard_unused(project, layer, folder, confirm)
        # Any item serves, since the catalog's list of them is written again with it.
        update_catalog(project, {*project.lineage.order[:1]} - {layer})

        with project.ledger.write() as records:
            confirm()
            whole_layers.forget(records, layer)
