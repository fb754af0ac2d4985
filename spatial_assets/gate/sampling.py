"""A bounded, evenly spaced sample of a stream of geometry, for maps and for naming a CRS."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from spatial_assets.geo.footprint import NOWHERE, Marks, to_marks
from spatial_assets.geo.geometry.arrays import Geometries, Indices, spread
from spatial_assets.geo.geometry.wkb import Shapes

# A sample of this size is enough for a map, and bounds the memory however large the delivery or
# its features are.
MOST_FEATURES = 3000
MOST_BYTES = 4 * 2**20
# This many marks are kept of rows' first vertices, and as many of other vertices: 1 MiB in all.
MOST_MARKS = 2**16
# This is more pixels than a map has across, so that the simplifying of a sketch does not show.
MAP_PIXELS = 1000
# A shape with no more vertices than this is not worth simplifying.
FEW_VERTICES = 16


class GeometrySample:
    """An evenly spaced sample of whole geometries, which is thinned as more rows arrive."""

    def __init__(self) -> None:
        self.rows: Indices = np.empty(0, np.int64)
        """The position of each sampled row among all the rows."""
        self._wkb = pa.array([], pa.large_binary())
        self._stride = 1

    def add(self, first_row: int, shapes: Shapes) -> None:
        """Sample the next batch, and halve the sample for as long as it is over its limits."""
        taken = np.arange(-first_row % self._stride, len(shapes), self._stride)
        taken = taken[shapes.types[taken] > 0]
        if not len(taken):
            return
        self.rows = np.concatenate([self.rows, first_row + taken])
        self._wkb = pa.concat_arrays([self._wkb, shapes.wkb_of(taken)])
        while len(self.rows) > MOST_FEATURES or (len(self.rows) > 1 and self._bytes() > MOST_BYTES):
            self._stride *= 2
            kept = (self.rows % self._stride == 0) | (np.arange(len(self.rows)) == 0)
            self.rows, self._wkb = self.rows[kept], self._wkb.filter(kept)

    def _bytes(self) -> int:
        return int(pc.sum(pc.binary_length(self._wkb)).as_py())

    def geometries(self) -> Geometries:
        """Return the sampled geometries, in the order of `rows`."""
        return Shapes.scan(self._wkb).geometries(on_invalid="fix")


class MarkSample:
    """An evenly spaced sample of the marks of rows' first vertices.

    A mark is small, so this reaches many more rows than `GeometrySample` does.
    """

    def __init__(self) -> None:
        self._marks: Marks = np.empty(0, np.uint64)
        self._stride = 1

    def add(self, first_row: int, marks: Marks) -> None:
        """Sample the marks of the next batch, and halve the sample for as long as it is too big."""
        self._marks = np.concatenate(
            [self._marks, marks[-first_row % self._stride :: self._stride]]
        )
        while len(self._marks) > MOST_MARKS:
            self._marks, self._stride = self._marks[::2], 2 * self._stride

    def with_vertices(self, placed: Geometries) -> Marks:
        """Return the sampled marks and those of some vertices of `placed`, sorted and distinct.

        `placed` are geometries in EPSG:4326.
        """
        vertices = to_marks(spread(shapely.get_coordinates(placed).T, MOST_MARKS))
        marks = np.unique(np.concatenate([self._marks, vertices]))
        return np.asarray(marks[marks != NOWHERE])


def sketch(placed: Geometries) -> Geometries:
    """Return the geometries in 2D, with no more detail than a map of them all can show.

    Missing and empty geometries are dropped. A shape that simplifying would erase becomes its box.
    """
    placed = placed[~shapely.is_missing(placed) & ~shapely.is_empty(placed)]
    if not len(placed):
        return np.asarray(placed)
    west, south, east, north = shapely.total_bounds(placed)
    tolerance = min(east - west, north - south) / MAP_PIXELS
    detailed = shapely.get_num_coordinates(placed) > FEW_VERTICES
    simple = shapely.force_2d(placed)
    simple[detailed] = shapely.simplify(simple[detailed], tolerance, preserve_topology=False)
    vanished = shapely.is_empty(simple)
    simple[vanished] = shapely.envelope(placed[vanished])
    return np.asarray(simple)
