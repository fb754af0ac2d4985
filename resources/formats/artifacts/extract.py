"""A version's rows as they are handed over: in some CRS, and perhaps only a part of them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import shapely

from spatial_assets.geo.geometry.arrays import Bounds, Mask
from spatial_assets.geo.geometry.wkb import Shapes, type_name
from spatial_assets.geo.hilbert import hilbert_numbers
from spatial_assets.geo.proj.heights import Heights
from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources.credit import Credit
from spatial_assets.resources.formats.artifacts.delivered import Delivered
from spatial_assets.resources.formats.artifacts.sorting import sorted_batches
from spatial_assets.resources.formats.core.features import GEOMETRY, Features
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.wording import listed

Box = tuple[float, float, float, float]
"""West, south, east and north. If west is greater than east, the box crosses the antimeridian."""


class GeometrySummary(NamedTuple):
    """What a writer must know of a layer's geometries before it starts."""

    types: Sequence[str]
    """The geometry types that occur, as `type_name` spells them."""
    has_gaps: bool
    """Whether some row's geometry is null or empty."""


@dataclass(frozen=True)
class Adjustments:
    """What a writer had to change to fit a layer into its format. The catalog records this."""

    renamed: dict[str, str] = field(default_factory=dict)
    """By a column's name in the layer, its name in the export."""
    notes: list[str] = field(default_factory=list)
    """A sentence for each other kind of change."""

    @property
    def sentences(self) -> list[str]:
        """The adjustments in words: one sentence for the renamed columns, and then the notes."""
        pairs = [f'"{ours}" is "{theirs}"' for ours, theirs in self.renamed.items()]
        return [f"Of its columns, {listed(pairs)}.", *self.notes] if pairs else [*self.notes]


@dataclass(frozen=True)
class Extract:
    """The rows of an artifact to hand over: in which CRS, with which columns, in which box."""

    artifact: Path
    crs: str = WGS84
    geometry: Delivered | None = None
    """Geometry in `crs`, row for row, to use in place of the artifact's own."""
    columns: Sequence[str] | None = None
    """The attributes to give, or None for all."""
    box: Box | None = None
    """A box in `crs`. Only the rows that intersect it are given."""
    summary: GeometrySummary | None = None
    """The summary of all the artifact's geometries, if it is known already, which saves a pass."""
    notes: Sequence[str] = ()
    """Sentences on how the geometry came to be in `crs`."""
    heights: Heights | None = None
    """What the layer's Z is, if it has one and that is known."""
    credit: Credit = field(default_factory=Credit)
    sorting_folder: Path | None = None
    """A scratch folder in which to sort the rows along a Hilbert curve. None keeps their order."""

    @contextmanager
    def read(self) -> Iterator[Features]:
        """Open the rows for the length of a `with` block. Each call gives the same rows."""
        # The artifact's covering is in EPSG:4326, so it cannot help with a box in another CRS.
        near = partial(_is_near, box=self.box) if self.box and self.geometry is None else None
        with geoparquet.read(self.artifact, columns=self.columns, near=near) as features:
            declared = None if self.box else features.stated_count
            batches = self._batches(features.batches)
            crs = self.crs if features.has_geometry else None
            yield replace(features, batches=batches, crs=crs, stated_count=declared)

    @cached_property
    def has_geometry(self) -> bool:
        """False for a table, to which `crs` and `box` do not apply."""
        with geoparquet.read(self.artifact, columns=()) as features:
            return features.has_geometry

    @cached_property
    def shapes(self) -> GeometrySummary:
        """The summary of the extract's geometries. Finding it may take a pass over them."""
        if self.summary and not self.box:
            return self.summary
        codes, has_gaps = set(), False
        with self._only_geometry.read() as features:
            for shapes in (Shapes.scan(batch[GEOMETRY]) for batch in features.batches):
                codes.update(np.unique(shapes.types).tolist())
                has_gaps |= len(shapes.leading) < len(shapes)
        return GeometrySummary(sorted(map(type_name, codes - {0})), has_gaps)

    def count(self) -> int:
        """Return the number of rows. With a `box`, this takes a pass over the geometries."""
        with self._only_geometry.read() as features:
            return features.stated_count or sum(map(len, features.batches))

    @property
    def _only_geometry(self) -> "Extract":
        return replace(self, columns=(), sorting_folder=None)

    def _batches(self, stored: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        chosen = self._chosen(stored)
        if self.sorting_folder is None:
            return (batch for batch, _ in chosen)
        keyed = ((batch, hilbert_numbers(Shapes.scan(wkb).bounds())) for batch, wkb in chosen)
        return sorted_batches(keyed, self.sorting_folder)

    def _chosen(
        self, stored: Iterator[pa.RecordBatch]
    ) -> Iterator[tuple[pa.RecordBatch, pa.Array]]:
        """Yield batches of the rows in the box, in `crs`, each with its geometry in EPSG:4326."""
        start = 0
        for batch in stored:
            start, first, in_degrees = start + len(batch), start, batch[GEOMETRY]
            if self.geometry is not None:
                wkb = self.geometry.shapes(first, start).column()
                batch = batch.set_column(batch.num_columns - 1, GEOMETRY, wkb)
            if self.box:
                meets = _meeting(Shapes.scan(batch[GEOMETRY]), self.box)
                batch, in_degrees = batch.filter(meets), in_degrees.filter(meets)
            if len(batch):
                yield batch, in_degrees


def _is_near(bounds: Bounds, box: Box) -> Mask:
    """Return which bounds intersect the box."""
    west, south, east, north = box
    left, bottom, right, top = bounds
    reaches = np.logical_or if west > east else np.logical_and
    return np.asarray(reaches(left <= east, right >= west) & (bottom <= north) & (top >= south))


def _meeting(shapes: Shapes, box: Box) -> Mask:
    """Return which shapes intersect the box."""
    west, south, east, north = box
    if west > east:
        halves = (west, south, 180, north), (-180, south, east, north)
        return _meeting(shapes, halves[0]) | _meeting(shapes, halves[1])
    found = np.zeros(len(shapes), bool)
    if len(shapes.owner):
        near = np.flatnonzero(_is_near(shapes.bounds(), box))
        found[near] = shapely.intersects(shapes.geometries(near), shapely.box(*box))
    return found
