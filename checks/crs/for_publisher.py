"""A misplacement in plain words, for the publisher."""

from spatial_assets.checks.core.candidate import Candidate
from spatial_assets.checks.core.declaration import same_crs
from spatial_assets.checks.core.explanation import CORRECTED, Explanation, some_records
from spatial_assets.checks.core.scan import Scan
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.checks.crs.candidates import candidate_of
from spatial_assets.checks.crs.for_owner import is_conclusive, landing_of
from spatial_assets.checks.crs.misplacements import Cause, Misplacement
from spatial_assets.geo.proj.interpretation import Interpretation, authority_code, horizontal
from spatial_assets.wording import metres

_WRONG_PLACE = "The positions are in the wrong place"
_SOME_WRONG = "Some positions are in the wrong place"
_UNLABELLED = "The file does not say which coordinate system it uses"
_CONFIRM = (
    "Please check which coordinate system the positions are in, and send the file again "
    "labelled with it."
)
_CHECK_EXPORT = "Please check how the positions were exported, and send the file again."
_OTHER_SIDES = {
    Cause.MOVED: "the last delivery that we used",
    Cause.OFFSET: "the last delivery that we used",
    Cause.SHIFTED: "the last delivery that we used",
    Cause.COLUMNS: "the file's own columns",
    Cause.BESIDE: "other data of ours",
}
_CORRECT_ROWS = "Please correct the positions of those records, and send the file again."


STALE_OVERRIDE = Explanation(
    "Your file seems to be right",
    "We have been correcting the coordinate system of your files, and this one no longer needs it.",
    "You need do nothing. We will stop correcting your files.",
)


def explanation_of(finding: Misplacement, scan: Scan, *, is_sustained: bool) -> Explanation:
    """Return a misplacement as it is put to the publisher.

    `is_sustained` means that the export is at fault, and not a few records.
    """
    survey = scan.survey
    count, as_read = int(finding.rows.sum()), survey.interpretation
    these, s = some_records(count, len(survey)), "s" if count == 1 else ""
    best = finding.candidates[0] if is_conclusive(finding, survey) else None

    if scan.declaration.unshiftable and not best:
        return Explanation(
            "The positions cannot be converted with certainty",
            f"{scan.declaration.remark}.",
            "Please send the file again in a modern coordinate system, or tell us the parameters "
            "that convert its datum to WGS 84.",
        )
    if as_read is None:
        guess = (
            f" They seem to be in {_named(best.crs)}, and to lie {best.whereabouts}."
            if best
            else ""
        )
        return Explanation(
            _UNLABELLED,
            f"Without a coordinate system, its numbers cannot be mapped with certainty.{guess}",
            "Please tell us the coordinate system, or send the file again labelled with it. "
            "A Shapefile has that label in its .prj file.",
        )
    if finding.cause is Cause.DECLARATION:
        return Explanation(
            "The coordinate system is not the agreed one",
            f"{scan.declaration.remark}.",
            "Please confirm that this is meant, or send the file again in the agreed system.",
        )

    if finding.cause is Cause.UNSURE_AXES:
        return Explanation(
            "It is unclear which coordinate comes first",
            f"Read one way, the records lie {landing_of(finding, survey)}. Read the other way, "
            f"they lie {finding.candidates[0].whereabouts}.",
            "Please tell us which is right.",
        )
    if finding.cause is Cause.FOREIGN_DATUM:
        return Explanation(
            "The coordinate system belongs to another region",
            f"The file is read as {_named(as_read.crs)}, but its records lie "
            f"{landing_of(finding, survey)}, far from where that system is used.",
            _CONFIRM,
        )

    is_whole = count == survey.located.sum()
    if finding.cause is Cause.PLACEHOLDER:
        return Explanation(
            f"{'The' if is_whole else 'Some'} positions are missing",
            f"{these} give{s} 0, 0 as the position, which usually means that it is not known.",
            f"Please fill in those positions{'' if is_whole else ', or leave them blank,'} and "
            "send the file again.",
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
        return Explanation("The positions are not where we expected", seen, request)

    title, request = _WRONG_PLACE if is_whole else _SOME_WRONG, _CHECK_EXPORT
    if best:
        labelled = scan.labelled.interpretation if scan.labelled else None
        why, request = _explained(best, labelled or as_read)
        seen += f" {why}"
        if best.whereabouts not in (None, there):
            seen += f" Read that way, they lie {best.whereabouts}."
    elif finding.in_words and not finding.neighbour:
        seen += f" {finding.in_words}"
    elif finding.cause in (Cause.IMPOSSIBLE, Cause.DEGREES, Cause.FAR):
        request = _CONFIRM

    other = _OTHER_SIDES.get(finding.cause)
    if other and (finding.blames_reference or (finding.cause is Cause.COLUMNS and not best)):
        request = "Please tell us whether the records are where this file puts them."
        return Explanation(f"The positions disagree with {other}", seen, request)
    if other and is_sustained and not finding.is_repeat:
        seen += f" Or else the fault is in {other}."
    return Explanation(title, seen, request if is_sustained else _CORRECT_ROWS)


def relabelling(
    labelled: Interpretation | None, actual: Interpretation, count: int, total: int
) -> Explanation:
    """Return the explanation for rows that a repair or `override` has read against their label.

    `labelled` is None if the file gave no usable CRS. `count` of its `total` rows are affected.
    """
    if labelled is None:
        seen = f"We have taken the coordinate system to be {_named(actual.crs)}."
        return Explanation(_UNLABELLED, seen, _CONFIRM, CORRECTED)
    why, request = _explained(candidate_of(actual), labelled)
    seen = f"{some_records(count, total)} would land in the wrong place. {why}"
    return Explanation(_WRONG_PLACE if count == total else _SOME_WRONG, seen, request, CORRECTED)


def _how_we_know(finding: Misplacement) -> str:
    """Return a clause that says what the rows were compared with, or an empty string."""
    moved = metres(finding.distance_m) if finding.distance_m else "away"
    earlier = f", {moved} from where the last delivery that we used had them"
    return {
        Cause.MOVED: earlier,
        Cause.OFFSET: earlier,
        Cause.SHIFTED: earlier,
        Cause.COLUMNS: f", {moved} from the longitudes and latitudes in the file's own columns",
        Cause.BESIDE: f", {moved} from other data of ours that they should line up with",
        Cause.UNEXPECTED: ", outside the area that we expected",
    }.get(finding.cause, "")


def _explained(best: Candidate, labelled: Interpretation) -> tuple[str, str]:
    """Return what seems to have happened, and what to ask the publisher for."""
    if best.wrap:
        why = "The longitudes run from 0 to 360, where they should run from -180 to 180."
        return why, "Please send the file again with longitudes from -180 to 180."
    if best.swap_axes and same_crs(best.crs, labelled.crs):
        pair = "longitude and latitude" if labelled.is_geographic else "easting and northing"
        return (
            f"The {pair} seem to be swapped.",
            f"Please send the file again with {pair} in that order.",
        )
    swapped = ", with the two numbers swapped" if best.swap_axes else ""
    why = (
        f"The file says that its coordinate system is {_named(labelled.crs)}, but the numbers "
        f"seem to be in {_named(best.crs)}{swapped}."
    )
    return why, _CONFIRM


def _named(crs: str) -> str:
    code = authority_code(crs)
    return f"“{horizontal(code).name}” ({code})" if code else "a system with no standard name"
