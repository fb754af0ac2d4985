"""The text of a table's cells as coordinates."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from spatial_assets.geo.geometry.arrays import Floats, Mask

_SIGN = "[+\N{MINUS SIGN}-]"
_DECIMAL = rf"^{_SIGN}?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?°?$"
# Thousands can be told from decimals only where a number has both marks.
_GROUPED = ((r"^-?\d{1,3}(\.\d{3})+,\d+$", "."), (r"^-?\d{1,3}(,\d{3})+\.\d+$", ","))
_MINUTE = "['\N{PRIME}\N{RIGHT SINGLE QUOTATION MARK}\N{ACUTE ACCENT}]"
_SECOND = f'["\N{DOUBLE PRIME}\N{RIGHT DOUBLE QUOTATION MARK}]|{_MINUTE}{{2}}'
_ANGLE = re.compile(
    rf"""(?P<before>[NSEW])? \s* (?P<sign>{_SIGN})? (?P<degrees>\d+(?:\.\d+)?)
    (?: (?:\s*[°º˚:]\s*|[\s-]+) (?P<minutes>\d\d?(?:\.\d+)?)
        (?: (?:\s*(?:{_MINUTE}|:)\s*|[\s-]+) (?P<seconds>\d\d?(?:\.\d+)?) \s* (?:{_SECOND})?
          | \s* {_MINUTE}? )
      | \s* [°º˚]? )
    \s* (?P<after>[NSEW])?""",
    re.VERBOSE | re.IGNORECASE,
)
HEMISPHERES = (("E", "W"), ("N", "S"))


def decimals(values: pa.Array) -> Floats:
    """Parse text with decimal points or commas as floats, with NaN where it is no plain number."""
    for grouped, separator in _GROUPED:
        if pc.any(is_grouped := pc.match_substring_regex(values, grouped)).as_py():
            values = pc.if_else(is_grouped, pc.replace_substring(values, separator, ""), values)
    values = pc.if_else(pc.match_substring_regex(values, _DECIMAL), values, None)
    for old, new in ((",", "."), ("\N{MINUS SIGN}", "-"), ("°", "")):
        values = pc.replace_substring(values, old, new)
    return np.array(values.cast(pa.float64()))


def angle(text: str, axis: int) -> float:
    """Return the degrees in text that has minutes and seconds, or a hemisphere's letter.

    `axis` is 0 for longitude and 1 for latitude. The result is NaN if the text is no angle on that
    axis.

    >>> angle("70°30'W", 0), angle("S 0 15 36,0", 1), angle("9°75'", 0), angle("48.7N", 0)
    (-70.5, -0.26, nan, nan)
    """
    found = _ANGLE.fullmatch(text.replace(",", "."))
    if not found:
        return np.nan
    *whole, _ = parts = [part for part in found.group("degrees", "minutes", "seconds") if part]
    numbers = [float(part) for part in parts]

    letters = f"{found['before'] or ''}{found['after'] or ''}".upper()
    forwards, backwards = HEMISPHERES[axis]
    is_negative = found["sign"] not in (None, "+")
    if (
        letters not in ("", forwards, backwards)
        or (is_negative and letters == forwards)
        or any("." in part for part in whole)
        or any(number > 60 for number in numbers[1:])  # 60 itself comes of rounding
    ):
        return np.nan

    degrees = sum(number * 60 ** (2 - n) for n, number in enumerate(numbers)) / 3600
    if len(numbers) == 1:
        degrees = numbers[0]
    return -degrees if is_negative or letters == backwards else degrees


def subdivided(degrees: Floats, parts: Sequence[pa.Array]) -> Floats:
    """Return the degrees with the minutes and seconds from columns of their own added.

    A value that has decimals already stays as it is. Any other becomes NaN if its minutes or
    seconds are not from 0 to 60.

    >>> subdivided(np.array([-0.0, 9.0, 9.5]), [pa.array(["30", "75", "30"])]).tolist()
    [-0.5, nan, 9.5]
    """
    seconds = np.abs(degrees) * 3600
    for text, unit in zip(parts, (60, 1), strict=False):
        count = decimals(text)
        seconds += np.where((count >= 0) & (count <= 60), count * unit, np.nan)
    return np.where(degrees % 1 == 0, np.copysign(seconds / 3600, degrees), degrees)


def points(x: Floats, y: Floats, present: Mask) -> pa.Array:
    """Return points as WKB, with null where `present` is false."""
    geometries = np.full(len(x), None)
    geometries[present] = shapely.points(x[present], y[present])
    return pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary())
