"""`python`: a user's function from GeoDataFrames to a GeoDataFrame."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import geopandas
import pyarrow as pa
import shapely

from resources.errors import ServiceError
from resources.formats.features import GEOMETRY, Features, distinct_names
from spatial_assets.layers import read_frame
from spatial_assets.user_code import load_module

BATCH_ROWS = 32_768


class UserFunction:
    def __init__(self, root: Path, reference: str, inputs: list[Path]) -> None:
        module, _, name = reference.partition(":")
        frames = [read_frame(artifact) for artifact in inputs]
        try:
            result = getattr(load_module(root, module), name)(*frames)
        except (Exception, SystemExit) as error:
            own = [
                f
                for f in traceback.extract_tb(error.__traceback__)
                if Path(f.filename).is_relative_to(root) and "site-packages" not in f.filename
            ]
            place = f" at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
            raise ServiceError(
                f"python: {reference} failed{place}: {type(error).__name__}: {error}"
            ) from error
        if isinstance(result, geopandas.GeoSeries):
            result = result.to_frame(GEOMETRY)
        if (
            not isinstance(result, geopandas.GeoDataFrame)
            or result.active_geometry_name not in result
        ):
            raise ServiceError(
                f"python: {reference} gave {type(result).__name__}, not a GeoDataFrame."
            )
        self._crs = result.crs and result.crs.to_wkt()
        try:
            self._table = _as_table(result)
        except (pa.ArrowException, ValueError) as error:
            raise ServiceError(
                f"python: {reference} returned a column that cannot be stored: {error}"
            ) from None

    def match_rate(self) -> None:
        return None

    @contextmanager
    def open(self) -> Iterator[Features]:
        attributes = self._table.drop_columns(GEOMETRY).schema
        yield Features(
            attributes,
            iter(self._table.to_batches(BATCH_ROWS)),
            self._crs,
            declared=len(self._table),
        )


def _as_table(frame: geopandas.GeoDataFrame) -> pa.Table:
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
    if isinstance(column, geopandas.GeoSeries):
        return pa.array(column.to_wkt())
    values = pa.array(column)
    if pa.types.is_dictionary(values.type) and pa.types.is_nested(
        getattr(values.type.value_type, "storage_type", values.type.value_type)
    ):
        return pa.array(column.cat.rename_categories(str))  # the intervals that `cut` gives
    return values
