"""Say in words what a repair would do."""

import numpy as np

from spatial_assets.checks.core.criteria import Repair
from spatial_assets.checks.core.report import Report
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.geometry.arrays import Mask
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.proj.interpretation import Interpretation, is_custom, label
from spatial_assets.resources.ledger.tables import Arrival, ValidationRecord
from spatial_assets.wording import counted, metres

# Enough rows to say how far a repair moves them.
MOST_PROBES = 200


def repaired_rows(validation: Validation) -> Mask:
    """Return which rows the latest repair applies to: those it names, or all that are located."""
    assert validation.scan is not None
    rows, survey = validation.criteria.repairs[-1].rows, validation.scan.survey
    return survey.located if rows is None else rows[: len(survey)]


def previous_interpretation(record: ValidationRecord, earlier: Repair) -> Interpretation | None:
    """Return how the rows were read before the new repair, given their `earlier` repair.

    Return None if that reading gave them no place on Earth, or used a custom CRS.
    """
    report = Report.from_dict(record.report) if record.report else None
    if report is None or report.out_of_domain or not report.read_as:
        return None
    crs = earlier.crs or report.read_as
    return None if is_custom(crs) else Interpretation(crs, earlier.swap_axes, earlier.wrap)


def change_of(validation: Validation, arrival: Arrival) -> str:
    """Return a phrase that says which rows the latest repair covers, and how they will be read."""
    repair, total = validation.criteria.repairs[-1], counted(validation.report.features, "row")
    delivery = f"arrival {arrival.number} ({arrival.source_hash[:12]})"
    rows = f"all {total}" if repair.rows is None else f"{repair.rows.sum():,} of {total}"
    steps = {
        "with x and y swapped": repair.swap_axes,
        "with longitudes wrapped from 0..360": repair.wrap,
        f"as {label(repair.crs) if repair.crs else ''}": bool(repair.crs),
    }
    return f"{rows} of {delivery} will be read {', '.join(step for step in steps if steps[step])}"


def distance_moved(validation: Validation, before: Interpretation | None) -> float | None:
    """Return how far the latest repair moves its rows, as the median of a sample in metres.

    Return None unless the rows have a place both before and after.
    """
    assert validation.scan is not None
    report, survey = validation.report, validation.scan.survey
    is_partial = validation.criteria.repairs[-1].rows is not None
    after = validation.row_repairs[-1].interpretation if is_partial else survey.interpretation
    points = survey.probes(repaired_rows(validation), MOST_PROBES)
    if not (before and after and points.size) or report.out_of_domain:
        return None
    return float(np.median(distances_m(after.to_lonlat(points), before.to_lonlat(points))))


def effect_of(report: Report, moved: float | None) -> str:
    """Return sentences on how far a repair moves the rows, the new extent and the gate's result."""
    sentences = []
    if moved is not None:
        sentences.append(
            f"That moves the rows by {metres(moved)}." if moved else "That moves nothing."
        )
    if report.extent and not report.out_of_domain:
        sentences.append(
            "The layer will span {:.4f}, {:.4f} to {:.4f}, {:.4f}.".format(*report.extent)
        )
    if report.passed:
        return " ".join([*sentences, "It will pass the gate."])
    return " ".join([*sentences, f"It will still be rejected ({report.reason}).", report.message])
