"""A configuration, with the ledger, store and sources that it names."""

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from resources.database import parse_url
from resources.digests import digest
from resources.errors import ConfigError
from resources.ledger.books import Books
from resources.ledger.ledger import Ledger
from resources.sources.addresses import source_at
from resources.sources.base import Source
from resources.store import Store, location
from sensors.lineage import Lineage
from sensors.standing import Standing
from spatial_assets.config import Layer, ProjectConfig, PythonLayer, SourceLayer
from spatial_assets.config_file import load_config
from spatial_assets.user_code import code_digest

CONFIG_VARIABLE = "SPATIAL_ASSETS_CONFIG"
# These settings bear on where a layer comes from or goes, never on its verdict or content.
_NOT_JUDGED = {"source", "exports", "description", "source_group", "expected_every", "alerts"}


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
        return self.root / ".spatial-assets"

    @cached_property
    def ledger(self) -> Ledger:
        address = self.config.ledger or str(self.state / "ledger.db")
        if "://" in address and parse_url(address).get_backend_name() == "postgresql":
            return Ledger(address)
        if "://" in address and not address.startswith("sqlite:///"):
            raise ConfigError("ledger: give a file's path, or a postgresql:// URL.")
        return Ledger(f"sqlite:///{self.root / address.removeprefix('sqlite:///')}")

    @cached_property
    def store(self) -> Store:
        published = location(self.config.store, self.root)
        archive = self.config.archive or str(self.state)
        if self.config.archive is None and not isinstance(published, Path):
            # Outside the store, whose readers must not get raw or rejected deliveries.
            bucket, _, prefix = self.config.store.removeprefix("s3://").strip("/").partition("/")
            if not prefix:
                raise ConfigError("archive: this key is required when `store` is a whole bucket.")
            archive = f"s3://{bucket}/_archive/{prefix}"
        return Store(published, location(archive, self.root), self.state / "work")

    @cached_property
    def lineage(self) -> Lineage:
        """The dependencies that the layers' assets are given."""
        return Lineage({name: layer.parents for name, layer in self.config.layers.items()})

    def layer(self, name: str) -> Layer:
        if name not in self.config.layers:
            known = ", ".join([*self.config.layers][:20])
            raise ConfigError(f'There is no layer "{name}". The layers are: {known}.')
        return self.config.layers[name]

    @property
    def runs_user_code(self) -> bool:
        layers = self.config.layers.values()
        return bool(self.config.definitions) or any(
            isinstance(each, PythonLayer) for each in layers
        )

    def group(self, name: str) -> str:
        return self.layer(name).source_group or name

    @cached_property
    def sources(self) -> dict[str, Source]:
        settle = self.config.settle.total_seconds()
        return {
            name: source_at(layer.source, self.root, layer=layer.layer, settle_s=settle)
            for name, layer in self.config.layers.items()
            if isinstance(layer, SourceLayer)
        }

    def rules(self, name: str) -> str:
        """A digest of everything that a layer is built and judged by."""
        layer = self.layer(name)
        code = code_digest(self.root, layer.python) if isinstance(layer, PythonLayer) else None
        return digest(layer.model_dump_json(exclude=_NOT_JUDGED, exclude_defaults=True), code)

    def recipe(self, name: str) -> str:
        """A digest of everything whose change calls for a refresh."""
        config, exports = self.config, getattr(self.layer(name), "exports", ())
        postgis = config.postgis if "postgis" in exports else None
        database = postgis and parse_url(postgis).set(password="").render_as_string()
        return digest(self.rules(name), exports, config.store, database, config.keep_versions)

    def standing(self, lineage: Lineage | None = None, books: Books | None = None) -> Standing:
        lineage = lineage or self.lineage
        return Standing(lineage, books or self.ledger.books(lineage.layers), self.recipe)

    def shown(self, key: str) -> str:
        """A place in the archive, as a person in the current folder would type it."""
        path = self.store.archive / key
        return (
            os.path.relpath(path)
            if isinstance(path, Path) and path.is_relative_to(Path.cwd())
            else str(path)
        )


@lru_cache(maxsize=8)
def _cached_config(file: Path, _content: bytes) -> ProjectConfig:
    return load_config(file)
