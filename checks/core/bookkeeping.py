"""The columns that a publisher's software keeps by itself, and that say nothing of the data."""

import re
from collections.abc import Iterable

# A Shapefile cuts a name to ten characters, and numbers one that would repeat.
_TRACKING = re.compile(r"created_(us(er)?|da(te)?)|last_edi(te|_\d|ted_user|ted_date)")
_MEASURES = re.compile(
    r"shape(_+|\.)(st_?)?(len(g(th)?)?|le_\d|ar(ea|_\d)?|le)(\(\))?|st_(area|length)[(_]shape[)_]?"
)
# ArcGIS Online's names. Alone, "Creator" may as well be who made a statue.
_IN_PAIRS = ({"creator", "creationdate"}, {"creator", "creationda"}, {"editor", "editdate"})
_ROW_ID = re.compile(r"(?i)(o|f|g|row|feature|object|global|gml|ogc_f|cartodb)?_?id(_?\d)?")


def bookkeeping(names: Iterable[str]) -> set[str]:
    """Return the columns that only track who edited a row and when, or that measure its shape.

    >>> sorted(bookkeeping(["Creator", "last_edited_user", "SHAPE.STArea()", "Shape_Leng", "area"]))
    ['SHAPE.STArea()', 'Shape_Leng', 'last_edited_user']
    """
    names = [*names]
    return editor_tracking(names) | {name for name in names if _MEASURES.fullmatch(name.lower())}


def editor_tracking(names: Iterable[str]) -> set[str]:
    """Return the columns that track who created or edited a row, and when."""
    lowered = {name: name.lower() for name in names}
    paired = {name for pair in _IN_PAIRS if pair <= {*lowered.values()} for name in pair}
    return {n for n, lower in lowered.items() if lower in paired or _TRACKING.fullmatch(lower)}


def is_named_row_id(name: str) -> bool:
    """Whether a column has a name that programs give to ids of their own making.

    A rank or a parcel's number may look like such an id, but a change in those is an edit.

    >>> is_named_row_id("OBJECTID_1"), is_named_row_id("parcel_id")
    (True, False)
    """
    return bool(_ROW_ID.fullmatch(name))
