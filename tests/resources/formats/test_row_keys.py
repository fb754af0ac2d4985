"""A version of an earlier stored format is known by its rows."""

import pyarrow as pa
import pytest
import shapely

from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources.formats.artifacts.row_keys import have_same_rows
from spatial_assets.resources.formats.artifacts.writer import write_columns


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ("POINT Z (9.000000000001 48 300.000000000001)", True),
        ("POINT Z (9.001 48 300)", False),
        ("POINT Z (9 48 310)", False),
        ("POINT M (9 48 300)", False),
    ],
)
def test_same_rows_differ_only_in_last_digits(tmp_path, other, is_same):
    for name, wkt in {"a": "POINT Z (9 48 300)", "b": other}.items():
        wkb = pa.array([shapely.to_wkb(shapely.from_wkt(wkt), flavor="iso"), None])
        write_columns(tmp_path / name, pa.schema([]), [[wkb]], WGS84)
    assert have_same_rows(tmp_path / "a", tmp_path / "b") == is_same
