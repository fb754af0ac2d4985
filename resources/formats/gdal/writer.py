"""Write features through GDAL, and make sure that all of them reached the disk."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from spatial_assets.resources import gdal
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.formats.artifacts.extract import Adjustments
from spatial_assets.resources.formats.core.features import (
    GEOMETRY,
    Features,
    distinct_names,
    free_name,
)
from spatial_assets.resources.formats.core.geometry_types import as_multi, common_type, dimensions
from spatial_assets.resources.formats.writing.disk import write_failures
from spatial_assets.resources.formats.writing.notes import Note, Notes
from spatial_assets.resources.formats.writing.text import as_text
from spatial_assets.resources.formats.writing.values import (
    has_any,
    in_milliseconds,
    is_text,
    plain,
    without_nul,
)
from spatial_assets.resources.gdal_binding import OPEN_VECTOR, api

# GeoPackage's entry for no CRS. Given None, pyogrio warns, and silencing that would change the
# warning filters of the whole process.
UNDEFINED_CRS = 'LOCAL_CS["Undefined SRS"]'
# GDAL's default is 1.4, at which GDAL 3.6 warns. Nothing here needs more than 1.2.
_GEOPACKAGE_VERSION = "1.2"
_DATE_TIME = {"GDAL:OGR:type": "DateTime"}


def gdal_crs(crs: str) -> str:
    """Return a CRS as its authority's code if it has one, or else as WKT.

    GDAL takes fewer spellings than pyproj.

    >>> gdal_crs("OSGB36 / British National Grid")
    'EPSG:27700'
    """
    parsed = CRS.from_user_input(crs)
    code = parsed.to_authority()
    return ":".join(code) if code and parsed.equals(code) else parsed.to_wkt()


def layer_type(types: Collection[str]) -> str:
    """Return pyogrio's name for the geometry type of a layer that holds these types.

    Where only some rows have Z or M, the name has neither, and GDAL marks them as optional.

    >>> layer_type(["Polygon Z", "MultiPolygon Z"]), layer_type(["Point", "Point Z"])
    ('MultiPolygon Z', 'Point')
    """
    kind, extras = common_type(types), dimensions(types)
    if kind is None:
        return "Unknown"
    names = {"": kind, "Z": f"{kind} Z", "M": f"Measured {kind}", "ZM": f"Measured 3D {kind}"}
    return names[extras.pop() if len(extras) == 1 else ""].replace("Measured Point", "PointM")


def write_layer(
    features: Features,
    path: Path,
    layer: str,
    types: Collection[str] = (),
    *,
    indexed: bool = True,
    metadata: dict[str, str] | None = None,
) -> Adjustments:
    """Add a layer to a `.gpkg`, or write a `.fgb`, and return what had to be adjusted.

    `types` are the geometry types that occur. With none, the layer is declared to hold any type.
    `indexed` says whether it gets a spatial index, and `metadata` goes with the layer.
    """
    notes, is_sqlite = Notes(), path.suffix == ".gpkg"
    columns = features.attributes.names
    names = distinct_names(columns, [GEOMETRY], fold_case=True)
    kind = common_type(types)
    is_promoted = kind and any(name.partition(" ")[0] != kind for name in types)
    if is_promoted:
        notes.add(f"Single geometries are {kind}s of one part")

    def portable(batch: list[pa.Array]) -> list[pa.Array]:
        *attributes, wkb = batch
        stored = [
            _portable(values, notes.about(name), is_sqlite=is_sqlite)
            for name, values in zip(columns, attributes, strict=True)
        ]
        return [*stored, as_multi(wkb) if is_promoted else wkb]

    empty = [pa.nulls(0, type_) for type_ in (*features.attributes.types, pa.binary())]
    schema = pa.record_batch(portable(empty), [*names, GEOMETRY]).schema
    for number, values in enumerate(empty):
        if pa.types.is_timestamp(plain(values, lambda _: None).type):
            schema = schema.set(number, schema.field(number).with_metadata(_DATE_TIME))
    batches = (pa.record_batch(portable(b.columns), schema=schema) for b in features.batches)

    if not features.has_geometry:
        rows = (batch.drop_columns(GEOMETRY) for batch in batches)
        options = {"FID": free_name("fid", names)}
        write_batches(schema.remove(len(names)), rows, path, layer, None, None, options, metadata)
        return notes.adjustments(columns, names)

    crs, options = features.crs, {"SPATIAL_INDEX": "YES" if indexed else "NO"}
    if is_sqlite:
        crs = crs or UNDEFINED_CRS
        options |= {"FID": free_name("fid", names), "GEOMETRY_NAME": free_name("geom", names)}
    write_batches(schema, batches, path, layer, layer_type(types), crs, options, metadata)
    return notes.adjustments(columns, names)


def _portable(values: pa.Array, note: Note, *, is_sqlite: bool) -> pa.Array:
    """Return the values as GDAL will store them. Text serves where GDAL has no exact type."""
    values = plain(values, note)
    type_ = values.type
    if is_text(type_):
        return without_nul(values, note)
    if pa.types.is_timestamp(type_):
        # Given timestamps and not text, GDAL would round the last second of 1969 up to 1970.
        return as_text(in_milliseconds(values, note), note)
    if pa.types.is_floating(type_) and is_sqlite:
        if has_any(pc.is_nan(values)):
            note("NaN is null")
        if np.signbit(values.filter(pc.equal(values, 0))).any():
            note("Negative zero is zero")
    if pa.types.is_uint64(type_) or pa.types.is_decimal(type_) or pa.types.is_time(type_):
        note("Decimals, times of day and unsigned 64-bit integers are text")
        return as_text(values, note)
    return as_text(values, note) if pa.types.is_nested(type_) else values


def write_batches(
    schema: pa.Schema,
    batches: Iterator[pa.RecordBatch],
    path: Path,
    layer: str,
    geometry_type: str | None,
    crs: str | None,
    options: dict[str, str],
    metadata: dict[str, str] | None = None,
) -> None:
    """Write batches to a layer as they are, and confirm that every row reached the file.

    `options` are GDAL's layer creation options. A table has no `geometry_type`. A failure to write
    is a `ServiceError`.
    """
    count = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in batches:
            count += len(batch)
            yield batch

    # Left alone, GDAL's warnings would become Python warnings in the host process.
    with write_failures(path, DataSourceError, DataLayerError, RuntimeError), gdal.warnings():
        pyogrio.write_arrow(
            pa.RecordBatchReader.from_batches(schema, counted()),
            path,
            layer=layer,
            geometry_name=GEOMETRY if geometry_type else None,
            geometry_type=geometry_type,
            crs=crs,
            dataset_options={"VERSION": _GEOPACKAGE_VERSION} if path.suffix == ".gpkg" else None,
            layer_options=options,
            layer_metadata=metadata or None,
        )
    confirm_whole(path, layer, count)


def confirm_whole(path: Path, name: str, count: int) -> None:
    """Raise a `ServiceError` unless the file's layer `name` has all `count` features.

    GDAL can meet a full disk as it closes a file, and say nothing.
    """
    if not _is_whole(path, name, count):
        raise ServiceError(f"{path.name} lacks some of its {count:,} features. Is the disk full?")


def _is_whole(path: Path, name: str, count: int) -> bool:
    """Whether the layer has `count` features, and the last of them can be read.

    The header of a file that was cut off may still give the right count.
    """
    with gdal.guarded(), ExitStack() as undo:
        file = api.GDALOpenEx(bytes(path), OPEN_VECTOR, None, None, None)
        if not file:
            return False
        undo.callback(api.GDALClose, file)
        layer = api.GDALDatasetGetLayerByName(file, name.encode())
        if not layer or api.OGR_L_GetFeatureCount(layer, 1) != count:
            return False
        if not count:
            return True

        last_id = count if path.suffix == ".gpkg" else count - 1
        said = undo.enter_context(gdal.warnings())
        last = api.OGR_L_GetFeature(layer, last_id)
        undo.callback(api.OGR_F_Destroy, last)
        return bool(last) and not any(is_error for is_error, _ in said)
