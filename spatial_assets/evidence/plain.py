"""Reports and errors in words for someone who has no GIS, and does not know this program."""

import re

from checks.core.complaint import Complaint
from checks.core.report import Report
from checks.crs.interpretation import horizontal, is_custom, is_known
from checks.crs.misplacements import Cause
from checks.crs.verdicts import Verdict
from spatial_assets.facts import box, declared_crs, nonzero

_SEND_AGAIN = "Please export it again, check that it opens, and send it."
# The first whose pattern is in the reader's message.
_UNREADABLE = (
    (
        "is a web page",
        "We received a web page, and not the data",
        "Please check that the link gives the file itself, with no login.",
    ),
    (
        "cut off|beyond the end|is not JSON|Unterminated|premature",
        "The file is cut off or damaged",
        "Please send it again, and check that the whole file is transferred.",
    ),
    ("is an empty file", "The file is empty", _SEND_AGAIN),
    (
        "came without its",
        "Part of the delivery is missing",
        "A Shapefile is several files of one name. Please send all of them together.",
    ),
    (
        "only part of a service",
        "Only the first page of the records came",
        "Please send all the records in one file.",
    ),
    (
        "holds text that is not",
        "Some text cannot be read",
        "Please save the file with the text encoding UTF-8, or tell us which one it has.",
    ),
    (
        "has no header|Most positions",
        "The positions cannot be found",
        "Please send each record's position in columns headed longitude and latitude.",
    ),
    ("is encrypted", "The file needs a password", "Please send it without one."),
    (
        "several (layers|geometry columns|columns)",
        "It is unclear which part to use",
        "Please tell us which is meant.",
    ),
    ("", "The file cannot be read", _SEND_AGAIN),
)
_FOR_OUR_USER = re.compile(r"`|layers\.yaml|\s--\w|GDAL|^(Ask|Deliver|Fetch|Close|Save|Open) ")
# For reports of stored format 1, which have no complaints.
_BY_CHECK = {
    "crs_domain": "The positions are missing, or in the wrong place",
    "geometry_validity": "Some shapes are drawn wrongly",
    "completeness": "Records are missing",
    "schema": "The columns have changed",
}
# Where every row has the fault, a few show it.
MOST_ALIKE = 5
_HEADINGS = ("Record", "What is wrong", "Position as sent")
# Every other cause of the CRS check's is that a row is in the wrong place.
_BY_CAUSE = {
    Cause.PLACEHOLDER: "no position, only 0, 0",
    Cause.IMPOSSIBLE: "not a place on Earth",
    Cause.UNEXPECTED: "outside the area that we expected",
}
_JARGON = {
    r"^row \d+: ": "",
    r"^Self-intersection": "outline crosses itself",
    r"^Ring Self-intersection": "outline touches itself",
    r"^ambiguous edge": "a side reaches over halfway round the world",
}


def _for_the_publisher(message: str) -> str:
    """Without the sentences that tell our own user what to do."""
    message = re.sub(r"(cannot be read)(:| as).*", r"\1.", message)  # the rest is a library's
    message = message.replace(", which `xy` names", "")
    sentences = re.split(r"(?<=\.) (?=[A-Z`])", message)
    return " ".join(each for each in sentences if not _FOR_OUR_USER.search(each))


def unreadable(problem: str) -> Complaint:
    title, request = next((t, r) for pattern, t, r in _UNREADABLE if re.search(pattern, problem))
    seen = _for_the_publisher(problem)
    is_bare = not seen or seen.endswith("cannot be read.")
    return Complaint(title, "Our software cannot open it." if is_bare else seen, request)


def complaints(report: Report) -> list[Complaint]:
    if report.complaints or report.passed:
        return report.complaints
    return [
        Complaint(
            _BY_CHECK.get(failure.check, "It did not pass our checks"),
            _for_the_publisher(failure.message),
            "Please look into this, and send the file again.",
        )
        for failure in report.failures
    ]


def remarks(report: Report) -> list[str]:
    """The warnings that are about the delivery alone."""
    own = (each for each in report.warnings if "share vertices" not in each)
    plainly = (each.replace("last good version", "last delivery that we used") for each in own)
    return [*filter(None, map(_for_the_publisher, plainly))]


def facts(report: Report) -> dict[str, str]:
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


def _plain_reason(reason: str) -> str:
    """The CRS check's reasons begin with its verdict, which no rule may be named after."""
    verdict, _, cause = reason.partition(": ")
    if verdict in set(Verdict):
        known = (words for each, words in _BY_CAUSE.items() if cause.startswith(each))
        return next(known, "in the wrong place")
    for pattern, words in _JARGON.items():
        reason = re.sub(pattern, words, reason)
    return reason


def samples(report: Report) -> list[dict[str, str]]:
    """The first three values of each are ours, and the rest are the publisher's."""
    rows: list[dict[str, str]] = []
    if report.cause == Cause.DECLARATION:  # a fault of the file's, and of no row
        return rows
    for sample in report.samples[: MOST_ALIKE if report.faulty == report.features else None]:
        (_, number), (_, reason), (_, position), *theirs = sample.items()
        ours = (number, _plain_reason(reason), "" if "nan" in position else position)
        row = dict(zip(_HEADINGS, ours, strict=True))
        # A space keeps a column from replacing one of our headings.
        rows.append(row | {f"{name} " if name in row else name: value for name, value in theirs})
    return rows
