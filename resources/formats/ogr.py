"""Read any format that GDAL does, as Arrow batches with every attribute exact."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from checks.schema import ROW_ID
from resources import gdal, limits
from resources.errors import DeliveryError
from resources.formats import temporal
from resources.formats.features import GEOMETRY, Features, choose_layer, free_name, undecodable

# Large enough to amortise a batch's overhead, and small enough that several fit in memory.
BATCH_BYTES = 8 * 2**20
MOST_BATCH_ROWS = 32_768
_NAMELESS_IDS = ("", "fid", "ogc_fid")


@dataclass(frozen=True)
class Dataset:
    """A file made ready for GDAL."""

    path: Path
    name: str
    """What its publisher calls it."""
    size: int
    options: dict[str, str] = field(default_factory=dict)
    declared: int | None = None
    crs_is_default: bool = False
    is_json: bool = False
    has_one_layer: bool = False
    merges_layers: bool = False
    decode_from: str | None = None


@contextmanager
def _failures(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise undecodable(dataset.name, dataset.decode_from) from None
    except (DataSourceError, DataLayerError, OSError, ValueError, pa.ArrowException) as error:
        reason = str(error).replace(str(dataset.path), dataset.name).split("; It might help")[0]
        if "Too large feature" in reason or "OGR_GEOJSON_MAX_OBJ_SIZE" in reason:
            reason = f"a feature is past the limit of {limits.VERTICES_PER_FEATURE:,} vertices"
        raise DeliveryError(f"{dataset.name} cannot be read: {reason.rstrip('.')}.") from None


def spatial_layers(dataset: Dataset) -> dict[int, str]:
    with gdal.guarded(), _failures(dataset):
        listed = enumerate(pyogrio.list_layers(dataset.path))
        return {number: name for number, (name, kind) in listed if kind is not None}


@contextmanager
def read(dataset: Dataset, wanted: str | None) -> Iterator[Features]:
    with gdal.guarded(), ExitStack() as stack:
        layers = {0: dataset.name} if dataset.has_one_layer else spatial_layers(dataset)
        if dataset.merges_layers and wanted is None and layers:
            yield _merged(dataset, layers)
            return
        chosen = (
            0 if dataset.has_one_layer else choose_layer([*layers.values()], wanted, dataset.name)
        )
        yield stack.enter_context(_layer(dataset, [*layers][chosen]))


@contextmanager
def _layer(dataset: Dataset, layer: int) -> Iterator[Features]:
    def stream(**options: Any) -> Any:
        opened = pyogrio.open_arrow(
            dataset.path,
            layer=layer,
            use_pyarrow=True,
            datetime_as_string=True,
            **dataset.options,
            **options,
        )
        return stack.enter_context(opened)

    with ExitStack() as stack:
        with _failures(dataset):
            info = pyogrio.read_info(dataset.path, layer=layer, **dataset.options)
            if info["geometry_type"] is None:
                raise DeliveryError(f"{dataset.name} holds no layer with geometry.")
            as_text = (
                {"DATE_AS_STRING": "YES"} if dataset.is_json and info["driver"] == "GeoJSON" else {}
            )
            kinds = temporal.TYPES if as_text else ("OFTDateTime",)
            times = {
                n: t for n, t in zip(info["fields"], info["ogr_types"], strict=True) if t in kinds
            }
            types = {}
            if times:
                types = temporal.settle(
                    stream(columns=[*times], read_geometry=False, **as_text)[1], times
                )
            count = info["features"]
            rows = BATCH_BYTES * max(count, 1) // max(dataset.size, 1) if count >= 0 else 2048
            meta, reader = stream(
                return_fids=True, batch_size=min(max(rows, 1), MOST_BATCH_ROWS), **as_text
            )
            empty = pa.RecordBatch.from_pylist([], schema=reader.schema)
            first = next(iter(reader), empty)
        ids = _id_field(info, first)

        def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
            fields, columns = ([ids], [batch.column(0)]) if ids else ([], [])
            for number in range(1, len(meta["fields"]) + 1):
                name, values = batch.schema.field(number).name, batch.column(number)
                if name in types:
                    values = temporal.parse(values, types[name])
                elif dataset.decode_from and pa.types.is_string(values.type):
                    values = _decoded(values, dataset.decode_from)
                fields.append(pa.field(name, values.type))
                columns.append(values)
            wkb = batch.column(len(meta["fields"]) + 1)
            schema = pa.schema([*fields, pa.field(GEOMETRY, wkb.type)])
            return pa.RecordBatch.from_arrays([*columns, wkb], schema=schema)

        def batches() -> Iterator[pa.RecordBatch]:
            with _failures(dataset):
                yield from map(converted, itertools.chain([first], reader))

        with _failures(dataset):
            attributes = pa.schema(list(converted(empty).schema)[:-1])
        declared = dataset.declared if dataset.declared is not None or count < 0 else count
        yield Features(attributes, batches(), info["crs"], dataset.crs_is_default, declared)


def _id_field(info: dict[str, Any], first: pa.RecordBatch) -> pa.Field | None:
    """A column for the feature ids, if they say more than the row number does."""
    name = info["fid_column"] or ("id" if "JSON" in info["driver"] else "")
    if not name or name in info["fields"]:
        return None
    if info["fid_column"].lower() not in _NAMELESS_IDS:
        return pa.field(name, pa.int64())
    ids = first.column(0).to_numpy()
    if np.array_equal(ids, np.arange(len(ids)) + (name != "id")):
        return None
    return pa.field(name, pa.int64(), metadata={ROW_ID: b""})


def _decoded(values: pa.Array, encoding: str) -> pa.Array:
    raw = values.view(pa.binary()).to_pylist()
    return pa.array(
        [None if value is None else value.decode(encoding) for value in raw], pa.string()
    )


def _merged(dataset: Dataset, layers: dict[int, str]) -> Features:
    """KML's folders as one layer, with each one's name in a column."""
    tables = []
    for number, name in layers.items():
        with _layer(dataset, number) as features:
            table = pa.Table.from_batches(list(features.batches))
        folder = pa.repeat(name, len(table))
        tables.append(table.append_column(free_name("folder", table.column_names), folder))
    # A folder with no times at all would make another's dates a clash of types.
    filled = {f.name: f.type for t in tables for f in t.schema if t[f.name].null_count < len(t)}
    tables = [
        pa.table(
            {
                n: t[n] if t[n].null_count < len(t) else pa.nulls(len(t), filled.get(n, t[n].type))
                for n in t.column_names
            }
        )
        for t in tables
    ]
    with _failures(dataset):
        merged = pa.concat_tables(tables, promote_options="permissive")
    attributes = merged.drop_columns(GEOMETRY)
    batches = attributes.append_column(GEOMETRY, merged[GEOMETRY]).to_batches(MOST_BATCH_ROWS)
    return Features(attributes.schema, iter(batches), "EPSG:4326", declared=len(merged))
