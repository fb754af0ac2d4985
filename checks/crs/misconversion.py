"""Coordinates that a publisher converted from the wrong CRS, such as metres taken for feet.

No label can put those right. But projecting them back into the CRS that they were taken to be in
gives the numbers that the baseline has in another.
"""

from dataclasses import dataclass

import numpy as np

from spatial_assets.checks.crs.candidates import MOST_TRIED
from spatial_assets.checks.crs.matching import Targets
from spatial_assets.checks.crs.references import (
    BASELINE_SLACK,
    NEIGHBOURHOOD_M,
    PERFECT_M,
    ROUGH_M,
    PointMatch,
)
from spatial_assets.geo.geometry.arrays import MAJORITY, Points
from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.catalogue import Entry, rough_numbers, used_near
from spatial_assets.geo.proj.interpretation import Interpretation
from spatial_assets.wording import metres

# A wrong unit or zone tends to keep the datum, and the true CRS is one that is used on the spot.
SAME_DATUM_BONUS = 3
IN_AREA_BONUS = 2


@dataclass(frozen=True)
class Misconversion:
    """A conversion that took numbers to be in the CRS `taken_for`, when they were in `really`."""

    taken_for: Entry
    really: Entry
    match: PointMatch

    def __str__(self) -> str:
        taken_for, really = (f"{crs.code} ({crs.name})" for crs in (self.taken_for, self.really))
        return (
            f"They were converted from {taken_for} although they were in {really}: with that "
            f"undone, they match the last good version within {metres(self.match.residual_m)}."
        )


def misconversion(as_read: Points, extent: Extent, targets: Targets) -> Misconversion | None:
    """Return the wrong conversion that best explains the points `as_read`, if any does.

    `extent` and `targets` are the baseline's. Only landing on its marks is evidence.
    """
    found = []
    for taken_for, really in _pairs(as_read, extent)[:MOST_TRIED]:
        numbers = Interpretation(taken_for.code).from_lonlat(as_read)
        match = targets.match(Interpretation(really.code).to_lonlat(numbers), as_read)
        if match and match.hits.mean() > MAJORITY:
            found.append(Misconversion(taken_for, really, match))
            if match.residual_m < PERFECT_M:
                break
    return min(found, key=lambda each: each.match.tolerance_m, default=None)


def _pairs(as_read: Points, extent: Extent) -> list[tuple[Entry, Entry]]:
    """Return pairs of projections that may be `taken_for` and `really`, likeliest first.

    In the first of a pair, the points have about the numbers that the extent has in the second.
    """
    entries = [entry for entry in used_near(extent, NEIGHBOURHOOD_M) if not entry.is_geographic]
    places = np.hstack([np.median(as_read, axis=1, keepdims=True), extent.centre])
    numbers = np.array([rough_numbers(entry, places) for entry in entries]).reshape(-1, 2, 2)
    usable = np.flatnonzero(np.isfinite(numbers).all(axis=(1, 2)))
    now, before = numbers[usable, :, 0], numbers[usable, :, 1]
    reach = (1 + BASELINE_SLACK) * extent.diagonal_m + ROUGH_M

    entries = [entries[number] for number in usable]
    priors = np.array([entry.prior for entry in entries])
    datums = np.unique([entry.datum for entry in entries], return_inverse=True)[1]
    in_area = np.array([entry.area.holds(extent.centre).all() for entry in entries])

    scored = []
    for a, numbers_now in enumerate(now):
        misses = np.hypot(*(before - numbers_now).T) / reach
        scores = priors[a] + priors - misses + SAME_DATUM_BONUS * (datums == datums[a])
        scores += IN_AREA_BONUS * in_area
        near = np.flatnonzero((misses <= 1) & (np.arange(len(entries)) != a))
        best = near[np.argsort(-scores[near], kind="stable")[:MOST_TRIED]]
        scored += [(scores[b], entries[a], entries[b]) for b in best]
    return [(a, b) for _, a, b in sorted(scored, key=lambda each: -each[0])]
