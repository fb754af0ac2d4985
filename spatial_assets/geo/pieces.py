"""Cut a detailed polygon into pieces, so that an overlay need not read its whole border."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely

MOST_VERTICES = 512
# Vertices may lie so close together that no cut separates them.
MOST_CUTS = 30


@dataclass(frozen=True)
class Pieces:
    """A polygon that is halved again and again, but only where its pieces are asked for."""

    area: Any
    cuts: int = 0

    def meeting(self, box: tuple[float, float, float, float]) -> Iterator[Any]:
        """Yield the pieces whose bounds meet a box of west, south, east and north."""
        west, south, east, north = self._bounds
        if not (west <= box[2] and east >= box[0] and south <= box[3] and north >= box[1]):
            return
        if not self._halves:
            yield self.area
        for half in self._halves:
            yield from half.meeting(box)

    @cached_property
    def _bounds(self) -> tuple[float, ...]:
        return tuple(self.area.bounds)

    @cached_property
    def _halves(self) -> list["Pieces"]:
        """The polygon's halves across its longer side, or nothing if the polygon is small."""
        if shapely.get_num_coordinates(self.area) <= MOST_VERTICES or self.cuts == MOST_CUTS:
            return []
        west, south, east, north = self._bounds
        first, second = np.array([self._bounds, self._bounds])
        axis = int(north - south > east - west)
        first[axis + 2] = second[axis] = (first[axis] + first[axis + 2]) / 2

        halves = []
        for box in (first, second):
            parts = shapely.get_parts(shapely.intersection(self.area, shapely.box(*box)))
            polygons = shapely.multipolygons(parts[shapely.area(parts) > 0])
            halves.append(Pieces(polygons, self.cuts + 1))
        return halves
