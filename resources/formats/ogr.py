"""Read any format that GDAL does, as Arrow batches with every attribute exact."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from checks.core.columns import ROW_ID
from resources import gdal, limits
from resources.errors import DeliveryError
from resources.formats import gdal_layers, integrity, temporal
from resources.formats.features import GEOMETRY, Features, choose_layer, free_name, undecodable
from resources.formats.inference import infer

# Large enough to amortise a batch's overhead, and small enough that several fit in memory.
BATCH_BYTES = 8 * 2**20
MOST_BATCH_ROWS = 32_768
# The pass that finds columns' types reads no geometry, so its batches can be longer.
TYPING_BATCH_ROWS = 65_536
MOST_NOTES = 3
# GDAL may quote a whole feature in a complaint.
MOST_COMPLAINT_CHARACTERS = 200
_DEFAULTS = ("EPSG:4326", "EPSG:4979")
_NAMELESS_IDS = ("", "fid", "ogc_fid")


Parser = Callable[[pa.Array], pa.Array]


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
    denies_wgs84: bool = False
    """It names another CRS. GDAL falls back to WGS 84 if it cannot resolve that one."""
    untyped: bool = False
    """GML with no schema, read as text because GDAL's guesses clip and trim numbers."""
    has_one_layer: bool = False
    merges_layers: bool = False
    decode_from: str | None = None


@contextmanager
def _failures(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise undecodable(dataset.name, dataset.decode_from) from None
    except (OSError, ValueError, pa.ArrowException) as error:
        reason = str(error).replace(str(dataset.path), dataset.name)
        if "Too large feature" in reason or "OGR_GEOJSON_MAX_OBJ_SIZE" in reason:
            reason = f"a feature is past the limit of {limits.VERTICES_PER_FEATURE:,} vertices"
        raise DeliveryError(f"{dataset.name} cannot be read: {reason.rstrip('.')}.") from None


def spatial_layers(dataset: Dataset) -> dict[int, str]:
    with _failures(dataset):
        return gdal_layers.spatial_layers(dataset.path)


@contextmanager
def read(dataset: Dataset, wanted: str | None) -> Iterator[Features]:
    layers = {0: dataset.name} if dataset.has_one_layer else spatial_layers(dataset)
    if dataset.merges_layers and wanted is None and layers:
        yield _merged(dataset, layers)
        return
    chosen = 0 if dataset.has_one_layer else choose_layer([*layers.values()], wanted, dataset.name)
    with _layer(dataset, [*layers][chosen]) as features:
        yield features


@contextmanager
def _layer(dataset: Dataset, layer: int) -> Iterator[Features]:
    with ExitStack() as stack:
        with _failures(dataset):
            info = gdal_layers.layer_info(dataset.path, layer, dataset.options)
            if not info.has_geometry:
                raise DeliveryError(f"{dataset.name} holds no layer with geometry.")
            is_geojson, count = info.driver == "GeoJSON", info.count
            options = dataset.options | ({"DATE_AS_STRING": "YES"} if is_geojson else {})
            stream = partial(gdal_layers.arrow_stream, dataset.path, layer, options)
            parsers = _parsers(stream, info, untyped=dataset.untyped)
            rows = BATCH_BYTES * max(count, 1) // max(dataset.size, 1) if count >= 0 else 2048
            rows = min(max(rows, 1), MOST_BATCH_ROWS)
            reader = stack.enter_context(stream(rows=rows))
            if is_geojson:
                integrity.require_all_features(dataset.path, dataset.name, count)
            crs = None if dataset.denies_wgs84 and info.crs in _DEFAULTS else info.crs
            if info.driver == "GML":
                integrity.require_one_crs(dataset.path, dataset.name)
            notes: list[str] = []
            batches = _whole_batches(reader, dataset, notes)
            first = next(batches, pa.RecordBatch.from_pylist([], schema=reader.schema))
            ids = _id_field(info, first)
            if ids and is_geojson and not integrity.has_whole_number_ids(dataset.path, count):
                ids = None
                notes.append("The features' ids are mixed or repeated, and were left out.")
            convert = partial(_converted, len(info.fields), ids, parsers, dataset.decode_from)
            attributes = pa.schema(list(convert(first.slice(0, 0)).schema)[:-1])

        def converted() -> Iterator[pa.RecordBatch]:
            with _failures(dataset):
                yield from map(convert, itertools.chain([first], batches))

        declared = dataset.declared if dataset.declared is not None or count < 0 else count
        yield Features(attributes, converted(), crs, dataset.crs_is_default, declared, notes)


def _parsers(
    stream: Callable[..., Any], info: gdal_layers.LayerInfo, *, untyped: bool
) -> dict[str, Parser]:
    """For the columns that are read as text. A first pass over just those finds their types."""
    kinds = (
        ["OFTString"]
        if untyped
        else temporal.TYPES
        if info.driver == "GeoJSON"
        else ["OFTDateTime"]
    )
    columns = {n: t for n, t in info.fields if t in kinds}
    if not columns:
        return {}

    def batches() -> Iterator[pa.RecordBatch]:
        with stream(rows=TYPING_BATCH_ROWS, only=columns) as reader, gdal.guarded():
            yield from reader

    if untyped:
        return {name: form.read for name, form in infer(batches, columns).forms.items()}
    types = temporal.settle(batches(), columns)
    return {name: partial(temporal.parse, type_=type_) for name, type_ in types.items()}


def _whole_batches(
    reader: pa.RecordBatchReader, dataset: Dataset, notes: list[str]
) -> Iterator[pa.RecordBatch]:
    """GDAL gives a feature that it cannot parse a null geometry, or half of one, and reads on."""
    while True:
        # Guarded batch by batch, as the caller's own code runs on this thread in between.
        with gdal.guarded() as said:
            batch = next(reader, None)
        for is_error, complaint in dict.fromkeys(said):
            text = complaint[:MOST_COMPLAINT_CHARACTERS]
            unknown = "Unsupported geometry" in text and not integrity.has_blank_geometry(
                dataset.path
            )
            if is_error or unknown:
                raise ValueError(f"a feature is corrupt. {text}")
            if len(notes) < MOST_NOTES and (note := f"GDAL: {text.rstrip('.')}.") not in notes:
                notes.append(note)
        if batch is None:
            return
        yield batch


def _converted(
    fields: int,
    ids: pa.Field | None,
    parsers: dict[str, Parser],
    decode_from: str | None,
    batch: pa.RecordBatch,
) -> pa.RecordBatch:
    """GDAL's batch has the ids, then the fields, then the geometries."""
    columns = [(ids, batch.column(0))] if ids else []
    for name, values in zip(batch.column_names[1:], batch.columns[1 : fields + 1], strict=False):
        if name in parsers:
            values = parsers[name](values)
        elif decode_from and pa.types.is_string(values.type):
            values = _decoded(values, decode_from)
        columns.append((pa.field(name, values.type), values))
    wkb = batch.column(fields + 1)
    schema, arrays = zip(*columns, (pa.field(GEOMETRY, wkb.type), wkb), strict=True)
    return pa.RecordBatch.from_arrays(list(arrays), schema=pa.schema(schema))


def _id_field(info: gdal_layers.LayerInfo, first: pa.RecordBatch) -> pa.Field | None:
    """A column for the feature ids, if they say more than the row number does."""
    name = info.fid_column or ("id" if "JSON" in info.driver else "")
    if not name or name in dict(info.fields):
        return None
    if info.fid_column.lower() not in _NAMELESS_IDS:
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
