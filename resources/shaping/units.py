"""Refuse SQL that would measure in degrees. The engine does so without complaint."""

import re

from checks.crs.interpretation import horizontal

_TEXT_OR_COMMENT = re.compile(r"'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/", re.S)
_MEASURE = re.compile(r"(?i)\b(ST_(?:Area|Length|Perimeter|Buffer|Distance|DWithin))\"?\s*\(")


def measure_in_degrees(sql: str, crs: str) -> str | None:
    """The first function that would take or give a length or an area in degrees.

    >>> measure_in_degrees("st_area(geometry) > 5", "EPSG:4326")
    'st_area'
    """
    found = _MEASURE.search(_TEXT_OR_COMMENT.sub(" ", sql))
    return found[1] if found and horizontal(crs).is_geographic else None
