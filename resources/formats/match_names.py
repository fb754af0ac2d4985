"""Find the dates and version marks in a file's name, which change with each delivery."""

import re

from spatial_assets.resources.formats.registry import KNOWN_SUFFIXES

_YEAR = r"(?:19[5-9]|20[0-4])\d"  # narrow, because sheets and postcodes have four digits too
_MONTH, _DAY = r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
# After a date, 0001 is more likely the first part than a minute past midnight.
_TIME = r"(?!000[1-9]\b)(?:[01]\d|2[0-3])[-:.h ]?[0-5]\d(?:[-:. ]?[0-5]\d(?:\.?\d{3,6})?)?"
_DATE = (
    rf"{_YEAR}[-. ]?{_MONTH}[-. ]?{_DAY}|(?:{_DAY}[-. ]?){{2}}{_YEAR}"
    rf"|{_YEAR}(?:[-.]\d\d?){{2}}|(?:\d\d?[-.]){{2}}{_YEAR}"
)
_MONTH_NAME = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
# In English, German, French, Spanish, Italian, Dutch and Portuguese, with and without accents.
_MONTHS = (
    "jan january januar janvier enero gennaio januari janeiro",
    "feb february februar février fevrier febrero febbraio februari fevereiro",
    "mar march märz maerz mars marzo maart março marco",
    "apr april avril abril aprile",
    "may mai mayo maggio mei maio",
    "jun june juni juin junio giugno junho",
    "jul july juli juillet julio luglio julho",
    "aug august août aout agosto augustus",
    "sep sept september septembre septiembre settembre setembro",
    "oct october okt oktober octobre octubre ottobre outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember décembre decembre diciembre dicembre dezembro",
)
_VERSION_WORD = (
    "(?:mon|tues|wednes|thurs|fri|satur|sun)day|spring|summer|autumn|fall|winter|old|new|previous"
    "|current|latest|draft|final|fixed|corrected|revised|updated?|backup|copy"
)
# The alternatives are tried in this order, on a name that has spaces for underscores.
_VERSION_MARK = re.compile(
    rf"""
      (?<![a-z\d])[\da-f]{{8}}(?:-[\da-f]{{4}}){{3}}-[\da-f]{{12}}
    | (?<!\d)(?:{_DATE})(?:[-t ]?{_TIME}(?:z|[-+]\d\d:?\d\d)?)?(?!\d)
    | (?<!\d)1[4-9]\d{{8}}(?:\d{{3}})?(?!\d)                    # Unix time
    | (?<!\d)(?:{_YEAR}(?:[-.]?{_MONTH}|[- ]?[qhw]\d\d?)?|{_MONTH}[-.]{_YEAR})(?!\d)
    | (?:(?<!\d)\d\d?[- ]?|(?<![a-z]))(?:{_MONTH_NAME})(?![a-z])(?:[- ]?\d\d?(?!\d))?
    | (?<![a-z\d])(?:q[1-4]|(?:v|ver|version|rev|release|week)[-. ]?\d+(?:\.\d+)*)(?!\d)
    | (?<![a-z])(?:{_VERSION_WORD})(?![a-z])
    | \(\d+\)
    """,
    re.VERBOSE,
)
SORTABLE_DATE = re.compile(rf"(?<!\d)({_YEAR})[-._]?({_MONTH})[-._]?({_DAY})(?!\d)")
_ENDINGS = re.compile(f"(?i)(?:{'|'.join(map(re.escape, KNOWN_SUFFIXES))})+$")


def series(name: str) -> str:
    """Return a file's name without its suffixes, dates and version marks, in lower case.

    Successive versions of one file have the same series.

    >>> {series(n) for n in ("roads.gpkg", "Roads_2024-03-01T09:30.shp.zip", "roadsV2 (1).fgb")}
    {'roads'}
    >>> series("tracts_06001_March2024.gpkg")
    'tracts 06001'
    """
    spaced = re.sub(r"_|(?<=[a-z])(?=[A-Z][a-z\d])", " ", _ENDINGS.sub("", name)).casefold()
    return " ".join(re.findall(r"\d+|[^\W\d]+", _VERSION_MARK.sub(" ", spaced)))


def date_in(name: str) -> str | None:
    """Return the date in a name as YYYYMMDD, or None if it has none.

    Only a date that begins with its year counts, since only that can be sorted.

    >>> date_in("roads_2024-03-01.gpkg"), date_in("roads_01.03.2024.gpkg")
    ('20240301', None)
    """
    found = SORTABLE_DATE.search(name)
    return "".join(found.groups()) if found else None


def release_in(name: str) -> tuple[int, ...] | None:
    """Return the date or the version number in a name, as numbers that sort from old to new.

    Of several years, the latest counts. Of a date such as 01-03-2024 only the year counts, since
    its day and month are unclear. A date with dots has its day first.

    >>> [release_in(n) for n in ("a_2024-03-01.zip", "a March 2024", "a_2024Q2", "a_v1.10", "a")]
    [(2024, 3, 1), (2024, 3), (2024, 4), (1, 10), None]
    >>> [release_in(n) for n in ("a_2010_2024", "a_2021_Jul2024", "a_15.01.24", "a_Mai_2024")]
    [(2024,), (2024, 7), (2024, 1, 15), (2024, 5)]
    """
    if dates := SORTABLE_DATE.findall(name):
        return tuple(map(int, max(dates)))
    words = re.sub(r"[_/]", " ", name).casefold()
    if dotted := re.search(rf"(?<![\dv.])({_DAY})\.({_MONTH})\.(\d\d|{_YEAR})(?!\d)", words):
        century = "20" if len(dotted[3]) == len("24") else ""
        return int(century + dotted[3]), int(dotted[2]), int(dotted[1])
    years = re.findall(rf"(?<!\d)({_YEAR})(?:[-. ]?({_MONTH}))?(?!\d)", words)
    if not years:
        version = re.search(r"(?<![a-z])(?:v|version|release)[-. ]?(\d+(?:\.\d+)*)", words)
        return tuple(map(int, version[1].split("."))) if version else None

    year, month = max(years)
    month = month or _month_in(words)
    return (int(year), int(month)) if month else (int(year),)


def _month_in(words: str) -> int | None:
    """Return the number of the last month that is named, or of a quarter's first month."""
    for word in reversed(re.findall(r"[^\W\d]+", words)):
        for number, names in enumerate(_MONTHS, 1):
            if word in names.split():
                return number
    quarter = re.search(r"(?<![a-z])q([1-4])(?!\d)", words)
    return 3 * int(quarter[1]) - 2 if quarter else None
