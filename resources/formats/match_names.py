"""Tell from their names whether a glob's matches are versions of one file or parts of a whole."""

import re
from collections.abc import Collection
from itertools import pairwise
from statistics import median_low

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
# Short dates and times of day. A code can look like any of these: in the Census Bureau's
# tl_2023_06_tract, 06 is California.
_PERHAPS_TIME = re.compile(rf"\d\d{_MONTH}{_DAY}|(?:{_DAY} ?){{1,2}}|{_TIME}")
_PART_MARK = re.compile(r"\b(?:part|page|chunk|shard|sheet|tile) \d|\d of \d")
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
    found = re.search(rf"(?<!\d)({_YEAR})[-._]?({_MONTH})[-._]?({_DAY})(?!\d)", name)
    return "".join(found.groups()) if found else None


def may_be_codes(names: Collection[str]) -> bool:
    """Whether the names differ only in one number that `series` takes for a year or Unix time.

    Such a number has four or ten digits, and may really be a code, such as a postcode.

    >>> may_be_codes(["plz_2010", "plz_2011"]), may_be_codes(["a_2024-03", "a_2024-04"])
    (True, False)
    """
    numbers = differing_numbers(names)
    return bool(numbers) and all([len(n) for n in each] in ([4], [10]) for each in numbers or ())


def names_a_part(name: str) -> bool:
    """Whether a series calls itself a part, page, sheet or the like, with a number.

    >>> names_a_part("roads part 0001"), names_a_part("roads 2 of 5"), names_a_part("dump 0007")
    (True, True, False)
    """
    return bool(_PART_MARK.search(name))


def differing_numbers(names: Collection[str]) -> list[list[str]] | None:
    """Return, for each series in `names`, its numbers that are not the same in all of them.

    The result is None if the series differ in their words too.

    >>> differing_numbers(["tile 10 3 4", "tile 10 4 5"])
    [['3', '4'], ['4', '5']]
    """
    if len({tuple(re.findall(r"[^\d ]+", name)) for name in names}) > 1:
        return None
    numbers = [re.findall(r"\d+", name) for name in names]
    places = range(max(map(len, numbers)))
    varying = [n for n in places if len({tuple(each[n : n + 1]) for each in numbers}) > 1]
    return [[each[n] for n in varying if n < len(each)] for each in numbers]


def is_running(numbers: list[list[str]]) -> bool:
    """Whether the names differ in one number that counts up, with few gaps.

    `numbers` comes from `differing_numbers`. A name without the number is taken for the first.
    """
    if any(len(each) > 1 for each in numbers):
        return False
    counts = sorted({int(each[0]) for each in numbers if each})
    return median_low([later - earlier for earlier, later in pairwise(counts)] or [1]) == 1


def may_be_times(numbers: list[list[str]]) -> bool:
    """Whether each name's `differing_numbers` could be a short date or a time of day."""
    return all(_PERHAPS_TIME.fullmatch(" ".join(each)) for each in numbers)
