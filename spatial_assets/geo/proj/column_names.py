"""Which columns hold longitude and latitude, by their headings."""

import re
import unicodedata
from collections.abc import Sequence

# Words that also mean length and breadth, such as Länge and Breite, count only with "geographic".
_IN_OTHER_LANGUAGES = (
    ("経度", "緯度"), ("經度", "緯度"), ("经度", "纬度"), ("경도", "위도"), ("kinh độ", "vĩ độ"),
    ("ลองจิจูด", "ละติจูด"), ("bujur", "lintang"), ("देशांतर", "अक्षांश"), ("boylam", "enlem"),
    ("خط الطول", "خط العرض"), ("طول جغرافیایی", "عرض جغرافیایی"), ("קו אורך", "קו רוחב"),
    ("долгота", "широта"), ("довгота", "широта"), ("γεωγραφικό μήκος", "γεωγραφικό πλάτος"),
    ("längengrad", "breitengrad"), ("laengengrad", "breitengrad"), ("lengtegraad", "breedtegraad"),
    ("geographische länge", "geographische breite"), ("geografische länge", "geografische breite"),
    ("længdegrad", "breddegrad"), ("lengdegrad", "breddegrad"), ("pituusaste", "leveysaste"),
    ("długość geograficzna", "szerokość geograficzna"), ("zeměpisná délka", "zeměpisná šířka"),
    ("zemepisná dĺžka", "zemepisná šírka"), ("földrajzi hosszúság", "földrajzi szélesség"),
)  # fmt: skip
_REMARK = re.compile(r"[(\[].*|wgs\W?_?84|(?<=[\W_])(dd|deg\w*|[nsew]|north|south|east|west)$")
# Headings such as lat_error describe a position, and are not one.
_ABOUT_A_POSITION = re.compile(
    r"err|accur|uncert|precis|resol|sigma|std|delta|diff|offset|^(sd|acc)\*|\*(sd|acc)$"
    "|誤差|精度|误差|오차"
)


def squeezed(text: str) -> str:
    """Return only the letters and digits of a text, in lower case."""
    return re.sub(r"[\W_]", "", _folded(text))


def _folded(text: str) -> str:
    """Return a text in lower case, with composed accents, and with full-width signs made plain."""
    return unicodedata.normalize("NFKC", text).strip().lower()


DEGREES = (
    ("longitude", "longitud", "long", "lon", "lng", *(squeezed(x) for x, _ in _IN_OTHER_LANGUAGES)),
    ("latitude", "latitud", "lat", *(squeezed(y) for _, y in _IN_OTHER_LANGUAGES)),
)
"""The words for longitude, and then those for latitude, as `plain_heading` leaves them."""


def plain_heading(heading: str) -> str:
    """Return a heading in lower case, without punctuation or remarks such as a unit or a datum.

    >>> [*map(plain_heading, [" Longitude (WGS84) ", "decimalLatitude", "LAT_N"])]
    ['longitude', 'latitude', 'lat']
    """
    return re.sub(r"[\W_]|^decimal", "", _REMARK.sub("", _folded(heading)))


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
