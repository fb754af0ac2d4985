"""Read a published layer."""

import os
import warnings
from collections.abc import Iterable
from datetime import date
from functools import partial
from typing import TYPE_CHECKING

from spatial_assets.config.model import ProjectConfig
from spatial_assets.layers.settings.values import parse_box, parse_export_crs, parse_moment, parsed
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.versions.retrieval import VersionRequest, retrieved
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.artifacts.dataframes import read_dataframe

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pyproj import CRS


def read_layer(
    name: str,
    config: "str | os.PathLike[str] | ProjectConfig | None" = None,
    *,
    version: str | None = None,
    as_of: date | str | None = None,
    crs: "str | int | CRS | None" = None,
    bbox: Iterable[float] | None = None,
    columns: Iterable[str] | None = None,
) -> "GeoDataFrame":
    """Return a layer's published version, or an earlier one that is kept, as a GeoDataFrame.

    A table is returned as a DataFrame.

    Args:
        name: The layer's name.
        config: The path of a `layers.yaml`, or its model. By default it is
            `$SPATIAL_ASSETS_CONFIG`, or else the file in the current folder.
        version: A version's id, or the start of it. A version that was recalled is returned too,
            with a warning.
        as_of: Read the version that was published at this time, or at the end of this day. A time
            with no zone is in the project's `timezone`.
        crs: The CRS of the result, by default EPSG:4326. Any other CRS is reached from the
            geometry as delivered.
        bbox: Read only the rows that meet this box: west, south, east and north, in `crs`.
        columns: Read only these attributes, in this order.

    Raises:
        FrozenLayerError: The layer, or one that it is built from, has been recalled; or the
            version that `as_of` finds has been.
        ConfigError: There is no such layer, version or column, or `crs` cannot hold the layer.
        SpatialAssetsError: The version's file in the archive is damaged. The next run mends it.
    """
    project = Project.open(config)
    request = VersionRequest(
        version=version,
        as_of=parsed("as_of", partial(parse_moment, zone=project.config.timezone), as_of),
        crs=parsed("crs", parse_export_crs, crs),
        box=parsed("bbox", parse_box, bbox),
        columns=parsed("columns", _names, columns),
    )
    return read_published(project, name, request)


def _names(columns: Iterable[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else [*columns]


def read_published(
    project: Project, name: str, request: VersionRequest | None = None
) -> "GeoDataFrame":
    """Return a layer of an open project as a GeoDataFrame, as `read_layer` does.

    With no `request`, it is the whole published version, in EPSG:4326.
    """
    if not project.layer(name).has_features:
        raise ConfigError(f"{name} is a tile set, and has no rows.")
    with retrieved(project, name, request or VersionRequest()) as found:
        if found.warning:
            warnings.warn(found.warning, stacklevel=3)
        return read_dataframe(found.extract)
