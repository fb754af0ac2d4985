"""Rank the CRSs that would explain offending coordinates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from spatial_assets.checks.core.candidate import Candidate
from spatial_assets.checks.crs.common_mistakes import ToLonLat
from spatial_assets.checks.crs.references import (
    NEIGHBOURHOOD_M,
    ROUGH_M,
    ExpectedPlace,
    PointMatch,
    Suspects,
)
from spatial_assets.geo.geometry.arrays import MAJORITY, Points, as_bounds, spread
from spatial_assets.geo.geometry.extent import Extent, distances_m
from spatial_assets.geo.proj import datum, domain
from spatial_assets.geo.proj.catalogue import (
    WEB_MERCATOR,
    Entry,
    catalogue,
    rough_lonlat,
    used_near,
)
from spatial_assets.geo.proj.interpretation import (
    WGS84,
    Interpretation,
    authority_code,
    horizontal,
    is_placeholder,
    label,
)

# With no reference to confirm it, a CRS must put the points much nearer to its area.
UNCONFIRMED_NEIGHBOURHOOD_M = NEIGHBOURHOOD_M / 10
# CRSs that agree this well, like WGS 84 and ETRS89 in one UTM zone, are the same answer.
EQUIVALENT_M = 3.0
# A datum shift takes PROJ up to 40 ms to set up, so only the most promising CRSs get one.
MOST_TRIED = 30
# The most promising are sought among this many CRSs, where a reference can rule a CRS out without
# its datum shift.
MOST_SCREENED = 150
# This many candidates, or equivalents of one candidate, are enough for a message.
MOST_LISTED = 5
# Every CRS of the neighbourhood transforms the outline and these first vertices, so both are few.
OUTLINE_POINTS = 48
ROUGH_PROBES = 24
# Zones of one family, like "NAD83 / UTM zone 10N", share this many words of their names.
FAMILY_WORDS = 3

# Shares of the points, which leave room for stray records. The rough pass only makes a shortlist.
MOST_IMPOSSIBLE_SHARE = 0.1
LEAST_INSIDE_SHARE = 0.8
LEAST_ROUGHLY_INSIDE_SHARE = 0.4
# A mapping that brings back more than this share explains the rows.
EXPLAINED_SHARE = 0.9

# A score is a CRS's `Entry.prior`, adjusted by these.
MISFIT_WEIGHT = 6.0  # for a misfit as large as the extent itself
ON_TARGET_BONUS = 20  # landing on the baseline's marks outweighs any prior
IN_AREA_BONUS = 2  # a CRS is mostly used within its own area
SAME_DATUM_BONUS = 1  # a wrong zone or unit tends to keep the declared datum
SWAP_PENALTY = 1.5  # a swap is a second mistake
FAMILIAR_BONUS = 2  # the layer is known by this CRS
LEAST_FAMILIAR_PRIOR = 2  # and so it is likely here, however rare elsewhere
# To be advised, a CRS must lead any that lands elsewhere by this much. Being common earns it no
# more than `USUAL_PRIOR`, or Web Mercator would win wherever it fits.
CLEAR_LEAD = 1
USUAL_PRIOR = 1.5


@dataclass(frozen=True)
class _Fit:
    """An interpretation that is being tried, with its score and where it puts the points."""

    interpretation: Interpretation
    name: str
    prior: float
    score: float
    lonlat: Points
    match: PointMatch | None = None


def candidate_of(interpretation: Interpretation) -> Candidate:
    """Return an interpretation as a candidate, under its code if it has one, with no evidence."""
    code = authority_code(interpretation.crs) or interpretation.crs
    return Candidate(code, horizontal(code).name, interpretation.swap_axes, interpretation.wrap)


def rank(
    suspects: Suspects, reference: ExpectedPlace, *, thorough: bool = False
) -> list[Candidate]:
    """Return the CRSs that put the suspect coordinates on the reference, likeliest first.

    `thorough` goes on to Esri's CRSs if none of EPSG's will do. They take PROJ forty times as long.
    """
    found = _rank(suspects, reference, reference.entries("EPSG"))
    if not thorough or (found and (found[0].exact or reference.targets is None)):
        return found
    further = _rank(suspects, reference, reference.entries("ESRI"))
    return further if further and (further[0].exact or not found) else found


def _rank(suspects: Suspects, reference: ExpectedPlace, entries: list[Entry]) -> list[Candidate]:
    """Shortlist CRSs with no datum shift, try the best in full, and return those that fit."""
    declared = suspects.interpretation
    as_read = declared.to_lonlat(suspects.outline) if declared else None
    shortlist = sorted(_rough_fits(suspects, reference, entries), key=lambda fit: -fit.score)

    fits: list[_Fit] = []
    worthwhile = (
        fit for fit in shortlist[:MOST_SCREENED] if reference.may_match(*_rough(fit), suspects)
    )
    for rough in islice(worthwhile, MOST_TRIED):
        interpretation = rough.interpretation
        if interpretation == declared or is_placeholder(interpretation.crs):
            continue
        lonlat = interpretation.to_lonlat(suspects.outline)
        impossible = domain.impossible(interpretation, suspects.outline, lonlat)
        explains_nothing = as_read is not None and distances_m(lonlat, as_read).max() < EQUIVALENT_M
        if explains_nothing or impossible.mean() > MOST_IMPOSSIBLE_SHARE:
            continue

        match = reference.match(interpretation, suspects)
        is_inside = reference.share_inside(lonlat) >= LEAST_INSIDE_SHARE
        lands = match is not None or (is_inside and not reference.needs_match)
        if lands and not datum.lacks_shift(interpretation.crs):
            score = rough.prior - MISFIT_WEIGHT * reference.misfit(lonlat)
            fits.append(replace(rough, score=score, lonlat=lonlat, match=match))
            if match and reference.is_unbeatable(match):
                break

    if exact := [fit for fit in fits if fit.match]:
        return _folded(exact, reference)
    if reference.targets is None:
        fits = [replace(fit, score=fit.score + reference.likelihood(fit.lonlat)) for fit in fits]
    return _folded(fits, reference)


def _rough(fit: _Fit) -> tuple[ToLonLat, float]:
    """Return a quick way to place points in the fit's CRS, and how many metres it may be off."""
    interpretation = fit.interpretation
    if entry := catalogue().get(interpretation.crs):
        error_m = EQUIVALENT_M if entry.is_modern else ROUGH_M
        return lambda points: rough_lonlat(entry, interpretation.oriented(points)), error_m
    return interpretation.to_lonlat, 0


def _rough_fits(
    suspects: Suspects, reference: ExpectedPlace, entries: list[Entry]
) -> Iterator[_Fit]:
    """Yield each CRS and axis order that lands near the reference, scored with no datum shift."""
    firsts = spread(suspects.firsts, ROUGH_PROBES)
    points = np.hstack([suspects.outline, firsts])
    count = suspects.outline.shape[1]
    both = np.hstack([points, points[::-1]])
    declared = authority_code(suspects.interpretation.crs) if suspects.interpretation else None
    kin = catalogue().get(declared or "")  # the declared CRS's own entry, if it has one

    def fits(
        interpretation: Interpretation, name: str, prior: float, lonlat: Points, area: Extent | None
    ) -> Iterator[_Fit]:
        for swap, half in zip((False, True), np.hsplit(lonlat, 2), strict=True):
            if reference.share_inside(half, ROUGH_M) < LEAST_ROUGHLY_INSIDE_SHARE:
                continue
            in_area = float(area.holds(half, ROUGH_M).mean()) if area else 1
            if degrees and reference.needs_match and not in_area:
                continue
            total = prior + IN_AREA_BONUS * in_area - SWAP_PENALTY * swap
            score = total - MISFIT_WEIGHT * reference.misfit(half[:, :count])
            if reference.targets and firsts.size:
                on_target = reference.targets.gaps_m(half[:, count:], ROUGH_M) < ROUGH_M
                score += ON_TARGET_BONUS * np.mean(on_target)
            yield _Fit(replace(interpretation, swap_axes=swap), name, total, score, half)

    degrees = bool(domain.like_degrees(as_bounds(points)).mean() > MAJORITY)
    for crs in dict.fromkeys(suspects.familiar):
        interpretation, entry = Interpretation(crs), catalogue().get(authority_code(crs) or "")
        if interpretation.is_geographic == degrees:
            prior = FAMILIAR_BONUS + max(entry.prior if entry else 0, LEAST_FAMILIAR_PRIOR)
            named = Interpretation(entry.code) if entry else interpretation
            yield from fits(
                named,
                entry.name if entry else horizontal(crs).name,
                prior,
                interpretation.to_lonlat(both),
                interpretation.area,
            )

    for entry in entries:
        if (
            entry.is_geographic
            and entry.is_modern
            and entry.area.width >= 360
            and entry.code != WGS84
        ):
            continue  # WGS 84 by other names, each of which takes PROJ 0.2 s to set up
        # Unlike a projection, a datum is not borrowed from the neighbours.
        if entry.is_geographic == degrees and not (
            degrees and reference.extent.gaps_m(entry.area.as_bounds()).min()
        ):
            prior = entry.prior
            if kin and not kin.is_geographic and kin.datum == entry.datum:
                prior += SAME_DATUM_BONUS
            yield from fits(
                Interpretation(entry.code),
                entry.name,
                prior,
                rough_lonlat(entry, both),
                entry.area,
            )


def _folded(fits: list[_Fit], reference: ExpectedPlace | None) -> list[Candidate]:
    """Return a candidate for each set of equivalent CRSs, named for the best known, best first."""
    groups: list[list[_Fit]] = []
    for fit in sorted(fits, key=lambda fit: -fit.prior):
        for group in groups:
            if np.median(distances_m(group[0].lonlat, fit.lonlat)) < EQUIVALENT_M:
                group.append(fit)
                break
        else:
            groups.append([fit])

    def order(group: list[_Fit]) -> tuple[float, float]:
        match = group[0].match
        return (-match.hits.sum() / match.tolerance_m if match else 0, -group[0].score)

    groups.sort(key=order)

    candidates = []
    for best, *rest in groups[:MOST_LISTED]:
        residual = best.match.residual_m if best.match else None
        if residual is None and reference and (box := Extent.around(as_bounds(best.lonlat))):
            residual = float(distances_m(box.centre, reference.extent.centre)[0])
        others = dict.fromkeys(
            label(fit.interpretation.crs)
            for fit in rest
            if fit.interpretation.crs != best.interpretation.crs
        )
        candidates.append(
            Candidate(
                best.interpretation.crs,
                "Web Mercator" if best.interpretation.crs == WEB_MERCATOR else best.name,
                best.interpretation.swap_axes,
                residual_m=None if residual is None else round(residual, 2),
                exact=best.match is not None,
                equivalents=tuple(others)[:MOST_LISTED],
                contested=bool(reference) and any(_contests(g[0], best) for g in groups),
            )
        )
    return candidates


def _contests(rival: _Fit, fit: _Fit) -> bool:
    """Whether a rival puts the points elsewhere, and scores nearly as well as the fit or better."""

    def evidence(each: _Fit) -> float:
        entry = catalogue().get(each.interpretation.crs)
        return each.score - max(entry.prior - USUAL_PRIOR if entry else 0, 0)

    is_elsewhere = np.median(distances_m(rival.lonlat, fit.lonlat)) > ROUGH_M
    return bool(is_elsewhere and evidence(rival) > evidence(fit) - CLEAR_LEAD)


def relatives(suspects: Suspects) -> list[Candidate]:
    """Return the CRSs that can hold the numbers, for when there is nothing to compare against.

    It tries the layer's familiar CRSs, a swap, the declared CRS's family, and WGS 84 or Web
    Mercator.
    """
    interpretation, points = suspects.interpretation, suspects.outline
    kin = catalogue().get(authority_code(interpretation.crs) or "") if interpretation else None
    options = [Interpretation(crs) for crs in suspects.familiar]
    if interpretation:
        declared = kin.code if kin else interpretation.crs
        options.append(Interpretation(declared, swap_axes=not interpretation.swap_axes))
    if kin and not kin.is_geographic:
        family = [entry for entry in used_near(kin.area, ROUGH_M) if _related(entry, kin)]
        family.sort(key=lambda entry: (entry.area != kin.area, -entry.prior))
        options += [Interpretation(entry.code) for entry in family[:MOST_TRIED]]

    degrees = bool(domain.like_degrees(as_bounds(points)).all())
    if degrees:
        options += [Interpretation(WGS84), Interpretation(WGS84, swap_axes=True)]
    elif interpretation is None or interpretation.is_geographic:
        options.append(Interpretation(WEB_MERCATOR))

    fits: list[_Fit] = []
    for option in dict.fromkeys(options):
        if (
            option == interpretation
            or option.is_geographic != degrees
            or is_placeholder(option.crs)
        ):
            continue
        lonlat = option.to_lonlat(points)
        areas = [area for area in (option.area, kin.area if kin else None) if area]
        in_area = all(area.holds(lonlat, UNCONFIRMED_NEIGHBOURHOOD_M).all() for area in areas)
        if in_area and not domain.impossible(option, points, lonlat).any():
            order = -len(fits)
            fits.append(_Fit(option, horizontal(option.crs).name, order, order, lonlat))
    return _folded(fits, None)


def _related(a: Entry, b: Entry) -> bool:
    """Whether `a` is a twin of `b` in another unit, or another zone of the same family."""
    same_family = a.name.split()[:FAMILY_WORDS] == b.name.split()[:FAMILY_WORDS]
    return not a.is_geographic and a.datum == b.datum and same_family
