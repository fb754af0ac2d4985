"""The checks, as Dagster asset checks."""

from collections.abc import Iterable, Mapping
from typing import Any

import dagster as dg

from checks.verdicts import Check, Result

_DESCRIPTIONS = {
    Check.CRS: "The coordinates really are in the CRS that the delivery declares.",
    Check.VALIDITY: "Every geometry is valid as published.",
    Check.COMPLETENESS: "Every feature is there, and the count has not collapsed.",
    Check.SCHEMA: "Every column of the last version is there, with a compatible type.",
    Check.MATCH_RATE: "Rows still find a match about as often as they did.",
}


def check_specs(layer: str, checks: Iterable[Check]) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(str(c), asset=layer, blocking=True, description=_DESCRIPTIONS[c])
        for c in checks
    ]


def check_result(layer: str, result: Result, metadata: Mapping[str, Any]) -> dg.AssetCheckResult:
    # As text, because a message quotes column names and Dagster renders descriptions as Markdown.
    return dg.AssetCheckResult(
        asset_key=layer,
        check_name=str(result.check),
        passed=result.passed,
        metadata={"finding": dg.MetadataValue.text(result.message), **metadata},
    )
