"""`within`: every feature lies on the areas of another layer."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from pydantic import Field

from spatial_assets.checks.core.check import Faults
from spatial_assets.checks.core.scan import BadValues, Batch
from spatial_assets.geo import densify
from spatial_assets.geo.coverage import GroundScale
from spatial_assets.geo.coverage_edges import grown_boxes
from spatial_assets.geo.geometry.arrays import Geometries, Indices
from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.pieces import Pieces
from spatial_assets.geo.proj.interpretation import WGS84, Interpretation
from spatial_assets.layers.rules.base import MOST_DRAWN, Breach, Rule, RuleCheck
from spatial_assets.layers.rules.context import ReferenceLayer, RuleContext
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.core.features import GEOMETRY
from spatial_assets.resources.formats.geoparquet import geoparquet

# The default tolerance for layers in different CRSs, where a border that is shared on the ground
# is not shared in the numbers.
REPROJECTED_M = densify.TOLERANCE_M
# The least tolerance, which is needed because an overlay rounds the points where edges cross.
ROUNDING_M = 1e-6


class WithinRule(Rule):
    """A rule that each feature lies on the polygons of a reference layer, taken together."""

    within: str
    tolerance_m: float | None = Field(default=None, ge=0, le=100_000)
    """How far a feature may stick out. By default 0, or `REPROJECTED_M` if the CRSs differ."""

    kind = "within"

    @property
    def needs_geometry(self) -> bool:
        """True, since the rule is about shapes."""
        return True

    @property
    def demand(self) -> str:
        """The clause "each feature lies within …", with any tolerance and the layer's name."""
        margin = f"{self.tolerance_m:g} m of " if self.tolerance_m else ""
        return f"each feature lies within {margin}{self.within}"

    @property
    def reference_layers(self) -> tuple[str, ...]:
        """The one layer that `within` names."""
        return (self.within,)

    def check(self, name: str, context: RuleContext) -> "WithinCheck":
        """Return a check that finds the features which stick out of the reference layer."""
        return WithinCheck(name, self, context)


@dataclass(frozen=True)
class _Areas:
    """The polygons of the reference layer in one CRS, prepared and in an STRtree."""

    tree: Any
    crs: str
    _cut: dict[int, Pieces] = field(default_factory=dict)
    """The areas that a row has stuck out of so far, by their positions in the tree."""

    def outside(self, geometries: Geometries, tolerance_m: float) -> tuple[Indices, Geometries]:
        """Return the rows that the areas together do not cover, and what sticks out of each."""
        areas = self.tree.geometries
        left = ~shapely.is_missing(geometries) & ~shapely.is_empty(geometries)
        ours, theirs = self.tree.query(geometries)
        order = np.argsort(theirs, kind="stable")  # one prepared area at a time stays in the cache
        left[ours[order][shapely.covers(areas[theirs[order]], geometries[ours[order]])]] = False
        rows = np.flatnonzero(left)
        if not len(rows):
            return rows, geometries[rows]

        ground = GroundScale.of(Interpretation(self.crs), shapely.bounds(geometries[rows]).T)
        margin = max(ground.in_units(tolerance_m))
        # Most features that lie outside are near no area, and need no overlay.
        parts = geometries[rows]
        ours, theirs = self.tree.query(grown_boxes(parts, 2 * margin))
        for at in np.unique(ours[shapely.dwithin(areas[theirs], parts[ours], 2 * margin)]):
            parts[at] = self._beyond(parts[at], tolerance_m)
        is_out = ~shapely.is_empty(parts)
        return rows[is_out], parts[is_out]

    def _beyond(self, geometry: Any, tolerance_m: float) -> Any:
        """Return the part of a geometry outside the areas; empty if it is within the tolerance."""
        ground = GroundScale.of(Interpretation(self.crs), np.array([geometry.bounds]).T)
        margin = max(ground.in_units(tolerance_m))
        near = self._pieces_in(grown_boxes(np.array([geometry]), margin)[0])
        near = near[shapely.dwithin(near, geometry, margin)]
        rest = geometry.difference(shapely.union_all(near))
        if rest.is_empty or not len(near):
            return rest
        # Only the ground beside what sticks out is grown, since a border may be very long.
        beside = shapely.intersection(near, rest.envelope.buffer(4 * margin, join_style="mitre"))
        grown = shapely.union_all(shapely.buffer(ground.square(beside), tolerance_m / ground.y_m))
        return shapely.Point() if grown.covers(ground.square(np.array([rest]))[0]) else rest

    def _pieces_in(self, box: Any) -> Geometries:
        """Return small pieces of the areas, which have all of the areas' ground within a box."""
        found: list[Any] = []
        for at in self.tree.query(box).tolist():
            found += self._cut.setdefault(at, Pieces(self.tree.geometries[at])).meeting(box.bounds)
        return np.array(found, object)


@dataclass
class WithinCheck(RuleCheck[WithinRule]):
    """The check of a `within` rule. It holds the reference layer in memory."""

    _bad: BadValues = field(default_factory=BadValues)
    _drawn: dict[int, Any] = field(default_factory=dict)
    _crs: str = WGS84
    """The CRS of the shapes in `_drawn`."""

    @cached_property
    def _reference_layer(self) -> ReferenceLayer:
        return self.context.rule_inputs.reference_layer(self.rule.within)

    @cached_property
    def _as_published(self) -> _Areas:
        with geoparquet.read(self._reference_layer.artifact, columns=()) as features:
            return self._areas((Shapes.scan(each[GEOMETRY]) for each in features.batches), WGS84)

    @cached_property
    def _as_delivered(self) -> _Areas:
        delivered = self._reference_layer.delivered()
        return self._areas(delivered.batches(), delivered.crs) if delivered else self._as_published

    def _areas(self, batches: Iterable[Shapes], crs: str) -> _Areas:
        geometries = np.concatenate([np.empty(0, object), *(each.geometries() for each in batches)])
        areas = geometries[shapely.area(geometries) > 0]
        if len(geometries) and not len(areas):
            raise ConfigError(f"{self.rule.within} has no polygons to lie within.")
        shapely.prepare(areas)
        return _Areas(shapely.STRtree(areas), crs)

    def inspect(self, batch: Batch) -> None:
        """Record the rows of the batch that stick out, and draw the first of the parts that do.

        Layers that were delivered in one CRS are compared in it. Otherwise a row is at fault only
        if it sticks out both as published and when its vertices are moved to the reference layer's
        CRS.
        """
        shapes, crs = self.context.geometry(batch)
        theirs, given_m = self._as_delivered, self.rule.tolerance_m
        change = self.context.crs_change(crs, theirs.crs)
        if change.keeps_numbers:
            geometries, self._crs = shapes.geometries(), crs
            rows, parts = theirs.outside(geometries, max(given_m or 0, ROUNDING_M))
        else:
            tolerance_m = max(REPROJECTED_M if given_m is None else given_m, ROUNDING_M)
            geometries = batch.published.geometries()
            geometries[shapes.types == 0] = None
            rows, parts = self._as_published.outside(geometries, tolerance_m)
            # A publisher who reprojects moves only the vertices, so a long edge takes another path.
            by_vertices = change.apply(shapes.take(rows))
            is_out = by_vertices.lost.copy()
            is_out[theirs.outside(by_vertices.shapes.geometries(), tolerance_m)[0]] = True
            rows, parts = rows[is_out], parts[is_out]

        is_whole = shapely.equals_exact(geometries[rows], parts)
        reasons = (f"{'it' if whole else 'a part of it'} lies outside" for whole in is_whole)
        self._bad.add(batch.first_row + rows, reasons)
        room = MOST_DRAWN - len(self._drawn)
        self._drawn |= zip((batch.first_row + rows).tolist(), parts[:room], strict=False)

    def breach(self, count: int) -> Breach:
        """Return the rows that lie wholly or partly outside, with the first such parts drawn."""
        rows = np.zeros(count, bool)
        rows[self._bad.rows] = True
        where = f"outside {self.rule.within}"
        return Breach(
            rows,
            self._bad.reasons,
            "Some records lie outside the area that they belong in",
            "Please check their positions, and send the file again.",
            faults=Faults(
                self._crs,
                [*self._drawn.values()],
                [where] * len(self._drawn),
                [(row,) for row in self._drawn],
            ),
        )
