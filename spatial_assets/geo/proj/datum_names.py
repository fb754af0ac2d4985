"""Recognise a datum or a CRS from the way that a table names it in a heading or a cell."""

import re
from functools import cache, lru_cache

from spatial_assets.geo.proj.catalogue import catalogue
from spatial_assets.geo.proj.column_names import squeezed
from spatial_assets.geo.proj.interpretation import WGS84, authority_code, horizontal, is_known
from spatial_assets.geo.proj.shifts import needs_no_shift

# The EPSG codes of common datums, by a pattern. It is sought anywhere in a text, once all but the
# letters and digits are taken out.
_COMMON = {
    r"wgs(19)?84|worldgeodeticsystem(of)?(19)?84": 4326,
    r"nad(19)?27|northamerican(datum)?(of)?(19)?27": 4267,
    r"nad(19)?83|northamerican(datum)?(of)?(19)?83": 4269,
    r"etrs((19)?89)?": 4258,
    r"gda(19)?94": 4283,
    r"gda2020": 7844,
    r"^rgf(19)?93$": 4171,
    r"osgb": 4277,
    r"ed(19)?50|european(datum)?(19)?50": 4230,
    r"agd(19)?66": 4202,
    r"agd(19)?84": 4203,
    r"dhdn|potsdamdatum|^potsdam$": 4314,
    r"nzgd(19)?49": 4272,
    r"psad(19)?56": 4248,
    r"sad(19)?69": 4618,
    r"[gh]grs(19)?87|egsa87|εγσα": 4121,
    r"twd(19)?67": 3821,
    r"tokyodatum|日本測地系(?!20)|旧測地系": 4301,
    r"beijing(19)?54|北京(19)?54|1954北京": 4214,
    r"xian(19)?80|西安(19)?80|1980西安": 4610,
    r"pulkovo(19)?42|ск42|пулково": 4284,  # noqa: RUF001
}
# Chinese web maps move each point by hundreds of metres, in a way that no CRS describes.
_OBFUSCATED = re.compile(r"gcj0?2|bd0?9|高德|百度|腾讯|火星")
# The most words in a datum's name, as in "North American Datum of 1927".
MOST_WORDS = 5
_MONTHS = "JAN|FEB|M[AR][RYIZ]|APR|JU[NL]|AUG|SEP|O[CK]T|NOV|DE[CZ]"
_INITIALS_AND_YEAR = re.compile(rf"(?!{_MONTHS})[A-Z]{{3,6}}[ -]?(19|20)?\d\d")
_UNKNOWN = re.compile(r"unk|^not|^un(?!ited)|^no(ne|data)|other|desconocid|inconnu|^$")


@cache
def _by_name() -> dict[str, str]:
    return {squeezed(entry.name): entry.code for entry in catalogue().values()}


@lru_cache(maxsize=512)
def crs_named(text: str, *, whole: bool = True) -> str | None:
    """Return the code of the CRS or datum that a text names, or None if it names none.

    If `whole` is true, the whole text may also be the name of any CRS in the catalogue. Otherwise
    only an EPSG code or a common datum is recognised.

    >>> crs_named("Latitude (NAD 27)"), crs_named("epsg_4230"), crs_named("Tokyo"), crs_named("x")
    ('EPSG:4267', 'EPSG:4230', 'EPSG:4301', None)
    """
    bare = squeezed(text)
    if code := re.search(r"epsg0?(\d{4,5})$", bare):
        return f"EPSG:{code[1]}" if is_known(f"EPSG:{code[1]}") else None
    if whole and "/" in text and re.match(r"[a-z]{2}", bare) and bare in _by_name():
        return _by_name()[bare]  # a projection, whose name begins with its datum's
    for pattern, number in _COMMON.items():
        if re.search(pattern, bare):
            return f"EPSG:{number}"
    return _by_name().get(bare) if whole and re.match(r"[a-z]{2}", bare) else None


def names_a_datum(heading: str) -> bool:
    """Whether a heading names an EPSG code, a common datum, or a web map's own coordinates.

    >>> names_a_datum("緯度（日本測地系）"), names_a_datum("lng_gcj02"), names_a_datum("Latitude")
    (True, True, False)
    """  # noqa: RUF002
    return bool(crs_named(heading, whole=False) or _OBFUSCATED.search(squeezed(heading)))


def mention_in(prose: str) -> str | None:
    """Return the words in some prose that name an EPSG code or a common datum, if any do.

    A code counts first, and then WGS 84 before any other datum.

    >>> mention_in("Updated 50 wells. Positions are in NAD 27.")
    'NAD 27'
    """
    words = re.findall(r"[^\W_]+", prose)
    phrases = [
        " ".join(words[start : start + count])
        for start in range(len(words))
        for count in range(1, MOST_WORDS + 1)
    ]
    for pattern in (r"epsg\d{4,5}", *_COMMON):
        for phrase in phrases:
            if re.fullmatch(pattern, squeezed(phrase)) and crs_named(phrase, whole=False):
                return phrase
    return None


def zone_in(text: str) -> int | None:
    """Return the number of the UTM zone that a text names, if it names one.

    >>> zone_in("NAD83 UTM 10N"), zone_in("+proj=utm +zone=33"), zone_in("UTM")
    (10, 33, None)
    """
    found = re.search(r"(?i)utm\W*(?:zone)?\W*(\d\d?)(?!\d)", text)
    return int(found[1]) if found else None


def looks_like_a_datum(text: str) -> bool:
    """Whether a text is initials and a year, as most datums' names are, and is not a date.

    >>> [*map(looks_like_a_datum, ["KKJ 66", "XYZ1950", "MAR 2020", "KW12", "PAD"])]
    [True, True, False, False, False]
    """
    return bool(_INITIALS_AND_YEAR.fullmatch(text.strip()))


def is_unknown(text: str) -> bool:
    """Whether a cell is blank or says that the datum is not known, as "not recorded" does."""
    return bool(_UNKNOWN.search(squeezed(text)))


def datum_of(name: str) -> str:
    """Return a key for the datum of a name or a CRS, to compare with another such key.

    Keys are equal where the datums are within a metre or two of each other.
    """
    crs = name if re.search(r"[:\[]", name) and is_known(name) else crs_named(name)
    geodetic = horizontal(crs).geodetic_crs if crs else None
    if geodetic is None:
        return squeezed(name)
    return WGS84 if needs_no_shift(geodetic) else authority_code(geodetic.to_wkt()) or geodetic.name
