"""Reports and errors in words for someone who has no GIS, and does not know this program."""

from spatial_assets.checks.core.explanation import Explanation
from spatial_assets.checks.core.report import Report
from spatial_assets.checks.crs.misplacements import Cause
from spatial_assets.geo.proj.interpretation import horizontal, is_custom, is_known
from spatial_assets.reports.facts import box, declared_crs, nonzero, row_numbers
from spatial_assets.resources.errors import Defect

_SEND_AGAIN = "Please export it again, check that it opens, and send it."
# For each defect, the title and what we ask.
_UNREADABLE = {
    Defect.WEB_PAGE: (
        "We received a web page, and not the data",
        "Please check that the link gives the file itself, with no login.",
    ),
    Defect.CUT_OFF: (
        "The file is cut off or damaged",
        "Please send it again, and check that the whole file is transferred.",
    ),
    Defect.EMPTY: ("The file is empty", _SEND_AGAIN),
    Defect.MISSING_FILE: (
        "Part of the delivery is missing",
        "A Shapefile is several files of one name. Please send all of them together.",
    ),
    Defect.ONE_PAGE: (
        "Only the first page of the records came",
        "Please send all the records in one file.",
    ),
    Defect.ENCODING: (
        "Some text cannot be read",
        "Please save the file with the text encoding UTF-8, or tell us which one it has.",
    ),
    Defect.NO_POSITIONS: (
        "The positions cannot be found",
        "Please send each record's position in columns headed longitude and latitude.",
    ),
    Defect.ENCRYPTED: ("The file needs a password", "Please send it without one."),
    Defect.AMBIGUOUS: ("It is unclear which part to use", "Please tell us which is meant."),
    Defect.SETTING: (
        "The file is not laid out as we expected",
        "If its columns or its format have changed, please tell us how.",
    ),
    Defect.OTHER: ("The file cannot be read", _SEND_AGAIN),
}
# Titles by check, for reports of stored format 1, which have no explanations.
_BY_CHECK = {
    "crs_domain": "The positions are missing, or in the wrong place",
    "geometry_validity": "Some shapes are drawn wrongly",
    "completeness": "Records are missing",
    "schema": "The columns have changed",
}
# Where every row has the fault, a few show it.
MOST_ALIKE = 5
_HEADINGS = ("Record", "What is wrong", "Position as sent")


def unreadable(defect: Defect, fact: str | None) -> Explanation:
    """Return what the publisher is told of a delivery that cannot be read."""
    title, request = _UNREADABLE[defect]
    if fact is None or defect is Defect.SETTING:
        fact = "Our software cannot open it."
    return Explanation(title, fact, request)


def title_of_check(check: str) -> str:
    """Return what the publisher is told of a failed check that has left no explanation."""
    return _BY_CHECK.get(check, "It did not pass our checks")


def explanations(report: Report) -> list[Explanation]:
    """Return what the publisher is told of each fault."""
    if report.complaints or report.passed:
        return report.complaints
    return [
        Explanation(
            title_of_check(failure.check),
            failure.message,
            "Please look into this, and send the file again.",
        )
        for failure in report.failures
    ]


def remarks(report: Report) -> list[str]:
    """Return the warnings that are about the delivery alone."""
    return [caution.for_publisher for caution in report.cautions if caution.for_publisher]


def facts(report: Report) -> dict[str, str]:
    """Return the facts that the page lists under "What we received", by their labels."""
    tally, crs = report.tally, declared_crs(report)
    if crs and report.declared_crs and is_known(crs):
        crs = f"{horizontal(crs).name} ({crs})"
    elif crs and is_custom(crs):
        crs = "one with no standard name"
    found = {
        "Records": f"{tally.delivered:,}",
        "Records of the kind that we use": f"{tally.read:,}" if tally.filtered else None,
        "Records with no position": nonzero(tally.without_geometry),
        "Records left out": nonzero(tally.set_aside),
        "Coordinate system it names": crs,
        "Range of its coordinates": box(report.bounds),
        "Where most of it lands": report.whereabouts,
    }
    return {name: value for name, value in found.items() if value}


def samples(report: Report) -> list[dict[str, str]]:
    """Return the offending rows that the page shows, each as its values by heading.

    A row begins with its number, its fault and any position. The rest is the publisher's.
    """
    rows: list[dict[str, str]] = []
    if report.cause == Cause.DECLARATION:  # a fault of the file's, and of no row
        return rows
    shown = report.samples[: MOST_ALIKE if report.faulty == report.features else None]
    for at, sample in enumerate(shown):
        (_, number), (_, reason), *theirs = sample.items()
        if report.plain_reasons:  # earlier releases stored none
            reason = report.plain_reasons[at]
        ours = [number, reason]
        if report.has_geometry:
            (_, position), *theirs = theirs
            ours.append("" if "nan" in position else position)
        row = dict(zip(_HEADINGS, ours, strict=False))
        # A space keeps a column from replacing one of our headings.
        rows.append(row | {f"{name} " if name in row else name: value for name, value in theirs})
    return rows


def row_lists(report: Report) -> dict[str, str]:
    """Return the numbers of the faulty, mended and warned-of records, by what the page calls them.

    The faulty records are left out if the page shows each in full, or if every record is faulty.
    """
    lists = {}
    is_of_warnings = report.passed and not report.tally.set_aside
    is_shown = report.cause == Cause.DECLARATION or report.faulty <= len(samples(report))
    if not (is_of_warnings or is_shown or report.faulty == report.features):
        lists["Records with a fault:"] = row_numbers(report.faulty_rows, report.faulty)
    if report.repaired:
        lists["Records that we mended:"] = row_numbers(report.repaired_rows, report.repaired)

    remark_of = {caution.message: caution.for_publisher for caution in report.cautions}
    for result in report.checks:
        if result.warned_rows:
            heading = remark_of.get(result.message) or result.check
            lists[heading] = row_numbers(result.warned_rows, int(result.figures["offending"]))
    return lists
