"""Small PNG maps that need no network: features on a graticule, with a scale and a legend."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from checks.core.wording import metres
from checks.geometry.arrays import Geometries, Points
from checks.geometry.extent import DEGREE_M, Extent, wrapped
from checks.geometry.wkb import POINT, Shapes

WIDTH, HEIGHT, LINE = 440, 320, 18
INK, GRID, PAPER = "#33404d", "#dde3e9", "#ffffff"
# A lone point still needs some ground round it.
LEAST_SPAN = 0.002
# Near a pole, longitudes would otherwise be squeezed to nothing.
LEAST_SQUEEZE = 0.1
# The features fill this share of a panel, which leaves a margin for the labels.
FILL = 0.86
# Vertices far off the panel are drawn in to here, to keep pixel numbers small.
FURTHEST_PIXELS = 1e5
# A smaller shape would hardly show, so it is drawn as a dot.
LEAST_SHAPE_PIXELS = 3
# Fewer dots than this have room to be drawn larger.
FEW_DOTS = 200
# About how many scale bars span a panel, and grid cells half of one: few, so that labels fit.
BARS_ACROSS = 5
CELLS_FROM_CENTRE = 2.2
# A small palette keeps the PNG small.
COLOURS = 32


@dataclass(frozen=True)
class Overlay:
    label: str
    colour: str
    geometries: Geometries
    weight: int = 1

    @property
    def extent(self) -> Extent | None:
        shapes = Shapes.of(self.geometries)
        return Extent.around(shapes.run_bounds(shapes.points())) if len(shapes.size) else None


@dataclass(frozen=True)
class View:
    title: str
    extent: Extent

    @property
    def scale(self) -> Points:
        """Pixels per degree of longitude and of latitude."""
        squeeze = max(math.cos(math.radians(self.extent.centre[1, 0])), LEAST_SQUEEZE)
        across = max(self.extent.width * squeeze, LEAST_SPAN)
        per_degree = FILL * min(
            WIDTH / across, HEIGHT / max(self.extent.north - self.extent.south, LEAST_SPAN)
        )
        return np.array([[per_degree * squeeze], [-per_degree]])

    def pixels(self, points: Points) -> Points:
        offsets = points - self.extent.centre
        offsets[0] = np.where(np.abs(offsets[0]) > 180, wrapped(offsets[0]), offsets[0])
        return np.asarray(offsets * self.scale + np.array([[WIDTH / 2], [HEIGHT / 2]]))


def draw(views: Sequence[View], overlays: Sequence[Overlay]) -> bytes:
    size = (len(views) * (WIDTH + 8) - 8, HEIGHT + LINE * (len(overlays) + 1) + 8)
    page = Image.new("RGB", size, PAPER)
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(12)
    for number, view in enumerate(views):
        pen.text((number * (WIDTH + 8) + 2, 2), view.title, INK, font)
        page.paste(_panel(view, overlays), (number * (WIDTH + 8), LINE))
    for number, overlay in enumerate(overlays):
        top = HEIGHT + LINE * (number + 1) + 6
        pen.rectangle((2, top + 2, 12, top + 12), overlay.colour)
        pen.text((18, top), overlay.label, INK, font)
    png = io.BytesIO()
    page.quantize(COLOURS, Image.Quantize.FASTOCTREE).save(png, "PNG")
    return png.getvalue()


def _panel(view: View, overlays: Sequence[Overlay]) -> Image.Image:
    panel = Image.new("RGB", (WIDTH, HEIGHT), PAPER)
    pen = ImageDraw.Draw(panel)
    labels = _graticule(pen, view)
    for overlay in overlays:
        shapes = Shapes.of(overlay.geometries)
        if not len(shapes.size):
            continue
        pixels = np.clip(view.pixels(shapes.points()), -FURTHEST_PIXELS, FURTHEST_PIXELS)
        left, top, right, bottom = shapes.run_bounds(pixels)
        tiny = np.maximum(right - left, bottom - top) < LEAST_SHAPE_PIXELS
        dots = (shapes.role == POINT) | tiny
        radius = overlay.weight + (dots.sum() < FEW_DOTS)
        for run in np.flatnonzero((right >= 0) & (left <= WIDTH) & (bottom >= 0) & (top <= HEIGHT)):
            if dots[run]:
                pen.circle((left[run], top[run]), radius, overlay.colour)
            else:
                path = pixels[:, shapes.first[run] : shapes.last[run] + 1]
                pen.line(path.T.ravel().tolist(), overlay.colour, overlay.weight)
    metres_per_pixel = DEGREE_M / -view.scale[1, 0]
    bar = _round_step(metres_per_pixel * WIDTH / BARS_ACROSS)
    pen.line((WIDTH - 10 - bar / metres_per_pixel, 22, WIDTH - 10, 22), INK, 2)
    font = ImageFont.load_default(11)
    for place, text, anchor in [*labels, ((WIDTH - 10, 6), metres(bar), "ra")]:
        pen.text(place, text, INK, font, anchor, stroke_width=2, stroke_fill=PAPER)
    pen.rectangle((0, 0, WIDTH - 1, HEIGHT - 1), outline=INK)
    return panel


def _round_step(about: float) -> float:
    power = 10.0 ** math.floor(math.log10(about))
    return power * min((1, 2, 5, 10), key=lambda step: abs(step * power - about))


def _graticule(pen: ImageDraw.ImageDraw, view: View) -> list[tuple[tuple[float, float], str, str]]:
    labels = []
    for axis, length in enumerate((WIDTH, HEIGHT)):
        centre, scale = view.extent.centre[axis, 0], view.scale[axis, 0]
        reach = length / abs(scale) / 2
        step = _round_step(reach / CELLS_FROM_CENTRE)
        for count in range(
            math.ceil((centre - reach) / step), math.floor((centre + reach) / step) + 1
        ):
            degrees, at = count * step, (count * step - centre) * scale + length / 2
            if axis == 0:
                pen.line((at, 0, at, HEIGHT), GRID)
                degrees = float(wrapped(degrees))
                labels.append(((at, HEIGHT - 4.0), f"{abs(degrees):.6g}°{'EW'[degrees < 0]}", "ms"))
            elif abs(degrees) <= 90 and at < HEIGHT - LINE:
                pen.line((0, at, WIDTH, at), GRID)
                labels.append(((4.0, at), f"{abs(degrees):.6g}°{'NS'[degrees < 0]}", "lm"))
    return labels
