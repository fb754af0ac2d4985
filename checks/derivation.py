"""Checks that only a derived layer needs: its match rate, and the size of its features."""

from collections.abc import Sequence

import numpy as np
import shapely

from checks.geometry.arrays import Geometries
from checks.geometry.extent import distances_m
from checks.verdicts import Check, Result, metres

# Degrees taken for metres change a size 100,000-fold and kilometres 1,000-fold. Edits do not.
SIZE_FACTOR = 100


def judge_match_rate(
    rate: float | None,
    last: float | None,
    changed: Sequence[str],
    *,
    allow_empty: bool,
    max_drop: float,
) -> Result:
    """`rate` is the share of left rows that found a match; None if an input is empty."""
    if rate is None:
        return Result(Check.MATCH_RATE, True, "An input is empty, so there was nothing to match.")
    suspects = f" Changed since the last good version: {', '.join(changed)}." if changed else ""
    if rate == 0 and not allow_empty:
        message = f"No row found a match, although neither input is empty.{suspects}"
        return Result(Check.MATCH_RATE, False, message)
    if last is not None and rate < last * (1 - max_drop) and not (rate == 0 and allow_empty):
        message = f"The match rate fell from {last:.1%} to {rate:.1%}.{suspects}"
        return Result(Check.MATCH_RATE, False, message)
    return Result(Check.MATCH_RATE, True, f"{rate:.1%} of the left rows found a match.")


def typical_size_m(lonlat: Geometries) -> float:
    bounds = shapely.bounds(lonlat).T
    bounds = bounds[:, np.isfinite(bounds).all(axis=0)]
    return float(np.median(distances_m(bounds[:2], bounds[2:]))) if bounds.size else 0.0


def judge_size(size_m: float, last_m: float) -> Result | None:
    """A failure if lengths and areas are out of all proportion to the last good version's."""
    if not size_m or not last_m or 1 / SIZE_FACTOR < size_m / last_m < SIZE_FACTOR:
        return None
    message = (
        f"A typical feature is {metres(size_m)} across, against {metres(last_m)} in the last good "
        "version. Was a distance applied in the wrong unit?"
    )
    return Result(Check.VALIDITY, False, message)
