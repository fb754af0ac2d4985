"""Recognise an artifact's rows again, by hashes that every release makes alike."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from spatial_assets.geo.geometry.arrays import Floats, Indices, Keys, Mask
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.geoparquet import geoparquet

# Few enough that a batch of large geometries stays small.
BATCH_ROWS = 4096
SAME_DEGREES = 1e-9  # a tenth of a millimetre
# Z and M are in any unit. They are never transformed, but are interpolated along long edges.
SAME_SHARE = 1e-9
_NONE = np.empty(0, np.uint64)


def have_same_rows(a: Path, b: Path) -> bool:
    """Whether two artifacts have the same rows in the same order, within rounding of geometry.

    Checksums cannot tell, since other releases of Arrow and PROJ give the same rows other bytes,
    and other last digits.
    """
    with geoparquet.read(a) as ours, geoparquet.read(b) as theirs:
        summaries = [
            (each.attributes, each.stated_count, each.has_geometry) for each in (ours, theirs)
        ]
    if summaries[0] != summaries[1] or (ours.has_geometry and not _have_same_geometry(a, b)):
        return False
    return all(
        np.array_equal(_hashes(a, column), _hashes(b, column)) for column in ours.attributes.names
    )


def _have_same_geometry(a: Path, b: Path) -> bool:
    with pq.ParquetFile(a) as ours, pq.ParquetFile(b) as theirs:
        batches = (file.iter_batches(BATCH_ROWS, columns=[GEOMETRY]) for file in (ours, theirs))
        for pair in zip(*batches, strict=False):
            one, other = (Shapes.scan(batch[GEOMETRY]) for batch in pair)
            if not (
                np.array_equal(one.offsets, other.offsets)
                and np.array_equal(one.types, other.types)
                and np.allclose(one.points(), other.points(), rtol=0, atol=SAME_DEGREES)
                and np.allclose(_z_and_m(one), _z_and_m(other), rtol=SAME_SHARE, equal_nan=True)
            ):
                return False
    return True


def _z_and_m(shapes: Shapes) -> Floats:
    geometries = shapes.geometries(np.flatnonzero(shapes.types > 1000))
    return np.asarray(shapely.get_coordinates(geometries, include_z=True, include_m=True)[:, 2:])


def geometry_hashes(artifact: Path) -> Keys:
    """Return a hash of each row's WKB in an artifact."""
    return _hashes(artifact, GEOMETRY)


class RowFinder:
    """Finds rows by their published geometry."""

    def __init__(self, hashes: Keys) -> None:
        self._order = np.argsort(hashes)
        self._ordered = hashes[self._order]

    @classmethod
    def of(cls, artifacts: Sequence[Path]) -> Self:
        """Return a finder for the rows of these artifacts, which are numbered through in turn."""
        return cls(np.concatenate([*map(geometry_hashes, artifacts)]))

    def find(self, wkb: pa.Array) -> tuple[Indices, Mask]:
        """Return each geometry's row, and whether it was found. See `positions`."""
        return self.positions(value_hashes(wkb))

    def positions(self, hashes: Keys) -> tuple[Indices, Mask]:
        """Return the position of a row with each hash, and whether there is such a row.

        Where there is none, the position means nothing.
        """
        if not len(self._ordered):
            return np.zeros(len(hashes), np.int64), np.zeros(len(hashes), bool)
        at = np.searchsorted(self._ordered, hashes).clip(max=len(self._ordered) - 1)
        return self._order[at], self._ordered[at] == hashes


def _hashes(artifact: Path, column: str) -> Keys:
    with pq.ParquetFile(artifact) as file:
        groups = range(file.num_row_groups)
        batches = (
            b for n in groups for b in geoparquet.read_columns(file, [column], BATCH_ROWS, n)
        )
        return np.concatenate([_NONE, *(value_hashes(batch[column]) for batch in batches)])


def value_hashes(values: pa.Array) -> Keys:
    """Return a 64-bit hash of each value.

    The ledger keeps these hashes for recalled versions, so `geo/hashing.py` cannot replace them.
    """
    from pandas.util import hash_array

    return np.asarray(hash_array(_as_text(values), categorize=False))


def _as_text(values: pa.Array) -> np.ndarray:
    """Return the values as bytes of text, with an empty string for null.

    So 10 hashes alike in whichever type a format gives it.
    """
    try:
        text = values if pa.types.is_binary(values.type) else values.cast(pa.string())
    except pa.ArrowException:
        text = pa.array([str(value) for value in values.to_pylist()], pa.string())
    return np.asarray(text.cast(pa.binary()).fill_null(b"").to_numpy(zero_copy_only=False), object)
