"""The check that a layer's `corrections` still fit its deliveries."""

from collections.abc import Iterator

import numpy as np

from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.check import Assessment, Check, Finding
from spatial_assets.checks.core.corrected import Corrected, Effect
from spatial_assets.checks.core.criteria import Criteria
from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.scan import Scan
from spatial_assets.geo.footprint import NOWHERE, from_marks
from spatial_assets.geo.geometry.arrays import as_bounds, spread_rows
from spatial_assets.geo.geometry.extent import Extent, distances_m
from spatial_assets.wording import counted, listed, metres

# A corrected geometry may lie this far from the other rows, or as far as they themselves reach.
LEAST_REACH_M = 10_000
MOST_COMPARED = 20_000
_OUR_OWN = Explanation(
    "Our own corrections do not fit this delivery",
    "We correct some records in our own copy, and that could not be done.",
    "If a column or the records' identifiers have changed, please tell us how.",
)


class CorrectionsFit(Check):
    """The check that stops a correction which cannot be right, and warns of an outdated one."""

    name = "corrections"
    description = "Each correction finds its row, and is still needed."
    by_row = True

    def assess(self, scan: Scan, criteria: Criteria) -> Assessment:
        log, findings = scan.corrections, [*_far_away(scan)]
        if log.faults:
            message = f"{' '.join(log.faults)} Edit `corrections`."
            findings.append(Finding("unusable", message, acceptable=False, explanation=_OUR_OWN))
        if log.ambiguous:
            message = f"Several rows have {listed(log.ambiguous)}, and would all be corrected."
            findings.append(
                Finding(f"ambiguous/{listed(log.ambiguous)}", message, explanation=_OUR_OWN)
            )

        warnings = [*filter(None, map(_warning, log.entries))] if not log.faults else []
        applied = sum(each.effect in (Effect.APPLIED, Effect.OUTDATED) for each in log.entries)
        summary = f"{applied:,} of {counted(len(log.entries), 'correction')} applied."
        return Assessment(
            " ".join([summary, *warnings]),
            findings,
            figures={"applied": applied},
            facts={"corrections": log.entries},
            warnings=[*map(Caution, warnings)],
            is_warning=bool(warnings),
        )


def _warning(entry: Corrected) -> str | None:
    start = f"The correction of {entry.key}"
    if entry.effect is Effect.NO_ROW and entry.is_drop:
        return f"{start} matches no row. If the row has been removed, remove the correction too."
    if entry.effect is Effect.NO_ROW:
        return f"{start} matches no row."
    if entry.effect is Effect.NOT_NEEDED:
        return f"{start} is no longer needed, since the delivery already has the corrected values."
    if entry.effect is Effect.OUTDATED:
        changes = [
            f"{column} was {before}, and is now {entry.delivered[column]}"
            for column, before in entry.first_delivered.items()
            if entry.delivered[column] not in (before, entry.values[column])
        ]
        return (
            f"{start} covers a value that the publisher has since changed: {'; '.join(changes)}. "
            "Remove the correction, or edit its `why` to say that it still holds."
        )
    return None


def _far_away(scan: Scan) -> Iterator[Finding]:
    """Yield a finding for each geometry that a correction puts far from all the other rows.

    It was most likely typed in another CRS, and the same delivery has no baseline to show that.
    """
    if not (moved := scan.corrections.moved):
        return
    marks = scan.survey.footprint.firsts[: scan.tally.read]
    others = np.asarray(marks != NOWHERE)
    others[[*moved]] = False
    places = from_marks(marks[spread_rows(others, MOST_COMPARED)])
    if (extent := Extent.around(as_bounds(places))) is None:
        return

    for row, key in moved.items():
        if marks[row] == NOWHERE:  # which the CRS check reports, unless the geometry is null
            continue
        gap_m = float(distances_m(places, from_marks(marks[[row]])).min())
        if gap_m > max(extent.diagonal_m, LEAST_REACH_M):
            message = (
                f"The correction of {key} puts the row {metres(gap_m)} from the nearest other row. "
                "If the corrected geometry is not in the delivery's CRS, give the correction a "
                "`crs`. Write x or the longitude first."
            )
            rows = np.arange(scan.tally.read) == row
            yield Finding("far away", message, rows, separable=False, explanation=_OUR_OWN)
