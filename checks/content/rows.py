"""Rows that are there twice, that were cut off at a limit, or that are missing in one place."""

from collections.abc import Iterator

import numpy as np
import shapely

from spatial_assets.checks.content.columns import share_of
from spatial_assets.checks.content.mistakes import Kind, Mistake
from spatial_assets.checks.core.check import Faults
from spatial_assets.checks.core.comparison import LEAST_ROWS, Comparison, OldPlaces, Sample, Values
from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.checks.core.tally import Tally
from spatial_assets.geo.footprint import NOWHERE, from_marks
from spatial_assets.geo.geometry.arrays import MAJORITY, Keys, Mask, Points, spread
from spatial_assets.geo.geometry.extent import distances_m, in_space, offsets_m
from spatial_assets.geo.hashing import combined
from spatial_assets.geo.places.whereabouts import whereabouts
from spatial_assets.geo.proj.interpretation import WGS84

# Rows are doubled once there are this many times as many of them for each distinct row as before.
DOUBLED_FACTOR = 1.2
# An export repeats its rows equally often. Events that happen to be alike come in all numbers.
REGULAR_SHARE = 0.9

# Any multiple of 1,000 may be a limit, and so may the rows of a spreadsheet.
_SPREADSHEETS = (65_535, 65_536, 1_048_575, 1_048_576)
# A smaller loss counts only if it is the end of the file that has gone.
LOST_SHARE = 0.05
# A layer has one of these small counts by chance more often. So they count as a limit only if the
# end of the file has gone, and at least `SMALL_LOST_SHARE` of the rows.
_SMALL_LIMITS, SMALL_LOST_SHARE = (100, 200, 250, 500), 0.25

LEAST_MISSING = 20
# The rest is unchanged if there are fewer new rows than this share of the missing ones.
NEW_SHARE = 0.25
# Rows are missing together if this share of their nearest `NEIGHBOURS` is missing too.
NEIGHBOURS, TOGETHER_SHARE = 8, 0.7
MOST_DRAWN = 1000
# A new survey, or an export with another datum shift, moves a feature by less than this.
NUDGE_M = 10


def doubled_rows(comparison: Comparison, numbering: Numbering) -> Iterator[Mistake]:
    """Yield a mistake if many rows are now repeated, in the same place with the same values."""
    old, new = comparison.old, comparison.new
    if len(np.unique(new.centres)) > len(new) - LEAST_ROWS:
        return
    if (new.centres == NOWHERE).all() and (old.centres != NOWHERE).any():
        return  # the rows are alike only because they have lost their geometry
    # A copy may have been given an id of its own.
    names = [
        name
        for name, values in new.columns.items()
        if name not in comparison.machine_ids and not _is_regenerated(old.columns[name], values)
    ]
    (before, _), (now, located) = _records(old, names), _records(new, names)
    _, firsts, which, counts = np.unique(
        now, return_index=True, return_inverse=True, return_counts=True
    )
    copies = np.flatnonzero(firsts[which] != np.arange(len(now)))
    usual = len(before) / len(np.unique(before)) if len(before) else 1
    if len(copies) < LEAST_ROWS or len(now) / len(firsts) < DOUBLED_FACTOR * usual:
        return
    times = max(round(len(now) / len(firsts) / usual), 2)
    if (counts[counts > 1] % times == 0).mean() < REGULAR_SHARE:
        return

    rows = new.rows[located]
    (first,), (second,) = (numbering.of([rows[at]]) for at in (firsts[which[copies[0]]], copies[0]))
    seen = (
        f"The rows are there {'twice' if times == 2 else f'{times} times'}: "
        f"{share_of(len(copies), len(now))} repeat an earlier row, as row {second:,} repeats row "
        f"{first:,}. There were {comparison.old_count:,} rows, and now there are "
        f"{comparison.new_count:,}."
    )
    yield Mistake(Kind.DOUBLED, seen, rows[copies])


def _is_regenerated(before: Values, now: Values) -> bool:
    """Whether a column has text that is different in each row, and is all new."""
    is_distinct = all(each.distinct == len(each.keys) for each in (before, now))
    return now.text is not None and is_distinct and not np.isin(now.keys, before.keys).any()


def _records(sample: Sample, columns: list[str]) -> tuple[Keys, Mask]:
    """Return a hash of the place and values of each row that has a place, and which rows do.

    In a table, every row counts.
    """
    located = sample.centres != NOWHERE
    located |= not located.any()
    keys = combined([sample.centres, *(sample.columns[name].keys for name in columns)], len(sample))
    return keys[located], located


def round_limit(comparison: Comparison, before: Tally, now: Tally) -> Iterator[Mistake]:
    """Yield a mistake if the number of rows has fallen to one at which exports are cut off."""
    count, lost = now.delivered, before.delivered - now.delivered
    is_common = (count > 0 and count % 1000 == 0) or count in _SPREADSHEETS
    is_small = count in _SMALL_LIMITS and lost >= SMALL_LOST_SHARE * before.delivered
    if lost < LEAST_ROWS or not (is_common or is_small):
        return

    places = comparison.old_places
    gone = np.flatnonzero(places.are_gone)
    is_tail = len(gone) > 0 and (gone >= len(places.are_gone) - len(gone)).mean() > REGULAR_SHARE
    is_large = is_common and lost >= LOST_SHARE * before.delivered
    # If no place has gone, then it is copies that were taken out.
    if is_tail or (is_large and len(gone)):
        seen = (
            f"The export stops at exactly {count:,} rows, which is a common limit. There were "
            f"{before.delivered:,}."
        )
        yield Mistake(Kind.LIMIT, seen, missing=_drawn(places))


def missing_ground(comparison: Comparison, before: Tally, now: Tally) -> Iterator[Mistake]:
    """Yield a mistake if the rows that have gone lay together, and hardly any have come."""
    lost = before.located - now.located
    is_large = lost >= max(LEAST_MISSING, LOST_SHARE * before.located)
    if not (is_large and now.located and now.has_geometry):
        return
    places = comparison.old_places
    share = float(places.are_gone.mean())
    missing = round(share * before.located)
    if missing < MAJORITY * lost or missing - lost > NEW_SHARE * missing:
        return

    from scipy.spatial import KDTree

    lonlat, firsts = np.unique(places.lonlat, axis=1, return_index=True)
    are_gone, points = places.are_gone[firsts], in_space(lonlat)
    if are_gone.sum() < LEAST_ROWS or (~are_gone).sum() < LEAST_ROWS:
        return
    _, nearest = KDTree(points).query(points[are_gone], range(2, NEIGHBOURS + 2))
    # Among rows that were dropped at random, `share` of the neighbours would be gone.
    if are_gone[nearest].mean() >= max(TOGETHER_SHARE, (1 + share) / 2):
        seen = (
            f"One part of the area is missing, while the rest is unchanged. There were "
            f"{before.located:,} features, and now there are {now.located:,}. The missing features "
            f"lay {whereabouts(lonlat[:, are_gone])}, {_side(lonlat, are_gone)} of the rest."
        )
        yield Mistake(Kind.GROUND, seen, missing=_drawn(places))


def _side(lonlat: Points, are_gone: Mask) -> str:
    """Return on which side of the remaining places the missing ones mostly lay."""
    rest, gone = (np.median(lonlat[:, rows], 1, keepdims=True) for rows in (~are_gone, are_gone))
    east, north = offsets_m(rest, gone)[:, 0]
    if abs(east) > abs(north):
        return "east" if east > 0 else "west"
    return "north" if north > 0 else "south"


def gone_share(comparison: Comparison) -> float:
    """Return the share of the baseline's rows that have gone, or have moved more than a nudge."""
    are_gone, pairs = comparison.old_places.are_gone, comparison.pairs
    share = float(are_gone.mean()) if len(are_gone) else 0
    if pairs is comparison.in_place:
        return share
    moves_m = distances_m(from_marks(pairs.old.centres), from_marks(pairs.new.centres))
    stayed = (moves_m < NUDGE_M).sum() / len(comparison.new) * comparison.new_count
    return max(min(share, 1 - float(stayed) / comparison.old_count), 0)


def _drawn(places: OldPlaces) -> Faults | None:
    """Return points for a map of where rows are missing, or None for a table."""
    if np.isnan(places.lonlat).all():
        return None
    points = shapely.points(spread(places.lonlat[:, places.are_gone], MOST_DRAWN).T)
    reasons, rows = ["a feature that is missing"] * len(points), [()] * len(points)
    return Faults(WGS84, [*points], reasons, rows, title="Where records are missing")
