"""Read a published layer."""

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from checks.crs.interpretation import WGS84
from resources.errors import ConfigError, FrozenLayerError
from resources.formats import geoparquet
from resources.formats.features import GEOMETRY, GEOMETRY_FIELD
from resources.store import storage_failures
from spatial_assets.config import ProjectConfig, TilesLayer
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
    """
    project = Project.open(config)
    if isinstance(project.layer(name), TilesLayer):
        raise ConfigError(f"{name} is a tile set, not a table of features.")
    standing = project.standing(project.lineage.up_to(name))
    if name in standing.frozen:
        raise FrozenLayerError(
            f"{name} is frozen ({standing.frozen[name]}). `spatial-assets status` says why."
        )
    if name not in standing.books.served:
        raise ConfigError(f"{name} has not been published yet.")
    with storage_failures(name), tempfile.TemporaryDirectory() as scratch:
        return read_frame(project.store.fetch(standing.books.served[name].artifact, Path(scratch)))


def read_table(artifact: Path) -> pa.Table:
    with geoparquet.read(artifact) as features:
        batches = list(features.batches)
        return (
            pa.Table.from_batches(batches)
            if batches
            else features.attributes.append(GEOMETRY_FIELD).empty_table()
        )


def read_frame(artifact: Path) -> "GeoDataFrame":
    import geopandas
    import pandas
    import shapely

    table = read_table(artifact)
    frame = table.to_pandas(ignore_metadata=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        # pandas would turn these into floats or objects, and round the large ones.
        if column.null_count and (
            pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
        ):
            frame[name] = pandas.Series(
                column, dtype=pandas.ArrowDtype(column.type)
            ).convert_dtypes()
    frame[GEOMETRY] = geopandas.GeoSeries(shapely.from_wkb(table[GEOMETRY].to_numpy()), crs=WGS84)
    return geopandas.GeoDataFrame(frame, geometry=GEOMETRY)
