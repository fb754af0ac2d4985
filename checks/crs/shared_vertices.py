"""Neighbouring layers share vertices. Find the CRS that puts a delivery's vertices on theirs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from spatial_assets.checks.core.neighbour import WORLD_WIDE, Neighbour
from spatial_assets.checks.crs.candidates import OUTLINE_POINTS
from spatial_assets.checks.crs.common_mistakes import ToLonLat, common_mistakes
from spatial_assets.checks.crs.matching import LEAST_ROWS, LEAST_SHIFT_M, TOLERANCES_M, Targets
from spatial_assets.checks.crs.references import (
    NEIGHBOURHOOD_M,
    PERFECT_M,
    ROUGH_M,
    ExpectedPlace,
    PointMatch,
    Suspects,
    meets,
)
from spatial_assets.geo.footprint import Footprint, from_marks
from spatial_assets.geo.geometry.arrays import Bounds, Points, as_bounds, spread
from spatial_assets.geo.geometry.extent import Extent, distances_m
from spatial_assets.geo.proj.area import FAR_M
from spatial_assets.geo.proj.catalogue import Entry, catalogue, gaps_to_areas_m
from spatial_assets.geo.proj.domain import like_degrees
from spatial_assets.geo.proj.interpretation import Interpretation, is_known

# Samples of fixed size, so that the search costs the same for any layers and any project.
MOST_TARGETS = 250_000
MOST_ENTRIES = 800
# This many vertices are probed, since a neighbour may share only one in a hundred.
PROBES = 4000
# A neighbour that shares many vertices shows that on this many, in a tenth of the time.
QUICK_PROBES = 250
# Two grids of round numbers share vertices in any pair of zones. They still do when one is moved by
# these steps, in degrees or in a projection's unit, which shows the match to be chance.
DEGREE_STEPS = (0.003, 0.01, 0.1, 0.5, 3)
GRID_STEPS = (300, 1000, 3000, 10_000, 50_000)
# So many exact hits are beyond doubt.
ENOUGH_HITS = 10
# A match may miss by this share of how far it moves the points.
LOOSEST_SHARE = 0.1
# Along straight streets, a small move finds vertices within a few metres by chance. So it must
# come this near, or else meet this share of the points.
TIGHT_M, LEAST_LOOSE_SHARE = 1, 0.1


@dataclass(frozen=True, kw_only=True)
class SharedVertices(ExpectedPlace):
    """A reference made of neighbours' vertices, some of which the right CRS lands a delivery on."""

    neighbours: Sequence[Neighbour]

    needs_match: ClassVar[bool] = True

    @classmethod
    def among(
        cls, neighbours: Sequence[Neighbour], as_read: Points | None
    ) -> Iterator["SharedVertices"]:
        """Yield a reference for the local neighbours, and then one for the world-wide neighbours.

        A neighbour is left out if the points, as they are read, share its vertices already.
        """
        others = [n for n in neighbours if len(n.vertices) and not _is_met(n, as_read)]
        for is_local in (True, False):
            if group := [each for each in others if each.is_local == is_local]:
                marks = [spread(each.vertices, MOST_TARGETS // len(group)) for each in group]
                extent = Extent.around(np.hstack([each.extent.as_bounds() for each in group]))
                assert extent is not None
                yield cls("", extent, 0, targets=Targets(np.concatenate(marks)), neighbours=group)

    @cached_property
    def _boxes(self) -> Bounds:
        return np.hstack([each.extent.as_bounds() for each in self.neighbours])

    def entries(self, authority: str) -> list[Entry]:
        """Return the CRSs to try: first those used where the neighbours lie, commonest first."""
        entries = [*catalogue().values()]
        gaps = np.min([gaps_to_areas_m(each.extent) for each in self.neighbours], axis=0)
        if not self.neighbours[0].is_local:  # or every CRS would land on it
            gaps[[entry.area.width < WORLD_WIDE for entry in entries]] = np.inf
        near = [
            n
            for n in np.flatnonzero(gaps <= NEIGHBOURHOOD_M)
            if entries[n].code.startswith(authority)
        ]
        near.sort(key=lambda n: (gaps[n] > 0, -entries[n].prior))
        return [entries[n] for n in near[:MOST_ENTRIES]]

    def share_inside(self, lonlat: Points, margin_m: float = 0) -> float:
        """Return 1 if the points' box comes within `margin_m` of a neighbour's extent, or else 0.

        Layers that only share a border have nothing inside each other.
        """
        return float(meets(lonlat, self._boxes, margin_m))

    def misfit(self, lonlat: Points) -> float:
        """Return 0, since a layer need not share the centre or the size of its neighbours."""
        return 0

    def may_match(self, rough: ToLonLat, error_m: float, suspects: Suspects) -> bool:
        """Whether a rough placing brings a few of the points near the neighbours' vertices."""
        assert self.targets is not None
        is_near = np.isfinite(
            self.targets.gaps_m(rough(suspects.firsts), error_m + TOLERANCES_M[-1])
        )
        return bool(is_near.sum() >= min(LEAST_ROWS, len(is_near)))

    def match(self, interpretation: Interpretation, suspects: Suspects) -> PointMatch | None:
        """Return how an interpretation puts the suspects on neighbours' vertices, if it does."""
        assert self.targets is not None
        points, declared = suspects.firsts, suspects.interpretation
        as_read = declared.to_lonlat(points) if declared else None
        return _landing(self.targets, interpretation.to_lonlat, points, as_read)

    def is_unbeatable(self, match: PointMatch) -> bool:
        """Whether the match is exact, and has at least `ENOUGH_HITS` hits."""
        return bool(match.residual_m < PERFECT_M and match.hits.sum() >= ENOUGH_HITS)

    def landed_on(self, lonlat: Points) -> Neighbour:
        """Return the neighbour that most of these points meet. A published one wins a tie."""
        within_m = TOLERANCES_M[-1]

        def hits(neighbour: Neighbour) -> tuple[int, bool]:
            near = lonlat[:, neighbour.extent.holds(lonlat, within_m)]
            gaps = Targets(neighbour.vertices).gaps_m(near, within_m) if near.size else near
            return int(np.isfinite(gaps).sum()), neighbour.is_published

        return max(self.neighbours, key=hits)


def _is_met(neighbour: Neighbour, as_read: Points | None) -> bool:
    """Whether the points, as they are read, share vertices with the neighbour already."""
    if as_read is None:
        return False
    near = as_read[:, neighbour.extent.holds(as_read, LEAST_SHIFT_M)]
    if not near.size:
        return False
    targets = Targets(spread(neighbour.vertices, MOST_TARGETS // 10))
    tries = [spread(near, QUICK_PROBES), near] if near.shape[1] > QUICK_PROBES else [near]
    return any(targets.match(points, within_m=TIGHT_M) for points in tries)


def is_misplaced_from(neighbour: Neighbour, own: Footprint) -> bool:
    """Whether a common mistake, put right, lands the neighbour on this layer."""
    there, here = neighbour.extent, own.extent
    if here is None or not (neighbour.is_local and neighbour.crs and is_known(neighbour.crs)):
        return False

    lonlat = from_marks(spread(neighbour.vertices, PROBES))
    if not (
        meets(lonlat[::-1], here.as_bounds(), 0) or there.gaps_m(here.as_bounds()).min() < FAR_M
    ):
        return False

    as_read = Interpretation(neighbour.crs)
    points = np.round(as_read.from_lonlat(lonlat), 7 if as_read.is_geographic else 2)
    return any(
        _landing(Targets(own.vertices), mistake.to_lonlat, points, lonlat)
        for mistake in common_mistakes(as_read)
        if meets(
            mistake.to_lonlat(spread(points, OUTLINE_POINTS)), here.as_bounds(), here.diagonal_m
        )
    )


def _landing(
    targets: Targets, to_lonlat: ToLonLat, points: Points, as_read: Points | None
) -> PointMatch | None:
    """Return how a mapping puts delivered points on the targets, or None if that may be chance."""
    moved = to_lonlat(points)
    moved_m = np.inf if as_read is None else np.median(distances_m(moved, as_read))
    if moved_m < LEAST_SHIFT_M:
        return None

    def is_sound(match: PointMatch) -> bool:
        is_loose = moved_m < ROUGH_M and match.residual_m > TIGHT_M
        return bool(
            match.hits.sum() >= min(LEAST_ROWS, points.shape[1])
            and match.residual_m <= LOOSEST_SHARE * moved_m  # some datum is always about right
            and (not is_loose or match.hits.mean() >= LEAST_LOOSE_SHARE)
        )

    # On a detailed coast, chance hits within metres would drown the exact ones.
    for within_m in (TIGHT_M, np.inf):
        if (match := targets.match(moved, as_read, within_m=within_m)) and is_sound(match):
            steps = DEGREE_STEPS if like_degrees(as_bounds(points)).all() else GRID_STEPS
            shifts = (np.array([[sign * step], [0]]) for step in steps for sign in (1, -1))
            return targets.match(moved, as_read, [to_lonlat(points + s) for s in shifts], within_m)
    return None
