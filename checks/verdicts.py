"""The words in which checks answer."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    OK = "ok"
    UNDECLARED = "undeclared"
    CRS_CHANGED = "crs_changed"
    OUT_OF_DOMAIN = "out_of_domain"
    OUT_OF_AREA = "out_of_area"
    AXIS_SWAPPED = "axis_swapped"
    DISPLACED = "displaced"
    OUTSIDE_EXPECTED = "outside_expected"


class Check(StrEnum):
    CRS = "crs_domain"
    VALIDITY = "geometry_validity"
    COMPLETENESS = "completeness"
    SCHEMA = "schema"
    MATCH_RATE = "join_match_rate"


@dataclass(frozen=True)
class Result:
    check: Check
    passed: bool
    message: str
    acceptable: bool = True
    """Whether a person may overrule a failure. Nobody can make an impossible number right."""


def counted(count: int, noun: str = "feature") -> str:
    """
    >>> counted(1), counted(1200, "row")
    ('1 feature', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def metres(distance: float) -> str:
    """
    >>> metres(0.04), metres(125.3), metres(416_000)
    ('0.1 m', '125 m', '416 km')
    """
    if distance < 10:
        return f"{max(distance, 0.1):.1f} m"
    return f"{distance:,.0f} m" if distance < 10_000 else f"{distance / 1000:,.0f} km"
