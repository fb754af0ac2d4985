"""A project: its configuration, and the ledger, store, sources and exports that this names."""

import os
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, ClassVar

from spatial_assets.config import connections
from spatial_assets.config.loading import load_config
from spatial_assets.config.model import ProjectConfig
from spatial_assets.geo.proj.grids import Pins
from spatial_assets.layers.base import Layer
from spatial_assets.layers.source import SourceLayer
from spatial_assets.planner.lineage import Lineage
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.exports.base import Export
from spatial_assets.resources.grids.lock_file import LOCK_FILE, read_pins
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.resources.sources.base import Source
from spatial_assets.resources.storage.store import Store
from spatial_assets.wording import listed

CONFIG_NAME, CONFIG_VARIABLE = "layers.yaml", "SPATIAL_ASSETS_CONFIG"


@dataclass(frozen=True)
class Project:
    """A loaded layers.yaml, whose ledger, store, sources and exports are set up on first use."""

    config: ProjectConfig
    root: Path
    """The folder that relative paths start from."""
    file: Path | None = None
    """The path of layers.yaml, or None if the configuration was made in code."""

    counts_every_change: ClassVar[bool] = False
    """Whether changed rows are counted even in a large layer that has no key."""

    @classmethod
    def open(cls, origin: "str | os.PathLike[str] | ProjectConfig | None" = None) -> "Project":
        """Load a project from a file, a folder with a layers.yaml, or a ready configuration.

        The default is the path in `SPATIAL_ASSETS_CONFIG`, or else layers.yaml in the working
        directory.
        """
        if isinstance(origin, ProjectConfig):
            return cls(origin, Path.cwd())
        path = Path(origin or os.environ.get(CONFIG_VARIABLE) or CONFIG_NAME)
        path = path / CONFIG_NAME if path.is_dir() else path
        return cls(load_config(path), path.absolute().parent, path.absolute())

    @classmethod
    def at(cls, file: Path) -> "Project":
        """Return the project of this layers.yaml, which is parsed again only if it has changed."""
        return cls(_cached_config(file, file.read_bytes()), file.parent, file)

    def current(self) -> "Project":
        """Return the project as `layers.yaml` and the user's code stand now.

        Daemons and workers need this, since they outlive edits.
        """
        if self.file is None:
            return Project(self.config, self.root)
        return Project.at(self.file)

    @property
    def state_folder(self) -> Path:
        """The project's `.spatial-assets` folder."""
        return self.root / connections.STATE

    @property
    def title(self) -> str:
        """What a message or a report calls the project: its key prefix, or its folder's name."""
        return "/".join(self.config.key_prefix) or self.root.resolve().name

    @property
    def config_option(self) -> Path | None:
        """The `-c` that a command needs in the project's folder, or None if it needs none."""
        return Path(self.file.name) if self.file and self.file.name != CONFIG_NAME else None

    def when(self, moment: datetime) -> str:
        """Return a moment in the project's time zone, such as "1 March 14:30 CET"."""
        local = moment.astimezone(self.config.timezone)
        return f"{local.day} {local:%B %H:%M %Z}"

    def layer(self, name: str) -> Layer:
        """Return a layer's definition, or raise `ConfigError` if there is no such layer."""
        if name not in self.config.layers:
            known = listed([*self.config.layers])
            raise ConfigError(f'There is no layer "{name}". The layers are: {known}.')
        return self.config.layers[name]

    def group(self, name: str) -> str:
        """Return a layer's `source_group`, which is its own name by default."""
        return self.layer(name).source_group or name

    def named(self, name: str) -> str:
        """Return the name of a Dagster sensor, job or step, with the key prefix before it.

        The prefix keeps apart the names of two projects in one code location.
        """
        return "_".join([*self.config.key_prefix, name])

    def main_file(self, name: str) -> str:
        """Return the name in the store of the layer's GeoParquet or PMTiles file.

        The layer's exported files lie beside it.
        """
        return str(self.exports[name][0].file)

    @cached_property
    def source_layers(self) -> dict[str, SourceLayer]:
        """The definitions of the layers that are delivered and not derived, by name."""
        return self.config.sources

    @cached_property
    def lineage(self) -> Lineage:
        """The dependencies between the layers, without any of the user's own assets."""
        parents = {name: layer.parents for name, layer in self.config.layers.items()}
        partial = {name for name, layer in self.config.layers.items() if layer.can_lack_inputs}
        deps = {n: [d for d in each.deps if d in parents] for n, each in self.config.layers.items()}
        reference_layers = {
            name: layer.reference_layers for name, layer in self.config.layers.items()
        }
        sources = frozenset(self.source_layers)
        retired = {name for name, layer in self.source_layers.items() if layer.retired}
        return Lineage(
            parents, sources, retired, partial=partial, deps=deps, reference_layers=reference_layers
        )

    def settings(self, name: str) -> dict[str, Any]:
        """Return the settings that a layer is built and checked by, with any pinned grids.

        A tile set carries its credit within its version's own file, so that counts too.
        """
        layer = self.layer(name)
        settings = layer.settings(self.root)
        if layer.reprojects and self.pins is not None:
            settings["grids"] = self.pins
        if not layer.has_features and (credit := self.config.credit(name).texts):
            settings["credit"] = credit
        return settings

    @cached_property
    def pins(self) -> Pins | None:
        """The hashes of the datum grids in grids.lock, or None if there is no such file."""
        return read_pins(self.root / LOCK_FILE)

    @cached_property
    def ledger(self) -> Ledger:
        """The database of arrivals, validations, versions, decisions and incidents."""
        return connections.ledger_of(self.config, self.root)

    @cached_property
    def store(self) -> Store:
        """The folder or bucket of published files, together with the archive."""
        return connections.store_of(self.config, self.root)

    @cached_property
    def sources(self) -> dict[str, Source]:
        """The source of each source layer, by the layer's name."""
        return connections.sources_of(self.config, self.root)

    @cached_property
    def live_sources(self) -> dict[str, Source]:
        """The sources that are still looked at, which are those that are not `retired`."""
        return {
            name: each for name, each in self.sources.items() if name not in self.lineage.retired
        }

    @cached_property
    def exports(self) -> dict[str, list[Export]]:
        """Each layer's exports. The first is always its own GeoParquet or PMTiles file."""
        return connections.exports_of(self.config, self.store, self.ledger, self.sources)


@lru_cache(maxsize=8)
def _cached_config(file: Path, _content: bytes) -> ProjectConfig:
    """Load a configuration. `_content` is only part of the cache's key, so that an edit shows."""
    return load_config(file)
