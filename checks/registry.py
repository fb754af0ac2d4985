"""The checks that every layer of features has."""

from checks.completeness import Completeness
from checks.core.check import Check
from checks.crs_domain import CrsDomain
from checks.geometry_validity import GeometryValidity
from checks.schema import Schema


def standard_checks() -> list[Check]:
    """In the order in which a rejection names them."""
    return [CrsDomain(), GeometryValidity(), Completeness(), Schema()]
