"""Cut geometries at longitude 180, and close rings that go round a pole."""

import numpy as np
import shapely

from checks.crs.interpretation import ROUNDING
from checks.geometry.arrays import Floats, Indices, Points
from checks.geometry.wkb import Shapes
from spatial_assets.gate import ordinates
from spatial_assets.gate.ordinates import Geometry

# A box this tall that also spans most longitudes is a world mask, not a sliver along 180.
WORLD_HEIGHT = 100
# So is a lower one, above this height, that would otherwise be this many times as tall as wide.
SLIVER_DEGREES = 5
SLIVER_RATIO = 20
# An edge from 180 itself goes the long way round, unless it ends close to the other side.
CROSSING_STEP_DEGREES = 350
# Longitudes are rounded alike on every turn, so that a polar cap's two ends meet exactly.
DECIMALS = 11


def suspects(shapes: Shapes, lonlat: Points) -> Indices:
    """The features with an edge that spans over half the globe."""
    step = np.abs(np.diff(lonlat[0]))
    step[shapes.last[:-1]] = 0
    return np.unique(shapes.owner[shapes.run_of(np.flatnonzero(step > 180))])


def _turns(rows: Floats, *, from_degrees: bool) -> Floats:
    """How many times the path has crossed 180 eastwards, at each vertex."""
    x, y = rows[:, 0], rows[:, 1]
    step = np.diff(x)
    crosses = np.abs(step) > 180
    if from_degrees:  # there, an edge along a parallel can really go the long way round
        seam = np.abs(x) > 180 - ROUNDING
        beside = np.concatenate([[True], seam, [True]])
        side_to_side = seam[:-1] & seam[1:] & (beside[:-3] | beside[3:])
        from_side = (seam[:-1] != seam[1:]) & (np.abs(step) < CROSSING_STEP_DEGREES)
        on_pole = np.minimum(np.abs(y[:-1]), np.abs(y[1:])) > 90 - ROUNDING
        is_ring = (rows[0] == rows[-1]).all()
        sliver = is_ring and np.ptp(y) > max(SLIVER_DEGREES, SLIVER_RATIO * np.ptp(x % 360))
        crosses &= ~(side_to_side | from_side | on_pole | sliver) & (np.ptp(y) < WORLD_HEIGHT)
    return np.concatenate([[0], np.cumsum(-np.sign(step) * crosses)])


def split(geometry: Geometry, *, from_degrees: bool) -> tuple[Geometry, bool] | None:
    """The geometry in pieces and whether its rings were valid; None if it does not cross."""
    pieces, crossed, sound = [], False, True
    for part in ordinates.simple_parts(geometry):
        is_polygon = part.geom_type == "Polygon"
        runs = [
            ordinates.vertices(run, part)
            for run in (shapely.get_rings(part) if is_polygon else [part])
        ]
        turns = [_turns(rows, from_degrees=from_degrees) for rows in runs]
        if not any(turn.any() for turn in turns):
            pieces.append(part)
            continue
        crossed = True
        if not is_polygon:
            pieces += _split_line(runs[0], turns[0], part)
            continue
        rings = [_unwrapped_ring(rows, turn, part) for rows, turn in zip(runs, turns, strict=True)]
        sound &= bool(shapely.is_valid(rings).all())
        shell, *holes = map(_folded, rings)
        area = shapely.difference(shell, shapely.union_all(holes)) if holes else shell
        pieces += [ordinates.refilled(p, part) for p in ordinates.simple_parts(area)]
    return (ordinates.collected(pieces, geometry), sound) if crossed and pieces else None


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
