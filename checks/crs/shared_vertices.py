"""Neighbouring layers share vertices. Find the CRS in which a delivery's land on theirs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from checks.crs.catalogue import Entry, catalogue, gaps_to_areas_m
from checks.crs.interpretation import Interpretation
from checks.crs.matching import LEAST_ROWS, LEAST_SHIFT_M, Targets
from checks.crs.neighbour import Neighbour
from checks.crs.references import NEIGHBOURHOOD_M, PERFECT_M, Match, Reference, Suspects, box_of
from checks.geometry.arrays import Bounds, Points, spread
from checks.geometry.extent import Extent, distances_m

# Samples of fixed size, so that the search costs the same for any layers and any project.
MOST_TARGETS = 250_000
MOST_ENTRIES = 1000
# Two grids of round numbers share vertices in any pair of zones. Moved by one of these, in
# degrees or in a projection's unit, they still do.
DEGREE_STEPS = (0.003, 0.3, 3)
GRID_STEPS = (300, 3000, 30_000)
# So many exact hits are beyond doubt.
ENOUGH_HITS = 10


@dataclass(frozen=True, kw_only=True)
class SharedVertices(Reference):
    neighbours: Sequence[Neighbour]

    needs_match: ClassVar[bool] = True

    @classmethod
    def of(cls, neighbours: Sequence[Neighbour], as_read: Points | None) -> "SharedVertices | None":
        """With those that the points do not lie on already."""
        others = [n for n in neighbours if len(n.vertices) and not _is_met(n, as_read)]
        if not others:
            return None
        marks = [spread(each.vertices, MOST_TARGETS // len(others)) for each in others]
        extent = Extent.around(np.hstack([each.extent.as_bounds() for each in others]))
        assert extent is not None
        return cls("", extent, 0, targets=Targets(np.concatenate(marks)), neighbours=others)

    @cached_property
    def _boxes(self) -> Bounds:
        return np.hstack([each.extent.as_bounds() for each in self.neighbours])

    def entries(self, authority: str) -> list[Entry]:
        """Those used where the neighbours lie come first, and the commonest among them."""
        gaps = [
            gaps_to_areas_m(each.extent)
            if each.is_local
            else np.full(len(catalogue()), NEIGHBOURHOOD_M)
            for each in self.neighbours
        ]
        near = [
            (gap > 0, gap == NEIGHBOURHOOD_M, -entry.prior, entry.code)
            for entry, gap in zip(catalogue().values(), np.min(gaps, axis=0).tolist(), strict=True)
            if gap <= NEIGHBOURHOOD_M and entry.code.startswith(authority)
        ]
        return [catalogue()[code] for *_, code in sorted(near)[:MOST_ENTRIES]]

    def is_in_area(self, entry: Entry) -> bool:
        return not entry.area.gaps_m(self._boxes).min()

    def share_inside(self, lonlat: Points, margin_m: float = 0) -> float:
        """Layers that only share a border have nothing inside each other."""
        box = box_of(lonlat)
        return float(box is not None and box.gaps_m(self._boxes).min() <= margin_m)

    def misfit(self, lonlat: Points) -> float:
        return 0

    def match(self, interpretation: Interpretation, suspects: Suspects) -> Match | None:
        assert self.targets is not None
        points, declared = suspects.firsts, suspects.interpretation
        moved = interpretation.to_lonlat(points)
        as_read = declared.to_lonlat(points) if declared else None
        if as_read is not None and np.median(distances_m(moved, as_read)) < LEAST_SHIFT_M:
            return None
        match = self.targets.match(moved, as_read)
        if match is None or match.hits.sum() < min(LEAST_ROWS, points.shape[1]):
            return None
        steps = DEGREE_STEPS if interpretation.is_geographic else GRID_STEPS
        controls = [interpretation.to_lonlat(points + s) for step in steps for s in (step, -step)]
        return self.targets.match(moved, as_read, controls)

    def is_unbeatable(self, match: Match) -> bool:
        return bool(match.residual_m < PERFECT_M and match.hits.sum() >= ENOUGH_HITS)

    def landed_on(self, lonlat: Points, within_m: float) -> Neighbour:
        """The one that most of these points meet. Of equals, one that is published."""

        def hits(neighbour: Neighbour) -> tuple[int, bool]:
            near = lonlat[:, neighbour.extent.holds(lonlat, within_m)]
            gaps = Targets(neighbour.vertices).gaps_m(near, within_m) if near.size else near
            return int(np.isfinite(gaps).sum()), neighbour.is_published

        return max(self.neighbours, key=hits)


def _is_met(neighbour: Neighbour, as_read: Points | None) -> bool:
    if as_read is None:
        return False
    near = as_read[:, neighbour.extent.holds(as_read, LEAST_SHIFT_M)]
    if not near.size:
        return False
    match = Targets(spread(neighbour.vertices, MOST_TARGETS // 10)).match(near)
    return match is not None and match.residual_m < LEAST_SHIFT_M
