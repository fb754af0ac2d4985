"""What the Dagster UI shows of a version or a failed check."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from checks.core.report import CRS_DOMAIN, Report, Result
from spatial_assets.facts import facts
from spatial_assets.gate.map_files import Map

Metadata = dict[str, Any]


def _maps(maps: Sequence[Map]) -> Metadata:
    images = " ".join(f"![map]({each.uri})" for each in maps)
    return {"map": dg.MetadataValue.md(images)} if maps else {}


def _facts(report: Report) -> Metadata:
    return {name: dg.MetadataValue.text(value) for name, value in facts(report).items()}


def _columns(report: Report) -> dg.TableSchema:
    columns = [dg.TableColumn(column.name, column.type) for column in report.columns]
    return dg.TableSchema(
        [*columns, dg.TableColumn("geometry", ", ".join(report.geometry_types) or "geometry")]
    )


def _rows(report: Report) -> Metadata:
    if not report.samples:
        return {}
    schema = dg.TableSchema([dg.TableColumn(name) for name in report.samples[0]])
    records = [dg.TableRecord(dict(row)) for row in report.samples]
    return {"offending rows": dg.MetadataValue.table(records, schema)}


def of_version(report: Report, uri: str, maps: Sequence[Map]) -> Metadata:
    shape = (
        {"dagster/column_schema": _columns(report)}
        if report.transformation or report.columns
        else {}
    )
    return {
        "dagster/row_count": report.tally.written,
        "dagster/uri": uri,
        **shape,
        **_facts(report),
        **_rows(report),
        **_maps(maps),
    }


def of_check(result: Result, report: Report, maps: Sequence[Map], steps: list[str]) -> Metadata:
    if result.passed:
        warned = result.check == CRS_DOMAIN and report.warnings
        return {"warnings": " ".join(report.warnings)} if warned else {}
    advice = {f"next step {number}": " ".join(step.split()) for number, step in enumerate(steps, 1)}
    return (
        advice
        | _maps(maps)
        | _facts(report)
        | _rows(report)
        | {"columns": dg.MetadataValue.table_schema(_columns(report))}
    )
