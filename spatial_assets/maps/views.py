"""A map's window on the world, and geometry as SVG paths within it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from spatial_assets.geo.geometry.arrays import Points
from spatial_assets.geo.geometry.extent import DEGREE_M, Extent, wrapped

# A phone shows this width at about its own size, so labels stay legible.
WIDTH, HEIGHT = 360, 270
# Paths have whole numbers, at this many to a unit, which is sharp on any screen or printer.
STEPS = 4
# A view spans at least this many degrees, since a lone point still needs some ground round it.
LEAST_SPAN = 0.002
# Longitudes are squeezed by the cosine of the latitude, but not below this, or near a pole they
# would be squeezed to nothing.
LEAST_SQUEEZE = 0.1
# The subject fills this share of a map, which leaves a margin for the labels.
FILL = 0.8


@dataclass(frozen=True)
class View:
    """One map's title, and the extent that it is centred on and scaled to fit.

    Its projection is equirectangular. Map units start at the top left, and y runs downwards.
    """

    title: str
    extent: Extent

    @cached_property
    def scale(self) -> Points:
        """The map units in a degree of longitude and of latitude. The second is negative."""
        squeeze = max(math.cos(math.radians(self.extent.centre[1, 0])), LEAST_SQUEEZE)
        across = max(self.extent.width * squeeze, LEAST_SPAN)
        per_degree = FILL * min(
            WIDTH / across, HEIGHT / max(self.extent.north - self.extent.south, LEAST_SPAN)
        )
        return np.array([[per_degree * squeeze], [-per_degree]])

    @property
    def unit_m(self) -> float:
        """The metres on the ground in one map unit."""
        return float(DEGREE_M / -self.scale[1, 0])

    @property
    def window(self) -> tuple[float, float, float, float]:
        """The west, south, east and north of all that the map shows. Longitudes may pass ±180."""
        reach = np.abs(np.array([[WIDTH / 2], [HEIGHT / 2]]) / self.scale)
        west, south, east, north = np.vstack(
            [self.extent.centre - reach, self.extent.centre + reach]
        )[:, 0]
        return west, south, east, north

    def units(self, lonlat: Points, *, wrap: bool = True) -> Points:
        """Return longitudes and latitudes as positions on the map.

        With `wrap`, each longitude is taken the short way round from the map's centre.
        """
        offsets = lonlat - self.extent.centre
        if wrap:
            offsets[0] = np.where(np.abs(offsets[0]) > 180, wrapped(offsets[0]), offsets[0])
        return np.asarray(offsets * self.scale + np.array([[WIDTH / 2], [HEIGHT / 2]]))

    def holds(self, extent: Extent) -> bool:
        """Whether the whole of an extent is on the map."""
        x, y = self.units(np.array([[extent.west, extent.east], [extent.south, extent.north]]))
        return bool(0 <= x[0] <= x[1] <= WIDTH and 0 <= y[1] <= y[0] <= HEIGHT)


def path_data(runs: Iterable[Points]) -> str:
    """Return the `d` of an SVG path through each run of points, in `STEPS` to a map unit.

    >>> path_data([np.array([[1, 1.01, 2], [1, 1, 0.5]])])
    'M4 4l4 -2'
    """
    if not (runs := [*runs]):
        return ""
    # Most runs have only a few points, for which plain Python is quicker than NumPy.
    steps = np.rint(np.concatenate(runs, axis=1) * STEPS).astype(np.int64)
    points = zip(*steps.tolist(), strict=True)

    commands = []
    for run in runs:
        own = [*islice(points, run.shape[1])]
        moves = [f"{x - x0} {y - y0}" for (x0, y0), (x, y) in pairwise(own) if (x, y) != (x0, y0)]
        # Poppler, Ghostscript and MuPDF draw nothing for a line of no length with square ends.
        commands.append(f"M{own[0][0]} {own[0][1]}l{' '.join(moves) or '1 0'}")
    return "".join(commands)


def path(
    runs: Iterable[Points],
    *,
    fill: str = "none",
    stroke: str = "none",
    width: float = 1,
    style: str = "",
) -> str:
    """Return an SVG `<path>` through runs of points in map units, or "" if there are no runs.

    A run of one point is drawn as a dot. `style` is further attributes.
    """
    if not (data := path_data(runs)):
        return ""
    return (
        f'<path transform="scale({1 / STEPS})" fill="{fill}" stroke="{stroke}" '
        f'stroke-width="{width * STEPS:g}" {style} d="{data}"/>'
    )
