"""Read a published layer."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from resources.archive import Archive
from resources.errors import ConfigError, FrozenLayerError
from resources.formats.dataframes import read_dataframe
from resources.store import storage_failures
from sensors.states import frozen_assets
from spatial_assets.config import ProjectConfig
from spatial_assets.project import Project

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def read_layer(
    name: str, config: "str | os.PathLike[str] | ProjectConfig | None" = None
) -> "GeoDataFrame":
    """A layer's published version, in EPSG:4326.

    Args:
        name: The layer.
        config: A `layers.yaml` or its model. By default `$SPATIAL_ASSETS_CONFIG`, or else the
            file in the current folder.

    Raises:
        FrozenLayerError: The layer, or one that it is built from, has been recalled.
        ConfigError: There is no such layer, or it has not been published.
        SpatialAssetsError: Its file in the archive is damaged. The next run mends it.
    """
    return read_published(Project.open(config), name)


def read_published(project: Project, name: str) -> "GeoDataFrame":
    if not project.layer(name).has_features:
        raise ConfigError(f"{name} is a tile set, not a table of features.")
    lineage = project.lineage.up_to(name)
    ledger = project.ledger.snapshot(lineage.layers)
    if state := frozen_assets(lineage, ledger).get(name):
        raise FrozenLayerError(f"{name} is frozen ({state}). `spatial-assets status` says why.")
    if name not in ledger.served:
        raise ConfigError(f"{name} has not been published yet.")
    with storage_failures(name), tempfile.TemporaryDirectory() as scratch:
        archive = Archive(project.store, project.ledger, Path(scratch))
        return read_dataframe(archive.artifact(ledger.served[name]))
