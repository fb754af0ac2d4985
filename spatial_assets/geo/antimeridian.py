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
# So is a lower one, above this height, that would otherwise be this many times as tall as wide.
SLIVER_DEGREES = 5
SLIVER_RATIO = 20
# From this ratio on, a band round the world is as likely as a strip across 180.
STRIP_RATIO = 4
# An edge crosses if the short way round is no longer than this, or than this many of its
# neighbours. But that is never taken for granted beyond the last figure.
SHORT_WAY_DEGREES = 10
USUAL_STEPS = 2
LONG_WAY_DEGREES = 60
# Longitudes are rounded alike on every turn, so that a polar cap's two ends meet exactly.
DECIMALS = 11


class Crossing(Enum):
    """Which of the edges that span more than 180° cross."""

    PROJECTED = auto()
    """All, since they were short in their own CRS."""
    SHORTEST = auto()
    """All but those that only frame the map."""
    EVIDENT = auto()
    """Those that the shape itself shows to."""


class Cut(NamedTuple):
    geometry: Geometry
    is_sound: bool
    """Whether its rings were valid before they were cut."""


def long_edges(shapes: Shapes, x: Floats, below: float = np.inf) -> Indices:
    """Those that span over half the globe, each by its first vertex."""
    step = np.abs(np.diff(x))
    step[shapes.last[:-1]] = 0
    return np.flatnonzero((step > 180) & (step < below))


def _crossings(rows: Floats, crossing: Crossing) -> Mask:
    """Which edges take the short way round, across 180."""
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
    """Whether it is a ring that, taken across 180, is this many times as tall as wide."""
    width, height = np.ptp(rows[:, 0] % 360), np.ptp(rows[:, 1])
    return bool((rows[0] == rows[-1]).all() and height > max(SLIVER_DEGREES, ratio * width))


def _turns(rows: Floats, crossing: Crossing) -> Floats:
    """How many times the path has crossed 180 eastwards, at each vertex."""
    return np.concatenate(
        [[0], np.cumsum(-np.sign(np.diff(rows[:, 0])) * _crossings(rows, crossing))]
    )


def _runs(part: Geometry) -> list[Floats]:
    runs = shapely.get_rings(part) if part.geom_type == "Polygon" else [part]
    return [ordinates.vertices(run, part) for run in runs]


def _really_crosses(part: Geometry) -> bool | None:
    """In degrees, a long edge may also be meant as it is drawn. None if nothing shows which."""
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
    # By RFC 7946 edges are straight and shells counter-clockwise, which this one bears out.
    return False if short_way > LONG_WAY_DEGREES and as_drawn.exterior.is_ccw else None


def is_ambiguous(geometry: Geometry) -> bool:
    return any(_really_crosses(part) is None for part in ordinates.simple_parts(geometry))


def split(geometry: Geometry, crossing: Crossing) -> Cut | None:
    """In pieces; None if it does not cross."""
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
    """By hand, since an overlay would also cut the line wherever it crosses itself."""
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
    """As a polygon whose longitudes run on past 180."""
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
    """Each turn of the globe cut out, and moved back within 180."""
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
