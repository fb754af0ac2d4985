"""Coordinates that a publisher converted from the wrong CRS, such as metres taken for feet.

No label can put those right. But projecting them back into the CRS that they were taken to be in
gives the numbers that the baseline has in another.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from checks.core.wording import metres
from checks.crs.candidates import MOST_TRIED
from checks.crs.catalogue import Entry, rough_numbers, used_near
from checks.crs.interpretation import Interpretation
from checks.crs.matching import Targets
from checks.crs.references import (
    BASELINE_SLACK,
    NEIGHBOURHOOD_M,
    PERFECT_M,
    ROUGH_M,
    Match,
)
from checks.geometry.arrays import MAJORITY, Points
from checks.geometry.extent import Extent

# A wrong unit or zone tends to keep the datum, and the true CRS is one that is used on the spot.
SAME_DATUM_BONUS = 3
IN_AREA_BONUS = 2


@dataclass(frozen=True)
class Misconversion:
    taken_for: Entry
    really: Entry
    match: Match

    def __str__(self) -> str:
        taken_for, really = (f"{crs.code} ({crs.name})" for crs in (self.taken_for, self.really))
        return (
            f"They were converted from {taken_for} although they were in {really}: with that "
            f"undone, they match the last good version within {metres(self.match.residual_m)}."
        )


def misconversion(as_read: Points, extent: Extent, targets: Targets) -> Misconversion | None:
    """`extent` and `targets` are the baseline's. Only landing on its marks is evidence."""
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
    """Projections in which the two places have about the same numbers, likeliest first."""
    entries = [entry for entry in used_near(extent, NEIGHBOURHOOD_M) if not entry.is_geographic]
    places = np.hstack([np.median(as_read, axis=1, keepdims=True), extent.centre])
    numbers = np.array([rough_numbers(entry, places) for entry in entries]).reshape(-1, 2, 2)
    usable = np.flatnonzero(np.isfinite(numbers).all(axis=(1, 2)))
    now, before = numbers[usable, :, 0], numbers[usable, :, 1]
    reach = (1 + BASELINE_SLACK) * extent.diagonal_m + ROUGH_M

    scored = []
    for a, near in enumerate(KDTree(before).query_ball_point(now, reach)):
        for b in near:
            taken_for, really = entries[usable[a]], entries[usable[b]]
            score = taken_for.prior + really.prior - float(np.hypot(*(now[a] - before[b]))) / reach
            score += SAME_DATUM_BONUS * (taken_for.datum == really.datum)
            score += IN_AREA_BONUS * bool(really.area.holds(extent.centre).all())
            if taken_for != really:
                scored.append((score, taken_for, really))
    return [(a, b) for _, a, b in sorted(scored, key=lambda each: -each[0])]
