"""Write an extract as GeoParquet."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.resources.formats.artifacts.extract import Adjustments, Extract
from spatial_assets.resources.formats.geoparquet.geoparquet import GeoParquetWriter


def write_geoparquet(extract: Extract, path: Path) -> Adjustments:
    """Write an extract to a GeoParquet file. Nothing ever needs adjusting."""
    with extract.read() as features:
        batches, is_sorted = (b.columns for b in features.batches), bool(extract.sorting_folder)
        write_columns(path, features.attributes, batches, features.crs, is_sorted=is_sorted)
    return Adjustments()


def write_columns(
    path: Path,
    schema: pa.Schema,
    batches: Iterable[list[pa.Array]],
    crs: str | None,
    *,
    is_sorted: bool = False,
) -> None:
    """Write batches to a GeoParquet file. Each has the attributes of `schema`, and then WKB.

    A `crs` of None gives a table.
    """
    with ExitStack() as stack:
        writer, types = GeoParquetWriter(path, schema, crs, is_sorted=is_sorted), set()
        stack.callback(writer.close)
        for *attributes, wkb in batches:
            shapes = Shapes.scan(wkb)
            types.update(np.unique(shapes.types).tolist())
            writer.write(attributes, wkb, shapes.bounds())
        writer.finish(types - {0})
