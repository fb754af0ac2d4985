"""Which columns hold longitude and latitude, by their headings."""

import re
from collections.abc import Sequence

DEGREES = (
    ("longitude", "longitud", "long", "lon", "lng"),
    ("latitude", "latitud", "lat"),
)
_REMARK = re.compile(r"[(\[].*|wgs\W?_?84|(?<=[\W_])(dd|deg\w*|[nsew]|north|south|east|west)$")
# Headings such as lat_error describe a position, and are not one.
_ABOUT_A_POSITION = re.compile(
    r"err|accur|uncert|precis|resol|sigma|std|delta|diff|offset|^(sd|acc)\*|\*(sd|acc)$"
)


def squeezed(text: str) -> str:
    """Return only the letters and digits of a text, in lower case."""
    return re.sub(r"[\W_]", "", text.lower())


def plain_heading(heading: str) -> str:
    """Return a heading in lower case, without punctuation or remarks such as a unit or a datum.

    >>> [*map(plain_heading, [" Longitude (WGS84) ", "decimalLatitude", "LAT_N"])]
    ['longitude', 'latitude', 'lat']
    """
    return re.sub(r"[\W_]|^decimal", "", _REMARK.sub("", heading.strip().lower()))


def paired(plain: Sequence[str], axes: Sequence[Sequence[str]] = DEGREES) -> list[tuple[int, ...]]:
    """Return the positions, x first, of headings that differ only in the axis that they name.

    An example is stop_lon and stop_lat. The headings must have been through `plain_heading`. `axes`
    has the words for x, and then the words for y.
    """

    def rests(name: str, words: Sequence[str]) -> set[str]:
        found = {name.replace(word, "*", 1) for word in words if word in name}
        return {rest for rest in found if not _ABOUT_A_POSITION.search(rest)}

    xs, ys = ([(i, r) for i, name in enumerate(plain) if (r := rests(name, w))] for w in axes)
    return [(x, y) for x, x_rests in xs for y, y_rests in ys if x_rests & y_rests]
