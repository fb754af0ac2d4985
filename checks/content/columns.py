"""Columns that have gone blank, changed places, changed their unit or slid against the shapes."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pyarrow.compute as pc

from spatial_assets.checks.content.mistakes import Kind, Mistake
from spatial_assets.checks.content.units import conversion
from spatial_assets.checks.core.bookkeeping import editor_tracking
from spatial_assets.checks.core.comparison import LEAST_ROWS, Comparison, Pairs, Values
from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.geo.geometry.arrays import MAJORITY, Mask
from spatial_assets.wording import listed, quoted

# A column is searched for a mistake once it has changed in this share of the rows.
CHANGED_SHARE = 0.2
# Two columns of yes and no may trade values by chance, so this many values must take part.
LEAST_DISTINCT = 5
# Attributes have slid if this share of the changed values are still in the layer, just as often.
KEPT_SHARE = 0.9
# The classes of a ranking differ in size by no more than this share.
EVEN_SHARE = 0.25
# What programs write for a missing value when they turn it into text.
_NO_VALUE = r"(?i)^\s*(<?null>?|nan|#n/a|#ref!|undefined)?\s*$"
_NO_NUMBER = (-999, -9999, -99_999, -999_999)


def changed_columns(pairs: Pairs) -> dict[str, float]:
    """Return the share of the rows in which each column has changed, where that is large."""
    return {
        name: float(rows.mean())
        for name, rows in pairs.changed.items()
        if rows.sum() >= max(LEAST_ROWS, CHANGED_SHARE * len(pairs))
    }


def blank_columns(comparison: Comparison, numbering: Numbering) -> Iterator[Mistake]:
    """Yield a mistake for each column that was mostly filled, and has lost most of its values.

    A column with no value left is skipped, since the schema check reports it.
    """
    pairs = comparison.pairs
    is_paired = len(pairs) >= MAJORITY * min(len(comparison.old), len(comparison.new))
    old, new = (pairs.old, pairs.new) if is_paired else (comparison.old, comparison.new)
    optional = editor_tracking(new.columns)
    for name, values in new.columns.items():
        was_filled, is_filled = _filled(old.columns[name]), _filled(values)
        if was_filled.sum() - is_filled.sum() < LEAST_ROWS or not len(new) or name in optional:
            continue
        before, now = was_filled.mean(), is_filled.mean()
        is_empty = not comparison.new.columns[name].keys.any()
        if before <= MAJORITY or now >= MAJORITY * before or is_empty:
            continue

        seen = (
            f'The column "{name}" has gone mostly blank: {before:.0%} of the rows had a value, and '
            f"now {now:.0%} do."
        )
        lost = np.flatnonzero(was_filled & ~is_filled if is_paired else ~is_filled)
        if is_paired:
            seen += f" {_example(pairs, name, int(lost[0]), numbering)}"
        yield Mistake(Kind.BLANK, seen, new.rows[lost], (name,))


def _filled(values: Values) -> Mask:
    """Return which values are neither blank nor a placeholder, such as -9999 or "<Null>"."""
    is_filled: Mask = values.keys != 0
    if values.numbers is not None:
        return is_filled & ~np.isin(values.numbers, _NO_NUMBER)
    if values.text is None:
        return is_filled
    is_placeholder = pc.match_substring_regex(values.text, _NO_VALUE).fill_null(False)
    return np.asarray(is_filled & ~np.asarray(is_placeholder, bool))


def exchanged_columns(comparison: Comparison, numbering: Numbering) -> Iterator[Mistake]:
    """Yield a mistake for each two columns that mostly hold what the other held."""
    pairs = comparison.pairs
    old, new = pairs.old.columns, pairs.new.columns
    for a, b in combinations(changed_columns(pairs), 2):
        differed = old[a].keys != old[b].keys
        swapped = differed & (new[a].keys == old[b].keys) & (new[b].keys == old[a].keys)
        if swapped.sum() < max(LEAST_ROWS, MAJORITY * differed.sum()):
            continue
        if len(np.union1d(old[a].keys[swapped], old[b].keys[swapped])) < LEAST_DISTINCT:
            continue

        rows = np.flatnonzero(swapped)
        (number,) = numbering.of(pairs.new.rows[rows[:1]])
        first, second = (quoted(old[name].array[rows[0]].as_py()) for name in (a, b))
        seen = (
            f'The columns "{a}" and "{b}" have exchanged their values in '
            f"{share_of(len(rows), len(pairs))}. Row {number:,} had {first} and {second}, and now "
            f"has {second} and {first}."
        )
        yield Mistake(Kind.EXCHANGED, seen, pairs.new.rows[rows], (a, b))


def changed_units(comparison: Comparison, numbering: Numbering) -> Iterator[Mistake]:
    """Yield a mistake for each column that is its old values times the factor between two units."""
    pairs = comparison.pairs
    for name in (name for name, rows in pairs.changed.items() if rows.sum() >= LEAST_ROWS):
        before, now = pairs.old.columns[name].numbers, pairs.new.columns[name].numbers
        if before is not None and now is not None and (found := conversion(before, now)):
            rows = np.flatnonzero(found.rows)
            seen = (
                f'The column "{name}" has been {found}, in {share_of(len(rows), len(pairs))}. '
                f"{_example(pairs, name, int(rows[0]), numbering)}"
            )
            yield Mistake(Kind.UNIT, seen, pairs.new.rows[rows], (name,))


def slid_attributes(comparison: Comparison, numbering: Numbering) -> Iterator[Mistake]:
    """Yield a mistake if columns still hold the same values, but on other shapes.

    Serial numbers and ranks are ignored unless they are the key, since an export may renumber them.
    A table has no shapes, so its columns are compared with the columns that identify its rows.
    """
    is_table = not comparison.new.centres.any()
    pairs, slid = comparison.by_identity if is_table else comparison.in_place, {}
    for name in changed_columns(pairs):
        values, changed = pairs.new.columns[name], pairs.changed[name]
        keys = np.unique(values.keys[changed])
        if len(keys) < LEAST_DISTINCT:
            continue
        whole, count = comparison.new.columns[name], comparison.new_count
        may_be_renumbered = whole.is_serial(count) or _is_ranking(whole, count)
        if may_be_renumbered and name not in comparison.lasting_key:
            continue
        # Each value counts once, or a few common ones could be as frequent by chance.
        if comparison.are_as_frequent(name, keys).mean() >= KEPT_SHARE:
            slid[name] = changed
    if not slid:
        return

    rows = np.flatnonzero(np.any([*slid.values()], axis=0))
    texts = [name for name in slid if pairs.new.columns[name].text is not None]
    shown = max(texts or slid, key=lambda name: pairs.new.columns[name].distinct)
    names = listed([f'"{name}"' for name in slid], 5)
    against, noun = ("each other", "row") if is_table else ("the shapes", "shape")
    seen = (
        f"The attributes have slid against {against}: in {share_of(len(rows), len(pairs))}, the "
        f"{noun} now has another {noun}'s {names}. "
        + _example(pairs, shown, int(slid[shown].argmax()), numbering, f'In "{shown}", row')
    )
    yield Mistake(Kind.SLID, seen, pairs.new.rows[rows], tuple(slid))


def _is_ranking(values: Values, rows: int) -> bool:
    """Whether a column has classes of one size, as quintiles are, or ranks out of 1 or 100."""
    _, counts = np.unique(values.keys[values.keys != 0], return_counts=True)
    if len(counts) and counts.mean() >= 2 and counts.std() <= EVEN_SHARE * counts.mean():
        return True
    if values.numbers is None or not np.nanmax(np.abs(values.numbers), initial=0) <= 100:
        return False
    numbers = values.numbers[np.isfinite(values.numbers)]
    top = 1 if numbers.max(initial=0) <= 1 else 100
    # Tied rows may share a rank that ends in a half.
    ranks = (2 * numbers / top * count for count in (rows, rows - 1))
    return any(np.allclose(each, each.round(), rtol=0, atol=1e-6) for each in ranks)


def share_of(count: int, compared: int) -> str:
    """Return words for how many of the compared rows show a mistake.

    >>> share_of(12, 12), share_of(90, 1200)
    ('all 12 rows that were compared', '90 of the 1,200 rows that were compared')
    """
    some = "all" if count == compared else f"{count:,} of the"
    return f"{some} {compared:,} rows that were compared"


def _example(pairs: Pairs, column: str, at: int, numbering: Numbering, noun: str = "Row") -> str:
    """Return a sentence with one row's value in a column, before and after."""
    before, now = (side.columns[column].array[at].as_py() for side in (pairs.old, pairs.new))
    (number,) = numbering.of([pairs.new.rows[at]])
    after = "nothing" if now in (None, "") else quoted(now)
    return f"{noun} {number:,} had {quoted(before)}, and now has {after}."
