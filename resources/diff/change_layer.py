"""A diff as a layer, with a row for each change."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from spatial_assets.geo.geometry.arrays import Indices
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources.diff import outlines, values
from spatial_assets.resources.diff.artifact import side_by_side
from spatial_assets.resources.diff.comparison import Diff
from spatial_assets.resources.diff.outlines import Outlines
from spatial_assets.resources.formats.artifacts.writer import write_columns
from spatial_assets.resources.formats.core.features import GEOMETRY

_OWN_COLUMNS = [
    ("change", pa.string()),
    ("key", pa.string()),
    ("columns", pa.string()),
    ("moved_m", pa.float64()),
    ("row_before", pa.int64()),
    ("row_after", pa.int64()),
    ("wkt_before", pa.large_string()),
]


def write_changes(diff: Diff, path: Path) -> None:
    """Write a GeoParquet file with a row for each row that was added, removed, moved or edited.

    Each has its old and its new attributes. Its geometry is the new one, or the old one of a
    removed row.
    """
    old, new = diff.sides.old, diff.sides.new
    changed, removed = np.flatnonzero((diff.partners < 0) | diff.moved | diff.edited), diff.removed
    olds = np.concatenate([diff.partners[changed], removed])
    news = np.concatenate([changed, np.full(len(removed), -1)])
    fields = [
        (f"{prefix}_{field.name}", field.type)
        for prefix, side in (("old", old), ("new", new))
        for field in side.attributes
    ]
    crs = WGS84 if old.report.has_geometry or new.report.has_geometry else None
    own_fields = [each for each in _OWN_COLUMNS if crs or each[0] not in ("moved_m", "wkt_before")]
    old_names, new_names = ([*side.attributes.names, GEOMETRY] for side in (old, new))

    def batches() -> Iterator[list[pa.Array]]:
        for piece, before, after in side_by_side(old, olds, old_names, new, news, new_names):
            own = _described(diff, olds[piece], before, news[piece], after)
            wkb = pc.if_else(news[piece] < 0, before[GEOMETRY], after[GEOMETRY])
            yield [
                *(own[name] for name, _ in own_fields),
                *before.columns[:-1],
                *after.columns[:-1],
                wkb,
            ]

    write_columns(path, pa.schema([*own_fields, *fields]), batches(), crs)


def _described(
    diff: Diff, olds: Indices, before: pa.RecordBatch, news: Indices, after: pa.RecordBatch
) -> dict[str, pa.Array]:
    """Return the values of `_OWN_COLUMNS` for a piece of the changed rows."""
    sides, is_paired = diff.sides, (olds >= 0) & (news >= 0)
    is_moved = is_paired.copy()
    is_moved[is_paired] = diff.moved[news[is_paired]]
    kinds = np.select([olds < 0, news < 0, is_moved], ["added", "removed", "moved"], "edited")

    names = np.full(len(olds), "", object)
    for old, new in sides.columns.compared:
        names[is_paired & values.differ(before[old.name], after[new.name])] += f", {new.name}"

    was, now = (
        Outlines.of(pc.if_else(is_moved, rows[GEOMETRY], None), side.report.crs)
        for rows, side in ((before, sides.old), (after, sides.new))
    )
    key = pc.if_else(news < 0, key_text(diff, before, is_old=True), key_text(diff, after))
    wkt = shapely.to_wkt(was.shapes.geometries(on_invalid="fix"), rounding_precision=-1)
    return {
        "change": pa.array(kinds),
        "key": key,
        "columns": pa.array([each[2:] or None for each in names], pa.string()),
        "moved_m": pa.array(outlines.distances_m(was, now).round(3), from_pandas=True),
        "row_before": pa.array(olds + 1, mask=olds < 0),
        "row_after": pa.array(news + 1, mask=news < 0),
        "wkt_before": pa.array(wkt, pa.large_string()),
    }


def key_text(diff: Diff, rows: pa.RecordBatch, *, is_old: bool = False) -> pa.Array:
    """Return each row's key as text, with commas between its columns, or nulls if there is no key.

    `is_old` says that the rows are from the old side, whose column names may differ.
    """
    columns = (rows[(pair.old if is_old else pair.new).name] for pair in diff.sides.columns.key)
    if parts := [values.spelled(column, column.type) for column in columns]:
        return pc.binary_join_element_wise(*parts, ", ", null_handling="replace")
    return pa.nulls(len(rows), pa.string())
