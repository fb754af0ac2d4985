"""A misplacement in plain words, for the publisher."""

from checks.core.complaint import CORRECTED, Complaint, some_records
from checks.core.wording import metres
from checks.crs.candidates import Candidate, candidate_of
from checks.crs.declaration import same_crs
from checks.crs.explanation import is_conclusive, landing_of
from checks.crs.interpretation import Interpretation, authority_code, horizontal
from checks.crs.misplacements import Cause, Misplacement
from checks.crs.survey import Survey
from checks.crs.verdicts import Verdict

_WRONG_PLACE = "The positions are in the wrong place"
_UNLABELLED = "The file does not say which coordinate system it uses"
_CONFIRM = (
    "Please check which coordinate system the positions are in, and send the file again "
    "labelled with it."
)
_CORRECT_ROWS = "Please correct the positions of those records, and send the file again."


def complaint_of(finding: Misplacement, survey: Survey, *, is_sustained: bool) -> Complaint:
    count, as_read = int(finding.rows.sum()), survey.interpretation
    these, s = some_records(count, len(survey)), "s" * (count == 1)
    best = finding.candidates[0] if is_conclusive(finding, survey) else None
    if as_read is None:
        guess = (
            f" They seem to be in {_named(best.crs)}, and to lie {best.whereabouts}."
            if best
            else ""
        )
        return Complaint(
            _UNLABELLED,
            f"Without that, its numbers cannot be put on a map with certainty.{guess}",
            "Please tell us which one it is, or send the file again with that in it. "
            "For a Shapefile, that is the .prj file.",
        )
    if finding.cause is Cause.DECLARATION:
        return Complaint(
            "The coordinate system has changed",
            "The file names another coordinate system than the one that we expected.",
            "Please confirm that the change is meant, or send the file again as before.",
        )
    if finding.cause is Cause.PLACEHOLDER:
        return Complaint(
            "Some positions are missing",
            f"{these} give{s} 0, 0 as the position, which usually means that it is not known.",
            "Please fill in those positions, or leave them blank, and send the file again.",
        )
    there = landing_of(finding, survey)
    seen = (
        f"{these} land{s} {there}"
        if there
        else f"{these} give{s} a position that is nowhere on Earth"
    )
    seen += _how_we_know(finding) + "."
    if finding.verdict is Verdict.OUTSIDE_EXPECTED:
        request = "Please confirm that they are meant to be there, or else correct them."
        return Complaint("The positions are not where we expected", seen, request)
    title = (
        _WRONG_PLACE if count == survey.located.sum() else "Some positions are in the wrong place"
    )
    if best is None:
        return Complaint(title, seen, _CONFIRM if is_sustained else _CORRECT_ROWS)
    why, request = _explained(best, as_read)
    seen += f" {why}" + f" Read that way, they lie {best.whereabouts}." * (
        best.whereabouts != there
    )
    return Complaint(title, seen, request if is_sustained else _CORRECT_ROWS)


def relabelling(
    labelled: Interpretation | None, actual: Interpretation, count: int, total: int
) -> Complaint:
    """For rows that a repair or `override` has read in another way than their label says."""
    if labelled is None:
        seen = f"We have taken it to be {_named(actual.crs)}."
        return Complaint(_UNLABELLED, seen, _CONFIRM, CORRECTED)
    why, request = _explained(candidate_of(actual), labelled)
    seen = f"{some_records(count, total)} would land in the wrong place. {why}"
    return Complaint(_WRONG_PLACE, seen, request, CORRECTED)


def _how_we_know(finding: Misplacement) -> str:
    moved = metres(finding.distance_m or 0)
    earlier = f", {moved} from where your last delivery had them"
    return {
        Cause.MOVED: earlier,
        Cause.OFFSET: earlier,
        Cause.COLUMNS: f", {moved} from the longitudes and latitudes in the file's own columns",
        Cause.BESIDE: f", {moved} from other data of ours that they should line up with",
        Cause.UNEXPECTED: ", outside the area that we expected",
    }.get(finding.cause, "")


def _explained(best: Candidate, labelled: Interpretation) -> tuple[str, str]:
    """What seems to have happened, and what to ask for."""
    if best.wrap:
        why = "The longitudes run from 0 to 360, where they should run from -180 to 180."
        return why, "Please send the file again with longitudes from -180 to 180."
    if best.swap_axes and same_crs(best.crs, labelled.crs):
        pair = "longitude and latitude" if labelled.is_geographic else "easting and northing"
        return (
            f"The {pair} seem to be swapped.",
            f"Please send the file again with {pair} in that order.",
        )
    swapped = ", with the two numbers swapped" * best.swap_axes
    why = (
        f"The file says that its coordinate system is {_named(labelled.crs)}, but the numbers "
        f"seem to be in {_named(best.crs)}{swapped}."
    )
    return why, _CONFIRM


def _named(crs: str) -> str:
    code = authority_code(crs)
    return f"“{horizontal(code).name}” ({code})" if code else "one of its own"
