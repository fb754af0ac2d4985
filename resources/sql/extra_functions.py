"""Functions of PostGIS that ordinary queries need, and that SedonaDB 0.5 lacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from sedonadb.udf import arrow_udf

_MULTI = (shapely.MultiPoint, shapely.MultiLineString, shapely.MultiPolygon)


def register_functions(engine: Any) -> None:
    """Give an engine ST_CollectionExtract, and `as_value`, which returns its argument."""
    engine.register(arrow_udf(first_type, name="st_collectionextract")(_collection_extract))
    engine.register(arrow_udf(first_type, name="as_value")(lambda value: value.to_array()))


def first_type(types: Sequence[Any], _scalars: object) -> Any:
    """Return the type of a function's first argument, as the type of its result."""
    return types[0]


def _collection_extract(geometry: Any, kind: Any = None) -> pa.Array:
    """Return each geometry's points (kind 1), lines (2) or polygons (3): by default its highest."""
    wkb = pa.array(geometry.storage.to_array())
    shapes = shapely.from_wkb(wkb.cast(pa.large_binary()).to_numpy(zero_copy_only=False))
    kinds = shapely.get_dimensions(shapes) + 1
    if kind is not None:
        kinds = np.asarray(pa.array(kind.to_array()).fill_null(0))
        if not np.isin(kinds, (1, 2, 3)).all():
            raise ValueError(
                "ST_CollectionExtract takes 1 for points, 2 for lines or 3 for polygons"
            )
    extracted = [
        None if shape is None else _extracted(shape, k - 1)
        for shape, k in zip(shapes, kinds, strict=True)
    ]
    return pa.array(shapely.to_wkb(extracted, flavor="iso"), pa.binary()).cast(wkb.type)


def _extracted(shape: shapely.Geometry, dimension: int) -> shapely.Geometry:
    if shape.geom_type != "GeometryCollection" and shapely.get_dimensions(shape) == dimension:
        return shape
    parts = shapely.get_parts(shape)
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts = shapely.get_parts(parts)
    return _MULTI[dimension]([*parts[shapely.get_dimensions(parts) == dimension]])
