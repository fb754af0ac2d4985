"""The check that the columns which consumers rely on are still there."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.checks.column_remedies import remedy_for
from spatial_assets.checks.core.bookkeeping import bookkeeping
from spatial_assets.checks.core.caution import for_everyone
from spatial_assets.checks.core.check import Assessment, Check, Finding
from spatial_assets.checks.core.columns import Column
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.report import Report
from spatial_assets.checks.core.scan import Batch, Scan
from spatial_assets.checks.declared_columns import bad_values, disagreeing_parts, missing_columns
from spatial_assets.wording import counted, listed

# A column is sparse if its values could all go with a few rows: it has at most `SPARSE_VALUES`
# values and fills at most half of the rows, or it fills at most `SPARSE_SHARE` of the rows.
SPARSE_VALUES = 5
SPARSE_SHARE = 0.02
# In a layer with fewer rows than this, any column may be empty by chance.
LEAST_ROWS = 3
_CONTENTS = {
    "integer": "numbers", "number": "numbers", "text": "text", "date": "dates", "list": "lists",
    "instant": "times with a zone", "local time": "times with no zone", "bool": "yes or no",
}  # fmt: skip


class Schema(Check):
    """The check that compares the columns with the baseline's, and with the `columns` setting."""

    name = "schema"
    description = "Every column of the last version is there, with values of a compatible type."
    by_row = True

    def __init__(self) -> None:
        self._filled: set[str] = set()
        self._values: Counter[str] = Counter()

    def see(self, batch: Batch) -> None:
        """Count each column's values that are neither null nor empty text."""
        for name, values in batch.attributes.items():
            if count := len(values) - values.null_count:
                self._filled.add(name)
                self._values[name] += count - _blanks(values)

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        columns = {
            f.name: replace(
                Column.of(f), filled=f.name in self._filled, values=self._values[f.name]
            )
            for f in scan.attributes
        }
        for each in scan.selected:
            columns[each.name] = replace(
                columns[each.name],
                source=each.source,
                is_typed=each.is_typed or columns[each.name].is_typed,
            )
        facts = {"columns": [*columns.values()]}

        findings = [
            *missing_columns(scan, criteria.is_volatile),
            *bad_values(scan),
            *disagreeing_parts(scan, criteria.is_volatile),
        ]
        # An empty GeoJSON file has no columns either, and `allow_empty` decides if it passes.
        if criteria.baseline is None or not scan.tally.read:
            return Assessment("There is no earlier schema to compare with.", findings, facts=facts)

        last = criteria.baseline.report
        if not criteria.baseline.has_same_selection:
            last = replace(last, columns=[*_as_now_selected(last.columns, columns, scan)])
        faults, warnings = _changes(last, columns, scan, criteria)
        remedy = remedy_for([*faults], last, columns, scan, criteria.baseline)
        if findings and any(each.is_missing for each in scan.selected):
            findings[0] = replace(findings[0], message=findings[0].message + remedy.advice)

        known = {*remedy.renamed.values(), *(column.name for column in last.columns)}
        added = [name for name in columns if name not in known]
        names = ", ".join(f'"{name}"' for name in added)
        news = f" New: {names}." if added else ""
        if faults:
            # An accept is tied to `cause`, so that must not depend on a sample of the values.
            cause = "; ".join(f'column "{name}" {change}' for name, change in faults.items())
            told = "; ".join(f'column "{n}" {remedy.changes.get(n, c)}' for n, c in faults.items())
            new_names = [*added, *remedy.renamed.values()]
            patterns = dict.fromkeys(_pattern(name, new_names) for name in faults)
            volatile = json.dumps([*criteria.volatile_columns, *patterns], ensure_ascii=False)
            findings.append(
                Finding(
                    f"columns/{cause}",
                    f"Against the last good version, {told}.{news}{remedy.advice}",
                    setting=f"`volatile_columns: {volatile}`",
                    explanation=_explanation(faults, last, columns, remedy.renamed),
                )
            )

        summary = " ".join(warnings) or "Every column of the last good version is there."
        return Assessment(
            summary + news, findings, facts=facts, warnings=[*map(for_everyone, warnings)]
        )


def _changes(
    last: Report, columns: dict[str, Column], scan: Scan, criteria: Criteria
) -> tuple[dict[str, str], list[str]]:
    """Return the changes that stop a delivery, by column, and sentences on those that do not."""
    faults, warnings = {}, []
    if last.has_geometry != scan.tally.has_geometry:
        faults["geometry"] = "is gone" if last.has_geometry else "is new"

    missing = {each.name for each in scan.selected if each.is_missing}
    optional = bookkeeping(column.name for column in last.columns)
    for before in last.columns:
        now = columns.get(before.name)
        if change := _change(before, now):
            may_go = before.name in optional and not (now and now.values)
            if may_go or criteria.is_volatile(before.name) or _is_chance(before, now, last, scan):
                warnings.append(f'Column "{before.name}" {change}.')
            elif before.name not in missing:
                faults[before.name] = change
    return faults, warnings


def _as_now_selected(before: list[Column], now: dict[str, Column], scan: Scan) -> Iterator[Column]:
    """Yield the baseline's columns as they would be under the present `columns` setting.

    What the user's own edit has renamed, retyped or dropped then does not count as a change.
    """
    by_source = {column.source or column.name: column for column in now.values()}
    keeps_all = by_source.keys() >= {*scan.delivered_names}
    for column in before:
        source = column.source or column.name
        if same := by_source.get(source):
            is_retyped = same.is_typed or column.is_typed
            yield replace(column, name=same.name, kind=same.kind if is_retyped else column.kind)
        elif keeps_all and source not in scan.delivered_names and column.name not in now:
            yield column


def _explanation(
    changed: Collection[str], last: Report, columns: dict[str, Column], renamed: dict[str, str]
) -> Explanation:
    """Tell the publisher how the `changed` columns differ from the baseline's."""

    def change(before: Column, now: Column | None) -> str:
        if before.name in renamed:
            return f"is now called “{renamed[before.name]}”"
        if now is None:
            return "is missing"
        if not now.values:
            return "is empty"
        was, holds = (_CONTENTS.get(each.kind, "other values") for each in (before, now))
        return f"holds {holds} where it held {was}"

    seen = (
        f"the column “{each.name}” {change(each, columns.get(each.name))}"
        for each in last.columns
        if each.name in changed
    )
    known = {*renamed.values(), *(each.name for each in last.columns)}
    added = [f"“{name}”" for name in columns if name not in known]
    is_gone = not renamed and columns.keys().isdisjoint(changed)
    subject = "Some columns have" if len(changed) > 1 else "A column has"
    news = f" New in this delivery: {listed(added)}." if added else ""
    return Explanation(
        f"{subject} {'gone' if is_gone else 'changed'}",
        f"Compared with the last delivery that we used, {listed([*seen])}.{news}",
        "Please send the file again with its columns as before, or tell us that this is meant.",
    )


def _pattern(name: str, added: Collection[str]) -> str:
    """Return a column's name for `volatile_columns`, as a glob if it has been renumbered.

    A column that came back under another number will do so again.

    >>> _pattern("price_2024", {"price_2025"}), _pattern("zone1", {"area"})
    ('price_*', 'zone1')
    """
    pattern = re.sub(r"[\d\[\]?*]+", "*", name)
    is_renumbered = pattern.strip("*") and any(fnmatchcase(other, pattern) for other in added)
    return pattern if is_renumbered else name


def _blanks(values: pa.Array) -> int:
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        return 0
    return int(pc.sum(pc.equal(pc.binary_length(values), 0)).as_py())


def _change(before: Column, now: Column | None) -> str | None:
    """Describe how a column has changed, as in "is gone", or return None if no change counts."""
    if before.row_id:
        return None
    if now is None:
        return "is gone"
    if before.values and not now.values:
        return f"is empty, where {counted(before.values, 'row')} had a value"
    return None if compatible(before, now) else f"was {before.type} and is {now.type}"


def _is_chance(before: Column, now: Column | None, last: Report, scan: Scan) -> bool:
    """Whether a column may be empty or gone only because the few rows that filled it have left."""
    values = before.values if before.filled else 0
    if values is None or (now.values if now else scan.declares_columns):
        return False
    share, rows = values / max(last.tally.read, 1), min(last.tally.read, scan.tally.read)
    if now and rows < LEAST_ROWS:
        return True
    return share <= SPARSE_SHARE or (share <= 1 / 2 and share * rows <= SPARSE_VALUES)


def compatible(before: Column, now: Column) -> bool:
    """Whether a column holds the same kind of value as before.

    Text formats infer types from values, so nulls and whole numbers say nothing of the type.
    """
    if before.kind == now.kind or not (before.filled and now.filled):
        return True
    return {before.kind, now.kind} == {"integer", "number"}
