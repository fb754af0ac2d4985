"""Single rows that have moved very far. No CRS need explain them, so they only earn a warning."""

from collections.abc import Iterator, Sequence

import numpy as np

from spatial_assets.checks.core.caution import Caution, for_everyone, since_last_version
from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.geo.footprint import NOWHERE, Marks, among, from_marks
from spatial_assets.geo.geometry.arrays import SCRAMBLE, Floats, Indices, Mask
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.geometry.mapped import blocks, picked
from spatial_assets.wording import counted, metres

# A move is a jump if it is longer than this, which is further than any correction of a position,
# and than most typing errors in its decimals.
JUMP_M = 100_000.0
# More jumps than this are a feed whose rows come and go.
MOST_JUMPS = 3
# With more new rows than this, the layer has changed too much to tell which row was which.
MOST_NEW_SHARE = 0.25


def jumps(
    before: Marks, now: Marks, new: Mask, vanished: Marks, numbering: Numbering
) -> list[Caution]:
    """Return a warning for each row that seems to have jumped, or none if many have.

    With no ids, a row is known by the rows before and after it in the file, or as the only one to
    move. `new` says which marks of `now` are not in `before`, and `vanished` has the lost ones.
    """
    rows = np.flatnonzero(new)
    if not (len(vanished) and 0 < len(rows) <= MOST_NEW_SHARE * len(now)):
        return []

    pairs = (
        [(rows, vanished)]
        if len(rows) == len(vanished) == 1
        else _in_slots(before, now, rows, vanished)
    )

    found: list[Caution] = []
    for moved, was in pairs:
        places = picked(now, moved)
        apart = distances_m(from_marks(was), from_marks(places))
        far = np.flatnonzero((apart > JUMP_M) & (places != NOWHERE))
        if len(found) + len(far) > MOST_JUMPS:
            return []
        found += [
            since_last_version(
                f"Row {number:,} seems to have jumped {metres(distance)}", guesses_at_row=True
            )
            for number, distance in zip(numbering.of(moved[far]), apart[far], strict=True)
        ]
    return found


def named_jumps(
    key: Sequence[str], values: Sequence[str], apart_m: Floats, more: int
) -> list[Caution]:
    """Return a warning for each row that has jumped, naming the row by the layer's key.

    Args:
        key: The names of the key's columns.
        values: The key, as text, of each of the rows that went furthest.
        apart_m: How far each of those rows went.
        more: How many other rows jumped too. They share one warning.
    """
    found = [
        since_last_version(f"The row with {', '.join(key)} = {value} has jumped {metres(distance)}")
        for value, distance in zip(values, apart_m, strict=True)
        if distance > JUMP_M
    ]
    if found and more:
        found.append(for_everyone(f"{counted(more, 'more row')} jumped over {metres(JUMP_M)}."))
    return found


def _in_slots(
    before: Marks, now: Marks, rows: Indices, vanished: Marks
) -> Iterator[tuple[Indices, Marks]]:
    """Yield rows that stand between the same two marks as a vanished mark did, with that mark."""
    gone = np.flatnonzero(among(before, vanished))[::-1]
    slots, first = np.unique(_slots(before, gone), return_index=True)
    for block in blocks(rows):
        ours = _slots(now, block)
        at = np.searchsorted(slots, ours) % len(slots)
        is_same = slots[at] == ours
        yield block[is_same], picked(before, gone[first[at[is_same]]])


def _slots(marks: Marks, rows: Indices) -> Marks:
    """Return one number for each of these rows, made from the marks before and after it."""
    last = len(marks) - 1
    previous = np.where(rows > 0, picked(marks, np.maximum(rows - 1, 0)), NOWHERE)
    following = np.where(rows < last, picked(marks, np.minimum(rows + 1, last)), NOWHERE)
    return np.asarray(previous * SCRAMBLE + following)
