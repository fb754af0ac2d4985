"""The process in which a source's function runs. It writes the result as GeoParquet.

The geometry stays in the CRS that the function gave it in.
"""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyproj import CRS

from spatial_assets.layers.functions.calls import as_failure
from spatial_assets.layers.functions.layer_worker import CRS as CRS_KEY
from spatial_assets.layers.functions.layer_worker import table_of
from spatial_assets.layers.functions.user_code import load_function
from spatial_assets.resources.formats.core.batches import joined

_USUAL_NAMES = ("geometry", "geom", "wkb", "wkb_geometry")
_NAME, _ABOUT = b"ARROW:extension:name", b"ARROW:extension:metadata"


def write_delivery(stream: pa.RecordBatchReader, path: Path, crs: str | None = None) -> None:
    """Write an Arrow stream as GeoParquet. `crs` serves if the stream's geometry names none.

    A stream with no geometry gives plain Parquet.

    Raises:
        ValueError: The stream has no GeoParquet metadata, and several columns of geometry.
    """
    geo = json.loads((stream.schema.metadata or {}).get(b"geo", "null")) or _geo(stream.schema, crs)
    schema = pa.schema(map(_plain, stream.schema), {"geo": json.dumps(geo)} if geo else None)

    def plain(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = [getattr(column, "storage", column) for column in batch.columns]
        return pa.record_batch(columns, schema=schema)

    with pq.ParquetWriter(path, schema) as writer:
        for batch in joined(map(plain, stream)):
            writer.write_batch(batch)


def _plain(field: pa.Field) -> pa.Field:
    """Return the field without its metadata, and with an extension type's storage type."""
    return pa.field(field.name, getattr(field.type, "storage_type", field.type))


def _extension(field: pa.Field) -> tuple[str, bytes]:
    """Return the name and metadata of a field's extension type, which are empty if it has none.

    This works whether or not the function has registered GeoArrow's types.
    """
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    metadata = field.metadata or {}
    return metadata.get(_NAME, b"").decode(), metadata.get(_ABOUT, b"")


def _geo(schema: pa.Schema, crs: str | None) -> dict[str, Any] | None:
    """Return the GeoParquet metadata for the schema's one column of geometry, if it has any."""
    marked = [field for field in schema if _extension(field)[0].startswith("geoarrow.")]
    found = marked or [
        field
        for field in schema
        if field.name.lower() in _USUAL_NAMES and "binary" in str(field.type)
    ]
    if not found:
        return None
    if len(found) > 1:
        raise ValueError(
            f"it has {len(found)} columns of geometry. Give one, as GeoArrow or as WKB in "
            'a column "geometry"'
        )

    name, about = _extension(found[0])
    described = json.loads(about or "{}")
    crs = described.get("crs", crs)
    column = {
        "encoding": "WKB" if name in ("", "geoarrow.wkb") else name.removeprefix("geoarrow."),
        "geometry_types": [],
        # A null says that there is no CRS. If the key were left out, it would mean WGS 84.
        "crs": CRS.from_user_input(crs).to_json_dict() if crs else None,
        **({"edges": described["edges"]} if "edges" in described else {}),
    }
    return {"version": "1.1.0", "primary_column": found[0].name, "columns": {found[0].name: column}}


def main(root: Path, reference: str, _inputs: list[Path], path: Path) -> None:
    """Call the function with no arguments, and write what it returns to `path`."""
    import pandas

    with as_failure(root):
        result = load_function(root, reference)()
    crs, is_frame = None, isinstance(result, pandas.DataFrame | pandas.Series)
    if is_frame or not hasattr(result, "__arrow_c_stream__"):
        result = table_of(result, "a GeoDataFrame, a DataFrame or an Arrow stream")
        crs = result.schema.metadata[CRS_KEY].decode()
    with as_failure(root):  # a stream runs the function's code as it is read
        write_delivery(pa.RecordBatchReader.from_stream(result), path, crs)
