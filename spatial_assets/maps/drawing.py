"""Small SVG maps that need no network: features on a backdrop, with a title and a legend."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape

import numpy as np
import shapely

from spatial_assets.geo.geometry.arrays import Geometries
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.geometry.wkb import POINT, Shapes
from spatial_assets.maps.backdrop import Backdrop
from spatial_assets.maps.labels import INK, LETTER_WIDTH, SIZE, text
from spatial_assets.maps.views import HEIGHT, WIDTH, View, path

# In map units: the height of a line of text, and the room for a symbol in the legend.
LINE, SWATCH = 16, 16
# Vertices far off the map are clamped to this many units, to keep the numbers small.
FURTHEST_UNITS = 2e4
# A smaller shape would hardly show, so it is drawn as a dot.
LEAST_SHAPE_UNITS = 2
# Fewer dots than this have room to be drawn larger.
FEW_DOTS = 200
# A whole layer that is smaller than this gets a ring round it.
RING_UNITS = 8
# Each fault that is drawn as a dot gets a ring too, if there are no more than this many.
FEW_FAULTS = 8
# Dagster keeps a map with every materialization, so past this many vertices it loses detail.
MOST_VERTICES = 10_000
# The tolerances for simplifying, which are tried in turn until few enough vertices are left.
DETAILS_UNITS = (0.25, 0.5, 1, 2)


@dataclass(frozen=True)
class Overlay:
    """Geometries in EPSG:4326 that are drawn in one style, with one entry in the legend."""

    label: str
    colour: str
    geometries: Geometries
    weight: float = 0.7
    """The width of its lines, in map units. Its dots grow with this too."""
    is_dashed: bool = False
    is_fault: bool = False
    """Whether it shows faults, whose symbols are square."""

    @cached_property
    def extent(self) -> Extent | None:
        """The extent of the geometries, or None if they have no vertices."""
        shapes = Shapes.of(self.geometries)
        return Extent.around(shapes.run_bounds(shapes.points())) if len(shapes.size) else None


def draw(backdrop: Backdrop, overlays: Sequence[Overlay]) -> str:
    """Return one whole map as SVG, with the overlays drawn in order on the backdrop.

    The legend names only the overlays that are in view.
    """
    view = backdrop.view
    shown = [(overlay, drawn) for overlay in overlays if (drawn := _drawn(view, overlay))]
    legend, y = [], LINE + HEIGHT + 6
    for overlay, _ in shown:
        legend.append(_mark(overlay, 6, y + 8, 5, f'fill="{overlay.colour}"'))
        for line in textwrap.wrap(overlay.label, int((WIDTH - SWATCH) / (SIZE * LETTER_WIDTH))):
            legend.append(text(SWATCH, (y := y + LINE) - 4, line))
    y = max(y, LINE + HEIGHT + 6 + LINE * len(overlays))  # so that maps side by side are level

    features = "".join(drawn for _, drawn in shown)
    frame = f'<rect width="{WIDTH}" height="{HEIGHT}" fill="none" stroke="{INK}"/>'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 4}" width="{WIDTH}" '
        f'role="img" aria-label="{escape(view.title)}" font-family="sans-serif" fill="{INK}" '
        'stroke-linecap="round" stroke-linejoin="round">'
        f'<rect width="{WIDTH}" height="{y + 4}" fill="#fff"/>'
        + text(1, LINE - 4, view.title, style='font-weight="bold"')
        + f'<svg y="{LINE + 2}" width="{WIDTH}" height="{HEIGHT}">'
        f"{backdrop.below}{features}{backdrop.above}{frame}</svg>{''.join(legend)}</svg>"
    )


def _simplified(geometries: Geometries, view: View) -> Shapes:
    """Return the geometries with less detail. A shape that would vanish becomes its centroid."""
    for detail in DETAILS_UNITS:
        simple = shapely.simplify(
            geometries, detail / abs(view.scale).max(), preserve_topology=False
        )
        if shapely.get_num_coordinates(simple).sum() <= MOST_VERTICES:
            break
    return Shapes.of(np.where(shapely.is_empty(simple), shapely.centroid(geometries), simple))


def _drawn(view: View, overlay: Overlay) -> str:
    """Return the SVG of an overlay, or "" if none of it is in view."""
    shapes = _simplified(overlay.geometries, view)
    if not len(shapes.size):
        return ""
    units = np.clip(view.units(shapes.points()), -FURTHEST_UNITS, FURTHEST_UNITS)
    left, top, right, bottom = shapes.run_bounds(units)
    in_view = (right >= 0) & (left <= WIDTH) & (bottom >= 0) & (top <= HEIGHT)
    is_dot = (shapes.role == POINT) | (np.maximum(right - left, bottom - top) < LEAST_SHAPE_UNITS)
    if not in_view.any():
        return ""

    lines = np.flatnonzero(in_view & ~is_dot)
    runs = [units[:, shapes.first[run] : shapes.last[run] + 1] for run in lines]
    dots = np.unique(np.round(units[:, shapes.first[in_view & is_dot]] * 2) / 2, axis=1)
    dot_width = 2 * overlay.weight + (3 if dots.shape[1] < FEW_DOTS else 1)
    style = 'stroke-dasharray="16 12"' if overlay.is_dashed else ""
    drawn = path(runs, stroke=overlay.colour, width=overlay.weight, style=style)
    corners = 'stroke-linecap="square"' if overlay.is_fault else ""
    drawn += path(dots.T[:, :, None], stroke=overlay.colour, width=dot_width, style=corners)

    marked = [*dots.T] if overlay.is_fault and not runs and dots.shape[1] <= FEW_FAULTS else []
    if np.ptp(units, axis=1).max() < RING_UNITS:
        marked = [units.mean(axis=1)]
    outline = f'fill="none" stroke="{overlay.colour}" stroke-width="1.5"'
    return drawn + "".join(_mark(overlay, x, y, RING_UNITS, outline) for x, y in marked)


def _mark(overlay: Overlay, x: float, y: float, radius: float, style: str) -> str:
    """Return the SVG of a symbol, for the legend or to ring something small.

    Faults are square and all else is round, so that they can be told apart without colour.
    """
    rounding = 0 if overlay.is_fault else radius
    return (
        f'<rect x="{x - radius:.1f}" y="{y - radius:.1f}" width="{2 * radius}" '
        f'height="{2 * radius}" rx="{rounding}" {style}/>'
    )
