"""Stream a layer through GDAL itself, since pyogrio cannot limit which drivers take a file."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from spatial_assets.resources import limits
from spatial_assets.resources.formats.core.batches import MOST_BATCH_ROWS
from spatial_assets.resources.formats.core.gdal_crs import definition_of
from spatial_assets.resources.formats.gdal.gdal_warnings import HARMLESS
from spatial_assets.resources.gdal import Warnings, guarded
from spatial_assets.resources.gdal_binding import (
    OPEN_VECTOR,
    Handle,
    api,
    arrow_reader,
    string_list,
)

# Every other driver follows what a file tells it to: a path, a URL or a command.
FILE_DRIVERS = {
    "CSV", "DGN", "DXF", "ESRI Shapefile", "ESRIJSON", "FlatGeobuf", "GeoJSON", "GeoJSONSeq",
    "GeoRSS", "GML", "GPKG", "GPX", "JML", "JSONFG", "MapInfo File", "MapML",
    "MBTiles", "MEM", "MVT", "OGR_GMT", "OpenFileGDB", "OSM", "PMTiles", "S57", "SQLite", "SXF",
    "TopoJSON",
}  # fmt: skip
_FAILURE = 3
_EXPLAIN_FAILURE = 0x40
_UNBOUNDED_TYPES = ("OFTString", "OFTBinary", "OFTDateTime")  # the last is read as text
# SQLite allows a function 127 arguments, or 1,000 in later versions, and a table 2,000 columns.
_MOST_SQL_ARGUMENTS = 100

Layers = dict[int, tuple[str, list[str]]]
"""By position, the name of each layer, and its geometry columns' names."""


@dataclass(frozen=True)
class LayerInfo:
    """What GDAL says of a layer before its features are streamed."""

    driver: str
    name: str
    fields: list[tuple[str, str]]
    """Each field's name and OGR type, such as OFTString."""
    fid_column: str
    """The name of the column of feature ids, or "" if there is none."""
    geometries: list[str]
    """The names of the layer's geometry columns."""
    crs: str | None
    count: int
    """The number of features, or -1 if the whole file would have to be read to know."""
    warnings: Warnings
    """What GDAL said as it opened the file and the layer."""


def _decoded(text: bytes | None) -> str:
    return (text or b"").decode()


@contextmanager
def opened(
    path: Path, options: Mapping[str, str], warnings: Warnings | None = None
) -> Iterator[Handle]:
    """Open a file with only `FILE_DRIVERS` allowed, and add what GDAL says to `warnings`."""
    drivers = string_list(FILE_DRIVERS)
    pairs = string_list(f"{name}={value}" for name, value in options.items())
    with guarded(HARMLESS) as said:
        flags = OPEN_VECTOR | _EXPLAIN_FAILURE
        dataset = api.GDALOpenEx(bytes(path), flags, drivers, pairs, None)
    if not dataset:
        errors = [text for is_error, text in reversed(said) if is_error]
        raise _unreadable("; ".join(errors) or "GDAL gives no reason")

    if warnings is not None:
        warnings += said
    try:
        yield dataset
    finally:
        with guarded():
            api.GDALClose(dataset)


def _unreadable(reason: str) -> OSError:
    return OSError(reason.replace("`", "'").replace("\n", " "))


def _layer(dataset: Handle, number: int) -> Handle:
    layer: Handle | None = api.GDALDatasetGetLayer(dataset, number)
    if not layer:
        raise _unreadable(f"Layer '{number}' could not be opened")
    return layer


def _driver(dataset: Handle) -> str:
    return _decoded(api.GDALGetDriverShortName(api.GDALGetDatasetDriver(dataset)))


def _geometry_fields(layer: Handle) -> list[Handle]:
    definition = api.OGR_L_GetLayerDefn(layer)
    count = api.OGR_FD_GetGeomFieldCount(definition)
    return [api.OGR_FD_GetGeomFieldDefn(definition, n) for n in range(count)]


def _geometries(layer: Handle) -> list[str]:
    return [_decoded(api.OGR_GFld_GetNameRef(field)) for field in _geometry_fields(layer)]


def _fields(layer: Handle) -> list[tuple[str, str]]:
    definition = api.OGR_L_GetLayerDefn(layer)
    fields = []
    for number in range(api.OGR_FD_GetFieldCount(definition)):
        field = api.OGR_FD_GetFieldDefn(definition, number)
        kind = _decoded(api.OGR_GetFieldTypeName(api.OGR_Fld_GetType(field)))
        fields.append((_decoded(api.OGR_Fld_GetNameRef(field)), f"OFT{kind}"))
    return fields


def _crs(layer: Handle, geometry: int) -> str | None:
    if geometry:
        crs = api.OGR_GFld_GetSpatialRef(_geometry_fields(layer)[geometry])
    else:
        crs = api.OGR_L_GetSpatialRef(layer)
    if not crs and api.CPLGetLastErrorType() == _FAILURE:
        raise _unreadable(_decoded(api.CPLGetLastErrorMsg()))  # corrupt, rather than absent
    return definition_of(crs) if crs else None


def layers_of(path: Path, options: Mapping[str, str] | None = None) -> Layers:
    """Return the file's layers, with or without geometry, but for the format's own tables."""
    with opened(path, options or {}) as dataset, guarded():
        numbers = range(api.GDALDatasetGetLayerCount(dataset))
        layers = (
            (n, _layer(dataset, n))
            for n in numbers
            if not api.GDALDatasetIsLayerPrivate(dataset, n)
        )
        return {n: (_decoded(api.OGR_L_GetName(layer)), _geometries(layer)) for n, layer in layers}


def layer_info(path: Path, number: int, geometry: int, options: Mapping[str, str]) -> LayerInfo:
    """Describe the layer at position `number`, with the CRS of its column at `geometry`."""
    warnings: Warnings = []
    with opened(path, options, warnings) as dataset, guarded():
        with guarded(HARMLESS) as said:
            layer = _layer(dataset, number)
            fields = _fields(layer)

        # A CRS that GDAL cannot read counts as no CRS, which the CRS check deals with.
        crs = _crs(layer, geometry)
        with guarded(HARMLESS) as counting:
            force = _driver(dataset) == "GeoJSONSeq"  # that driver counted them on opening the file
            count = api.OGR_L_GetFeatureCount(layer, force)

        return LayerInfo(
            driver=_driver(dataset),
            name=_decoded(api.OGR_L_GetName(layer)),
            fields=fields,
            crs=crs,
            fid_column=_decoded(api.OGR_L_GetFIDColumn(layer)),
            geometries=_geometries(layer),
            count=count,
            warnings=warnings + said + counting,
        )


def header_encoding(shapefile: Path) -> str | None:
    """Return the encoding that the language driver in a Shapefile's .dbf stands for, if any."""
    with opened(shapefile, {}) as dataset, guarded():
        item = (b"ENCODING_FROM_LDID", b"SHAPEFILE")
        return _decoded(api.GDALGetMetadataItem(_layer(dataset, 0), *item)) or None


def _features(layer: Handle) -> Iterator[Handle]:
    while feature := api.OGR_L_GetNextFeature(layer):
        try:
            yield feature
        finally:
            api.OGR_F_Destroy(feature)


def has_features(path: Path, number: int) -> bool:
    """Whether the layer at position `number` has any feature."""
    with opened(path, {}) as dataset, guarded():
        return any(True for _ in _features(_layer(dataset, number)))


def filled_geometries(path: Path, number: int) -> list[int]:
    """Return the positions of the layer's geometry columns that some row fills."""
    with opened(path, {}) as dataset, guarded():
        layer = _layer(dataset, number)
        columns = range(len(_geometry_fields(layer)))
        unfilled = set(columns)
        for feature in _features(layer):
            for column in [*unfilled]:
                shape = api.OGR_F_GetGeomFieldRef(feature, column)
                if shape and not api.OGR_G_IsEmpty(shape):
                    unfilled.remove(column)
            if not unfilled:
                break
    return [column for column in columns if column not in unfilled]


def ids_only_number_rows(path: Path, number: int, options: Mapping[str, str]) -> bool:
    """Whether the ids of the layer at position `number` run from 1 to its count, with no gap."""
    with opened(path, options) as dataset, guarded():
        layer = _layer(dataset, number)
        if _driver(dataset) == "GPKG":  # its index tells, without a pass over the rows
            return _is_numbered_from_one(dataset, layer, api.OGR_L_GetFeatureCount(layer, 1))

        unwanted = [*(name for name, _ in _fields(layer)), "OGR_GEOMETRY"]
        api.OGR_L_SetIgnoredFields(layer, string_list(unwanted))
        count = 0
        with _stream(layer, MOST_BATCH_ROWS, 0, with_ids=True) as reader:
            for batch in reader:
                if not np.array_equal(batch.column(0), count + 1 + np.arange(len(batch))):
                    return False
                count += len(batch)
        return True


def feature_number_of_warning(
    warning: str, path: Path, number: int, options: Mapping[str, str]
) -> int | None:
    """Return the number, from 1, of the feature at which GDAL gives this warning, or None.

    This reads the layer again, feature by feature.
    """
    with opened(path, options) as dataset, guarded(HARMLESS) as said:
        for row, _ in enumerate(_features(_layer(dataset, number)), 1):
            if any(text == warning for _, text in said):
                return row
            said.clear()
    return None


@contextmanager
def arrow_stream(
    path: Path,
    number: int,
    options: Mapping[str, str],
    *,
    rows: int,
    only: Collection[str] | None = None,
) -> Iterator[pa.RecordBatchReader]:
    """Open a layer as a stream of Arrow batches of at most `rows` rows.

    Each batch has the ids, the fields and the geometries, or `only` the named fields. Take each
    batch within `guarded`.
    """
    with opened(path, options) as dataset, ExitStack() as streams:

        def start(rows: int, skip: int) -> pa.RecordBatchReader:
            streams.close()  # a layer has one stream at a time
            return streams.enter_context(_stream(layer, rows, skip, with_ids=only is None))

        with guarded():
            layer = _layer(dataset, number)
            if _driver(dataset) == "OSM":  # GDAL would queue other layers' features, and stop
                interest = f"SET interest_layers = {_decoded(api.OGR_L_GetName(layer))}"
                api.GDALDatasetExecuteSQL(dataset, interest.encode(), None, None)
            if only is not None:
                others = [name for name, _ in _fields(layer) if name not in only]
                ignored = string_list([*others, "OGR_GEOMETRY"])
                api.OGR_L_SetIgnoredFields(layer, ignored)
            if _driver(dataset) == "GPKG":
                reader = _within_read_limit(dataset, layer, rows, start)
            else:
                reader = start(rows, 0)
        yield reader


def _stream(layer: Handle, rows: int, skip: int, *, with_ids: bool) -> pa.RecordBatchReader:
    settings = [
        f"MAX_FEATURES_IN_BATCH={rows}",
        f"INCLUDE_FID={'YES' if with_ids else 'NO'}",
        "DATETIME_AS_STRING=YES",
        "GEOMETRY_METADATA_ENCODING=GEOARROW",
    ]
    reader = arrow_reader(layer, settings, skip)
    if reader is None:
        raise _unreadable(_decoded(api.CPLGetLastErrorMsg()))
    return reader


def _within_read_limit(
    dataset: Handle, layer: Handle, rows: int, start: Callable[[int, int], pa.RecordBatchReader]
) -> pa.RecordBatchReader:
    """Return a stream of a GeoPackage's batches, none of them past READ_BYTES.

    If ids have gaps, or once a batch has met the limit, GDAL reads on a thread of its own, which
    does not see this thread's options. Only then are the rows measured, at the cost of a scan.
    GDAL's generic reader would stay on this thread, but it drops microseconds.
    """
    count = api.OGR_L_GetFeatureCount(layer, 1)
    if not _is_numbered_from_one(dataset, layer, count):
        return start(_rows_that_fit(dataset, layer, rows), 0)
    reader = start(rows, 0)

    def batches() -> Iterator[pa.RecordBatch]:
        taken = 0
        for batch in reader:
            yield batch
            taken += len(batch)
            if len(batch) < rows and taken < count:
                yield from start(_rows_that_fit(dataset, layer, rows), taken)
                return

    return pa.RecordBatchReader.from_batches(reader.schema, batches())


def _is_numbered_from_one(dataset: Handle, layer: Handle, count: int) -> bool:
    table, fid = _decoded(api.OGR_L_GetName(layer)), _decoded(api.OGR_L_GetFIDColumn(layer))
    if not fid:
        return False
    # In a subquery each, min and max are one look-up. In one query they would be a scan.
    first, last = (f"(SELECT {end}({quoted(fid)}) FROM {quoted(table)})" for end in ("min", "max"))
    return bool(_select_number(dataset, f"SELECT {first} = 1 AND {last} = {count}"))


def _rows_that_fit(dataset: Handle, layer: Handle, most: int) -> int:
    """Return how many rows, up to `most`, stay within READ_BYTES in every column.

    This holds even if the table's largest rows come together.
    """
    names = [name for name, kind in _fields(layer) if kind in _UNBOUNDED_TYPES]
    if not (names := [*names, *_geometries(layer)]):
        return most
    sizes = [f"ifnull(length(CAST({quoted(name)} AS BLOB)), 0)" for name in names]
    groups = (sizes[i : i + _MOST_SQL_ARGUMENTS] for i in range(0, len(sizes), _MOST_SQL_ARGUMENTS))
    widest = _greatest(map(_greatest, groups))
    table = quoted(_decoded(api.OGR_L_GetName(layer)))

    largest = f"SELECT {widest} AS size FROM {table} ORDER BY 1 DESC LIMIT {most}"
    running = "sum(size) OVER (ORDER BY size DESC ROWS UNBOUNDED PRECEDING)"
    fitting = f"SELECT {running} <= {limits.READ_BYTES} AS fits FROM ({largest})"
    query = f"SELECT CASE WHEN min(fits) = 0 THEN sum(fits) ELSE {most} END FROM ({fitting})"
    if rows := _select_number(dataset, query):
        return rows
    raise _unreadable("Too large feature")  # GDAL's own words for it


def _greatest(sizes: Iterable[str]) -> str:
    return f"max(0, {', '.join(sizes)})"  # with one argument, max would be the aggregate


def _select_number(dataset: Handle, query: str) -> int:
    result = api.GDALDatasetExecuteSQL(dataset, query.encode(), None, None)
    if not result:
        raise _unreadable(_decoded(api.CPLGetLastErrorMsg()))
    with ExitStack() as owned:
        owned.callback(api.GDALDatasetReleaseResultSet, dataset, result)
        row = api.OGR_L_GetNextFeature(result)
        if not row:
            raise _unreadable(_decoded(api.CPLGetLastErrorMsg()))
        owned.callback(api.OGR_F_Destroy, row)
        return int(api.OGR_F_GetFieldAsInteger64(row, 0))


def quoted(name: str) -> str:
    """Return a name quoted as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'
