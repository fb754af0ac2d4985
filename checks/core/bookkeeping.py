"""The columns that Esri's software keeps by itself, and that an export may or may not have."""

import re
from collections.abc import Iterable

# A Shapefile cuts a name to ten characters, and numbers one that would repeat.
_ALWAYS = re.compile(
    r"created_(us(er)?|da(te)?)|last_edi(te|_\d|ted_user|ted_date)"
    r"|shape(_+|\.)(st_?)?(len(g(th)?)?|le_\d|ar(ea|_\d)?|le)(\(\))?|st_(area|length)[(_]shape[)_]?"
)
# ArcGIS Online's names. Alone, "Creator" may as well be who made a statue.
_IN_PAIRS = ({"creator", "creationdate"}, {"creator", "creationda"}, {"editor", "editdate"})


def bookkeeping(names: Iterable[str]) -> set[str]:
    """Return the columns that only track who edited a row and when, or that measure its shape.

    >>> sorted(bookkeeping(["Creator", "last_edited_user", "SHAPE.STArea()", "Shape_Leng", "area"]))
    ['SHAPE.STArea()', 'Shape_Leng', 'last_edited_user']
    """
    lowered = {name: name.lower() for name in names}
    paired = {name for pair in _IN_PAIRS if pair <= {*lowered.values()} for name in pair}
    return {name for name, lower in lowered.items() if lower in paired or _ALWAYS.fullmatch(lower)}
