"""Where offending coordinates ought to land, and how well an interpretation of them does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from spatial_assets.checks.crs.common_mistakes import ToLonLat
from spatial_assets.geo.geometry.arrays import MAJORITY, Bounds, Mask, Points, as_bounds
from spatial_assets.geo.geometry.extent import Extent, distances_m
from spatial_assets.geo.places.whereabouts import land_share, settledness
from spatial_assets.geo.proj import datum, domain
from spatial_assets.geo.proj.catalogue import Entry, used_near
from spatial_assets.geo.proj.interpretation import Interpretation

if TYPE_CHECKING:
    from spatial_assets.checks.crs.matching import Targets

# Data is often kept in a neighbouring zone's CRS, or in its capital's.
NEIGHBOURHOOD_M = 700_000.0
# The error of placing points with no datum shift.
ROUGH_M = datum.GREATEST_SHIFT_M
# A layer may grow past its last good version, by this share of the diagonal.
BASELINE_SLACK = 0.25
# No CRS can beat one that puts most points this near to the baseline's.
PERFECT_M = 0.1

# The bonuses for landing on land and among people, in the units of `Entry.prior`.
LAND_BONUS, TOWN_BONUS = 1.5, 1.5

# The terms that make up `ExpectedPlace.misfit`.
PARTIAL_WEIGHT = 0.1  # a part of a layer need not share the centre or size of the whole
SIZE_WEIGHT = 0.5  # size says less than position
GREATEST_LOG_RATIO = 3  # beyond this, one wrong size is as bad as another
OUTSIDE_WEIGHT = 2  # points outside count against a part as much as against the whole


@dataclass(frozen=True)
class Suspects:
    """Some of the offending coordinates, as delivered."""

    outline: Points
    """Some vertices that show how far the rows reach."""
    firsts: Points
    """The points to match against known points, which are usually the rows' first vertices."""
    interpretation: Interpretation | None
    """How the numbers were read, or None if they had no usable CRS."""
    familiar: Sequence[str] = ()
    """CRSs that this layer is known by. They may be custom ones, which no catalogue has."""


@dataclass(frozen=True)
class PointMatch:
    """A match of some points with known points."""

    hits: Mask
    """Which points landed on a known point, within the tolerance."""
    tolerance_m: float
    residual_m: float
    """The median distance by which the hits miss."""


def box_of(lonlat: Points) -> Extent | None:
    """Return the extent of the points that can be longitude and latitude, or None if none can."""
    return Extent.around(as_bounds(lonlat[:, ~domain.outside_degrees(lonlat)]))


def meets(lonlat: Points, boxes: Bounds, margin_m: float) -> bool:
    """Whether the box round these points comes within `margin_m` of any of the `boxes`."""
    box = box_of(lonlat)
    return box is not None and bool(box.gaps_m(boxes).min() <= margin_m)


@dataclass(frozen=True)
class ExpectedPlace:
    """Where offending coordinates ought to land: an extent, and perhaps known points within it."""

    name: str
    extent: Extent
    slack: float
    """The share of its diagonal by which honest features may lie outside the extent."""
    filled: bool = False
    """Whether the coordinates should span the extent, not merely fall within it."""
    targets: "Targets | None" = None

    needs_match: ClassVar[bool] = False
    """Whether a CRS must pass `match`, so that landing inside the extent is not enough."""

    def entries(self, authority: str) -> list[Entry]:
        """Return the CRSs of an authority, "EPSG" or "ESRI", that are worth trying here."""
        return used_near(self.extent, NEIGHBOURHOOD_M if authority == "EPSG" else 0, authority)

    def share_inside(self, lonlat: Points, margin_m: float = 0) -> float:
        """Return the share of the points within the extent, allowing its slack and `margin_m`."""
        margin_m += self.slack * self.extent.diagonal_m
        return float(np.mean(self.extent.holds(lonlat, margin_m) & ~domain.outside_degrees(lonlat)))

    def misfit(self, lonlat: Points) -> float:
        """Return how badly the points fit: 0 if they are centred on the extent and as large."""
        box = Extent.around(as_bounds(lonlat[:, np.isfinite(lonlat).all(axis=0)]))
        if box is None:
            return math.inf
        size = self.extent.diagonal_m + ROUGH_M
        apart = float(distances_m(box.centre, self.extent.centre)[0]) / size
        ratio = abs(math.log((box.diagonal_m + ROUGH_M) / size))
        unlike = apart + SIZE_WEIGHT * min(ratio, GREATEST_LOG_RATIO)
        weight = 1 if self.filled else PARTIAL_WEIGHT
        return weight * unlike + OUTSIDE_WEIGHT * (1 - self.share_inside(lonlat))

    def likelihood(self, lonlat: Points) -> float:
        """Return a bonus to a CRS's score for putting the points on land and among people.

        Most layers lie there. The points are rounded too coarsely for it to prefer one datum.
        """
        coarse = np.round(lonlat, 2)
        return LAND_BONUS * land_share(coarse) + TOWN_BONUS * settledness(coarse)

    def may_match(self, rough: ToLonLat, error_m: float, suspects: Suspects) -> bool:
        """Whether a CRS is worth a full try, given a `rough` placing that may be `error_m` off."""
        return True

    def match(self, interpretation: Interpretation, suspects: Suspects) -> PointMatch | None:
        """Return how an interpretation puts the suspects on known points, if it does."""
        if self.targets is None:
            return None
        declared = suspects.interpretation
        as_read = declared.to_lonlat(suspects.firsts) if declared else None
        return self.targets.match(interpretation.to_lonlat(suspects.firsts), as_read)

    def is_unbeatable(self, match: PointMatch) -> bool:
        """Whether a match is so good that no further CRS need be tried."""
        return bool(match.residual_m < PERFECT_M and match.hits.mean() > MAJORITY)
