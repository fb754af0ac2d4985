"""Fill in the columns of a validation's record that the metrics and `history` read."""

from spatial_assets.checks.core.report import CRS_DOMAIN
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.gate.validation import Validation
from spatial_assets.geo.geometry.arrays import pack_rows
from spatial_assets.geo.proj.interpretation import label
from spatial_assets.resources.ledger.tables import Outcome, ValidationRecord

_DRIFTS = (Verdict.CRS_CHANGED, Verdict.OUT_OF_DOMAIN, Verdict.OUT_OF_AREA, Verdict.DISPLACED)
_COPIED = (
    "message", "verdict", "declared_crs", "sustained", "features", "offending", "invalid",
    "out_of_domain", "outside_expected", "match_rate",
)  # fmt: skip


def summarize(record: ValidationRecord, validation: Validation, version: str) -> None:
    """Copy a validation's outcome, report and figures into its record for the ledger."""
    report, criteria = validation.report, validation.criteria
    record.outcome = Outcome.PASSED if report.passed else Outcome.REJECTED
    record.report, record.version, record.cause = report.to_dict(), version, report.reason
    for column in _COPIED:
        setattr(record, column, getattr(report, column))

    if report.bounds:
        record.bounds_minx, record.bounds_miny, record.bounds_maxx, record.bounds_maxy = (
            report.bounds
        )
    if 0 < report.offending < report.tally.read - report.tally.without_geometry:
        gravest = validation.findings[CRS_DOMAIN][0].rows
        record.offending_rows = None if gravest is None else pack_rows(gravest)

    is_drift = report.crs_failed and report.sustained and report.verdict in _DRIFTS
    if is_drift and not any(candidate.wrap for candidate in report.candidates):
        before = criteria.baseline.report.read_as if criteria.baseline else None
        record.expected_srid = _srid(
            label(criteria.crs) if criteria.crs else before or report.read_as
        )
        record.observed_srid = _srid(report.candidates[0].crs if report.conclusive else None)


def _srid(crs: str | None) -> str:
    """Return a CRS as a short label for metrics, such as "27700", "custom" or "unknown"."""
    if crs is None:
        return "unknown"
    return crs.removeprefix("EPSG:") if crs.partition(":")[2].isdigit() else "custom"
