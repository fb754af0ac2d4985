"""The process in which a `python` layer's function runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import shapely

from spatial_assets.layers.functions.calls import FunctionError, as_failure
from spatial_assets.layers.functions.user_code import load_function
from spatial_assets.resources.formats.artifacts.dataframes import read_dataframe
from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.resources.formats.core.features import GEOMETRY, distinct_names, free_name

if TYPE_CHECKING:
    from pandas import DataFrame

CRS = b"crs"
"""The key in a result's schema metadata for its CRS, which is WKT, or empty if it has none."""
BATCH_ROWS = 32_768


def main(root: Path, reference: str, inputs: list[Path], result: Path) -> None:
    """Call the function on a GeoDataFrame of each input, and write its answer as Arrow."""
    frames = [read_dataframe(Extract(artifact)) for artifact in inputs]
    with as_failure(root):
        answer = load_function(root, reference)(*frames)
    table = table_of(answer, "a GeoDataFrame or a DataFrame")
    with pa.ipc.new_stream(result, table.schema) as writer:
        writer.write_table(table, BATCH_ROWS)


def table_of(result: Any, wanted: str) -> pa.Table:
    """Return a GeoDataFrame or GeoSeries as an Arrow table, with WKB last and `CRS` as metadata.

    A plain DataFrame gives only its columns.

    Raises:
        FunctionError: A column cannot be stored, or the result is of another type. `wanted` says
            in the message what it should have been.
    """
    import geopandas
    import pandas

    if isinstance(result, geopandas.GeoSeries):
        result = result.to_frame(GEOMETRY)
    if not isinstance(result, pandas.DataFrame):
        raise FunctionError(f"gave {type(result).__name__}, not {wanted}.")

    is_spatial = (
        isinstance(result, geopandas.GeoDataFrame) and result.active_geometry_name in result
    )
    shapes = [name for name, dtype in result.dtypes.items() if dtype.name == "geometry"]
    if shapes and not is_spatial:
        raise FunctionError(
            f'gave a frame whose column "{shapes[0]}" holds shapes, but is not its geometry. Make '
            "it so with `set_geometry`, or drop it to give a table."
        )
    try:
        table = _as_table(result, result.active_geometry_name if is_spatial else None)
    except (pa.ArrowException, ValueError) as error:
        raise FunctionError(f"returned a column that cannot be stored: {error}") from None
    crs = result.crs.to_wkt() if is_spatial and result.crs else ""
    return table.replace_schema_metadata({CRS: crs})


def _as_table(frame: "DataFrame", geometry: str | None) -> pa.Table:
    if geometry is None:
        frame = _with_plain_labels(frame)
    # A named index holds data, as after `dissolve`.
    frame = frame.reset_index(
        level=[n for n in frame.index.names if n is not None and n not in frame]
    )
    others = [(str(name), column) for name, column in frame.items() if name != geometry]

    names = distinct_names([name for name, _ in others], [GEOMETRY], fold_case=False)
    arrays = [_as_array(column) for _, column in others]
    if geometry is None:
        return pa.Table.from_arrays(arrays, names)
    wkb = pa.array(shapely.to_wkb(frame[geometry].to_numpy(), flavor="iso"), pa.large_binary())
    return pa.Table.from_arrays([*arrays, wkb], [*names, GEOMETRY])


def _with_plain_labels(frame: "DataFrame") -> "DataFrame":
    """Return a summary with a name for its row labels, and one level of column names.

    `describe` and `pivot_table` give such frames. An index of whole numbers only counts the rows.
    """
    if frame.columns.nlevels > 1:
        names = ["_".join(filter(None, map(str, each))) for each in frame.columns]
        frame = frame.set_axis(names, axis="columns")
    if frame.index.names == [None] and frame.index.dtype.kind not in "iu":
        frame = frame.rename_axis(free_name("index", [*map(str, frame.columns)]))
    return frame


def _as_array(column: Any) -> pa.Array:
    """Return a pandas column as an Arrow array. A further column of geometry becomes WKT."""
    if column.dtype.name == "geometry":
        return pa.array(column.to_wkt(rounding_precision=-1))
    values = pa.array(column)
    if pa.types.is_dictionary(values.type) and pa.types.is_nested(
        getattr(values.type.value_type, "storage_type", values.type.value_type)
    ):
        return pa.array(column.cat.rename_categories(str))  # the intervals that `cut` gives
    return values
