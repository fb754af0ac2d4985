"""GeoParquet, which is also the format of the archive's versions. Start with `geoparquet.py`."""

from spatial_assets.resources.formats.base import Format

FORMAT = Format(
    suffixes=(".parquet", ".geoparquet"),
    signatures={rb"PAR1": ".parquet"},
    reader=f"{__name__}.geoparquet:GeoParquetReader",
)
