"""A configuration, and the things that it names."""

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from spatial_assets.config import connections
from spatial_assets.config.loading import load_config
from spatial_assets.config.model import ProjectConfig
from spatial_assets.geo.proj.grids import Pins
from spatial_assets.layers.base import Layer
from spatial_assets.planner.lineage import Lineage
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.grids.lock_file import LOCK_FILE, read_pins
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.resources.sources.base import Source
from spatial_assets.resources.storage.store import Store
from spatial_assets.wording import listed

CONFIG_VARIABLE = "SPATIAL_ASSETS_CONFIG"


@dataclass(frozen=True)
class Project:
    config: ProjectConfig
    root: Path
    file: Path | None = None

    @classmethod
    def open(cls, origin: "str | os.PathLike[str] | ProjectConfig | None" = None) -> "Project":
        if isinstance(origin, ProjectConfig):
            return cls(origin, Path.cwd())
        path = Path(origin or os.environ.get(CONFIG_VARIABLE) or "layers.yaml")
        path = path / "layers.yaml" if path.is_dir() else path
        return cls(load_config(path), path.absolute().parent, path.absolute())

    def current(self) -> "Project":
        """As `layers.yaml` and the user's code stand now. Daemons and workers outlive edits."""
        if self.file is None:
            return Project(self.config, self.root)
        return Project(_cached_config(self.file, self.file.read_bytes()), self.root, self.file)

    @property
    def state(self) -> Path:
        return self.root / connections.STATE

    def layer(self, name: str) -> Layer:
        if name not in self.config.layers:
            known = listed([*self.config.layers])
            raise ConfigError(f'There is no layer "{name}". The layers are: {known}.')
        return self.config.layers[name]

    def group(self, name: str) -> str:
        return self.layer(name).source_group or name

    def main_file(self, name: str) -> str:
        """In the store: the layer's GeoParquet or PMTiles, beside which its exports lie."""
        return str(self.exports[name][0].file)

    @cached_property
    def lineage(self) -> Lineage:
        """The dependencies that the layers' assets are given."""
        parents = {name: layer.parents for name, layer in self.config.layers.items()}
        partial = {name for name, layer in self.config.layers.items() if layer.can_lack_inputs}
        deps = {n: [d for d in each.deps if d in parents] for n, each in self.config.layers.items()}
        reference_layers = {
            name: layer.reference_layers for name, layer in self.config.layers.items()
        }
        sources = frozenset(self.config.sources)
        return Lineage(
            parents, sources, partial=partial, deps=deps, reference_layers=reference_layers
        )

    def settings(self, name: str) -> dict[str, Any]:
        layer = self.layer(name)
        is_pinned = layer.reprojects and self.pins is not None
        return layer.settings(self.root) | ({"grids": self.pins} if is_pinned else {})

    @cached_property
    def pins(self) -> Pins | None:
        return read_pins(self.root / LOCK_FILE)

    @cached_property
    def ledger(self) -> Ledger:
        return connections.ledger_of(self.config, self.root)

    @cached_property
    def store(self) -> Store:
        return connections.store_of(self.config, self.root)

    @cached_property
    def sources(self) -> dict[str, Source]:
        return connections.sources_of(self.config, self.root)

    @cached_property
    def exports(self) -> dict[str, list[Export]]:
        return connections.exports_of(self.config, self.store, self.ledger, self.sources)


@lru_cache(maxsize=8)
def _cached_config(file: Path, _content: bytes) -> ProjectConfig:
    return load_config(file)
