"""What one pass keeps of each row: enough to judge the CRS without reading the delivery again."""

from dataclasses import dataclass
from enum import IntFlag, auto
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.geo.footprint import Footprint
from spatial_assets.geo.geometry.arrays import (
    Bounds,
    Geometries,
    Indices,
    Mask,
    Points,
    as_bounds,
    spread,
    spread_rows,
    total_bounds,
)
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.geometry.mapped import blocks, picked
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj import area, domain
from spatial_assets.geo.proj.interpretation import Interpretation

# A batch's corners show how far out its rows lie, unless it is so wide that longitudes may wrap.
WIDE_DEGREES = 90
# Gaps are approximate, so corners clear a batch only if they are well short of astray.
CLEAR_M = area.ASTRAY_M / 2
# An outline looks at more rows than it keeps, to come nearer to the outermost.
OUTLINE_OVERSAMPLING = 4
# An outline of so many points is enough to try one explanation.
TRIAL_POINTS = 64
# Probing all over a longer file brings the whole of it into memory, so the sample serves.
MANY_ROWS = 100_000


class Flag(IntFlag):
    NO_GEOMETRY = auto()
    IMPOSSIBLE = auto()
    LIKE_DEGREES = auto()
    OVER_ORIGIN = auto()
    ASTRAY = auto()
    FAR = auto()
    UNEXPECTED = auto()
    INVALID = auto()
    MADE_VALID = auto()
    DENSIFIED = auto()
    SPLIT = auto()
    AMBIGUOUS_EDGE = auto()
    NEAREST_SHIFT = auto()


Flags = NDArray[np.uint16]


def raise_flag(flags: Flags, flag: Flag, rows: Mask | Indices) -> None:
    flags[rows] |= np.uint16(flag)


def flag_numbers(
    flags: Flags, interpretation: Interpretation, shapes: Shapes, points: Points, box: Bounds
) -> None:
    """Flag what the delivered numbers show. `box` holds them all."""
    if (box[:2] > 360).any() or (box[2:] < -360).any():
        return
    bounds = shapes.feature_bounds(shapes.run_bounds(points))
    raise_flag(flags, Flag.OVER_ORIGIN, domain.over_origin(bounds))
    if not interpretation.is_geographic:
        raise_flag(flags, Flag.LIKE_DEGREES, domain.like_degrees(bounds))


def flag_places(
    flags: Flags,
    interpretation: Interpretation,
    shapes: Shapes,
    run_bounds: Bounds,
    expected: Extent | None,
) -> None:
    """Flag what the features' places on Earth show."""
    west, south, east, north = total_bounds(run_bounds)[:, 0]
    corners = np.array([[west, west, east, east], [south, north, south, north]])
    # Far cheaper than a gap for each row, and no row lies further out than the corners.
    if (
        east - west > WIDE_DEGREES
        or area.area_gaps_m(interpretation, as_bounds(corners)).max() > CLEAR_M
    ):
        gaps = area.area_gaps_m(interpretation, run_bounds)
        raise_flag(flags, Flag.ASTRAY, shapes.features_with(gaps > area.ASTRAY_M))
        raise_flag(flags, Flag.FAR, shapes.features_with(gaps > area.far_m(interpretation)))
    if expected and not expected.holds_all(run_bounds):
        missed = area.misses(expected, run_bounds)
        outside = shapes.features_with(missed) & ~shapes.features_with(~missed)
        overhanging = shapes.features_with(area.overhangs(expected, run_bounds))
        raise_flag(flags, Flag.UNEXPECTED, outside | overhanging)


@dataclass(frozen=True)
class Survey:
    interpretation: Interpretation | None
    flags: Flags
    firsts: Points
    """Each row's first vertex, as delivered."""
    footprint: Footprint
    bounds: Bounds
    """One box round the delivered numbers."""
    sample_rows: Indices
    sample: Geometries
    """The geometries of `sample_rows`, as delivered."""
    numbering: Numbering

    def __len__(self) -> int:
        return len(self.flags)

    @cached_property
    def raised(self) -> Flag:
        return Flag(int(np.bitwise_or.reduce([*map(np.bitwise_or.reduce, blocks(self.flags))])))

    def flagged(self, flag: Flag) -> Mask:
        if not self.raised & flag:
            return np.zeros(len(self), bool)
        return np.concatenate([block & np.uint16(flag) != 0 for block in blocks(self.flags)])

    def count(self, flag: Flag) -> int:
        return int(np.count_nonzero(self.flagged(flag))) if self.raised & flag else 0

    @cached_property
    def located(self) -> Mask:
        return ~self.flagged(Flag.NO_GEOMETRY)

    @property
    def has_shapes(self) -> bool:
        """Whether it has more than points."""
        return bool(shapely.get_dimensions(self.sample).max(initial=0))

    def probes(self, rows: Mask, most: int) -> Points:
        """The distinct first vertices of some of these rows."""
        sampled = self.sample[rows[self.sample_rows]]
        if len(self) > MANY_ROWS and len(sampled) >= most:
            vertices, owners = shapely.get_coordinates(spread(sampled, most), return_index=True)
            points = vertices[np.unique(owners, return_index=True)[1]].T
        else:
            points = picked(self.firsts, spread_rows(rows, most))
        return np.unique(points[:, np.isfinite(points).all(axis=0)], axis=1)

    def outline(self, rows: Mask, most: int) -> Points:
        """Some delivered vertices of these rows, their outermost among them."""
        vertices = shapely.get_coordinates(self.sample[rows[self.sample_rows]]).T
        points = np.hstack([self.probes(rows, OUTLINE_OVERSAMPLING * most), vertices])
        points = points[:, np.isfinite(points).all(axis=0)]
        if not points.size:
            return points
        outermost = np.concatenate([points.argmin(axis=1), points.argmax(axis=1)])
        return np.hstack([points[:, outermost], spread(points, most)])
