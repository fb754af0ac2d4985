"""The checks, as Dagster asset checks."""

from collections.abc import Iterable

import dagster as dg

from spatial_assets.checks.core.check import Check


def check_specs(layer: dg.AssetKey, checks: Iterable[Check]) -> list[dg.AssetCheckSpec]:
    """Return a blocking asset check's spec for each of the gate's checks on a layer."""
    return [
        dg.AssetCheckSpec(check.name, asset=layer, blocking=True, description=check.description)
        for check in checks
    ]
