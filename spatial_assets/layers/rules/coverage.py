"""`coverage`: polygons that fit together, with no overlaps and no narrow gaps."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from spatial_assets.checks.core.check import Faults
from spatial_assets.checks.core.scan import MOST_REASONS, Batch
from spatial_assets.gate.stream import THREADS
from spatial_assets.geo import coverage
from spatial_assets.geo.geometry.arrays import Bounds, Indices, total_bounds
from spatial_assets.geo.geometry.wkb import SHELL
from spatial_assets.geo.proj.interpretation import Interpretation
from spatial_assets.layers.rules.base import MOST_DRAWN, Breach, Rule, RuleCheck, in_prose
from spatial_assets.layers.rules.context import RuleContext
from spatial_assets.layers.settings.fields import Model
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.formats.artifacts.delivered import (
    DELIVERED,
    Delivered,
    DeliveredWriter,
)
from spatial_assets.wording import counted


class Coverage(Model):
    """The options of a `coverage` rule."""

    gap_m: float = Field(default=0, ge=0, le=10_000)
    """A gap narrower than this on the ground is a fault. With 0, no gaps are looked for."""


class CoverageRule(Rule):
    """A rule that polygons do not overlap, and have the same vertices along shared borders."""

    coverage: Annotated[
        Coverage, BeforeValidator(lambda value: {} if value in ("true", "yes", True) else value)
    ]

    kind = "coverage"

    @property
    def needs_geometry(self) -> bool:
        """True, since the rule is about shapes."""
        return True

    @property
    def demand(self) -> str:
        """The clause that areas fit together, with the width of gap if one is set."""
        gap_m = self.coverage.gap_m
        gaps = f", and leave no gap under {gap_m:g} m wide" if gap_m else ""
        return f"areas do not overlap, share their borders point for point{gaps}"

    def check(self, name: str, context: RuleContext) -> "CoverageCheck":
        """Return a check that finds overlaps, gaps and unmatched edges."""
        return CoverageCheck(name, self, context)


@dataclass
class CoverageCheck(RuleCheck[CoverageRule]):
    """The check of a `coverage` rule.

    The shapes wait on disk, and are then checked a patch at a time. A patch is a group of rows that
    lie close together.
    """

    _writer: DeliveredWriter | None = None
    _bounds: list[Bounds] = field(default_factory=list)
    _sizes: list[Indices] = field(default_factory=list)
    _has_others: bool = False

    @cached_property
    def _file(self) -> Path:
        return self.context.new_folder() / DELIVERED

    def inspect(self, batch: Batch) -> None:
        """Write the batch's geometry to disk as delivered, and keep each polygon's box."""
        shapes, crs = self.context.geometry(batch)
        if self._writer is None:
            self._writer = DeliveredWriter(self._file, crs)
            self.context.stack.callback(self._writer.close)
        self._writer.write(shapes.column())
        bounds = np.full((4, len(shapes)), np.nan)
        if (is_area := shapes.features_with(shapes.role == SHELL)).any():
            bounds[:, is_area] = shapes.bounds()[:, is_area]
        self._bounds.append(bounds)
        self._sizes.append(np.diff(shapes.offsets))
        self._has_others |= len(shapes.leading) > is_area.sum()

    def breach(self, count: int) -> Breach:
        """Return the polygons that do not fit the ones beside them, with the first faults drawn.

        Raises:
            ConfigError: The layer has geometry, but no polygons.
        """
        assert self._writer
        self._writer.close()
        stored, bounds = Delivered(self._file), np.hstack(self._bounds)
        if self._has_others and np.isnan(bounds[0]).all():
            raise ConfigError("A coverage is made of polygons, and the layer has none.")

        patches = coverage.patches(bounds, np.concatenate(self._sizes))
        ground = [
            coverage.GroundScale.of(Interpretation(stored.crs), bounds[:, each]) for each in patches
        ]
        rows = np.zeros(count, bool)
        with ThreadPoolExecutor(THREADS) as pool:
            for found in pool.map(partial(self._misfits, stored, bounds), patches, ground):
                rows[found] = True

        faults: list[coverage.Fault] = []
        for patch, scale in zip(patches, ground, strict=True):
            if len(faults) < MOST_DRAWN and rows[patch].any():
                faulty = patch[rows[patch]][:MOST_DRAWN]
                near = self._around(bounds, faulty, scale)
                faults += coverage.faults(
                    stored.take(near).geometries(), near, faulty, rows, scale, self._gap_m
                )
        is_complete = len(faults) < MOST_DRAWN
        return _breach(rows, _without_explained_edges(faults), stored.crs, is_complete=is_complete)

    @property
    def _gap_m(self) -> float:
        return self.rule.coverage.gap_m

    def _around(self, bounds: Bounds, rows: Indices, ground: coverage.GroundScale) -> Indices:
        """Return these rows, and all others that may lie within `gap_m` of them."""
        west, south, east, north = total_bounds(bounds[:, rows])[:, 0]
        across, up = ground.in_units(self._gap_m)
        is_near = (bounds[0] <= east + across) & (bounds[2] >= west - across)
        return np.flatnonzero(is_near & (bounds[1] <= north + up) & (bounds[3] >= south - up))

    def _misfits(
        self, stored: Delivered, bounds: Bounds, patch: Indices, ground: coverage.GroundScale
    ) -> Indices:
        """Return the rows of a patch that do not fit the polygons beside them."""
        near = self._around(bounds, patch, ground)
        geometries = stored.take(near).geometries()
        is_misfit = coverage.misfits(geometries, ground, self._gap_m)
        # Rows beyond the patch are not faulted here, since some polygons beside them are missing.
        return np.intersect1d(near[is_misfit], patch)


def _without_explained_edges(faults: list[coverage.Fault]) -> list[coverage.Fault]:
    """Return the faults without the unmatched edges of rows that have an overlap or a gap.

    An overlap across two patches is drawn in one, and the other sees only an unmatched edge.
    """
    explained = {row for fault in faults if fault.kind != coverage.EDGE for row in fault.rows}
    return [f for f in faults if f.kind != coverage.EDGE or explained.isdisjoint(f.rows)]


def _breach(
    rows: np.ndarray, faults: list[coverage.Fault], crs: str, *, is_complete: bool
) -> Breach:
    """Word the breach of a coverage. `is_complete` says whether all its faults were drawn."""
    reasons = dict.fromkeys(np.flatnonzero(rows)[:MOST_REASONS].tolist(), coverage.MISMATCH)
    for fault in sorted(faults, key=lambda fault: (fault.kind == coverage.OVERLAP, fault.area_m2)):
        reasons |= {row: str(fault) for row in fault.rows if rows[row]}

    kinds = [fault.kind for fault in faults]
    found = [
        counted(kinds.count(k), k)
        for k in (coverage.OVERLAP, coverage.GAP, coverage.EDGE)
        if k in kinds
    ]
    some = "That makes" if is_complete else "Among the first are"

    return Breach(
        rows,
        reasons,
        "Some areas do not fit together",
        "Please make neighbouring areas share the same border points, and send the file again.",
        f"{some} {in_prose(found)}." if found else "",
        separable=False,
        faults=Faults(
            crs, [f.geometry for f in faults], [*map(str, faults)], [f.rows for f in faults]
        ),
    )
