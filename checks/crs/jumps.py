"""Single rows that have moved very far. No CRS need explain them, so they only earn a warning."""

from collections.abc import Sequence

import numpy as np

from checks.core.numbering import Numbering
from checks.core.wording import counted, metres
from checks.crs.footprint import NOWHERE, Marks, from_marks
from checks.geometry.arrays import Floats, Mask
from checks.geometry.extent import distances_m

# Further than any correction of a position, and than most typing errors in its decimals.
JUMP_M = 100_000.0
# More jumps than this are a feed whose rows come and go.
MOST_JUMPS = 3
# With more new rows than this, the layer has changed too much to tell which row was which.
MOST_NEW_SHARE = 0.25
_GUESS = "seems to have jumped"


def jumps(before: Marks, now: Marks, new: Mask, vanished: Marks, numbering: Numbering) -> list[str]:
    """With no ids, a row is known by its neighbours in the file, or as the only one to move."""
    rows = np.flatnonzero(new)
    if not (len(vanished) and 0 < len(rows) <= MOST_NEW_SHARE * len(now)):
        return []
    if len(rows) == len(vanished) == 1:
        was = vanished
    else:
        gone = np.flatnonzero(np.isin(before, vanished))
        slots = dict(zip(_neighbours(before, gone), before[gone], strict=True))
        was = np.array([slots.get(slot, NOWHERE) for slot in _neighbours(now, rows)], np.uint64)
    apart = distances_m(from_marks(was), from_marks(now[rows]))
    far = np.flatnonzero((apart > JUMP_M) & (was != NOWHERE) & (now[rows] != NOWHERE))
    if len(far) > MOST_JUMPS:
        return []
    return [
        f"Row {number:,} {_GUESS} {metres(apart[n])} since the last good version."
        for n, number in zip(far, numbering.of(rows[far]), strict=True)
    ]


def is_guess(warning: str) -> bool:
    """Whether it came from `jumps`, which a key makes needless."""
    return warning.startswith("Row ") and _GUESS in warning


def named_jumps(key: Sequence[str], values: Sequence[str], apart_m: Floats, more: int) -> list[str]:
    """For the rows that went furthest, and the `more` that went far too."""
    found = [
        f"The row with {', '.join(key)} = {value} has jumped {metres(distance)} since the last "
        "good version."
        for value, distance in zip(values, apart_m, strict=True)
        if distance > JUMP_M
    ]
    if found and more:
        found.append(f"{counted(more, 'more row')} jumped over {metres(JUMP_M)}.")
    return found


def _neighbours(marks: Marks, rows: np.ndarray) -> list[tuple[int, int]]:
    """The marks before and after each of these rows."""
    previous = np.where(rows > 0, marks[rows - 1], NOWHERE)
    following = np.where(rows < len(marks) - 1, marks.take(rows + 1, mode="clip"), NOWHERE)
    return list(zip(previous.tolist(), following.tolist(), strict=True))
