"""Which of a Parquet file's columns is its geometry, and what the file says of it."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources.formats.core.crs_codes import resolved_crs

_NATIVE_DEPTH = {
    "point": 0,
    "linestring": 1,
    "multipoint": 1,
    "polygon": 2,
    "multilinestring": 2,
    "multipolygon": 3,
}


@dataclass(frozen=True)
class GeometryColumn:
    """What a Parquet file says of one of its geometry columns."""

    name: str
    crs: str | None
    encoding: str = "WKB"
    """Either "WKB", or the name of a native GeoArrow encoding, such as "polygon"."""
    edges: str | None = None
    """None for straight edges, or else "spherical" or "geodesic"."""
    covering: str | None = None
    """The name of the column that holds each geometry's bounds, if there is one."""
    is_primary: bool = False

    def as_wkb(self, values: pa.Array) -> pa.Array:
        """Return this column's values as WKB, whichever encoding they are in."""
        values = values.storage if isinstance(values, pa.ExtensionArray) else values
        if self.encoding == "WKB":
            return values.cast(pa.binary()) if pa.types.is_binary_view(values.type) else values

        present = values.is_valid().to_numpy(zero_copy_only=False)
        nested, offsets = values.drop_null(), []
        for _ in range(_NATIVE_DEPTH[self.encoding]):
            offsets.append(nested.offsets.to_numpy() - nested.offsets[0].as_py())
            nested = nested.flatten()
        if pa.types.is_fixed_size_list(nested.type):  # GeoArrow's interleaved form
            vertices = nested.flatten().to_numpy().reshape(-1, nested.type.list_size)
        else:
            axes = (axis.to_numpy(zero_copy_only=False) for axis in nested.flatten())
            vertices = np.column_stack([*axes])

        geometries = np.full(len(values), None)
        kind = shapely.GeometryType[self.encoding.upper()]
        geometries[present] = shapely.from_ragged_array(
            kind, vertices, tuple(offsets[::-1]) or None
        )
        return pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary())


def geometry_columns(file: pq.ParquetFile) -> dict[str, GeometryColumn]:
    """Return a file's geometry columns by name, from GeoParquet's metadata and Parquet's types.

    In both, a column that does not mention a CRS is in WGS 84.
    """
    metadata = file.metadata.metadata or {}
    found = {}
    for column in file.schema:
        logical = json.loads(column.logical_type.to_json())
        if logical["Type"] in ("Geometry", "Geography") and column.path == column.name:
            crs = logical.get("crs") or WGS84
            if crs.startswith("projjson:"):
                crs = metadata[crs.removeprefix("projjson:").encode()].decode()
            edges = (
                logical.get("algorithm", "spherical") if logical["Type"] == "Geography" else None
            )
            found[column.name] = GeometryColumn(column.name, _crs(crs), edges=_edges(edges))

    geo = json.loads(metadata.get(b"geo", b"{}"))
    for name, described in geo.get("columns", {}).items():
        typed = found.get(name)
        found[name] = GeometryColumn(
            name,
            typed.crs if typed and "crs" not in described else _crs(described.get("crs", WGS84)),
            described["encoding"],
            _edges(described.get("edges")) or (typed.edges if typed else None),
            described.get("covering", {}).get("bbox", {}).get("xmin", [None])[0],
            is_primary=name == geo["primary_column"],
        )
    return found


def _crs(crs: dict[str, Any] | str | None) -> str | None:
    if crs is None or crs == "srid:0":
        return None
    if isinstance(crs, dict):
        return resolved_crs(json.dumps(crs))
    return resolved_crs(f"srid:{crs}" if crs.isdigit() else crs)


def _edges(name: str | None) -> str | None:
    """Return "spherical" or "geodesic" for a file's name for its edges, or None if planar.

    Vincenty, Thomas, Andoyer and Karney are all ways to compute the ellipsoid's geodesic.
    """
    if name is None or name.lower() == "planar":
        return None
    return "spherical" if name.lower() == "spherical" else "geodesic"
