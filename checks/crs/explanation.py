"""A diagnosis in words: what was seen, and what it means."""

import numpy as np

from checks.core.wording import counted, metres
from checks.crs.declaration import Declaration
from checks.crs.interpretation import label
from checks.crs.misplacements import Cause, Diagnosis, Misplacement
from checks.crs.naming import BASELINE, OWN_WORD
from checks.crs.survey import Survey
from checks.crs.verdicts import Verdict
from checks.geometry.extent import distances_m

# Candidates nearer to each other than this differ only in their datum.
DATUM_VARIANT_M = 1500.0
MOST_QUOTED_ROWS = 5
# Enough vertices to quote a typical one, or a box round them all.
QUOTED_SAMPLE = 200


def explain(diagnosis: Diagnosis, survey: Survey, declaration: Declaration) -> str:
    """Its gravest finding."""
    first = diagnosis.findings[0]
    sentences = [_seen(first, survey, declaration), _meaning(first, survey)]
    if (
        first.cause not in (Cause.DECLARATION, Cause.PLACEHOLDER)
        and first.verdict is not Verdict.OUTSIDE_EXPECTED
    ):
        sentences.append(_persistence(diagnosis, first))
    if first.verdict is Verdict.DISPLACED and first.cause is not Cause.UNEXPECTED:
        sentences.append("It may be the last good version that is wrong.")
    return " ".join(filter(None, sentences))


def is_conclusive(finding: Misplacement, survey: Survey) -> bool:
    """Whether the best candidate is sound enough to put into a repair command."""
    if not finding.candidates or finding.verdict is Verdict.OUTSIDE_EXPECTED:
        return False
    if finding.reference or finding.verdict is Verdict.AXIS_SWAPPED:
        return True
    interpretation = survey.interpretation
    return finding.cause is Cause.WRAPPED or bool(
        interpretation and (not interpretation.is_geographic or finding.cause is Cause.DECLARATION)
    )


def _pair(x: float, y: float) -> str:
    digits = 0 if max(abs(x), abs(y)) > 1000 else 3
    return ", ".join(f"{v:.{digits}f}" if abs(v) < 1e12 else f"{v:.3g}" for v in (x, y))


def _seen(finding: Misplacement, survey: Survey, declaration: Declaration) -> str:
    points = survey.probes(finding.rows, QUOTED_SAMPLE)
    middle = points[:, [points.shape[1] // 2]] if points.size else np.full((2, 1), np.nan)
    near = _pair(*middle[:, 0])
    if finding.cause is Cause.DECLARATION or survey.interpretation is None:
        return f"{declaration.remark}; its coordinates lie near {near}."
    count = int(finding.rows.sum())
    s = "s" if count == 1 else ""
    these = f"{count:,} of {counted(len(survey))}"
    crs, lands = (
        label(survey.interpretation.crs),
        _pair(*survey.interpretation.to_lonlat(middle)[:, 0]),
    )
    moved = metres(finding.distance_m or 0)
    if finding.cause is Cause.IMPOSSIBLE and not np.isfinite(survey.bounds).all():
        return (
            f"{these} declare{s} {crs} but hold{s} coordinates that are impossible or not finite."
        )
    return {
        Cause.IMPOSSIBLE: f"{these} declare{s} {crs} but lie{s} near {near}.",
        Cause.WRAPPED: f"{these} declare{s} {crs} but lie{s} past longitude 180.",
        Cause.DEGREES: f"{these} declare{s} {crs}, but numbers such as {near} look like degrees.",
        Cause.PLACEHOLDER: f"{these} lie{s} at 0, 0, the usual placeholder for a missing position.",
        Cause.FAR: f"{these} declare{s} {crs} but land{s} near {lands}, far from where it is used.",
        Cause.MOVED: f"{these} lie{s} {moved} from the last good version.",
        Cause.OFFSET: f"{these} lie{s} {moved} from the last good version, all in one direction.",
        Cause.UNEXPECTED: f"{these} land{s} near {lands}, outside the expected extent.",
    }[finding.cause]


def _meaning(finding: Misplacement, survey: Survey) -> str:
    if finding.cause is Cause.PLACEHOLDER:
        return ""
    if finding.misconversion:
        return finding.misconversion
    if finding.cause is Cause.WRAPPED:
        return "The longitudes follow the 0..360 convention."
    if finding.verdict is Verdict.OUTSIDE_EXPECTED:
        stale = "No common mistake explains it, so the extent may be out of date."
        fit = (
            f" {finding.candidates[0]} would fit, but that may be chance."
            if finding.candidates
            else ""
        )
        return stale + fit
    if not finding.candidates and finding.verdict is Verdict.CRS_CHANGED:
        return "If that is true, `crs` must be changed to match. An `accept` keeps to `crs`."
    if not finding.candidates:
        return "No known CRS explains them."
    best = finding.candidates[0]
    if finding.reference == OWN_WORD:
        return f"That is {best}."
    if best.exact:
        return f"As {best} they match {BASELINE} within {metres(best.residual_m or 0)}."
    if finding.reference:
        return f"As {best} they fall within {finding.reference}.{_rivals(finding, survey)}"
    if finding.verdict is Verdict.CRS_CHANGED:
        return "The coordinates are consistent with the new label."
    lonlat = best.interpretation.to_lonlat(survey.outline(finding.rows, QUOTED_SAMPLE))
    box = f"{_pair(*lonlat.min(axis=1))} to {_pair(*lonlat.max(axis=1))}"
    if is_conclusive(finding, survey):
        return f"As {best} they would span {box}."
    return (
        f"With nothing to compare against, the CRS cannot be named: many hold such numbers, {best} "
        "among them. A rough extent (`extent`, or `check --expect-bbox`) would tell them apart."
    )


def _rivals(finding: Misplacement, survey: Survey) -> str:
    best, *others = finding.candidates[:3]
    if not others or finding.verdict is Verdict.AXIS_SWAPPED:
        return ""
    point = survey.probes(finding.rows, 1)
    apart = [
        float(
            distances_m(best.interpretation.to_lonlat(point), c.interpretation.to_lonlat(point))[0]
        )
        for c in others
    ]
    named = " or ".join(f"{c} ({metres(d)} away)" for c, d in zip(others, apart, strict=True))
    kind = "datum" if max(apart) < DATUM_VARIANT_M else "CRS"
    return f" That evidence cannot separate it from {named}, so confirm the {kind}."


def _persistence(diagnosis: Diagnosis, finding: Misplacement) -> str:
    rows = np.flatnonzero(finding.rows)
    if len(rows) == diagnosis.located:
        return "Every row is affected, so this is a sustained change."
    if diagnosis.sustained:
        unbroken = rows[-1] - rows[0] + 1 == len(rows)
        span = f"rows {rows[0] + 1:,} to {rows[-1] + 1:,}" if unbroken else "so many rows"
        return f"With {span} affected, this is a sustained change, not a stray record."
    listed = ", ".join(str(row + 1) for row in rows[:MOST_QUOTED_ROWS]) + (
        ", …" if len(rows) > MOST_QUOTED_ROWS else ""
    )
    if len(rows) == 1:
        return f"This is a stray record (row {listed}), not a change of CRS."
    return f"These are stray records (rows {listed}), not a change of CRS."
