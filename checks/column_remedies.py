"""Changes of a column that `columns` can undo: a new name, and dates sent as milliseconds."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spatial_assets.checks.core.columns import Column
from spatial_assets.checks.core.comparison import Comparison
from spatial_assets.checks.core.criteria import Baseline
from spatial_assets.checks.core.report import Report
from spatial_assets.checks.core.scan import Scan

DAY_MS = 86_400_000
# As milliseconds, seconds since 1970 would fall before this, and microseconds far beyond it.
LEAST_MS, MOST_MS = 10**10, 10**14
_TYPES = {"date": "date", "local time": "timestamp", "instant": "timestamptz"}


@dataclass
class Remedy:
    """What the values show of some changed columns, and the settings that would undo that."""

    changes: dict[str, str] = field(default_factory=dict)
    """By a column's published name, what has happened to it, as words that follow the name."""
    renamed: dict[str, str] = field(default_factory=dict)
    """By a column's published name, the name that it has now."""
    advice: str = ""
    """Sentences that give the settings, with a leading space. Empty if no setting would help."""


def remedy_for(
    changed: Sequence[str], last: Report, columns: dict[str, Column], scan: Scan, baseline: Baseline
) -> Remedy:
    """Look at the values of the `changed` columns, and of any selected column that is missing."""
    remedy, missing = Remedy(), [each.name for each in scan.selected if each.is_missing]
    if not (changed or missing) or (comparison := scan.compare(baseline)) is None:
        return remedy

    stored = {column.name for column in baseline.report.columns}
    gone = [n for n in (*changed, *missing) if n in stored and (n in missing or n not in columns)]
    added = [name for name in columns if name not in stored]
    entries: dict[str, str] = {}
    for name, new_name in comparison.renamed(gone, added).items():
        remedy.renamed[name], delivered = new_name, columns[new_name].source or new_name
        remedy.changes[name] = f'is now called "{delivered}", and has the same values'
        entries[name] = _scalar(delivered)

    for before in (each for each in last.columns if each.name in changed and each.kind in _TYPES):
        if len(numbers := _milliseconds(comparison, before.name)):
            example = comparison.old.columns[before.name].array.drop_null()[:1].to_pylist()
            held = f"dates such as {example[0]}" if example else "dates"
            remedy.changes[before.name] = (
                f"held {held}, and now holds milliseconds since 1970, such as {numbers[0]:.0f}"
            )
            would_be_cut = before.kind == "date" and (numbers % DAY_MS).any()
            type_ = "timestamptz" if would_be_cut else _TYPES[before.kind]
            source = _scalar(columns[before.name].source or before.name)
            entries[before.name] = f"{{from: {source}, type: {type_}, format: epoch_ms}}"

    if listed := ", ".join(f"{_scalar(name)}: {entry}" for name, entry in entries.items()):
        settings = f"`columns: {{{listed}}}` and `other_columns: keep`"
        if scan.selected and {*scan.delivered_names} - {each.source for each in scan.selected}:
            # The layer leaves some columns out on purpose.
            settings = f"`{listed}` in `columns`"
        remedy.advice = f" To go on publishing the columns as before, give the layer {settings}."
        if scan.selected:
            remedy.advice += " Keep the entries that `columns` already has."
    return remedy


def _milliseconds(comparison: Comparison, name: str) -> np.ndarray:
    """Return a column's sampled numbers if they can be milliseconds since 1970, or else none."""
    numbers = comparison.new.columns[name].numbers if name in comparison.new.columns else None
    if numbers is None or not len(numbers := numbers[np.isfinite(numbers)]):
        return np.empty(0)
    return numbers if LEAST_MS < np.abs(numbers).max() < MOST_MS else np.empty(0)


def _scalar(name: str) -> str:
    """Return a column's name as it must be typed in YAML.

    >>> print(_scalar("SALE_DATE"), _scalar("Sale: date"), _scalar("null"))
    SALE_DATE "Sale: date" "null"
    """
    is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() != "null"
    return name if is_plain else json.dumps(name, ensure_ascii=False)
