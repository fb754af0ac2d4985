"""Read a whole extract into memory, as a GeoDataFrame."""

from typing import TYPE_CHECKING

import pyarrow as pa

from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.resources.formats.core.features import GEOMETRY, GEOMETRY_FIELD

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


def _table(extract: Extract) -> pa.Table:
    with extract.read() as features:
        batches = list(features.batches)
        return (
            pa.Table.from_batches(batches)
            if batches
            else features.attributes.append(GEOMETRY_FIELD).empty_table()
        )


def read_dataframe(extract: Extract) -> "GeoDataFrame":
    """Return all the rows of an extract as a GeoDataFrame, or those of a table as a DataFrame."""
    return as_dataframe(_table(extract), extract.crs if extract.has_geometry else None)


def as_dataframe(table: pa.Table, crs: str | None) -> "GeoDataFrame":
    """Return a table with WKB in its `geometry` column as a GeoDataFrame in `crs`.

    A `crs` of None gives a plain DataFrame, without that column. Columns of integers or booleans
    that have nulls get pandas' nullable types.
    """
    import geopandas
    import pandas
    import shapely

    frame = table.to_pandas(ignore_metadata=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        # pandas would turn these into floats or objects, and round the large ones.
        if column.null_count and (
            pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
        ):
            frame[name] = pandas.Series(
                column, dtype=pandas.ArrowDtype(column.type)
            ).convert_dtypes()

    if crs is None:
        return frame.drop(columns=GEOMETRY)
    frame[GEOMETRY] = geopandas.GeoSeries(shapely.from_wkb(table[GEOMETRY].to_numpy()), crs=crs)
    return geopandas.GeoDataFrame(frame, geometry=GEOMETRY)
