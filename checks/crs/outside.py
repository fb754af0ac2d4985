"""What explains rows that lie outside `extent`, or away from `near`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spatial_assets.checks.core.survey import TRIAL_POINTS, Survey
from spatial_assets.checks.core.verdicts import Verdict
from spatial_assets.checks.crs.candidates import OUTLINE_POINTS, rank
from spatial_assets.checks.crs.common_mistakes import common_mistakes
from spatial_assets.checks.crs.misplacements import Misplacement
from spatial_assets.checks.crs.references import ROUGH_M, ExpectedPlace, Suspects, box_of
from spatial_assets.geo.geometry.arrays import as_bounds
from spatial_assets.geo.geometry.extent import distances_m

# A wrong unit or zone can fall within a wide extent by chance, so it must roughly fill it too.
GREATEST_MISFIT = 0.75
# If a smaller share of its rows lies outside the extent, a layer has more likely grown.
LEAST_OUTSIDE_SHARE = 0.25


def by_common_mistake(
    survey: Survey, reference: ExpectedPlace, finding: Misplacement
) -> Misplacement:
    """Return the finding with a graver verdict, if a common mistake puts its rows in the extent.

    Some CRS puts any numbers into any extent, but a common mistake that does so is evidence. If no
    such mistake does, the finding is returned as it is.
    """
    interpretation, extent = survey.interpretation, reference.extent
    assert interpretation is not None
    everything = survey.outline(survey.located, TRIAL_POINTS)
    outside = survey.outline(finding.rows, TRIAL_POINTS)
    gap = np.median(extent.gaps_m(as_bounds(interpretation.to_lonlat(outside))))

    for mistake in common_mistakes(interpretation):
        verdict = Verdict.AXIS_SWAPPED if mistake.is_swap else Verdict.DISPLACED
        whole = mistake.to_lonlat(everything)
        if reference.share_inside(whole) == 1 and (
            mistake.is_swap or reference.misfit(whole) < GREATEST_MISFIT
        ):
            return replace(finding, verdict=verdict, rows=survey.located)
        part = not finding.rows[survey.located].all() and gap > extent.diagonal_m
        if part and reference.share_inside(mistake.to_lonlat(outside)) == 1:
            return replace(finding, verdict=verdict)
    return finding


def by_local_crs(
    survey: Survey, reference: ExpectedPlace, finding: Misplacement, familiar: Sequence[str]
) -> Misplacement | None:
    """Return the finding for all rows, if one local CRS puts the layer in the expected place.

    The CRS must be used in that place, and no other CRS may fit about as well. Otherwise return
    None.
    """
    interpretation, outside_share = survey.interpretation, finding.rows[survey.located].mean()
    if interpretation is None or outside_share < LEAST_OUTSIDE_SHARE:
        return None

    outline = survey.outline(survey.located, OUTLINE_POINTS)
    found = rank(Suspects(outline, outline, interpretation, familiar), reference)
    if not found or found[0].contested:
        return None

    best = found[0].interpretation
    lonlat = best.to_lonlat(outline)
    box = box_of(lonlat)
    is_used_there = box and best.area and not best.area.gaps_m(box.as_bounds()).min()
    has_moved = np.median(distances_m(lonlat, interpretation.to_lonlat(outline))) > ROUGH_M
    fits = outside_share == 1 or reference.misfit(lonlat) < GREATEST_MISFIT
    if not (is_used_there and has_moved and fits and reference.share_inside(lonlat) == 1):
        return None

    return replace(
        finding,
        verdict=Verdict.DISPLACED,
        rows=survey.located,
        candidates=found,
        reference=reference.name,
        rests_on_extent=True,
    )
