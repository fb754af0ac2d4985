"""GeoParquet, read and written a batch at a time."""

import base64
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spatial_assets.geo.geometry.arrays import Bounds, Mask, total_bounds
from spatial_assets.geo.geometry.wkb import type_name
from spatial_assets.geo.proj.interpretation import WGS84, horizontal
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.base import Reader
from spatial_assets.resources.formats.core.batches import (
    BATCH_BYTES,
    MOST_BATCH_ROWS,
    joined,
    row_bytes,
    without_views,
)
from spatial_assets.resources.formats.core.features import (
    GEOMETRY,
    GEOMETRY_FIELD,
    Features,
    ReadOptions,
    choose_layer,
    free_name,
    no_geometry,
    with_null_geometry,
)
from spatial_assets.resources.formats.geoparquet.geometry_column import (
    GeometryColumn,
    geometry_columns,
)
from spatial_assets.resources.formats.geoparquet.pandas_index import with_pandas_index

# What a batch may come to if every row has the longest of a column's repeated values.
WORST_BATCH_BYTES = 4 * BATCH_BYTES
ROW_GROUP_BYTES = 16 * 2**20
# Rows in spatial order get smaller groups, since a reader can skip only whole groups.
SORTED_GROUP_BYTES = 2**19
SIDES = ("xmin", "ymin", "xmax", "ymax")
_BBOX = pa.struct([(side, pa.float64()) for side in SIDES])


@contextmanager
def _failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise DeliveryError(f"{path.name} cannot be read as GeoParquet.", detail=error) from None


class GeoParquetReader(Reader):
    """Reads a GeoParquet delivery. `layer` may name one of several geometry columns."""

    @contextmanager
    def open(self, path: Path, options: ReadOptions, scratch: Path) -> Iterator[Features]:
        """Open the file as features. It needs no scratch space."""
        with read(path, options.layer) as features:
            if options.has_geometry and not features.has_geometry:
                raise no_geometry(path.name)
            with _failures(path):
                indexed = with_pandas_index(features, path, options.id_columns)
            yield indexed


@contextmanager
def read(
    path: Path,
    layer: str | None = None,
    *,
    columns: Sequence[str] | None = None,
    near: Callable[[Bounds], Mask] | None = None,
) -> Iterator[Features]:
    """Open a GeoParquet file as features, for the length of a `with` block.

    `layer` may name one of several geometry columns, and `columns` the attributes to read. The
    geometry's bbox covering is left out. Plain Parquet gives a table.

    `near` says which bounds are wanted, in a file that `GeoParquetWriter` wrote. Only the rows
    with such bounds are then given, and a row group that has none is not read.
    """
    with _failures(path):
        file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
        geometries = geometry_columns(file)
        geometry = _chosen(geometries, layer, path.name) if geometries else None

    skipped = [geometry.name, geometry.covering] if geometry else []
    fields = [
        f.with_type(without_views(f.type)) for f in file.schema_arrow if f.name not in skipped
    ]
    if columns is not None:
        fields = [pa.schema(fields).field(name) for name in columns]
    names = [field.name for field in fields]

    def batches() -> Iterator[pa.RecordBatch]:
        with _failures(path):
            stored = [*names, geometry.name] if geometry else names
            for batch in _stored_batches(path, file, stored, near):
                values = [batch[field.name].cast(field.type) for field in fields]
                wkb = pa.nulls(len(batch), pa.binary())
                if geometry:
                    wkb = geometry.as_wkb(batch[geometry.name])
                yield pa.RecordBatch.from_arrays([*values, wkb], [*names, GEOMETRY])

    with file:
        yield Features(
            pa.schema(fields),
            joined(batches()),
            geometry.crs if geometry else None,
            stated_count=file.metadata.num_rows,
            notes=[
                f'Column "{other}" is kept as it came, in its own CRS.'
                for other in sorted(geometries.keys() - {*skipped})
            ],
            edges=geometry.edges if geometry else None,
            has_geometry=geometry is not None,
        )


def _stored_batches(
    path: Path, file: pq.ParquetFile, columns: list[str], near: Callable[[Bounds], Mask] | None
) -> Iterator[pa.RecordBatch]:
    """Yield these columns of all the rows, or of the rows whose bounds `near` wants."""
    for number in range(file.num_row_groups):
        wanted = _wanted_rows(file, number, near) if near else None
        if wanted is not None and not wanted.any():
            continue
        rows, start = _batch_rows(path, file, number), 0
        for batch in file.iter_batches(rows, [number], columns, use_threads=False):
            yield batch if wanted is None else batch.filter(wanted[start : start + len(batch)])
            start += len(batch)


def _wanted_rows(file: pq.ParquetFile, number: int, near: Callable[[Bounds], Mask]) -> Mask:
    """Return which rows of a row group have bounds that `near` wants."""
    group, covering = file.metadata.row_group(number), geometry_columns(file)[GEOMETRY].covering
    chunks = {each.path_in_schema: each for each in map(group.column, range(group.num_columns))}
    west, south, east, north = (chunks[f"{covering}.{side}"].statistics for side in SIDES)
    if west and west.has_min_max and not near(np.array([west.min, south.min, east.max, north.max])):
        return np.zeros(group.num_rows, bool)
    return near(_as_bounds(file.read_row_group(number, [covering])[0].combine_chunks()))


def _as_bounds(covering: pa.StructArray) -> Bounds:
    return np.stack([side.to_numpy(zero_copy_only=False) for side in covering.flatten()])


def _chosen(columns: Mapping[str, GeometryColumn], layer: str | None, where: str) -> GeometryColumn:
    if layer and layer in columns:
        return columns[layer]
    primary = [column for column in columns.values() if column.is_primary]
    if len(columns) == 1 or (primary and layer is None):
        return primary[0] if primary else next(iter(columns.values()))
    return [*columns.values()][choose_layer([*columns], layer, where)]


def _batch_rows(path: Path, file: pq.ParquetFile, number: int) -> int:
    """Return how many rows of the row group `number` to read at a time.

    A value that repeats is stored once, so a group's size says little of its size once read.
    """
    group = file.metadata.row_group(number)
    rows = min(BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1) + 1, MOST_BATCH_ROWS)
    repeating = [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and column.has_dictionary_page
        and column.path_in_schema in file.schema_arrow.names
        and column.total_uncompressed_size * min(rows, group.num_rows) > WORST_BATCH_BYTES
    ]
    if not repeating:
        return int(rows)

    # Even one row comes with its column's whole dictionary.
    with pq.ParquetFile(
        path, metadata=file.metadata, read_dictionary=repeating, buffer_size=2**20, pre_buffer=False
    ) as sampled:
        first = next(sampled.iter_batches(1, [number], repeating, use_threads=False))
    values = [column.dictionary for column in first.columns if pa.types.is_dictionary(column.type)]
    longest = sum(int(row_bytes([each], len(each)).max(initial=0)) for each in values)
    return int(min(rows, WORST_BATCH_BYTES // max(longest, 1) + 1))


def read_bounds(path: Path) -> Iterator[Bounds]:
    """Yield the features' bounds a batch at a time, from a file that `GeoParquetWriter` wrote.

    They are NaN for a row that has no geometry, as in a table.
    """
    with _failures(path), pq.ParquetFile(path) as file:
        if GEOMETRY not in file.schema_arrow.names:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            yield from (np.full((4, group.num_rows), np.nan) for group in groups)
            return
        column = geometry_columns(file)[GEOMETRY].covering
        for batch in file.iter_batches(columns=[column]):
            yield _as_bounds(batch[column])


def read_columns(
    file: pq.ParquetFile, columns: Sequence[str], rows: int, group: int
) -> Iterator[pa.RecordBatch]:
    """Yield a row group of a file that `GeoParquetWriter` wrote, in batches of at most `rows`.

    If `columns` has `GEOMETRY`, that must come last. In a table it is null.
    """
    stored = [name for name in columns if name in file.schema_arrow.names]
    batches: Iterator[pa.RecordBatch] = file.iter_batches(rows, [group], stored, use_threads=False)
    is_lacking = GEOMETRY in columns and GEOMETRY not in stored
    return map(with_null_geometry, batches) if is_lacking else batches


def _leaves(schema: pa.Schema) -> list[str]:
    """Return the paths that Parquet gives to a schema's leaf columns."""
    sink = pa.BufferOutputStream()
    pq.write_metadata(schema, sink)
    return [column.path for column in pq.read_metadata(pa.BufferReader(sink.getvalue())).schema]


class GeoParquetWriter:
    """Writes GeoParquet 1.1 with a bbox covering. Call `write` for each batch, then `finish`.

    With a `crs` of None it writes a table, as plain Parquet. Another thread writes each row group
    while the next one fills.
    """

    def __init__(
        self, path: Path, attributes: pa.Schema, crs: str | None = WGS84, *, is_sorted: bool = False
    ) -> None:
        self._crs, self._is_sorted = crs, is_sorted
        self._bbox = free_name("bbox", attributes.names)
        spatial = [GEOMETRY_FIELD, (self._bbox, _BBOX)] if crs else []
        self._schema = pa.schema([*attributes, *spatial])
        flat = [field.name for field in attributes if not pa.types.is_nested(field.type)]
        sides = [f"{self._bbox}.{side}" for side in SIDES]
        self._file = pq.ParquetWriter(
            path,
            self._schema,
            # Bounds are all but random digits, so they are not worth compressing.
            compression=dict.fromkeys(_leaves(self._schema), "snappy")
            | dict.fromkeys(sides, "none"),
            use_dictionary=[
                name for name in flat if pa.types.is_string(attributes.field(name).type)
            ],
            write_statistics=[*flat, *sides],
        )

        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._pending: list[pa.RecordBatch] = []
        self._pending_bytes = 0
        self._bounds = np.full((4, 1), np.nan)

    def write(self, attributes: list[pa.Array], wkb: pa.Array, bounds: Bounds) -> None:
        """Append a batch of rows. `bounds` is NaN for a row that has no geometry."""
        spatial = []
        if self._crs:
            absent = np.isnan(bounds[0])
            mask = pa.array(absent) if absent.any() else None
            spatial = [wkb, pa.StructArray.from_arrays(list(bounds), fields=list(_BBOX), mask=mask)]
            self._bounds = total_bounds(np.hstack([self._bounds, total_bounds(bounds)]))

        batch = pa.RecordBatch.from_arrays([*attributes, *spatial], schema=self._schema)
        self._pending.append(batch)
        self._pending_bytes += batch.nbytes
        if self._pending_bytes > (SORTED_GROUP_BYTES if self._is_sorted else ROW_GROUP_BYTES):
            self._flush()

    def _flush(self) -> None:
        self._wait()
        if self._pending:
            group = pa.Table.from_batches(self._pending)
            self._writing = self._thread.submit(self._file.write_table, group)
        self._pending, self._pending_bytes = [], 0

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()

    def finish(self, types: Collection[int]) -> int:
        """Write the metadata and close the file. Return its number of rows, read back from it.

        `types` are the WKB codes of the geometry types that were written.
        """
        self._flush()
        self._wait()
        if self._crs:
            self._describe_geometry(self._crs, types)
        self.close()
        return int(pq.read_metadata(self._file.where).num_rows)

    def _describe_geometry(self, crs: str, types: Collection[int]) -> None:
        described: dict[str, Any] = {
            "encoding": "WKB",
            # GeoParquet 1.1 has no names for measured types; an empty list means "any".
            "geometry_types": sorted(map(type_name, types)) if max(types, default=0) < 2000 else [],
            "crs": horizontal(crs).to_json_dict(),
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

    def close(self) -> None:
        """Stop the thread and close the file, which is of no use unless `finish` was called."""
        self._thread.shutdown()
        self._file.close()
