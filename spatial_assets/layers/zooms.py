"""How deep tiles should go, judged by where their features lie and how large they are."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from spatial_assets.geo.geometry.arrays import Bounds, Floats, Mask, total_bounds
from spatial_assets.geo.geometry.wkb import LINE, Shapes
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.resources.formats.pmtiles import mercator

# Web maps stretch zoom 14 to street level. A wide layer stops sooner, at about this many tiles,
STREET_ZOOM = 14
USUAL_TILES = 20_000
# and small or crowded features go on, at most to where a tile unit is 4 cm.
DEEPEST_ZOOM = 18
# Each tile that a feature's box reaches takes a cut. This bounds those after the first few.
MOST_CUTS = 100_000
CUTS_PER_FEATURE = 4
# A `max_zoom` that asks for more would take gigabytes, and the tiler cannot be interrupted.
LIMIT_OF_CUTS = 4_000_000
# A feature keeps its shape if it spans a pixel, and all but this share of a layer should.
PIXEL_UNITS = 8
SMALL_SHARE = 0.1
# About what these take in a tile, beside the attributes.
FEATURE_BYTES, VERTEX_BYTES = 8, 2


@dataclass(frozen=True)
class Layout:
    """Of the rows of one input."""

    located: Mask
    polar: Mask
    """Wholly beyond the map's edge."""
    lines: Mask
    boxes: Bounds
    """In Mercator's square."""
    weights: Floats
    """Roughly, each row's bytes in a tile."""

    @classmethod
    def of(cls, file: Path) -> Self:
        bounds, weights, lines = [np.empty((4, 0))], [np.empty(0)], [np.empty(0, bool)]
        with geoparquet.read(file) as features:
            for batch in features.batches:
                shapes = Shapes.scan(batch[GEOMETRY])
                bounds.append(shapes.bounds())
                lines.append(~shapes.features_with(shapes.role != LINE))
                vertices = np.bincount(shapes.owner, shapes.size, len(shapes))
                attributes = batch.drop_columns(GEOMETRY).nbytes / len(batch)
                weights.append(FEATURE_BYTES + VERTEX_BYTES * vertices + attributes)
        degrees = np.hstack(bounds)
        _, south, _, north = degrees
        polar = (south > mercator.EDGE_DEGREES) | (north < -mercator.EDGE_DEGREES)
        boxes = np.vstack([mercator.to_square(degrees[:2]), mercator.to_square(degrees[2:])])
        return cls(~np.isnan(south), polar, np.concatenate(lines), boxes, np.concatenate(weights))

    @property
    def sizes(self) -> Floats:
        return np.asarray((self.boxes[2:] - self.boxes[:2]).max(axis=0))

    def undrawable(self, zoom: int) -> Mask:
        """The tiler would keep a line that rounds to a point, and no map would show it."""
        return self.polar | (self.lines & (self.sizes < mercator.unit(zoom)))


def deepest_zoom(layouts: Collection[Layout]) -> int:
    layouts = [layout for layout in layouts if layout.located.any()]
    if not layouts:
        return 0
    boxes = np.hstack([layout.boxes[:, layout.located] for layout in layouts])
    weights = np.concatenate([layout.weights[layout.located] for layout in layouts])
    usual = min(map(_for_extent, layouts))
    wanted = _for_crowds(boxes, weights, max(usual, *map(_for_shapes, layouts)))
    return next(zoom for zoom in range(wanted, -1, -1) if _extra_cuts(boxes, zoom) <= MOST_CUTS)


def _for_extent(layout: Layout) -> int:
    west, south, east, north = total_bounds(layout.boxes)[:, 0]
    share = (east - west) * (north - south)
    return max(zoom for zoom in range(STREET_ZOOM + 1) if share * 4**zoom <= USUAL_TILES)


def _for_shapes(layout: Layout) -> int:
    """Points, and specks that no zoom would draw, ask for none."""
    sizes = layout.sizes[layout.sizes > mercator.unit(DEEPEST_ZOOM)]
    if not len(sizes):
        return 0
    small = np.quantile(sizes, SMALL_SHARE, method="higher")
    return min(int(np.ceil(np.log2(PIXEL_UNITS * mercator.unit(0) / small))), DEEPEST_ZOOM)


def _for_crowds(boxes: Bounds, weights: Floats, least: int) -> int:
    """Where the fullest tile is light, or nearly as light as it gets: no zoom parts duplicates."""
    centres = (boxes[:2] + boxes[2:]) / 2

    def fullest(zoom: int) -> float:
        column, row = (centres * 2**zoom).astype(np.int64)
        _, tile = np.unique(column << 32 | row, return_inverse=True)
        return float(np.bincount(tile, weights).max())

    enough = max(mercator.TILE_BYTES, 2 * fullest(DEEPEST_ZOOM))
    return next(zoom for zoom in range(least, DEEPEST_ZOOM + 1) if fullest(zoom) <= enough)


def extra_cuts(layouts: Collection[Layout], zoom: int) -> float:
    return sum(_extra_cuts(layout.boxes[:, layout.located], zoom) for layout in layouts)


def _extra_cuts(boxes: Bounds, zoom: int) -> float:
    cuts = ((boxes[2:] - boxes[:2]) * 2**zoom + 1).prod(axis=0)
    return float(cuts.sum() - CUTS_PER_FEATURE * len(cuts))
