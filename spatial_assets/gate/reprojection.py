"""Take one batch of geometry to EPSG:4326, and note what each row shows on the way."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import shapely

from spatial_assets.checks.core.survey import Flag, Flags, flag_numbers, flag_places, raise_flag
from spatial_assets.geo import antimeridian, densify
from spatial_assets.geo.antimeridian import Crossing
from spatial_assets.geo.footprint import Marks, to_marks
from spatial_assets.geo.geometry import ordinates, validity
from spatial_assets.geo.geometry.arrays import Bounds, Indices, Points
from spatial_assets.geo.geometry.extent import Extent, hemispheres
from spatial_assets.geo.geometry.validity import Flaw
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj import domain
from spatial_assets.geo.proj.interpretation import ROUNDING, Interpretation

# A feature that was valid until it was reprojected is densified to each of these in turn, in the
# hope that it becomes valid again.
RESCUE_TOLERANCES_M = (0.05, 0.001)
_GLOBE = np.array([[180.0], [90.0]])


@dataclass(frozen=True)
class Reprojected:
    """One batch of geometry in EPSG:4326, with what was noticed about each row on the way."""

    shapes: Shapes
    """The shapes as they would be published; null where a row has no place on Earth."""
    bounds: Bounds
    """Each row's box, in degrees."""
    flags: Flags
    firsts: Points
    """Each row's first vertex, as delivered."""
    marks: Marks
    """Where each row's first vertex lies on Earth, as a mark."""
    delivered: Bounds
    """Boxes that together hold all the delivered coordinates. There is not one for each row."""
    cover: Bounds
    """Boxes in degrees that together hold all the shapes, for `Extent.around`."""
    flaws: list[Flaw] = field(default_factory=list)
    """Why rows are invalid, or were before they were repaired. Rows are counted in the batch."""

    def merged(self, rows: Indices, other: "Reprojected") -> "Reprojected":
        """Return a copy in which these rows, which were null, are filled from `other`."""

        def put(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            result = ours.copy()
            result[..., rows] = theirs
            return result

        return Reprojected(
            self.shapes.replaced(rows, other.shapes),
            put(self.bounds, other.bounds),
            put(self.flags, other.flags),
            put(self.firsts, other.firsts),
            put(self.marks, other.marks),
            delivered=np.hstack([self.delivered, other.delivered]),
            cover=np.hstack([self.cover, other.cover]),
            flaws=self.flaws + [replace(flaw, row=int(rows[flaw.row])) for flaw in other.flaws],
        )


def nulls(count: int) -> Shapes:
    """Return a column of `count` null geometries."""
    return Shapes.scan(pa.nulls(count, pa.binary()))


def reproject(
    shapes: Shapes,
    interpretation: Interpretation | None,
    expected: Extent | None,
    *,
    make_valid: bool,
    edges: str | None = None,
    are_valid: bool = False,
) -> Reprojected:
    """Take the shapes to EPSG:4326, and flag each row that is impossible, misplaced or invalid.

    Args:
        interpretation: How to read the numbers. With None, no row has a place.
        expected: The layer's `extent` setting, outside which a row is flagged.
        make_valid: Whether to repair shapes that were delivered invalid. Shapes that the
            reprojection breaks are repaired in any case.
        edges: How an edge runs in a CRS of degrees: "straight", "shortest", "spherical" or
            "geodesic". With None, it crosses the antimeridian only where that is evident.
        are_valid: Whether the shapes are known to be valid. They are then tested again only if
            they have to be changed.
    """
    points = shapes.points()
    firsts = shapes.first_vertices(points)
    flags = np.full(len(shapes), Flag.NO_GEOMETRY, np.uint16)
    flags[shapes.owner] = 0
    box = np.empty((4, 0))
    if points.size:
        box = np.concatenate([points.min(axis=1), points.max(axis=1)])[:, None]
        box = np.where(np.isnan(box), np.array([[-np.inf], [-np.inf], [np.inf], [np.inf]]), box)

    if interpretation is None or not points.size:
        nowhere = np.full((4, len(shapes)), np.nan)
        kept = nulls(len(shapes)) if points.size else shapes
        return Reprojected(
            kept, nowhere, flags, firsts, to_marks(nowhere[:2]), box, np.empty((4, 0))
        )

    lonlat, beyond = interpretation.located(points)
    impossible = domain.impossible(interpretation, points, lonlat)
    if impossible.any():
        rows = np.unique(shapes.owner[shapes.run_of(np.flatnonzero(impossible))])
        rest = reproject(
            shapes.replaced(rows, nulls(len(rows))),
            interpretation,
            expected,
            make_valid=make_valid,
            edges=edges,
        )
        rest.flags[rows] = Flag.IMPOSSIBLE
        return replace(rest, firsts=firsts, delivered=box)

    raise_flag(flags, Flag.NEAREST_SHIFT, shapes.owner[shapes.run_of(np.flatnonzero(beyond))])
    flag_numbers(flags, interpretation, shapes, points, box)
    marks = to_marks(shapes.first_vertices(lonlat))
    result, lonlat, run_bounds = _redrawn(
        shapes, interpretation, points, lonlat, flags, densify.TOLERANCE_M, edges
    )

    if not (are_valid and result is shapes):
        raise_flag(flags, Flag.INVALID, validity.invalid(result, lonlat, run_bounds))
    flag_places(flags, interpretation, result, run_bounds, expected)
    cover, flaws = hemispheres(run_bounds), []

    if len(rows := np.flatnonzero(flags & np.uint16(Flag.INVALID))):
        sources, outcome = shapes.take(rows), result.take(rows)
        flaws = [replace(f, row=int(rows[f.row])) for f in validity.flaws(outcome)]
        outcome, flags[rows] = _made_valid(
            sources, outcome, interpretation, flags[rows], make_valid=make_valid
        )
        flaws = [f for f in flaws if flags[f.row] & (Flag.INVALID | Flag.MADE_VALID)]
        result = result.replaced(rows, outcome)
        run_bounds = result.run_bounds(result.points())
    return Reprojected(
        result, result.feature_bounds(run_bounds), flags, firsts, marks, box, cover, flaws
    )


def _redrawn(
    shapes: Shapes,
    interpretation: Interpretation,
    points: Points,
    lonlat: Points,
    flags: Flags,
    tolerance_m: float,
    edges: str | None = None,
) -> tuple[Shapes, Points, Bounds]:
    """Return the shapes in longitude and latitude, with edges that still follow the same ground.

    Long edges are densified, and shapes are cut at the antimeridian, which sets `flags` in place.
    The result is the shapes, their vertices, and the box of each run of vertices.
    """
    run_bounds = shapes.run_bounds(lonlat)
    shortest = densify.SHORT_EDGE if tolerance_m == densify.TOLERANCE_M else 0
    geod = densify.GEODS.get(edges or "") if interpretation.is_geographic else None
    added, fractions = np.empty(0, np.int64), np.empty(0)
    if (geod or not interpretation.is_geographic) and (
        run_bounds[2:] - run_bounds[:2]
    ).max() > shortest:
        added, fractions = densify.subdivisions(
            shapes, interpretation, points, lonlat, tolerance_m, geod
        )
    elif interpretation.wrap and edges != "shortest":  # or a wide box would wrap to a narrow one
        x = points[int(interpretation.swap_axes)]
        added = antimeridian.long_edges(shapes, x, below=360 - antimeridian.LONG_WAY_DEGREES)
        fractions = np.full(len(added), 0.5)
    if len(added):
        raise_flag(flags, Flag.DENSIFIED, shapes.features_with(shapes.run_of(added)))
        shapes = densify.densified(shapes, added, fractions, points, geod)
        lonlat = interpretation.to_lonlat(shapes.points())
        run_bounds = shapes.run_bounds(lonlat)

    overshoots = (np.abs(run_bounds).max(axis=1).reshape(2, 2).T > _GLOBE).any()
    if overshoots:
        lonlat = np.clip(lonlat, -_GLOBE, _GLOBE)
        run_bounds = shapes.run_bounds(lonlat)
    if overshoots or not interpretation.is_wgs84 or interpretation.swap_axes or interpretation.wrap:
        shapes = shapes.moved(lonlat)

    if (run_bounds[2] - run_bounds[0]).max() > 180:
        shapes = _without_long_edges(shapes, lonlat, flags, _crossing(interpretation, edges))
        lonlat = shapes.points()
        run_bounds = shapes.run_bounds(lonlat)
    return shapes, lonlat, run_bounds


def _crossing(interpretation: Interpretation, edges: str | None) -> Crossing | None:
    """Return the rule for which long edges cross the antimeridian, or None if none of them do."""
    if not interpretation.is_geographic:
        return Crossing.PROJECTED
    if edges is None and not interpretation.wrap:
        return Crossing.EVIDENT
    return None if edges == "straight" and not interpretation.wrap else Crossing.SHORTEST


def _without_long_edges(
    shapes: Shapes, lonlat: Points, flags: Flags, crossing: Crossing | None
) -> Shapes:
    """Return the shapes with each edge of over 180° cut at the antimeridian, or given a midpoint.

    No reader then has to guess which way such an edge runs. This sets `flags` in place.
    """
    edges = antimeridian.long_edges(shapes, lonlat[0])
    if crossing and len(rows := np.unique(shapes.owner[shapes.run_of(edges)])):
        geometries = shapes.geometries(rows)
        for number, (row, geometry) in enumerate(zip(rows, geometries, strict=True)):
            if geometry and crossing is Crossing.EVIDENT and antimeridian.is_ambiguous(geometry):
                flags[row] |= np.uint16(Flag.AMBIGUOUS_EDGE)
            elif geometry and (cut := antimeridian.split(geometry, crossing)):
                geometries[number] = cut.geometry
                flags[row] |= np.uint16(Flag.SPLIT if cut.is_sound else Flag.SPLIT | Flag.INVALID)
        parsed = ~shapely.is_missing(geometries)
        shapes = shapes.replaced(rows[parsed], Shapes.of(geometries[parsed]))

    # An edge from one side of the map to the other is unambiguous, and needs no midpoint.
    edges = antimeridian.long_edges(shapes, shapes.points()[0], below=360 - 2 * ROUNDING)
    raise_flag(flags, Flag.DENSIFIED, shapes.owner[shapes.run_of(edges)])
    return shapes.subdivided(edges, np.full(len(edges), 0.5)) if len(edges) else shapes


def _made_valid(
    sources: Shapes,
    results: Shapes,
    interpretation: Interpretation,
    flags: Flags,
    *,
    make_valid: bool,
) -> tuple[Shapes, Flags]:
    """Repair the shapes that reprojection broke, and with `make_valid` those that came broken.

    `sources` are invalid rows as delivered, and `results` are the same rows reprojected. This
    returns the results with the repairs, and their flags.
    """
    geometries = validity.parsed_for_repair(results)
    came_valid = shapely.is_valid(sources.geometries()) & (not interpretation.is_wgs84)
    if interpretation.is_geographic:
        # These rows' edges were not meant to be straight in the plane, so being valid there as
        # delivered proves nothing.
        came_valid &= flags & np.uint16(Flag.SPLIT | Flag.DENSIFIED) == 0

    broken = np.ones(len(results), bool)
    for tolerance_m in () if interpretation.is_geographic else RESCUE_TOLERANCES_M:
        if len(rows := np.flatnonzero(came_valid & broken)):
            subset, subflags = sources.take(rows), np.zeros(len(rows), np.uint16)
            points = subset.points()
            lonlat = interpretation.to_lonlat(points)
            redrawn, _, _ = _redrawn(subset, interpretation, points, lonlat, subflags, tolerance_m)
            finer = redrawn.geometries()
            rescued = shapely.is_valid(finer)
            geometries[rows[rescued]], broken[rows[rescued]] = finer[rescued], False
    raise_flag(flags, Flag.DENSIFIED, ~broken)

    rows = np.flatnonzero(broken & (came_valid | make_valid))
    valid = validity.made_valid(geometries[rows])
    survived = ~shapely.is_missing(valid)
    rows = rows[survived]
    for row, geometry in zip(rows, valid[survived], strict=True):
        geometries[row] = ordinates.refilled(geometry, geometries[row])
    raise_flag(flags, Flag.MADE_VALID, rows)
    broken[rows] = False
    flags[~broken] &= ~np.uint16(Flag.INVALID)
    rows = np.flatnonzero(~broken)
    return results.replaced(rows, Shapes.of(geometries[rows])), flags
