"""Read a published layer."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from resources.errors import ConfigError, FrozenLayerError
from resources.formats.dataframes import read_dataframe
from resources.store import storage_failures
from sensors.states import frozen_assets
from spatial_assets.config import ProjectConfig
from spatial_assets.lifecycle.integrity import artifact_of
from spatial_assets.lifecycle.step import Step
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
    project = Project.open(config)
    if not project.layer(name).has_features:
        raise ConfigError(f"{name} is a tile set, not a table of features.")
    with storage_failures(name), tempfile.TemporaryDirectory() as scratch:
        step = Step(project, name, Path(scratch))
        if state := frozen_assets(step.lineage, step.ledger).get(name):
            raise FrozenLayerError(f"{name} is frozen ({state}). `spatial-assets status` says why.")
        if name not in step.ledger.served:
            raise ConfigError(f"{name} has not been published yet.")
        return read_dataframe(artifact_of(step, step.ledger.served[name]))
