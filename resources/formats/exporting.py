"""Write features as GeoPackage or FlatGeobuf."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from checks.crs.interpretation import WGS84
from resources import gdal
from resources.errors import ServiceError
from resources.formats import gdal_layers, geoparquet
from resources.formats.features import GEOMETRY, Features, distinct_names, free_name

# GeoPackage's entry for no CRS. Given None, pyogrio warns, and warning filters are the host's.
_UNDEFINED_CRS = 'LOCAL_CS["Undefined SRS"]'


def as_json(values: pa.Array) -> pa.Array:
    texts = [
        None if v is None else json.dumps(v, default=str, ensure_ascii=False)
        for v in values.to_pylist()
    ]
    return pa.array(texts, pa.string())


def _portable(values: pa.Array) -> pa.Array:
    """In a type that GDAL stores exactly. Text serves where it has none."""
    if isinstance(values, pa.ExtensionArray):
        return _portable(values.storage)
    if pa.types.is_dictionary(values.type):
        return _portable(values.dictionary_decode())
    if pa.types.is_nested(values.type):
        return as_json(values)
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return values.cast(pa.timestamp(values.type.unit, "UTC"))
    if pa.types.is_duration(values.type):
        return values.cast(pa.int64())
    exotic = (
        pa.types.is_uint64,
        pa.types.is_decimal,
        pa.types.is_time,
        pa.types.is_null,
        pa.types.is_string_view,
    )
    return values.cast(pa.string()) if any(test(values.type) for test in exotic) else values


def dimensions(types: Collection[str]) -> str:
    """
    >>> dimensions(["Point", "LineString Z"])
    'Z'
    """
    return "".join(letter for letter in "ZM" if any(letter in t.partition(" ")[2] for t in types))


def _layer_type(types: Collection[str]) -> str:
    """pyogrio's name for a layer's one type. GeoPackage lets a mixture keep its Z and M."""
    if len(types) != 1:
        return "Unknown"
    kind, _, extra = next(iter(types)).partition(" ")
    names = {"": kind, "Z": f"{kind} Z", "M": f"Measured {kind}", "ZM": f"Measured 3D {kind}"}
    return names[extra].replace("Measured Point", "PointM")


def export_file(artifact: Path, path: Path, types: Collection[str], *, has_gaps: bool) -> None:
    """`has_gaps` is for rows without geometry, which FlatGeobuf's index cannot hold."""
    indexed = path.suffix == ".gpkg" or not has_gaps
    # FlatGeobuf keeps Z and M only if the layer's type has them, and pyogrio cannot say "any, Z".
    indirect = path.suffix == ".fgb" and len(types) > 1 and dimensions(types)
    first = path.with_suffix(".staged.gpkg") if indirect else path
    with geoparquet.read(artifact) as features:
        features.crs = WGS84
        write_layer(features, first, path.stem, types, indexed=indexed and not indirect)
    if indirect:
        index = f"SPATIAL_INDEX={'YES' if indexed else 'NO'}"
        families = {name.split()[0].removeprefix("Multi") for name in types}
        single = len(families) == 1 and families != {"GeometryCollection"}
        kind = ["-nlt", f"Multi{families.pop()}"] if single else []  # more readers take that
        options = ["-f", "FlatGeobuf", "-dim", f"XY{indirect}", *kind, "-lco", index]
        gdal.translate(first, path, options)


def write_layer(
    features: Features, path: Path, layer: str, types: Collection[str] = (), *, indexed: bool = True
) -> int:
    """Add a layer to a `.gpkg`, or write a `.fgb`. Returns how many features it holds."""
    names = distinct_names(features.attributes.names, [GEOMETRY], fold_case=True)
    empty = [_portable(pa.array([], field.type)) for field in features.attributes]
    schema = pa.schema(
        [*zip(names, (values.type for values in empty), strict=True), (GEOMETRY, pa.binary())]
    )
    options = {"SPATIAL_INDEX": "YES" if indexed else "NO"}
    crs = features.crs
    if path.suffix == ".gpkg":
        crs = crs or _UNDEFINED_CRS
        options |= {"FID": free_name("fid", names), "GEOMETRY_NAME": free_name("geom", names)}
    count = 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in features.batches:
            count += len(batch)
            yield pa.RecordBatch.from_arrays(
                [*map(_portable, batch.columns[:-1]), batch.columns[-1]], schema=schema
            )

    try:
        with gdal.complaints():  # or they become warnings. What matters is raised, or counted below
            pyogrio.write_arrow(
                pa.RecordBatchReader.from_batches(schema, batches()),
                path,
                layer=layer,
                geometry_name=GEOMETRY,
                geometry_type=_layer_type(types),
                crs=crs,
                layer_options=options,
            )
        # GDAL can meet a full disk as it closes the file, and say nothing.
        written = gdal_layers.count_features(path, layer)
    except (DataSourceError, DataLayerError, OSError, RuntimeError) as error:
        raise ServiceError(f"{path.name} could not be written: {error}") from None
    if written != count:
        raise ServiceError(f"{path.name} holds {written:,} of {count:,} features after writing.")
    return count
