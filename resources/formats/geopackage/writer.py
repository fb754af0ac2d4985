"""Write an extract as GeoPackage."""

import sqlite3
from contextlib import closing
from pathlib import Path

from spatial_assets.resources.errors import ConfigError, ServiceError
from spatial_assets.resources.formats.artifacts.extract import Adjustments, Extract
from spatial_assets.resources.formats.core.features import free_name
from spatial_assets.resources.formats.gdal.writer import gdal_crs, write_layer
from spatial_assets.resources.formats.writing.disk import write_failures

# SQLite's limit of 2,000 columns, less the id and the geometry.
MOST_COLUMNS = 1998
_RESERVED_PREFIXES = ("gpkg", "sqlite_")


def write_geopackage(extract: Extract, path: Path, layer: str) -> Adjustments:
    """Write an extract to a GeoPackage with a spatial index, and return what had to be adjusted.

    More than `MOST_COLUMNS` columns is a `ConfigError`.
    """
    table = f"layer_{layer}" if layer.lower().startswith(_RESERVED_PREFIXES) else layer
    with extract.read() as features:
        if len(features.attributes) > MOST_COLUMNS:
            raise ConfigError(
                f"A GeoPackage holds at most {MOST_COLUMNS:,} columns, and {layer} has "
                f"{len(features.attributes):,}. Publish fewer with `columns:`, or export fgb."
            )
        if features.crs:
            features.crs = gdal_crs(features.crs)
        adjustments = write_layer(
            features, path, table, extract.shapes.types, metadata=extract.credit.texts
        )
        ids = free_name("fid", features.attributes.names)
    if extract.has_geometry:
        _confirm_index(path)

    if ids != "fid":
        adjustments.notes.append(
            f'"fid" is a plain column. The feature ids are in "{ids}", which numbers the rows.'
        )
    if table != layer:
        adjustments.notes.append(f'The table is "{table}", since GeoPackage reserves the name.')
    return adjustments


def _confirm_index(path: Path) -> None:
    """Raise a `ServiceError` if the file has no spatial index.

    GDAL adds the index as it closes the file, and goes without it if the disk is full.
    """
    query = "SELECT 1 FROM gpkg_extensions WHERE extension_name = 'gpkg_rtree_index'"
    with write_failures(path, sqlite3.Error), closing(sqlite3.connect(path)) as database:
        if not database.execute(query).fetchall():
            raise ServiceError(f"{path.name} lacks its spatial index. Is the disk full?")
