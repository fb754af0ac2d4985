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
from spatial_assets.resources.formats.core.selection import snake_case
from spatial_assets.resources.formats.reading import open_features

# A larger layer gets no proposal, since reading it whole would take too much memory and time.
MOST_BYTES = 2**27
# Among fewer rows, almost any column is unique by chance.
LEAST_ROWS = 5
GAP_M = 0.5
_LIKE_AN_ID = re.compile(
    r"(id|code|fips|nummer|uprn|usrn|apn)$|(^|_)(key|pin|ref|nr|no|num|number)$|^(id|code)_"
)
# The first line matches row numbers and Esri's GlobalID, which change with each export. The second
# matches names that only look like ids. A wrong guess by name only withholds a suggestion here.
# In `diff` it would hide edits, so `diff` looks at the values instead.
_NO_KEY = re.compile(
    r"^((ogc_)?fid|object_?id|gid|oid|row_?id|gml_id|global_?id)$"
    r"|(valid|paid|void|centroid|solid|liquid|acid)$|phone|fax|(^|_)tel|house|street_n"
)
# An identifier is short, and is no sentence.
_CODE = r"^[^\s.]\S{0,63}( \S{1,12})?$"


def proposals(path: Path, layer: str | None, report: Report) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each setting that the delivery meets: `key`, and `rules`.

    A delivery with very few rows, or too large to hold in memory, gets no proposal.
    """
    if report.features < LEAST_ROWS:
        return
    table = _whole(path, ReadOptions(layer, has_geometry=report.has_geometry))
    if table is None:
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
    """Return a column that looks like an identifier, and is filled and unique in every row."""
    fitting = [
        each.name
        for each in columns
        if each.kind in ("text", "integer")
        and each.values == len(table)
        and not each.row_id
        and is_named_like_an_id(each.name)
        and len(pc.unique(table[each.name])) == len(table)
        and pc.all(pc.match_substring_regex(table[each.name].cast(pa.string()), _CODE)).as_py()
    ]
    # A column such as `num` may be unique by chance, so a name with "id" in it is preferred.
    return min(fitting, key=lambda name: "id" not in name.lower(), default=None)


def is_named_like_an_id(name: str) -> bool:
    """Whether a column's name is that of an identifier which lasts from export to export.

    >>> [*filter(is_named_like_an_id, ["GEOID20", "GlobalID", "PhoneNumber", "valid", "SiteNo"])]
    ['GEOID20', 'SiteNo']
    """
    words = re.sub(r"_?\d+$", "", snake_case(name))
    return bool(_LIKE_AN_ID.search(words)) and not _NO_KEY.search(words)
