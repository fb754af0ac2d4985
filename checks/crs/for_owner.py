"""A diagnosis in words for the layer's owner: what was seen, and what it means."""

import numpy as np

from spatial_assets.checks.core.declaration import Declaration, datum_code
from spatial_assets.checks.core.survey import Flag, Survey
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.checks.crs.misplacements import Cause, Diagnosis, Misplacement
from spatial_assets.checks.crs.naming import BASELINE, NEIGHBOURS, OWN_WORD, REGION, REST
from spatial_assets.checks.crs.nearness import EXPECTED
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.places.place import Place
from spatial_assets.geo.places.whereabouts import is_settled, whereabouts
from spatial_assets.geo.proj.datum import missing_grids
from spatial_assets.geo.proj.interpretation import label
from spatial_assets.wording import counted, metres

# Candidates nearer to each other than this differ only in their datum.
DATUM_VARIANT_M = 1500.0
MOST_QUOTED_ROWS = 5
# Enough vertices to quote a typical one, or a box round them all.
QUOTED_SAMPLE = 200
# Rows that have moved less than this would be described by the same town.
SAME_PLACE_M = 10_000
_EXTENTS = (BASELINE, EXPECTED, NEIGHBOURS, REGION, REST)
_OF_THE_WHOLE_FILE = (Cause.DECLARATION, Cause.PLACEHOLDER, Cause.FOREIGN_DATUM)
_ASK_FOR_PLACE = (
    "Say where the layer belongs, with `near` or `extent` (`check --near`, `--expect-bbox`)."
)


def explain(
    diagnosis: Diagnosis, survey: Survey, declaration: Declaration, near: Place | None
) -> str:
    """Describe the gravest finding: what was seen, what it means, and what else may be wrong."""
    first = diagnosis.findings[0]
    if first.cause is Cause.UNSURE_AXES:
        return _two_readings(first, survey, declaration)
    if declaration.unshiftable and not first.candidates:
        return f"{declaration.remark}. {_what_works(declaration.unshiftable)}"
    sentences = [_seen(first, survey, declaration, near), _meaning(first, survey, declaration)]

    is_whole = first.rows.sum() == diagnosis.located
    is_plain = first.cause in _OF_THE_WHOLE_FILE or first.is_repeat
    is_by_first_evidence = is_whole and first.cause in (
        Cause.COLUMNS,
        Cause.BESIDE,
        Cause.UNEXPECTED,
    )
    if not (is_plain or is_by_first_evidence or first.verdict is Verdict.OUTSIDE_EXPECTED):
        sentences.append(_persistence(diagnosis, first, survey))

    return " ".join(filter(None, [*sentences, _doubt(first)]))


def _two_readings(finding: Misplacement, survey: Survey, declaration: Declaration) -> str:
    """Describe a delivery whose first number may be its x or its y."""
    assert survey.interpretation
    crs, other = label(survey.interpretation.crs), finding.candidates[0].whereabouts
    why = f"Services differ on which axis comes first in {crs}, and nothing shows the order here."
    if declaration.xy_headings:
        why = (
            f"In {crs} the northing is called X, but many programs write the easting there, and "
            f'nothing shows which axis the column "{declaration.xy_headings[0]}" holds.'
        )
    return (
        f"{why} As read, the features lie {landing_of(finding, survey)}. With the axes swapped, "
        f"they lie {metres(finding.distance_m or 0)} from there, {other}."
    )


def _what_works(unshiftable: str) -> str:
    """Say how a delivery can be published although PROJ cannot shift its datum."""
    if missing_grids(unshiftable):
        return "Fetch the grid, or ask for the data in another CRS."
    if datum_code(unshiftable) is None:
        return "If you know which datum that is, give the CRS's code as `crs`."
    return (
        "Another CRS's code would only misplace the features. Ask for the data in a modern datum, "
        "or get the shift's parameters from the publisher or the national survey."
    )


def _doubt(finding: Misplacement) -> str:
    """Return a sentence on whether what the rows were compared with may be wrong instead.

    For a repeat of the baseline's fault, the sentence says that. It may also be empty.
    """
    if finding.is_repeat:
        return "The last version came with the same fault, and was repaired."
    if finding.clears_reference:
        return ""
    if finding.neighbour and finding.blames_reference:
        return f"It is probably {finding.neighbour.name} that is wrong."
    if finding.neighbour:
        return f"It may be {finding.neighbour.name} that is wrong."
    if finding.blames_reference:
        return "It is probably the last good version that is wrong."
    if finding.cause is Cause.COLUMNS:
        return "It may be the columns that are wrong."
    if finding.verdict is Verdict.DISPLACED and finding.cause is not Cause.UNEXPECTED:
        return "It may be the last good version that is wrong."
    return ""


def is_conclusive(finding: Misplacement, survey: Survey) -> bool:
    """Whether the best candidate is sound enough to put into a repair command."""
    if not finding.candidates or finding.verdict is Verdict.OUTSIDE_EXPECTED:
        return False
    if finding.blames_reference or finding.cause is Cause.UNSURE_AXES:
        return False
    if finding.is_repeat or (
        finding.verdict is Verdict.AXIS_SWAPPED and finding.cause is not Cause.COLUMNS
    ):
        return True
    if finding.reference:
        return not finding.candidates[0].contested
    interpretation = survey.interpretation
    return finding.cause is Cause.WRAPPED or bool(
        interpretation and (not interpretation.is_geographic or finding.cause is Cause.DECLARATION)
    )


def landing_of(finding: Misplacement, survey: Survey) -> str | None:
    """Describe where a finding's rows land as they are read, or return None if that is nowhere."""
    if survey.interpretation is None or finding.cause in (Cause.IMPOSSIBLE, Cause.WRAPPED):
        return None
    return whereabouts(survey.interpretation.to_lonlat(survey.outline(finding.rows, QUOTED_SAMPLE)))


def _pair(x: float, y: float) -> str:
    digits = 0 if max(abs(x), abs(y)) > 1000 else 3
    return ", ".join(f"{v:.{digits}f}" if abs(v) < 1e12 else f"{v:.3g}" for v in (x, y))


def _seen(
    finding: Misplacement, survey: Survey, declaration: Declaration, place: Place | None
) -> str:
    """Return the sentences that say how many rows are misplaced, and where they land."""
    points = survey.probes(finding.rows, QUOTED_SAMPLE)
    near = _pair(*points[:, points.shape[1] // 2]) if points.size else _pair(np.nan, np.nan)
    if finding.cause is Cause.DECLARATION or survey.interpretation is None:
        return f"{declaration.remark}; its coordinates lie near {near}."

    count = int(finding.rows.sum())
    s = "s" if count == 1 else ""
    these, crs = f"{count:,} of {counted(len(survey))}", label(survey.interpretation.crs)
    there = landing_of(finding, survey) or "nowhere on Earth"
    moved = metres(finding.distance_m or 0)
    if finding.cause is Cause.IMPOSSIBLE and not np.isfinite(survey.bounds).all():
        return (
            f"{these} declare{s} {crs} but hold{s} coordinates that are impossible or not finite."
        )

    is_outside = survey.flagged(Flag.UNEXPECTED)[finding.rows].any()
    missed = (
        f"away from {place.name}" if place and not is_outside else "outside the expected extent"
    )
    return {
        Cause.IMPOSSIBLE: f"{these} declare{s} {crs} but lie{s} near {near}.",
        Cause.WRAPPED: f"{these} declare{s} {crs} but lie{s} past longitude 180.",
        Cause.DEGREES: f"{these} declare{s} {crs}, but numbers such as {near} look like degrees. "
        f"As declared, that is {there}.",
        Cause.PLACEHOLDER: f"{these} lie{s} at 0, 0, the usual placeholder for a missing position.",
        Cause.FAR: f"{these} declare{s} {crs} but land{s} {there}, far from where that CRS "
        "is used.",
        Cause.FOREIGN_DATUM: f"{these} declare{s} {crs} but land{s} {there}.",
        Cause.MOVED: f"{these} lie{s} {moved} from the last good version, {there}.",
        Cause.OFFSET: f"{these} lie{s} {moved} from the last good version, all in one "
        f"direction, {there}.",
        Cause.SHIFTED: f"{these} lie{s} about {moved} from the last good version, {there}. They "
        "have moved together, as they would in China's GCJ-02 or by a poor transformation.",
        Cause.COLUMNS: f"{these} land{s} {there}, {moved} from the positions in "
        f"{finding.reference}.",
        Cause.BESIDE: f"{these} land{s} {there}"
        + (f", and seem{s} to be {moved} out of place." if finding.candidates else "."),
        Cause.UNEXPECTED: f"{these} land{s} {there}, {missed}.",
    }[finding.cause]


def _meaning(finding: Misplacement, survey: Survey, declaration: Declaration) -> str:
    """Return the sentences that say which CRS or mistake explains a finding, if any does."""
    if finding.cause is Cause.PLACEHOLDER:
        return ""
    if finding.in_words:
        return finding.in_words
    if finding.cause is Cause.WRAPPED:
        return "The longitudes follow the 0..360 convention."
    if finding.verdict is Verdict.OUTSIDE_EXPECTED:
        return _without_explanation(finding)
    is_changed = finding.verdict is Verdict.CRS_CHANGED
    if not finding.candidates and is_changed and declaration.has_only_a_word:
        return (
            "If the data is right, change `crs` to match. After an `accept`, the coordinates would "
            "still be read in the CRS that `crs` gives."
        )
    if not finding.candidates and finding.cause is Cause.DECLARATION:
        return f"Nothing shows which CRS the coordinates are in. {_ASK_FOR_PLACE}"
    if not finding.candidates:
        return "No known CRS explains these positions."
    if finding.reference:
        return _by_reference(finding, survey)

    best = finding.candidates[0]
    if finding.verdict is Verdict.CRS_CHANGED:
        return "The coordinates are consistent with the new label."
    if is_conclusive(finding, survey):
        return f"As {best} they would lie {best.whereabouts}."
    lonlat = best.interpretation.to_lonlat(survey.outline(finding.rows, QUOTED_SAMPLE))
    guess = f" As {best} they would lie {best.whereabouts}." if is_settled(lonlat) else ""
    return (
        "With nothing to compare against, the CRS cannot be named: many CRSs have such coordinates."
        f"{guess} {_ASK_FOR_PLACE}"
    )


def _without_explanation(finding: Misplacement) -> str:
    """Return the sentences for rows outside the expected place that no mistake clearly explains."""
    stale = "No common mistake explains these positions, so `extent` or `near` may be out of date."
    if not finding.candidates:
        return stale
    if finding.candidates[0].contested:
        return f"{stale} Several CRSs would fit, and only a smaller area could tell them apart."
    return f"{stale} {finding.candidates[0]} would fit, but that may be chance."


def _by_reference(finding: Misplacement, survey: Survey) -> str:
    """Return the sentences that say how the best candidate fits what it was compared with."""
    best = finding.candidates[0]
    if finding.reference == OWN_WORD:
        return f"That is {best}."

    there, within = f"lie {best.whereabouts}", f"within {metres(best.residual_m or 0)}"
    also = "" if best.whereabouts == landing_of(finding, survey) else f"{there}, and "
    if finding.neighbour:
        return f"As {best} they {also}share vertices with {finding.reference} to {within}."
    if best.exact and finding.reference == BASELINE:
        is_far = finding.distance_m is None or finding.distance_m > SAME_PLACE_M
        return f"As {best} they match {BASELINE} {within}{f', and {there}' if is_far else ''}."
    if best.exact and (not best.contested or finding.verdict is Verdict.AXIS_SWAPPED):
        rivals = _rivals(finding, survey) if survey.has_shapes else ""
        return f"As {best} they {also}match {finding.reference}.{rivals}"
    if is_conclusive(finding, survey):
        fits = f", within {finding.reference}" if finding.reference in _EXTENTS else ""
        return f"As {best} they {there}{fits}.{_rivals(finding, survey)}"

    closer = "A rough" if finding.reference == NEIGHBOURS else "A smaller"
    return (
        f"Several CRSs would fit {finding.reference}, and nothing separates them. {closer} `near` "
        "or `extent` (`check --near`, `--expect-bbox`) would tell them apart."
    )


def _rivals(finding: Misplacement, survey: Survey) -> str:
    """Return a sentence on the runners-up that differ from the best only in their datum, if any."""
    best, *others = finding.candidates[:3]
    point = survey.probes(finding.rows, 1)
    place = best.interpretation.to_lonlat(point)
    apart = ((c, float(distances_m(place, c.interpretation.to_lonlat(point))[0])) for c in others)
    named = " or ".join(f"{c} ({metres(d)} away)" for c, d in apart if d < DATUM_VARIANT_M)
    if not named or finding.verdict is Verdict.AXIS_SWAPPED:
        return ""
    return f" That evidence cannot separate this CRS from {named}, so confirm the datum."


def _persistence(diagnosis: Diagnosis, finding: Misplacement, survey: Survey) -> str:
    """Return the sentence that says whether this is a sustained change or stray records."""
    rows = np.flatnonzero(finding.rows)
    if len(rows) == diagnosis.located:
        return "Every row is affected, so this is a sustained change."
    if diagnosis.sustained:
        unbroken = rows[-1] - rows[0] + 1 == len(rows)
        first, last = survey.numbering.of(rows[[0, -1]])
        span = f"rows {first:,} to {last:,}" if unbroken else "so many rows"
        return f"With {span} affected, this is a sustained change, not a stray record."
    listed = ", ".join(map(str, survey.numbering.of(rows[:MOST_QUOTED_ROWS]))) + (
        ", …" if len(rows) > MOST_QUOTED_ROWS else ""
    )
    if len(rows) == 1:
        return f"This is a stray record (row {listed}), not a change of CRS."
    return f"These are stray records (rows {listed}), not a change of CRS."
