"""Choose the deepest zoom of a tile set, by where its features lie and how large they are."""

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

# The usual deepest zoom, which web maps stretch to street level. A wide layer stops sooner, at
# about `USUAL_TILES` tiles.
STREET_ZOOM = 14
USUAL_TILES = 20_000
# Small or crowded features go deeper, at most to this zoom, where a tile unit is 4 cm.
DEEPEST_ZOOM = 18
# A feature is cut once for each tile that its box reaches. The zoom that is chosen needs at most
# `MOST_CUTS` cuts beyond an allowance of `CUTS_PER_FEATURE` for each feature.
MOST_CUTS = 100_000
CUTS_PER_FEATURE = 4
# A `max_zoom` that needs more cuts is refused: it would take gigabytes, and the tiler cannot be
# interrupted.
LIMIT_OF_CUTS = 4_000_000
# A feature keeps its shape if it spans a pixel, which is `PIXEL_UNITS` tile units. All but
# `SMALL_SHARE` of a layer's features should do so.
PIXEL_UNITS = 8
SMALL_SHARE = 0.1
# About how many bytes a feature and a vertex take in a tile, apart from the attributes.
FEATURE_BYTES, VERTEX_BYTES = 8, 2


@dataclass(frozen=True)
class Layout:
    """Where each row of one input lies, and how large it is."""

    located: Mask
    """Which rows have a geometry."""
    polar: Mask
    """Which rows lie wholly beyond the latitude at which web maps end."""
    lines: Mask
    """Which rows have no points or polygons, but only lines."""
    boxes: Bounds
    """Each row's box in Web Mercator, scaled so that the world is a square from 0 to 1."""
    weights: Floats
    """Roughly how many bytes each row takes in a tile."""

    @classmethod
    def of(cls, file: Path) -> Self:
        """Read the layout of a version's GeoParquet file."""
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
        """The longer side of each row's box, as a share of the world's width."""
        return np.asarray((self.boxes[2:] - self.boxes[:2]).max(axis=0))

    def undrawable(self, zoom: int) -> Mask:
        """Return which rows need a stand-in at this zoom: polar rows, and lines under a tile unit.

        The tiler would keep a line that rounds to a point, and no map would show it.
        """
        return self.polar | (self.lines & (self.sizes < mercator.unit(zoom)))


def deepest_zoom(layouts: Collection[Layout]) -> int:
    """Return the deepest zoom that is advised for a tile set of these inputs.

    It starts from the zoom that suits the widest input, and goes deeper for small or crowded
    features, as far as the cutting of large features allows.
    """
    layouts = [layout for layout in layouts if layout.located.any()]
    if not layouts:
        return 0
    boxes = np.hstack([layout.boxes[:, layout.located] for layout in layouts])
    weights = np.concatenate([layout.weights[layout.located] for layout in layouts])
    usual = min(map(_for_extent, layouts))
    wanted = _for_crowds(boxes, weights, max(usual, *map(_for_shapes, layouts)))
    return next(zoom for zoom in range(wanted, -1, -1) if _extra_cuts(boxes, zoom) <= MOST_CUTS)


def _for_extent(layout: Layout) -> int:
    """Return the deepest zoom, up to `STREET_ZOOM`, at which the layer fits in `USUAL_TILES`."""
    west, south, east, north = total_bounds(layout.boxes)[:, 0]
    share = (east - west) * (north - south)
    return max(zoom for zoom in range(STREET_ZOOM + 1) if share * 4**zoom <= USUAL_TILES)


def _for_shapes(layout: Layout) -> int:
    """Return the zoom at which all but the smallest shapes span a pixel.

    Points, and specks that no zoom would draw, do not count.
    """
    sizes = layout.sizes[layout.sizes > mercator.unit(DEEPEST_ZOOM)]
    if not len(sizes):
        return 0
    small = np.quantile(sizes, SMALL_SHARE, method="higher")
    return min(int(np.ceil(np.log2(PIXEL_UNITS * mercator.unit(0) / small))), DEEPEST_ZOOM)


def _for_crowds(boxes: Bounds, weights: Floats, least: int) -> int:
    """Return the first zoom from `least` on at which the fullest tile is small enough.

    It is also enough to be nearly as small as at the deepest zoom, since no zoom separates features
    that lie on the same spot.
    """
    centres = (boxes[:2] + boxes[2:]) / 2

    def fullest(zoom: int) -> float:
        column, row = (centres * 2**zoom).astype(np.int64)
        _, tile = np.unique(column << 32 | row, return_inverse=True)
        return float(np.bincount(tile, weights).max())

    enough = max(mercator.TILE_BYTES, 2 * fullest(DEEPEST_ZOOM))
    return next(zoom for zoom in range(least, DEEPEST_ZOOM + 1) if fullest(zoom) <= enough)


def extra_cuts(layouts: Collection[Layout], zoom: int) -> float:
    """Return about how many cuts this zoom needs, beyond `CUTS_PER_FEATURE` for each feature."""
    return sum(_extra_cuts(layout.boxes[:, layout.located], zoom) for layout in layouts)


def _extra_cuts(boxes: Bounds, zoom: int) -> float:
    cuts = ((boxes[2:] - boxes[:2]) * 2**zoom + 1).prod(axis=0)
    return float(cuts.sum() - CUTS_PER_FEATURE * len(cuts))
