"""First deliveries whose numbers have two readings, between which no evidence decides.

Nothing shows that such a delivery is misplaced, but publishing it would be a guess. Once a person
has chosen, the published version is the evidence for the deliveries that follow.
"""

import numpy as np

from spatial_assets.checks.core.declaration import Declaration
from spatial_assets.checks.core.survey import TRIAL_POINTS, Flag, Survey
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.checks.crs.candidates import EQUIVALENT_M, EXPLAINED_SHARE, candidate_of
from spatial_assets.checks.crs.common_mistakes import swapped
from spatial_assets.checks.crs.first_evidence import FirstEvidence
from spatial_assets.checks.crs.misplacements import Cause, Misplacement
from spatial_assets.geo.geometry.arrays import as_bounds
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.proj.interpretation import Interpretation, horizontal
from spatial_assets.geo.proj.shifts import needs_no_shift
from spatial_assets.wording import metres

# A datum is used a little way over its country's border, and out to sea.
FOREIGN_M = 100_000


def doubt(survey: Survey, declaration: Declaration, evidence: FirstEvidence) -> Misplacement | None:
    """Return a misplacement if the order of the axes or the datum is in doubt."""
    as_read = survey.interpretation
    if as_read is None:
        return None
    if declaration.has_unsure_axes and (found := _unsure_axes(survey, as_read, evidence)):
        return found
    # A projection that lands in the owner's `extent` from so far away is no slip.
    if evidence.expectation.extent and survey.count(Flag.FAR) and not as_read.is_geographic:
        return None
    return _foreign_datum(survey, as_read)


def _unsure_axes(
    survey: Survey, as_read: Interpretation, evidence: FirstEvidence
) -> Misplacement | None:
    """Return a misplacement if the other order of the axes fits as well."""
    points, other = survey.outline(survey.located, TRIAL_POINTS), swapped(as_read)
    here, there = as_read.to_lonlat(points), other.to_lonlat(points)
    apart_m = float(np.median(distances_m(here, there)))
    is_in_area = as_read.area and as_read.area.holds(there).mean() > EXPLAINED_SHARE
    if not is_in_area or apart_m < EQUIVALENT_M or evidence.rules_out(other, points):
        return None
    return Misplacement(
        Verdict.AXIS_SWAPPED,
        Cause.UNSURE_AXES,
        survey.located,
        [candidate_of(other)],
        distance_m=apart_m,
    )


def _foreign_datum(survey: Survey, as_read: Interpretation) -> Misplacement | None:
    """Return a misplacement if the whole layer lies far from where its datum is used.

    Two digits exchanged in a code can give such a datum. Its shift is too small for `near` or
    `extent` to show.
    """
    crs = horizontal(as_read.crs)
    if crs.is_bound or crs.geodetic_crs is None or needs_no_shift(crs):
        return None
    datum = Interpretation(crs.geodetic_crs.to_wkt())
    areas = [area for area in (as_read.area, datum.area) if area]
    places = as_bounds(as_read.to_lonlat(survey.outline(survey.located, TRIAL_POINTS)))
    gap_m = min((float(np.nanmin(area.gaps_m(places))) for area in areas), default=0)
    if not gap_m > FOREIGN_M:
        return None

    words = (
        f"That is {metres(gap_m)} from where the datum {crs.geodetic_crs.name} is used. If the "
        "declared CRS is a mistake, that datum's shift would misplace the features by up to "
        "hundreds of metres."
    )
    return Misplacement(Verdict.OUT_OF_AREA, Cause.FOREIGN_DATUM, survey.located, in_words=words)
