"""Coordinates that were rounded, and heights that were lost or are in another unit."""

from collections.abc import Iterator

import numpy as np

from spatial_assets.checks.content.columns import share_of
from spatial_assets.checks.content.mistakes import Kind, Mistake
from spatial_assets.checks.content.units import conversion
from spatial_assets.checks.core.comparison import LEAST_ROWS, Comparison, Pairs
from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.checks.core.survey import Survey
from spatial_assets.geo.footprint import NOWHERE, Footprint, among, from_marks, to_marks
from spatial_assets.geo.geometry.arrays import MAJORITY, Floats, Mask, spread
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.geometry.mapped import picked
from spatial_assets.geo.proj.heights import Heights
from spatial_assets.wording import metres

# Five decimals of a degree move a vertex by under a metre. Four move it by about four metres, which
# spoils a parcel or a street, but is within the accuracy of many points.
LEAST_MOVE_M, LEAST_POINT_MOVE_M = 2, 10
# So many of the coordinates must be round, since some rows may have been edited since.
ROUND_SHARE = 0.95
PROBES = 2000
# The steps that are tried, in the CRS's unit: from kilometres to a ten-thousandth of a degree.
_STEPS = 10.0 ** np.arange(3, -5, -1)
# Heights that differ by less than this, in their own unit, are the same.
SAME_HEIGHT = 0.01


def rounded_coordinates(
    comparison: Comparison, survey: Survey, baseline: Footprint
) -> Iterator[Mistake]:
    """Yield a mistake if the delivery's vertices are the baseline's, rounded or cut off."""
    read_as, marks = survey.interpretation, spread(baseline.firsts, PROBES)
    marks = marks[marks != NOWHERE]
    if len(comparison.in_place) > MAJORITY * len(comparison.new) or len(marks) < LEAST_ROWS:
        return
    steps = np.array([[_step(axis)] for axis in survey.probes(survey.located, PROBES)])
    if read_as is None or not steps.any():
        return

    lonlat = from_marks(marks)
    numbers = read_as.oriented(read_as.from_lonlat(lonlat))
    # An axis that is not round is compared too, to the centimetre that a mark holds.
    steps[steps == 0] = _STEPS[-1] ** 2
    for cut in (np.round, np.trunc):
        rounded = cut(numbers / steps) * steps
        landed = read_as.to_lonlat(rounded)
        moves_m, wanted = distances_m(lonlat, landed), to_marks(landed)
        rows = np.flatnonzero(among(survey.footprint.firsts, np.unique(wanted)) & survey.located)
        is_there = np.isin(wanted, picked(survey.footprint.firsts, rows))
        typical_m = float(np.median(moves_m[is_there])) if is_there.mean() > MAJORITY else 0
        if typical_m > LEAST_MOVE_M:
            at = int(np.where(is_there, moves_m, 0).argmax())
            digits = 6 if read_as.is_geographic else 2
            was, now = (
                "{:.12g}, {:.12g}".format(*each[:, at].round(digits)) for each in (numbers, rounded)
            )
            seen = (
                f"The coordinates have been rounded, which moved the features by up to "
                f"{metres(moves_m[at])}. A position that was {was} is now {now}."
            )
            is_slight = not survey.has_shapes and typical_m < LEAST_POINT_MOVE_M
            yield Mistake(Kind.ROUNDED, seen, np.flatnonzero(survey.located), is_slight=is_slight)
            return


def _step(numbers: Floats) -> float:
    """Return the largest power of ten of which the numbers are multiples, or 0 if none is."""
    for step in _STEPS if len(numbers) else ():
        multiples = numbers / step
        if np.isclose(multiples, multiples.round(), rtol=1e-12, atol=1e-9).mean() >= ROUND_SHARE:
            return float(step)
    return 0


def lost_heights(comparison: Comparison, numbering: Numbering) -> Iterator[Mistake]:
    """Yield a mistake if most rows had a height, and most now have none or have zero."""
    old, new, pairs = comparison.old, comparison.new, comparison.pairs
    had, has = _has_height(old.heights), _has_height(new.heights)
    if had.sum() <= MAJORITY * len(old) or has.sum() >= MAJORITY * min(had.sum(), len(new)):
        return
    lost = np.flatnonzero(_has_height(pairs.old.heights) & ~_has_height(pairs.new.heights))
    rows = new.rows[~has & (new.centres != NOWHERE)]
    # In a few rows, honest heights may all come to be zero.
    is_flat = bool(np.isfinite(new.heights[~has]).any())
    if not len(rows) or (is_flat and len(rows) < LEAST_ROWS):
        return

    what = "are zero" if is_flat else "are gone"
    seen = f"The heights {what} in {share_of(len(rows), len(new))}. "
    if len(lost):
        seen += _example(pairs, int(lost[0]), numbering)
    else:
        seen += f"A typical height was {np.median(old.heights[had]):,.6g}."
    yield Mistake(Kind.HEIGHTS, seen, rows)


def converted_heights(
    comparison: Comparison, numbering: Numbering, before: Heights | None, now: Heights | None
) -> Iterator[Mistake]:
    """Yield a mistake if the heights have changed by a unit's factor, or with their declared CRS.

    `before` and `now` are what each version declares of its heights. Unchanged numbers are a
    mistake too if their declared unit has changed. Undeclared heights are taken to be in metres.
    """
    pairs = comparison.pairs
    old, new = pairs.old.heights, pairs.new.heights
    changed = _has_height(new) & (np.abs(old - new) > SAME_HEIGHT)
    if found := conversion(old, new):
        rows, what = np.flatnonzero(found.rows), f"have been {found}"
    elif before and now and before != now and changed.sum() > MAJORITY * len(pairs):
        rows, what = np.flatnonzero(changed), f"were {before}, and are now {now}"
    elif before and before.up_m != (now.up_m if now else 1) and _has_height(new).any():
        rows, what = np.flatnonzero(_has_height(new)), f"were {before}, and are {declared(now)}"
    else:
        return
    seen = f"The heights {what}. {_example(pairs, int(rows[0]), numbering)}"
    yield Mistake(Kind.HEIGHTS, seen, pairs.new.rows[rows])


def declared(heights: Heights | None) -> str:
    """Return words for what a version says of its heights."""
    return f"declared as {heights}" if heights else "not declared"


def _has_height(heights: Floats) -> Mask:
    return np.asarray(np.isfinite(heights) & (heights != 0))


def _example(pairs: Pairs, at: int, numbering: Numbering) -> str:
    (number,) = numbering.of([pairs.new.rows[at]])
    before, now = pairs.old.heights[at], pairs.new.heights[at]
    after = "none" if np.isnan(now) else f"{now:,.6g}"
    return f"Row {number:,} had the height {before:,.6g}, and now has {after}."
