"""The checks, as Dagster asset checks."""

from collections.abc import Iterable, Mapping
from typing import Any

import dagster as dg

from checks.core.check import Check
from checks.core.report import Result

CURRENCY = "parts_current"


def check_specs(layer: dg.AssetKey, checks: Iterable[Check]) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(check.name, asset=layer, blocking=True, description=check.description)
        for check in checks
    ]


def check_result(
    layer: dg.AssetKey, result: Result, metadata: Mapping[str, Any]
) -> dg.AssetCheckResult:
    # As text, because a message quotes column names and Dagster renders descriptions as Markdown.
    return dg.AssetCheckResult(
        asset_key=layer,
        check_name=result.check,
        passed=result.passed,
        metadata={"finding": dg.MetadataValue.text(result.message), **metadata, **result.figures},
    )


def currency_spec(union: dg.AssetKey) -> dg.AssetCheckSpec:
    """It stops nothing, and the drift sensor keeps it up to date between builds."""
    return dg.AssetCheckSpec(
        CURRENCY, asset=union, description="Passes while every part is up to date."
    )


def currency_result(union: dg.AssetKey, finding: str, *, passed: bool) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=union,
        check_name=CURRENCY,
        passed=passed,
        severity=dg.AssetCheckSeverity.WARN,
        metadata={"finding": dg.MetadataValue.text(finding)},
    )
