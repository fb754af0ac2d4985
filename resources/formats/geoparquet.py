"""GeoParquet, read and written a batch at a time."""

import base64
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from checks.crs.interpretation import WGS84, horizontal
from checks.geometry.arrays import Bounds, total_bounds
from checks.geometry.wkb import type_name
from resources.errors import DeliveryError
from resources.formats.features import GEOMETRY, GEOMETRY_FIELD, Features, free_name

BATCH_BYTES = 8 * 2**20
ROW_GROUP_BYTES = 24 * 2**20
SIDES = ("xmin", "ymin", "xmax", "ymax")
_BBOX = pa.struct([(side, pa.float64()) for side in SIDES])
_NATIVE_DEPTH = {
    "point": 0,
    "linestring": 1,
    "multipoint": 1,
    "polygon": 2,
    "multilinestring": 2,
    "multipolygon": 3,
}


@contextmanager
def _failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise DeliveryError(f"{path.name} cannot be read as GeoParquet: {error}") from None


def _description(file: pq.ParquetFile) -> tuple[str, dict[str, Any]]:
    """The geometry column's name and metadata."""
    if geo := json.loads((file.metadata.metadata or {}).get(b"geo", b"{}")):
        return geo["primary_column"], geo["columns"][geo["primary_column"]]
    for column in file.schema:
        logical = json.loads(column.logical_type.to_json())
        if logical["Type"] in ("Geometry", "Geography"):
            return column.name, {"encoding": "WKB", "crs": logical.get("crs") or WGS84}
    raise ValueError("it has no geometry column")


@contextmanager
def read(path: Path) -> Iterator[Features]:
    with _failures(path):
        file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
        name, described = _description(file)
    covering = described.get("covering", {}).get("bbox", {}).get("xmin", [None])[0]
    fields = [f for f in file.schema_arrow if f.name not in (name, covering, "__index_level_0__")]
    crs = described.get("crs", WGS84)

    def batches() -> Iterator[pa.RecordBatch]:
        names = [field.name for field in fields]
        with _failures(path):
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                rows = min(
                    BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1) + 1, 65_536
                )
                for batch in file.iter_batches(rows, [number], [*names, name], use_threads=False):
                    wkb = _as_wkb(batch[name], described["encoding"])
                    yield pa.RecordBatch.from_arrays(
                        [*map(batch.column, names), wkb], [*names, GEOMETRY]
                    )

    with file:
        text = json.dumps(crs) if isinstance(crs, dict) else crs
        others = json.loads((file.metadata.metadata or {}).get(b"geo", b"{}")).get(
            "columns", {}
        ).keys() - {name}
        notes = [
            f'Column "{other}" is kept as WKB bytes, in its own CRS.' for other in sorted(others)
        ]
        assumed = "crs" not in described
        yield Features(pa.schema(fields), batches(), text, assumed, file.metadata.num_rows, notes)


def _as_wkb(values: pa.Array, encoding: str) -> pa.Array:
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    if encoding == "WKB":
        return values
    present = values.is_valid().to_numpy(zero_copy_only=False)
    nested, offsets = values.drop_null(), []
    for _ in range(_NATIVE_DEPTH[encoding]):
        offsets.append(nested.offsets.to_numpy() - nested.offsets[0].as_py())
        nested = nested.flatten()
    coordinates = np.column_stack(
        [axis.to_numpy(zero_copy_only=False) for axis in nested.flatten()]
    )
    geometries = np.full(len(values), None)
    kind = shapely.GeometryType[encoding.upper()]
    geometries[present] = shapely.from_ragged_array(kind, coordinates, tuple(offsets[::-1]) or None)
    return pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary())


def read_bounds(path: Path) -> Iterator[Bounds]:
    """Each feature's bounds, from a file that `Writer` wrote."""
    with _failures(path), pq.ParquetFile(path) as file:
        column = _description(file)[1]["covering"]["bbox"]["xmin"][0]
        for batch in file.iter_batches(columns=[column]):
            yield np.stack(
                [side.to_numpy(zero_copy_only=False) for side in batch[column].flatten()]
            )


def _leaves(schema: pa.Schema) -> list[str]:
    """The paths that Parquet gives to a schema's columns."""
    sink = pa.BufferOutputStream()
    pq.write_metadata(schema, sink)
    return [column.path for column in pq.read_metadata(pa.BufferReader(sink.getvalue())).schema]


class Writer:
    """GeoParquet 1.1 in EPSG:4326, with a bbox covering."""

    def __init__(self, path: Path, attributes: pa.Schema) -> None:
        self._bbox = free_name("bbox", attributes.names)
        self._schema = pa.schema([*attributes, GEOMETRY_FIELD, (self._bbox, _BBOX)])
        flat = [field.name for field in attributes if not pa.types.is_nested(field.type)]
        sides = [f"{self._bbox}.{side}" for side in SIDES]
        self._file = pq.ParquetWriter(
            path,
            self._schema,
            # Bounds are all but random digits.
            compression=dict.fromkeys(_leaves(self._schema), "snappy")
            | dict.fromkeys(sides, "none"),
            use_dictionary=[
                name for name in flat if pa.types.is_string(attributes.field(name).type)
            ],
            write_statistics=[*flat, *sides],
        )
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0
        self._bounds = np.full((4, 1), np.nan)

    def write(self, attributes: list[pa.Array], wkb: pa.Array, bounds: Bounds) -> None:
        absent = np.isnan(bounds[0])
        mask = pa.array(absent) if absent.any() else None
        bbox = pa.StructArray.from_arrays(list(bounds), fields=list(_BBOX), mask=mask)
        batch = pa.RecordBatch.from_arrays([*attributes, wkb, bbox], schema=self._schema)
        self._bounds = total_bounds(np.hstack([self._bounds, total_bounds(bounds)]))
        self._pending.append(batch)
        self._pending_bytes += batch.nbytes
        if self._pending_bytes > ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            self._file.write_table(pa.Table.from_batches(self._pending))
        self._pending, self._pending_bytes = [], 0

    def finish(self, types: Collection[int]) -> int:
        """Returns the number of rows, as the file itself gives it."""
        self._flush()
        described: dict[str, Any] = {
            "encoding": "WKB",
            # GeoParquet 1.1 has no names for measured types; an empty list means "any".
            "geometry_types": sorted(map(type_name, types)) if max(types, default=0) < 2000 else [],
            "crs": horizontal(WGS84).to_json_dict(),
            "covering": {"bbox": {side: [self._bbox, side] for side in SIDES}},
        }
        if np.isfinite(self._bounds).all():
            described["bbox"] = self._bounds[:, 0].tolist()
        geo = {
            "geo": json.dumps(
                {"version": "1.1.0", "primary_column": GEOMETRY, "columns": {GEOMETRY: described}}
            )
        }
        # Arrow readers take metadata from their own copy of the schema, so it goes there too.
        arrow = base64.b64encode(self._schema.with_metadata(geo).serialize().to_pybytes())
        self._file.add_key_value_metadata({**geo, "ARROW:schema": arrow.decode()})
        self._file.close()
        return int(pq.read_metadata(self._file.where).num_rows)

    def abandon(self) -> None:
        self._file.close()
