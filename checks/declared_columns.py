"""The schema check's findings on the `columns` setting, and on the parts of one delivery."""

import difflib
import json
from collections.abc import Callable, Iterator

import numpy as np

from spatial_assets.checks.core.check import Finding
from spatial_assets.checks.core.explanation import Explanation, some_records
from spatial_assets.checks.core.scan import Scan
from spatial_assets.wording import MOST_EXAMPLES, counted, examples, listed

MOST_LISTED_COLUMNS = 40


def missing_columns(scan: Scan, is_volatile: Callable[[str], bool]) -> Iterator[Finding]:
    """Yield a finding if the delivery lacks columns that `columns` names, except volatile ones."""
    names = [c.source for c in scan.selected if c.is_missing and not is_volatile(c.name)]
    # An empty GeoJSON file has no columns at all.
    if not names or not (scan.tally.read or scan.declares_columns):
        return

    quoted = listed([f'"{name}"' for name in dict.fromkeys(names)])
    unused = [name for name in scan.delivered_names if all(name != c.source for c in scan.selected)]
    close = difflib.get_close_matches(names[0], unused, 1)
    message = f"`columns` names {quoted}, which the delivery lacks."
    message += f' Is "{close[0]}" meant?' if close else ""
    message += f" It has: {listed(scan.delivered_names, MOST_LISTED_COLUMNS) or 'no columns'}."

    explanation = Explanation(
        "A column is missing" if len(names) == 1 else "Some columns are missing",
        f"We need {listed([f'“{name}”' for name in names])}, which this delivery does not have.",
        "Please send the file again with its columns as before, or tell us what has replaced them.",
    )
    yield Finding(f"missing/{quoted}", message, acceptable=False, explanation=explanation)


def bad_values(scan: Scan) -> Iterator[Finding]:
    """Yield a finding for the rows in which a value lacks the type that `columns` declares."""
    if not (reasons := scan.bad_values.reasons):
        return

    rows = np.zeros(scan.tally.read, bool)
    rows[scan.bad_values.rows] = True
    count, first = int(rows.sum()), sorted(reasons)[:MOST_EXAMPLES]
    numbered = zip(scan.survey.numbering.of(first), first, strict=True)
    some = examples((f"row {number:,}: {reasons[row]}" for number, row in numbered), count)

    message = (
        f"In {count:,} of {counted(scan.tally.read, 'row')}, a value does not have the type that "
        f"`columns` declares ({some}). A column's `format` says how its dates or numbers are "
        'written, such as "%d/%m/%Y", or `epoch_ms` for milliseconds since 1970. '
        "`quarantine_up_to` can set such rows aside."
    )
    explanation = Explanation(
        "Some values cannot be read",
        f"{some_records(count, scan.tally.read)} {'has' if count == 1 else 'have'} a value that "
        f"does not suit its column ({some}).",
        "Please correct those values, or leave them blank, and send the file again.",
    )
    yield Finding(
        "bad value", message, rows, reasons=reasons, acceptable=False, explanation=explanation
    )


def disagreeing_parts(scan: Scan, is_volatile: Callable[[str], bool]) -> Iterator[Finding]:
    """Yield a finding if the parts of a delivery differ in their columns.

    Only the columns that are published, and are not volatile, count.
    """
    published = {c.source: c.name for c in scan.selected} or {n: n for n in scan.delivered_names}
    faults = {
        published[name]: f'column "{name}" {fault}'
        for name, fault in scan.disagreements.items()
        if name in published and not is_volatile(published[name])
    }
    if not faults:
        return

    told = "; ".join(faults.values())
    explanation = Explanation(
        "The files do not have the same columns",
        f"Among the files of this delivery, {told}.",
        "Please send them again with the same columns in each, or tell us that this is meant.",
    )
    setting = f"`volatile_columns: {json.dumps([*faults], ensure_ascii=False)}`"
    message = f"The parts disagree on their columns: {told}."
    yield Finding(f"parts/{told}", message, setting=setting, explanation=explanation)
