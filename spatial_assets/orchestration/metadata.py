"""What the Dagster UI shows of a version or a failed check."""

import re
from collections.abc import Sequence
from typing import Any

import dagster as dg

from spatial_assets.checks.core.report import CheckResult, Report
from spatial_assets.checks.geometry_validity import GeometryValidity
from spatial_assets.maps.files import Map
from spatial_assets.reports.advice import NextStep
from spatial_assets.reports.facts import facts, row_numbers
from spatial_assets.reports.links import Links

Metadata = dict[str, Any]


def _maps(maps: Sequence[Map]) -> Metadata:
    images = " ".join(f"![map]({each.uri})" for each in maps)
    return {"map": dg.MetadataValue.md(images)} if maps else {}


def _facts(report: Report) -> Metadata:
    return {name: dg.MetadataValue.text(value) for name, value in facts(report).items()}


def _columns(report: Report) -> dg.TableSchema:
    columns = [dg.TableColumn(column.name, column.type) for column in report.columns]
    if report.has_geometry:
        columns.append(dg.TableColumn("geometry", ", ".join(report.geometry_types) or "geometry"))
    return dg.TableSchema(columns)


def _rows(report: Report) -> Metadata:
    """Return the sample of offending rows as a Markdown table, which opens in a dialog.

    Dagster's own table makes the page too wide to read.
    """
    if not report.samples:
        return {}
    names = [*report.samples[0]]
    rows = [names, ["---"] * len(names), *(row.values() for row in report.samples)]
    lines = ["|".join(["", *(as_markdown(str(cell)) for cell in row), ""]) for row in rows]
    if report.faulty > (shown := len(report.samples)):
        numbers = row_numbers(report.faulty_rows, report.faulty)
        lines += ["", f"These are the first {shown} of {report.faulty:,}: {numbers}"]
    return {"offending rows": dg.MetadataValue.md("\n".join(lines))}


def of_version(report: Report, uri: str, maps: Sequence[Map]) -> Metadata:
    """Return a materialization's metadata: the version's size, columns, facts and maps."""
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


def of_row_file(path: str, maps: Sequence[Map]) -> Metadata:
    """Return the metadata that shows where some rows are: the file that lists them, and maps."""
    return {"rows, in full": dg.MetadataValue.path(path), **_maps(maps)}


def of_advice(steps: Sequence[NextStep]) -> Metadata:
    """Return advice as the metadata entries "next step 1", "next step 2" and so on."""
    return {f"next step {n}": f"{step.title}: {step.typed()}" for n, step in enumerate(steps, 1)}


def what_to_press(steps: Sequence[NextStep], links: Links) -> str:
    """Return advice as Markdown, with a link to the Launchpad for each decision."""
    lines = ["**What to do**", ""] if steps else []
    for step in steps:
        action = step.action
        if isinstance(action, str):
            how = as_markdown(action)
        elif launchpad := links.launchpad(step, is_in_ui=True):
            how = f"[{action.word} {as_markdown(str(action.layer))} in the Launchpad]({launchpad})"
        elif action.word != "run":
            how = f"in a terminal, `{action}`"
        elif action.layer:
            how = "press **Materialize**"
        else:
            how = "the sensors do this by themselves. If they are off, press **Materialize**"
        lines.append(f"- {as_markdown(step.title)}: {how}")
    if steps and links.report:
        lines += ["", f"[The report on all layers]({links.report})"]
    return "\n".join(lines)


def of_failure(report: Report, maps: Sequence[Map]) -> Metadata:
    """Return a failed check's metadata: the maps, facts, offending rows and columns."""
    columns = {"columns": dg.MetadataValue.table_schema(_columns(report))}
    return _maps(maps) | _facts(report) | _rows(report) | columns


def as_markdown(text: str) -> str:
    """Return the text on one line, escaped so that Markdown shows it as it is.

    A message quotes a publisher's names and values, which must stay text.

    >>> print(as_markdown("![a](b) at 9.5, c_d"))
    \\!\\[a\\](b) at 9.5, c_d
    """
    return re.sub(
        r"[\\`*\[\]<>!|~#&$]|(?<!\w)_|_(?!\w)|:(?=//)|(?<=www)\.|@",
        r"\\\g<0>",
        " ".join(text.split()),
    )


def check_result(
    key: dg.AssetKey,
    check: str,
    finding: str,
    facts: Metadata,
    *,
    passed: bool,
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR,
    advice: str = "",
) -> dg.AssetCheckResult:
    """Return a check's result for Dagster, with the finding in its metadata.

    The finding is also the description, because the UI shows that first, and wraps it.
    `advice` is Markdown that follows the finding there.
    """
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=check,
        passed=passed,
        severity=severity,
        description=f"{as_markdown(finding)}\n\n{advice}".strip(),
        metadata={"finding": dg.MetadataValue.text(finding), **facts},
    )


def of_pass(
    key: dg.AssetKey,
    result: CheckResult,
    report: Report,
    note: str = "",
    where_rows_are: Metadata | None = None,
) -> dg.AssetCheckResult:
    """Return Dagster's result for a check that let the data through.

    A rule that only warns is shown as failed, with the severity WARN. The report's other warnings
    go with its first check. `where_rows_are` is shown if the check mended rows or warns of any.
    """
    facts: Metadata = {**result.figures}
    of_rules = {each.message for each in report.checks if each.is_warning}
    others = [warning for warning in report.warnings if warning not in of_rules]
    if others and result.check == report.checks[0].check:
        facts["warnings"] = " ".join(others)

    rows, count = result.warned_rows, int(result.figures.get("offending", 0))
    if result.check == GeometryValidity.name:
        rows, count = report.repaired_rows, report.repaired
    if rows:
        facts |= {"rows": dg.MetadataValue.md(row_numbers(rows, count)), **(where_rows_are or {})}

    finding = f"{result.message} {note}".strip()
    if result.is_warning:
        warn = dg.AssetCheckSeverity.WARN
        return check_result(key, result.check, finding, facts, passed=False, severity=warn)
    return check_result(key, result.check, finding, facts, passed=True)
