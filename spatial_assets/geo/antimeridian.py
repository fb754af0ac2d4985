"""Cut geometries at longitude 180, and close rings that go round a pole."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import shapely

from spatial_assets.geo.geometry import ordinates
from spatial_assets.geo.geometry.arrays import Floats, Indices, Mask
from spatial_assets.geo.geometry.ordinates import Geometry
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import ROUNDING

# A box this tall that also spans most longitudes is a world mask, not a sliver along 180.
WORLD_HEIGHT = 100
# A lower box is a world mask too, if it is over `SLIVER_DEGREES` tall and, taken across 180, would
# be `SLIVER_RATIO` times as tall as wide.
SLIVER_DEGREES = 5
SLIVER_RATIO = 20
# From this ratio on, a band round the world is as likely as a strip across 180.
STRIP_RATIO = 4
# An edge crosses 180 if the short way round is no longer than `SHORT_WAY_DEGREES`, or than
# `USUAL_STEPS` times the longest ordinary edge of its ring or line. But a crossing is never taken
# for granted if the short way is longer than `LONG_WAY_DEGREES`.
SHORT_WAY_DEGREES = 10
USUAL_STEPS = 2
LONG_WAY_DEGREES = 60
# Longitudes are rounded alike on every turn, so that a polar cap's two ends meet exactly.
DECIMALS = 11


class Crossing(Enum):
    """The rule for which edges that span more than 180° of longitude cross the antimeridian."""

    PROJECTED = auto()
    """All such edges cross, since they were short in their own projected CRS."""
    SHORTEST = auto()
    """All such edges cross, except those that only frame the map, as along a pole."""
    EVIDENT = auto()
    """An edge crosses only where the shape itself shows that it does."""


class Cut(NamedTuple):
    """A geometry that has been cut at the antimeridian."""

    geometry: Geometry
    is_sound: bool
    """Whether its rings were valid before they were cut."""


def long_edges(shapes: Shapes, x: Floats, below: float = np.inf) -> Indices:
    """Return the first vertex of each edge that spans over 180° of longitude, but under `below`."""
    step = np.abs(np.diff(x))
    step[shapes.last[:-1]] = 0
    return np.flatnonzero((step > 180) & (step < below))


def _crossings(rows: Floats, crossing: Crossing) -> Mask:
    """Return which edges of a ring or line take the short way round, across 180."""
    x, y = rows[:, 0], rows[:, 1]
    step = np.abs(np.diff(x))
    crosses: Mask = step > 180
    if crossing is Crossing.PROJECTED:
        return crosses

    seam = np.abs(x) > 180 - ROUNDING
    beside = np.concatenate([[True], seam, [True]])
    side_to_side = seam[:-1] & seam[1:] & (beside[:-3] | beside[3:])
    on_pole = np.minimum(np.abs(y[:-1]), np.abs(y[1:])) > 90 - ROUNDING
    crosses &= ~(side_to_side | on_pole)

    if crossing is Crossing.EVIDENT:
        from_side = (seam[:-1] != seam[1:]) & (step < 360 - SHORT_WAY_DEGREES)
        sliver = _would_be_narrow(rows, SLIVER_RATIO)
        crosses &= ~(from_side | sliver) & (np.ptp(y) < WORLD_HEIGHT)
    return crosses


def _would_be_narrow(rows: Floats, ratio: float) -> bool:
    """Whether the vertices form a ring that, taken across 180, is `ratio` times as tall as wide."""
    width, height = np.ptp(rows[:, 0] % 360), np.ptp(rows[:, 1])
    return bool((rows[0] == rows[-1]).all() and height > max(SLIVER_DEGREES, ratio * width))


def _turns(rows: Floats, crossing: Crossing) -> Floats:
    """Return, at each vertex, the path's crossings of 180 so far: eastward less westward."""
    return np.concatenate(
        [[0], np.cumsum(-np.sign(np.diff(rows[:, 0])) * _crossings(rows, crossing))]
    )


def _runs(part: Geometry) -> list[Floats]:
    """Return the vertices of each ring of a polygon, or else of the one line or point."""
    runs = shapely.get_rings(part) if part.geom_type == "Polygon" else [part]
    return [ordinates.vertices(run, part) for run in runs]


def _really_crosses(part: Geometry) -> bool | None:
    """Whether a part crosses 180, or None if nothing shows whether it does.

    In degrees, a long edge may also be meant as it is drawn.
    """
    rows = next((run for run in _runs(part) if _crossings(run, Crossing.EVIDENT).any()), None)
    if rows is None:
        return False

    steps = np.abs(np.diff(rows[:, 0]))
    short_way = 360 - steps[_crossings(rows, Crossing.EVIDENT)].min()
    usual = min(USUAL_STEPS * steps[steps <= 180].max(initial=0), LONG_WAY_DEGREES)
    if short_way <= max(SHORT_WAY_DEGREES, usual) and not _would_be_narrow(rows, STRIP_RATIO):
        return True

    if part.geom_type != "Polygon":
        return None
    as_drawn = ordinates.polygon([rows], part)
    across = _unwrapped_ring(rows, _turns(rows, Crossing.EVIDENT), part)
    if as_drawn.is_valid != across.is_valid:
        return bool(across.is_valid)
    # By RFC 7946, edges are straight and shells counter-clockwise. A shell that is
    # counter-clockwise as drawn bears that out.
    return False if short_way > LONG_WAY_DEGREES and as_drawn.exterior.is_ccw else None


def is_ambiguous(geometry: Geometry) -> bool:
    """Whether a geometry in degrees has a long edge that may or may not cross the antimeridian."""
    return any(_really_crosses(part) is None for part in ordinates.simple_parts(geometry))


def split(geometry: Geometry, crossing: Crossing) -> Cut | None:
    """Return the geometry cut into pieces at longitude 180, or None if it does not cross."""
    pieces, crossed, sound = [], False, True
    for part in ordinates.simple_parts(geometry):
        runs = _runs(part)
        turns = [_turns(rows, crossing) for rows in runs]
        if not any(turn.any() for turn in turns) or (
            crossing is Crossing.EVIDENT and not _really_crosses(part)
        ):
            pieces.append(part)
            continue

        crossed = True
        if part.geom_type != "Polygon":
            pieces += _split_line(runs[0], turns[0], part)
            continue

        rings = [_unwrapped_ring(rows, turn, part) for rows, turn in zip(runs, turns, strict=True)]
        sound &= bool(shapely.is_valid(rings).all())
        shell, *holes = map(_folded, rings)
        area = shapely.difference(shell, shapely.union_all(holes)) if holes else shell
        pieces += [ordinates.refilled(p, part) for p in ordinates.simple_parts(area)]

    return Cut(ordinates.collected(pieces, geometry), sound) if crossed and pieces else None


def _split_line(rows: Floats, turns: Floats, like: Geometry) -> list[Geometry]:
    """Return the pieces of a line between its crossings of 180.

    The cut is made by hand, since an overlay would also cut the line wherever it crosses itself.
    """
    pieces = np.split(rows, np.flatnonzero(np.diff(turns)) + 1)
    for number in range(len(pieces) - 1):
        before, after = pieces[number][-1], pieces[number + 1][0].copy()
        side = np.copysign(180, before[0] - after[0])
        after[0] += 2 * side
        share = (side - before[0]) / ((after[0] - before[0]) or 1)
        rest = (before + share * (after - before))[1:]
        pieces[number] = np.vstack([pieces[number], [side, *rest]])
        pieces[number + 1] = np.vstack([[-side, *rest], pieces[number + 1]])
    return [ordinates.line(piece, like) for piece in pieces if np.ptp(piece[:, :2], axis=0).any()]


def _unwrapped_ring(rows: Floats, turns: Floats, like: Geometry) -> Geometry:
    """Return a ring as a polygon whose longitudes run on past 180.

    A ring that goes round a pole is closed through that pole.
    """
    rows = rows.copy()
    rows[:, 0] += 360 * turns
    if turns[-1]:
        # Start nearest to the pole, so that the way there crosses no other part of the ring.
        pole = np.copysign(90, rows[:, 1].mean())
        start = int(np.argmax(rows[:-1, 1] * pole))
        lap = rows[: start + 1].copy()
        lap[:, 0] += 360 * turns[-1]
        rows = np.vstack([rows[start:-1], lap])
        corners = rows[[-1, 0]]
        corners[:, 1] = pole
        rows = np.vstack([rows, corners, rows[:1]])
    return ordinates.polygon([rows], like)


def _folded(unwrapped: Geometry) -> Geometry:
    """Return an unwrapped polygon with each turn of the globe cut out and moved back within 180."""
    whole = shapely.make_valid(unwrapped, method="structure", keep_collapsed=False)
    west, _, east, _ = unwrapped.bounds

    pieces = []
    for turn in range(int((west + 180) // 360), int((east + 180) // 360) + 1):
        strip = shapely.box(360 * turn - 180, -90, 360 * turn + 180, 90)
        parts = ordinates.simple_parts(shapely.intersection(whole, strip))
        shapes = Shapes.of(
            np.array([part for part in parts if part.geom_type == "Polygon"], object)
        )
        moved = shapes.points() - np.array([[360 * turn], [0]])
        moved[0] = np.round(moved[0], DECIMALS)
        pieces += list(
            shapely.make_valid(
                shapes.moved(moved).geometries(), method="structure", keep_collapsed=False
            )
        )

    return shapely.union_all(pieces)
