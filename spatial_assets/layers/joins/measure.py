"""`measure`: each feature's area and length on the ellipsoid."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pyarrow as pa

from spatial_assets.gate.request import Opener
from spatial_assets.geo.geodesy import GEOD, Edges
from spatial_assets.geo.geometry.arrays import Floats
from spatial_assets.geo.geometry.wkb import HOLE, SHELL, Shapes
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.layers.base import FeatureLayer, LayerInputs
from spatial_assets.layers.joins.pairing import qualified
from spatial_assets.resources.formats.core.features import GEOMETRY, Features
from spatial_assets.resources.formats.geoparquet import geoparquet

COLUMNS = ("area_m2", "length_m")
# Up to this length, a geodesic is a great circle on the equal-area sphere to a few millimetres.
LONGEST_EDGE_M = 10_000.0


def _authalic(sine: Floats) -> Floats:
    """Return a number proportional to the area from the equator to the latitude of this sine."""
    e = np.sqrt(GEOD.es)
    return np.asarray((1 - GEOD.es) * (sine / (1 - GEOD.es * sine**2) + np.arctanh(e * sine) / e))


def areas_m2(shapes: Shapes, edges: Edges) -> Floats:
    """Return each feature's area on the ellipsoid, less its holes. It is 0 for points and lines.

    `edges` are the edges of `shapes`, which are in EPSG:4326.
    """
    rings = shapes.role[edges.run] >= SHELL
    edges = Edges(edges.start[:, rings], edges.end[:, rings], edges.run[rings]).no_longer_than(
        LONGEST_EDGE_M
    )

    polar = _authalic(np.ones(1))
    latitudes = np.arcsin(
        np.clip(_authalic(np.sin(np.radians([edges.start[1], edges.end[1]]))) / polar, -1, 1)
    )
    a, b = np.tan(latitudes / 2)
    across = edges.end[0] - edges.start[0]
    across -= 360 * np.round(across / 360)
    to_equator = 2 * np.arctan(np.tan(np.radians(across) / 2) * (a + b) / (1 + a * b))

    per_ring = np.abs(np.bincount(edges.run, to_equator, len(shapes.role))) * GEOD.a**2 * polar / 2
    per_ring[shapes.role == HOLE] *= -1
    return np.asarray(np.bincount(shapes.owner, per_ring, len(shapes)), float)


def lengths_m(shapes: Shapes, edges: Edges) -> Floats:
    """Return each feature's geodesic length: along its lines, and round its polygons and holes.

    Where a polygon was cut at the antimeridian, the cut is no boundary, and does not count.
    """
    owner, lengths = shapes.owner[edges.run], edges.lengths_m()
    on_seam = (edges.start[0] == edges.end[0]) & (shapes.role[edges.run] >= SHELL)
    east, west = (
        np.bincount(owner, lengths * (on_seam & (edges.start[0] == x)), len(shapes))
        for x in (180, -180)
    )
    return np.asarray(np.bincount(owner, lengths, len(shapes)) - 2 * np.minimum(east, west), float)


class MeasureLayer(FeatureLayer):
    """A layer that has another layer's rows, with the columns `area_m2` and `length_m` added."""

    measure: str

    kind = "measure"
    shaping_keys: ClassVar[set[str]] = {"measure"}
    follows_inputs = True

    @property
    def parents(self) -> tuple[str, ...]:
        """The one layer that is measured."""
        return (self.measure,)

    @property
    def summary(self) -> str:
        """A sentence that names the layer that is measured."""
        return f"{self.measure}, with each feature's area and length."

    def features(self, layer_inputs: LayerInputs) -> Opener:
        """Return a function that opens the rows with their sizes, null for a null geometry."""
        return partial(_measured, self.measure, layer_inputs.files[0])


@contextmanager
def _measured(layer: str, artifact: Path) -> Iterator[Features]:
    with geoparquet.read(artifact) as source:
        added = [(name, pa.float64()) for name in COLUMNS]
        schema = pa.schema([*qualified(source.attributes, layer, COLUMNS), *added])

        def measured(batch: pa.RecordBatch) -> pa.RecordBatch:
            *attributes, wkb = batch.columns
            shapes = Shapes.scan(wkb)
            edges, absent = Edges.of(shapes), shapes.types == 0
            sizes = [
                pa.array(size(shapes, edges), pa.float64(), mask=absent)
                for size in (areas_m2, lengths_m)
            ]
            return pa.RecordBatch.from_arrays([*attributes, *sizes, wkb], [*schema.names, GEOMETRY])

        rows = map(measured, source.batches)
        yield Features(schema, rows, WGS84, stated_count=source.stated_count, are_valid=True)
