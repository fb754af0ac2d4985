"""Whether the columns that consumers rely on are still there."""

from collections.abc import Iterator
from dataclasses import replace

from checks.core.check import Assessment, Check, Finding
from checks.core.columns import Column
from checks.core.criteria import Criteria
from checks.core.scan import Batch, Scan


class Schema(Check):
    name = "schema"
    description = "Every column of the last version is there, with a compatible type."

    def __init__(self) -> None:
        self._filled: set[str] = set()

    def see(self, batch: Batch) -> None:
        columns = batch.attributes.items()
        self._filled.update(name for name, values in columns if values.null_count < len(values))

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        columns = [replace(Column.of(f), filled=f.name in self._filled) for f in scan.attributes]
        facts = {"columns": columns}
        # An empty GeoJSON file has no columns either, and `allow_empty` has spoken for that.
        if criteria.baseline is None or not scan.tally.read:
            return Assessment("There is no earlier schema to keep to.", facts=facts)
        last = criteria.baseline.report.columns
        known = {column.name for column in last}
        added = ", ".join(f'"{column.name}"' for column in columns if column.name not in known)
        news = f" New: {added}." if added else ""
        findings = []
        if faults := "; ".join(_faults(last, columns)):
            findings.append(Finding(faults, f"Against the last good version, {faults}.{news}"))
        summary = f"Every column of the last good version is there.{news}"
        return Assessment(summary, findings, facts=facts)


def _faults(last: list[Column], columns: list[Column]) -> Iterator[str]:
    by_name = {column.name: column for column in columns}
    for before in last:
        now = by_name.get(before.name)
        if now is None and not before.row_id:
            yield f'column "{before.name}" is gone'
        elif now and not compatible(before, now):
            yield f'column "{before.name}" was {before.type} and is {now.type}'


def compatible(before: Column, now: Column) -> bool:
    """Text formats infer types from values, so nulls and whole numbers say nothing of the type."""
    if before.kind == now.kind or not (before.filled and now.filled):
        return True
    return {before.kind, now.kind} == {"integer", "number"}
