"""What a map shows besides the layer: coasts, borders, towns, a graticule and a scale."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely

from spatial_assets.geo.geometry.arrays import Points
from spatial_assets.geo.geometry.extent import Extent, wrapped
from spatial_assets.geo.places import outlines
from spatial_assets.geo.places.towns import towns
from spatial_assets.maps.labels import INK, Labels
from spatial_assets.maps.views import HEIGHT, WIDTH, View, path

SEA, LAND, SHORE, BORDER, GRID = "#dcebf5", "#f7f5ef", "#9db8c9", "#9a8f86", "#00000014"
# With fewer metres to a unit than this, outlines are left out: they are good only to a kilometre,
# and would mislead.
FINEST_UNIT_M = 40
# With more metres to a unit than this, the borders of states would be clutter.
REGIONAL_UNIT_M = 15_000
# In map units: the size of the smallest outline that is drawn, and the tolerance for simplifying.
LEAST_OUTLINE, DETAIL = 2, 0.3
MOST_TOWNS, TOWNS_TRIED = 6, 200
# Towns keep this many units from each other, so that they spread over the map.
TOWN_SPACING = 55
# About how many scale bars span a map, and how many cells of the graticule span half a map. Both
# are few, so that their labels fit.
BARS_ACROSS, CELLS_FROM_CENTRE = 5, 1.5
SMALL_TEXT = 9
_FRAME = (-2, -2, WIDTH + 2, HEIGHT + 2)


@dataclass(frozen=True)
class Backdrop:
    """The background of one view, as two pieces of SVG: one below the features and one above."""

    view: View
    below: str
    above: str


@lru_cache(maxsize=32)  # a project's layers often cover the same ground
def backdrop(view: View) -> Backdrop:
    """Draw a view's land, borders and graticule, and its scale bar, towns and labels."""
    labels = Labels()
    bar, grid = _scale_bar(view, labels), _graticule(view, labels)
    return Backdrop(view, _ground(view) + grid, bar + _towns(view, labels) + labels.svg())


def _ground(view: View) -> str:
    """Return the SVG of the sea, land, shores and borders, or of one plain colour if close in."""

    def plain(colour: str) -> str:
        return f'<rect width="{WIDTH}" height="{HEIGHT}" fill="{colour}"/>'

    if view.unit_m < FINEST_UNIT_M:
        is_land = outlines.surfaces(view.extent.centre)[0] == outlines.Surface.LAND
        return plain(LAND if is_land else SEA)

    # By the even-odd rule a lake is a hole in the land, and an island in it land again.
    rings = [*_visible(view, outlines.shores(), as_areas=True)]
    drawn = [
        plain(SEA),
        path(rings, fill=LAND, style='fill-rule="evenodd"'),
        path(_visible(view, outlines.shores(), as_areas=False), stroke=SHORE, width=0.5),
        path(_visible(view, outlines.borders(), as_areas=False), stroke=BORDER, width=0.8),
    ]
    if view.unit_m < REGIONAL_UNIT_M:
        states = _visible(view, outlines.state_borders(), as_areas=False)
        drawn.append(path(states, stroke=BORDER, width=0.35))

    north, south = view.units(np.array([[0.0, 0.0], [90, -90]]))[1].clip(0, HEIGHT)
    for top, bottom in ((0, north), (south, HEIGHT)):  # beyond the poles there is nothing
        drawn.append(
            f'<rect y="{top:.1f}" width="{WIDTH}" height="{bottom - top:.1f}" fill="#fff"/>'
        )
    return "".join(drawn)


def _visible(view: View, source: outlines.MapLines, *, as_areas: bool) -> Iterator[Points]:
    """Yield the outlines that show in the view, clipped and simplified, in map units."""
    west, south, east, north = view.window
    sizes = np.abs((source.bounds[2:] - source.bounds[:2]) * view.scale).max(axis=0)
    for turn in (-360, 0, 360):
        found = source.meeting(west - turn, south, east - turn, north)
        for number in found[sizes[found] > LEAST_OUTLINE]:
            lonlat = source.path(number)
            units = view.units(lonlat + np.array([[turn], [0]]), wrap=False).T
            if as_areas:  # a ring that is clamped to the frame still fills the same area within it
                lines = [shapely.linestrings(np.clip(units, _FRAME[:2], _FRAME[2:]))]
            else:  # a continent is stored in two halves, and the cut along 180 is no shore
                is_cut = (np.abs(lonlat[0]) == 180) | (lonlat[1] == -90)
                pieces = np.split(units, np.flatnonzero(is_cut[:-1] & is_cut[1:]) + 1)
                whole = [shapely.linestrings(piece) for piece in pieces if len(piece) > 1]
                lines = shapely.get_parts(shapely.clip_by_rect(whole, *_FRAME))
            for line in shapely.simplify(lines, DETAIL, preserve_topology=False):
                if not line.is_empty:
                    yield shapely.get_coordinates(line).T


def _towns(view: View, labels: Labels) -> str:
    """Return the SVG of dots for a few well-spaced towns, and add their names to `labels`."""
    known, (west, south, east, north) = towns(), view.window
    sides = wrapped(np.array([west, east])).tolist() if east - west < 360 else (-180, 180)
    within = known.within(Extent(sides[0], south, sides[1], north))[:TOWNS_TRIED]
    placed: list[tuple[float, float]] = []
    for town, (x, y) in zip(within, view.units(known.lonlat[:, within]).T.tolist(), strict=True):
        if len(placed) < MOST_TOWNS and all(math.dist((x, y), p) > TOWN_SPACING for p in placed):
            name = known.name(town)
            if labels.add(x + 4, y - 3, name) or labels.add(x - 4, y - 3, name, "end"):
                placed.append((x, y))
    return "".join(
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="1.8" fill="{INK}" stroke="#fff" stroke-width=".6"/>'
        for x, y in placed
    )


def _round_step(about: float) -> float:
    """Return the nearest number that is 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(about))
    return power * min((1, 2, 5, 10), key=lambda step: abs(step * power - about))


def _scale_bar(view: View, labels: Labels) -> str:
    """Return the SVG of the scale bar, and add its length to `labels`."""
    length_m = _round_step(view.unit_m * WIDTH / BARS_ACROSS)
    left, right, y = WIDTH - 8 - length_m / view.unit_m, WIDTH - 8, 20
    words = f"{length_m / 1000:,.0f} km" if length_m >= 1000 else f"{length_m:.0f} m"
    labels.add(right, y - 5, words, "end", SMALL_TEXT)
    labels.reserve(left, y - 2, right, y + 2)
    return path([np.array([[left, right], [y, y]])], stroke=INK, width=2)


def _graticule(view: View, labels: Labels) -> str:
    """Return the SVG of the meridians and parallels, and add their angles to `labels`."""
    lines = []
    for axis, length in enumerate((WIDTH, HEIGHT)):
        centre, scale = view.extent.centre[axis, 0], view.scale[axis, 0]
        reach = length / abs(scale) / 2
        step = _round_step(reach / CELLS_FROM_CENTRE)
        for count in range(
            math.ceil((centre - reach) / step), math.floor((centre + reach) / step) + 1
        ):
            degrees, at = count * step, (count * step - centre) * scale + length / 2
            if axis == 0:
                lines.append(np.array([[at, at], [0, HEIGHT]]))
                labels.add(
                    at, HEIGHT - 7, _angle(float(wrapped(degrees)), "EW"), "middle", SMALL_TEXT
                )
            elif abs(degrees) <= 90:
                lines.append(np.array([[0, WIDTH], [at, at]]))
                labels.add(4, at - 2, _angle(degrees, "NS"), size=SMALL_TEXT)
    return path(lines, stroke=GRID, width=0.5)


def _angle(degrees: float, letters: str) -> str:
    """Return an angle as a label. `letters` are for the positive and the negative side.

    >>> _angle(-0.25, "EW"), _angle(0, "NS")
    ('0.25°W', '0°')
    """
    number = f"{abs(degrees):.5f}".rstrip("0").rstrip(".")
    return f"{number}°" if number in ("0", "180") else f"{number}°{letters[degrees < 0]}"
