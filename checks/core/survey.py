"""What one pass keeps of each row: enough to check the CRS without reading the delivery again."""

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
# Gaps are approximate, so a batch's corners clear it only if they are well short of `ASTRAY_M`.
CLEAR_M = area.ASTRAY_M / 2
# An outline looks at more rows than it keeps, to come nearer to the outermost.
OUTLINE_OVERSAMPLING = 4
# An outline of this many points is enough to try out one mistake or CRS.
TRIAL_POINTS = 64
# With more rows than this, probing all over the scratch file would bring the whole of it into
# memory, so the sample serves instead.
MANY_ROWS = 100_000


class Flag(IntFlag):
    """What the pass noticed about a row, or did to it. Each flag is one bit."""

    NO_GEOMETRY = auto()
    IMPOSSIBLE = auto()
    """A vertex is not finite, or stands for no place on Earth."""
    LIKE_DEGREES = auto()
    """The CRS is projected, but the numbers are small enough to be degrees."""
    OVER_ORIGIN = auto()
    """The delivered bounds take in 0, 0."""
    ASTRAY = auto()
    """A part lies over `area.ASTRAY_M` outside the CRS's area of use."""
    FAR = auto()
    """A part lies so far outside that area that nobody would choose the CRS."""
    UNEXPECTED = auto()
    """The row lies outside the layer's `extent`, or reaches far out of it."""
    INVALID = auto()
    MADE_VALID = auto()
    DENSIFIED = auto()
    SPLIT = auto()
    """The row was cut at the antimeridian."""
    AMBIGUOUS_EDGE = auto()
    """An edge may or may not cross the antimeridian."""
    NEAREST_SHIFT = auto()
    """A vertex lay beyond the area of every datum shift, and took the nearest."""


Flags = NDArray[np.uint16]


def raise_flag(flags: Flags, flag: Flag, rows: Mask | Indices) -> None:
    """Set a flag on these rows, in place."""
    flags[rows] |= np.uint16(flag)


def flag_numbers(
    flags: Flags, interpretation: Interpretation, shapes: Shapes, points: Points, box: Bounds
) -> None:
    """Set `OVER_ORIGIN` and `LIKE_DEGREES` in place, from the delivered numbers.

    `box` is one box round all the `points`.
    """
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
    """Set `ASTRAY`, `FAR` and `UNEXPECTED` in place, from where the features lie on Earth.

    `run_bounds` are in degrees, and `expected` is the layer's `extent` setting.
    """
    west, south, east, north = total_bounds(run_bounds)[:, 0]
    corners = np.array([[west, west, east, east], [south, north, south, north]])
    # Testing the corners is far cheaper than a gap for each row, and no row lies further out.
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
    """Each row's flags, first vertex and marks, with a sample of whole geometries."""

    interpretation: Interpretation | None
    """How the numbers were read, or None if they could not be placed on Earth."""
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
        """All the flags that are set on any row."""
        return Flag(int(np.bitwise_or.reduce([*map(np.bitwise_or.reduce, blocks(self.flags))])))

    def flagged(self, flag: Flag) -> Mask:
        """Return which rows have this flag, or any of several flags that are joined with `|`."""
        if not self.raised & flag:
            return np.zeros(len(self), bool)
        return np.concatenate([block & np.uint16(flag) != 0 for block in blocks(self.flags)])

    def count(self, flag: Flag) -> int:
        """Return how many rows are `flagged` with this flag."""
        return int(np.count_nonzero(self.flagged(flag))) if self.raised & flag else 0

    @cached_property
    def located(self) -> Mask:
        """The mask of the rows that have a geometry, even an impossible one."""
        return ~self.flagged(Flag.NO_GEOMETRY)

    @property
    def has_shapes(self) -> bool:
        """Whether the sample has lines or polygons, and not only points."""
        return bool(shapely.get_dimensions(self.sample).max(initial=0))

    def probes(self, rows: Mask, most: int) -> Points:
        """Return the distinct first vertices, as delivered, of up to `most` of these rows."""
        sampled = self.sample[rows[self.sample_rows]]
        if len(self) > MANY_ROWS and len(sampled) >= most:
            vertices, owners = shapely.get_coordinates(spread(sampled, most), return_index=True)
            points = vertices[np.unique(owners, return_index=True)[1]].T
        else:
            points = picked(self.firsts, spread_rows(rows, most))
        return np.unique(points[:, np.isfinite(points).all(axis=0)], axis=1)

    def outline(self, rows: Mask, most: int) -> Points:
        """Return a sample of these rows' delivered vertices that shows how far they reach.

        It has the outermost vertex that was seen on each of the four sides, and up to `most` more.
        """
        vertices = shapely.get_coordinates(self.sample[rows[self.sample_rows]]).T
        points = np.hstack([self.probes(rows, OUTLINE_OVERSAMPLING * most), vertices])
        points = points[:, np.isfinite(points).all(axis=0)]
        if not points.size:
            return points
        outermost = np.concatenate([points.argmin(axis=1), points.argmax(axis=1)])
        return np.hstack([points[:, outermost], spread(points, most)])
