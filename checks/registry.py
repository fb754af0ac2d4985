"""The checks that every layer of features has."""

from spatial_assets.checks.completeness import Completeness
from spatial_assets.checks.content.check import Content
from spatial_assets.checks.core.check import Check
from spatial_assets.checks.crs_domain import CrsDomain
from spatial_assets.checks.geometry_validity import GeometryValidity
from spatial_assets.checks.schema import Schema


def standard_checks(*, has_geometry: bool = True) -> list[Check]:
    """Return new instances of the standard checks, in the order that a rejection names them."""
    checks = CrsDomain(), GeometryValidity(), Completeness(), Schema()
    return [check for check in checks if has_geometry or not check.needs_geometry]


def delivery_checks(*, has_geometry: bool = True) -> list[Check]:
    """Return new instances of the checks of a delivery, which is also compared by its content.

    A derived layer has no content check, so a change that was accepted in a source needs no second
    `accept` in the layers below it.
    """
    return [*standard_checks(has_geometry=has_geometry), Content()]
