"""Find the boxes that hold each of many points, with no geometry built for any of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spatial_assets.geo.geometry.arrays import Bounds, Floats, Indices, Points, ranges

# A typical box spans about this many columns and rows, so that its cells reach little beyond it.
CELLS_ACROSS_BOX = 8
# The most columns or rows in a grid, and the most pairs of a cell and a box that it lists.
MOST_LINES = 1024
MOST_ENTRIES = 2**21
# With more boxes than this in one cell, a tree is quicker.
MOST_CROWD = 250
_STEPS = 2**16


@dataclass(frozen=True)
class _Axis:
    """The columns or the rows of a grid, which are narrower where there are more boxes."""

    low: float
    scale: float
    line_of_step: Indices

    @classmethod
    def over(cls, ends: Floats, lines: int) -> Self:
        """Divide an axis into `lines` columns or rows, with about as many box `ends` in each."""
        low, length = ends.min(), np.ptp(ends)
        even = cls(low, (_STEPS - 1) / length if length > 1e-100 else 0, np.arange(_STEPS))
        ends_before = np.cumsum(np.bincount(even.lines(ends), minlength=_STEPS))
        return cls(even.low, even.scale, ends_before * lines // (len(ends) + 1))

    def lines(self, values: Floats) -> Indices:
        """Return the column or row that each coordinate falls in.

        A greater coordinate never gets an earlier line, so a point in a box is in one of the box's
        cells.
        """
        steps = np.clip((values - self.low) * self.scale, 0, _STEPS - 1)
        return self.line_of_step.take(steps.astype(np.int64))


@dataclass(frozen=True)
class BoxGrid:
    """A spatial index of boxes: a grid in which each cell lists the boxes that reach it."""

    boxes: Bounds
    side: int
    """The number of columns, which is also the number of rows."""
    x: _Axis
    y: _Axis
    entries: Indices
    """The positions of the boxes in each cell, cell after cell."""
    starts: Indices
    """Where each cell's boxes start in `entries`."""
    counts: Indices
    """How many boxes each cell has."""

    @classmethod
    def of(cls, boxes: Bounds) -> Self | None:
        """Return a grid of the boxes, or None if there are none or too many overlap."""
        west, south, east, north = boxes
        side = min(int(CELLS_ACROSS_BOX * np.sqrt(len(west))), MOST_LINES)
        while side:
            x, y = (_Axis.over(boxes[axis::2].ravel(), side) for axis in (0, 1))
            left, bottom = x.lines(west), y.lines(south)
            widths, heights = x.lines(east) - left + 1, y.lines(north) - bottom + 1
            if widths @ heights <= MOST_ENTRIES:
                break
            side //= 2
        else:
            return None

        row_starts = ranges(bottom * side + left, heights, side)
        cells = ranges(row_starts, np.repeat(widths, heights))
        counts = np.bincount(cells, minlength=side**2)
        if counts.max() > MOST_CROWD:
            return None
        entries = np.repeat(np.arange(len(west)), widths * heights)[
            np.argsort(cells, kind="stable")
        ]
        return cls(boxes, side, x, y, entries, np.cumsum(counts) - counts, counts)

    @cached_property
    def crowd(self) -> int:
        """The most boxes that one point is compared with."""
        return int(self.counts.max())

    def holding(self, points: Points) -> tuple[Indices, Indices]:
        """Return each pair of a point and a box that holds it, as two arrays of positions.

        The pairs are in the order of the points.
        """
        cells = self.y.lines(points[1]) * self.side + self.x.lines(points[0])
        counts = self.counts.take(cells)
        near = np.flatnonzero(counts)
        counts = counts.take(near)
        ours = np.repeat(near, counts)
        theirs = self.entries.take(ranges(self.starts.take(cells.take(near)), counts))
        (x, y), (west, south, east, north) = points.take(ours, 1), self.boxes.take(theirs, 1)
        held = np.flatnonzero((west <= x) & (x <= east) & (south <= y) & (y <= north))
        return ours.take(held), theirs.take(held)
