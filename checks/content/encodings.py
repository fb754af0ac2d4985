"""Text that was written in one encoding, and read in another before it reached us."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.checks.content.mistakes import Kind, Mistake
from spatial_assets.checks.core.comparison import Comparison
from spatial_assets.checks.core.numbering import Numbering
from spatial_assets.geo.geometry.arrays import MAJORITY
from spatial_assets.wording import counted, listed, quoted

_WESTERN = ("cp1252", "latin-1")
_OLDER = ("cp850", "cp437", "mac-roman")
_LATIN = ("cp1250", "cp1254", "cp1257")
_OTHER_SCRIPTS = ("cp1251", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "cp949", "gbk", "big5")
# Each pair is how text was written, and how it was read. No pair is tried both ways round on one
# text, or mending the text would look like garbling it.
_OF_ANY_TEXT = (*product(["utf-8"], _WESTERN + _OLDER + _LATIN + _OTHER_SCRIPTS),)
_OF_LATIN_TEXT = (*product(_LATIN, _WESTERN), *product(["cp1252"], _OLDER + _OTHER_SCRIPTS))
_OF_OTHER_TEXT = (*product(_OTHER_SCRIPTS, _WESTERN),)
_BEYOND_ASCII = r"[^\x00-\x7f]"
# Letters that a program could not decode or encode end as one of these marks.
_LOST_LETTERS = re.compile(r"[?\ufffd]+")
# One garbled value may have been pasted in by hand.
LEAST_VALUES = 2
MOST_TRIED = 50


def garbled_text(comparison: Comparison, numbering: Numbering) -> Iterator[Mistake]:
    """Yield a mistake if most of the text that had letters beyond ASCII has come back garbled."""
    found: dict[str, dict[str, str]] = {}
    for name, values in comparison.new.columns.items():
        before, now = comparison.old.columns[name].text, values.text
        if before is not None and now is not None and (originals := _originals(before, now)):
            found[name] = originals
    if sum(map(len, found.values())) < LEAST_VALUES:
        return

    rows_of = {
        name: np.asarray(pc.is_in(comparison.new.columns[name].text, pa.array([*each])), bool)
        for name, each in found.items()
    }
    rows = comparison.new.rows[np.any([*rows_of.values()], axis=0)]
    shown = next(iter(found))
    at = int(rows_of[shown].argmax())
    garbled = comparison.new.columns[shown].array[at].as_py()
    (number,) = numbering.of([comparison.new.rows[at]])
    names = listed([f'"{name}"' for name in found], 5)
    seen = (
        f"The text in {names} was decoded in the wrong encoding, in at least "
        f"{counted(len(rows), 'row')}. Row {number:,} had {quoted(found[shown][garbled])}, and now "
        f"has {quoted(garbled)}."
    )
    yield Mistake(Kind.GARBLED, seen, rows, tuple(found))


def _originals(before: pa.Array, now: pa.Array) -> dict[str, str]:
    """Return the old value behind each garbled new one, or nothing unless most are garbled."""
    before = pc.unique(before)
    accented = before.filter(pc.match_substring_regex(before, _BEYOND_ASCII))
    lost = accented.filter(pc.invert(pc.is_in(accented, now))).to_pylist()
    if len(lost) <= MAJORITY * len(accented):
        return {}

    fresh: set[str] = set(pc.unique(now).drop_null().to_pylist()) - {"", *before.to_pylist()}
    with_gaps = {_LOST_LETTERS.sub("?", text): text for text in fresh if _LOST_LETTERS.search(text)}

    def with_letters_lost(text: str) -> str:
        return with_gaps.get(re.sub(rf"(\?|{_BEYOND_ASCII})+", "?", text), "")

    tried = lost[:MOST_TRIED]
    # In a Latin script, the words that have an accent have plain letters too.
    words = re.findall(rf"\w*{_BEYOND_ASCII}\w*", " ".join(tried))
    is_latin = sum(bool(re.search("[A-Za-z]", word)) for word in words) > MAJORITY * len(words)
    misreadings = (*_OF_ANY_TEXT, *(_OF_LATIN_TEXT if is_latin else _OF_OTHER_TEXT))
    ways: list[Callable[[str], str]] = [partial(_misread, *each) for each in misreadings]
    best = max([*ways, with_letters_lost], key=lambda way: len(fresh.intersection(map(way, tried))))
    found = [(garbled, text) for text in lost if (garbled := best(text)) in fresh]
    return dict(found) if len(found) > MAJORITY * len(lost) else {}


def _misread(written: str, read: str, text: str) -> str:
    return text.encode(written, "replace").decode(read, "replace")
