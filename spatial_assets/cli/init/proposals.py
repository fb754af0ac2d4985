"""`init`: propose a key and a coverage rule that a delivery already meets."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from spatial_assets.checks.core.columns import Column
from spatial_assets.checks.core.report import Report
from spatial_assets.geo import coverage
from spatial_assets.geo.proj.interpretation import Interpretation, is_known
from spatial_assets.resources.formats.core.features import GEOMETRY, ReadOptions
from spatial_assets.resources.formats.core.geometry_types import common_type
from spatial_assets.resources.formats.core.plain_shapes import plain_shapes
from spatial_assets.resources.formats.reading import open_features

# A proposal is not worth holding more than this in memory, or waiting for.
MOST_BYTES = 2**27
# Among fewer rows, almost any column is unique by chance.
LEAST_ROWS = 5
GAP_M = 0.5
_LIKE_AN_ID = re.compile(r"(?i)(id|code|key|pin|ref|nr|no|num|number|nummer|fips)$|^(id|code)")
# A format's own row numbers, which change with each export. `diff` ignores fewer such names,
# since a wrong guess would hide edits there, and here it only withholds a suggestion.
_ROW_NUMBERS = re.compile(r"(?i)(ogc_)?fid(_\d+)?|objectid(_\d+)?|gid|oid|rowid|gml_id")


def proposals(path: Path, layer: str | None, report: Report) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each setting that the delivery meets: `key`, and `rules`.

    A delivery with very few rows, or too large to hold in memory, gets no proposal.
    """
    if (
        report.features < LEAST_ROWS
        or (table := _whole(path, ReadOptions(layer, has_geometry=report.has_geometry))) is None
    ):
        return
    if key := _key(table, report.columns):
        yield "key", key

    is_areas = common_type(report.geometry_types) in ("Polygon", "MultiPolygon")
    if is_areas and report.passed and report.crs and is_known(report.crs):
        shapes = np.concatenate(
            [plain_shapes(each)[0].geometries() for each in table[GEOMETRY].chunks]
        )
        shapes = shapes[shapely.area(shapes) > 0]
        ground = coverage.GroundScale.of(Interpretation(report.crs), shapely.bounds(shapes).T)
        for gap_m in (GAP_M, 0):
            if not coverage.misfits(shapes, ground, gap_m).any():
                yield "rules", {"fits": {"coverage": {"gap_m": gap_m}}}
                return


def _whole(path: Path, options: ReadOptions) -> pa.Table | None:
    """Read a whole layer into memory, or return None if it exceeds `MOST_BYTES`."""
    batches, size = [], 0
    with open_features(path, options) as features:
        for batch in features.batches:
            batches.append(batch)
            if (size := size + batch.nbytes) > MOST_BYTES:
                return None
    return pa.Table.from_batches(batches)


def _key(table: pa.Table, columns: list[Column]) -> str | None:
    """Return a column that is filled and unique in every row, and so could be the key, or None.

    A column that is named like an identifier comes first. Otherwise it must hold text, since counts
    differ only by chance.
    """
    fitting = [
        each
        for each in columns
        if each.kind in ("text", "integer")
        and each.values == len(table)
        and not (each.row_id or _ROW_NUMBERS.fullmatch(each.name))
        and len(pc.unique(table[each.name])) == len(table)
    ]
    named = [each for each in fitting if _LIKE_AN_ID.search(each.name)]
    texts = [each for each in fitting if each.kind == "text"]
    return next((each.name for each in (*named, *texts)), None)
