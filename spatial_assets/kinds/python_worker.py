"""The process in which a layer's or a source's function runs. It leaves a result or an error."""

import os
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import shapely

from resources.formats.dataframes import read_dataframe
from resources.formats.extract import Extract
from resources.formats.features import GEOMETRY, distinct_names
from spatial_assets.user_code import load_module

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

RESULT, ERROR, CRS = "result.arrows", "error.txt", b"crs"
DELIVERY = "delivery"
BATCH_ROWS = 32_768
ORPHAN_CHECK_S = 1


class _FunctionError(Exception):
    """Its text follows the function's name in a sentence."""


def main(role: str, reference: str, *paths: str) -> None:
    root, folder, *inputs = map(Path, paths)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is the parent's to explain
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    try:
        result = _result(root, reference, inputs)
        if role == DELIVERY:
            _deliver(result, root, folder / "partial")
        else:
            table = _table_of(result, "a GeoDataFrame")
            with pa.ipc.new_stream(folder / "partial", table.schema) as writer:
                writer.write_table(table, BATCH_ROWS)
    except _FunctionError as error:
        (folder / ERROR).write_text(str(error), "utf-8", "replace")
        return
    (folder / "partial").rename(folder / RESULT)


def _deliver(result: Any, root: Path, path: Path) -> None:
    import pandas

    from spatial_assets.kinds.python_delivery import write_delivery

    crs = None
    if isinstance(result, pandas.DataFrame | pandas.Series) or not hasattr(
        result, "__arrow_c_stream__"
    ):
        result = _table_of(result, "a GeoDataFrame or an Arrow stream")
        crs = result.schema.metadata[CRS].decode()
    with _as_failure(root):  # a stream runs the function's code as it is read
        write_delivery(pa.RecordBatchReader.from_stream(result), path, crs)


@contextmanager
def _as_failure(root: Path) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        # Arrow adds the traceback of whatever made a stream fail.
        told = str(error).partition(". Detail: Python exception")[0]
        raise _FunctionError(
            f"failed{_where(error, root)}: {type(error).__name__}: {told}"
        ) from None


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(ORPHAN_CHECK_S)
    os._exit(1)


def _result(root: Path, reference: str, inputs: list[Path]) -> Any:
    module, _, name = reference.partition(":")
    frames = [read_dataframe(Extract(artifact)) for artifact in inputs]
    with _as_failure(root):
        return getattr(load_module(root, module), name)(*frames)


def _table_of(result: Any, wanted: str) -> pa.Table:
    import geopandas

    if isinstance(result, geopandas.GeoSeries):
        result = result.to_frame(GEOMETRY)
    if not isinstance(result, geopandas.GeoDataFrame) or result.active_geometry_name not in result:
        raise _FunctionError(f"gave {type(result).__name__}, not {wanted}.")
    try:
        table = _as_table(result)
    except (pa.ArrowException, ValueError) as error:
        raise _FunctionError(f"returned a column that cannot be stored: {error}") from None
    return table.replace_schema_metadata({CRS: result.crs.to_wkt() if result.crs else ""})


def _where(error: BaseException, root: Path) -> str:
    """The last line of the user's own that it passed through."""
    for call in reversed(traceback.extract_tb(error.__traceback__)[1:]):
        if Path(call.filename).is_relative_to(root) and "site-packages" not in call.filename:
            return f" at {Path(call.filename).name}, line {call.lineno}"
    return ""


def _as_table(frame: "GeoDataFrame") -> pa.Table:
    # A named index holds data, as after `dissolve`.
    frame = frame.reset_index(
        level=[n for n in frame.index.names if n is not None and n not in frame]
    )
    others = [
        (str(name), column) for name, column in frame.items() if name != frame.active_geometry_name
    ]

    names = distinct_names([name for name, _ in others], [GEOMETRY], fold_case=False)
    wkb = pa.array(shapely.to_wkb(frame.geometry.to_numpy(), flavor="iso"), pa.large_binary())
    return pa.Table.from_arrays(
        [*(_as_array(column) for _, column in others), wkb], [*names, GEOMETRY]
    )


def _as_array(column: Any) -> pa.Array:
    if column.dtype.name == "geometry":
        return pa.array(column.to_wkt())
    values = pa.array(column)
    if pa.types.is_dictionary(values.type) and pa.types.is_nested(
        getattr(values.type.value_type, "storage_type", values.type.value_type)
    ):
        return pa.array(column.cat.rename_categories(str))  # the intervals that `cut` gives
    return values
