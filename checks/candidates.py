"""Rank the CRSs that would explain offending coordinates."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from checks import datum, domain
from checks.arrays import Points, as_bounds, spread
from checks.catalogue import WEB_MERCATOR, Entry, catalogue, roughly_place, used_near
from checks.extent import Extent, distances_m
from checks.frames import WGS84, Frame, authority_code, horizontal, is_placeholder, label

if TYPE_CHECKING:
    from checks.matching import Match, Targets

# Data is often kept in a neighbouring zone's CRS, or in its capital's.
NEIGHBOURHOOD_M = 700_000.0
# The error of placing points with no datum shift.
ROUGH_M = 1500.0
# CRSs that agree this well, like WGS 84 and ETRS89 in one UTM zone, are the same answer.
EQUIVALENT_M = 3.0
# A datum shift takes PROJ up to 40 ms to set up, so only the most promising CRSs get one.
MOST_TRIED = 30
MOST_LISTED = 5
# How many points of fame a misfit as large as the extent itself is worth.
MISFIT_WEIGHT = 6.0


@dataclass(frozen=True)
class Candidate:
    crs: str
    """What the offending coordinates really are, x first, after swapping them if `swap_axes`."""
    name: str
    swap_axes: bool = False
    wrap: bool = False
    residual_m: float | None = None
    """From the baseline's vertices if `exact`; otherwise between the centres of the extents."""
    exact: bool = False
    equivalents: tuple[str, ...] = ()

    @property
    def frame(self) -> Frame:
        return Frame(self.crs, self.swap_axes, self.wrap)

    def __str__(self) -> str:
        code = authority_code(self.crs)
        title = f"{code} ({self.name})" if code else label(self.crs)
        return title + " with x and y swapped" * self.swap_axes + " from 0..360" * self.wrap


@dataclass(frozen=True)
class Reference:
    """Where the coordinates ought to land."""

    name: str
    extent: Extent
    slack: float
    """The share of its diagonal by which honest features may lie outside the extent."""
    filled: bool = False
    """Whether the coordinates should span the extent, not merely fall within it."""
    targets: "Targets | None" = None

    def share_inside(self, placed: Points, margin_m: float = 0) -> float:
        margin_m += self.slack * self.extent.diagonal_m
        return float(np.mean(self.extent.holds(placed, margin_m) & ~domain.outside_degrees(placed)))

    def misfit(self, placed: Points) -> float:
        """0 where the points are centred on the extent and as large."""
        box = Extent.around(as_bounds(placed[:, np.isfinite(placed).all(axis=0)]))
        if box is None:
            return math.inf
        size = self.extent.diagonal_m + ROUGH_M
        apart = float(distances_m(box.centre, self.extent.centre)[0]) / size
        ratio = abs(math.log((box.diagonal_m + ROUGH_M) / size))
        weight = 1 if self.filled else 0.1
        return weight * (apart + min(ratio, 3) / 2) + 2 * (1 - self.share_inside(placed))


@dataclass(frozen=True)
class Suspects:
    """Some of the offending coordinates, as delivered."""

    outline: Points
    firsts: Points
    frame: Frame | None
    familiar: Sequence[str] = ()
    """CRSs that this layer is known by. They may be custom ones, which no catalogue has."""


@dataclass(frozen=True)
class _Trial:
    frame: Frame
    name: str
    fame: float
    score: float
    placed: Points
    match: "Match | None" = None


def rank(suspects: Suspects, reference: Reference, *, thorough: bool = False) -> list[Candidate]:
    """The CRSs that put the coordinates on the reference, likeliest first.

    `thorough` goes on to Esri's if none of EPSG's will do. They take PROJ forty times as long.
    """
    found = _rank(suspects, reference, used_near(reference.extent, NEIGHBOURHOOD_M))
    if not thorough or (found and (found[0].exact or reference.targets is None)):
        return found
    further = _rank(suspects, reference, used_near(reference.extent, 0, "ESRI"))
    return further if further and (further[0].exact or not found) else found


def _rank(suspects: Suspects, reference: Reference, entries: list[Entry]) -> list[Candidate]:
    as_read = suspects.frame.place(suspects.firsts) if suspects.frame else None
    trials: list[_Trial] = []
    for rough in sorted(_rough_trials(suspects, reference, entries), key=lambda t: -t.score)[
        :MOST_TRIED
    ]:
        frame = rough.frame
        if frame == suspects.frame or is_placeholder(frame.crs):
            continue
        placed = frame.place(suspects.outline)
        if domain.impossible(frame, suspects.outline, placed).mean() > 0.1:
            continue
        targets = reference.targets
        match = targets.match(frame.place(suspects.firsts), as_read) if targets else None
        if (match or reference.share_inside(placed) >= 0.8) and not datum.lacks_shift(frame.crs):
            score = rough.fame - MISFIT_WEIGHT * reference.misfit(placed)
            trials.append(replace(rough, score=score, placed=placed, match=match))
            if match and match.residual_m < 0.1 and match.hits.mean() > 0.5:
                break  # nothing can do better
    exact = [trial for trial in trials if trial.match]
    return _folded(exact or trials, reference)


def _rough_trials(
    suspects: Suspects, reference: Reference, entries: list[Entry]
) -> Iterator[_Trial]:
    """Every CRS that comes near, scored without its datum shift."""
    firsts = spread(suspects.firsts, 24)
    points = np.hstack([suspects.outline, firsts])
    count = suspects.outline.shape[1]
    both = np.hstack([points, points[::-1]])
    declared = authority_code(suspects.frame.crs) if suspects.frame else None
    kin = catalogue().get(declared or "")

    def trials(
        frame: Frame, name: str, fame: float, placed: Points, area: Extent | None
    ) -> Iterator[_Trial]:
        for swap, half in enumerate(np.hsplit(placed, 2)):
            if reference.share_inside(half, ROUGH_M) < 0.4:
                continue
            at_home = float(area.holds(half, ROUGH_M).mean()) if area else 1
            total = fame + 2 * at_home - 1.5 * swap
            score = total - MISFIT_WEIGHT * reference.misfit(half[:, :count])
            if reference.targets and firsts.size:
                score += 20 * np.mean(reference.targets.gaps_m(half[:, count:], ROUGH_M) < ROUGH_M)
            yield _Trial(replace(frame, swap_axes=bool(swap)), name, total, score, half)

    degrees = bool(domain.like_degrees(as_bounds(points)).mean() > 0.5)
    for crs in dict.fromkeys(suspects.familiar):
        frame, entry = Frame(crs), catalogue().get(authority_code(crs) or "")
        if frame.is_geographic == degrees:
            fame = 2 + max(entry.fame if entry else 0, 2)
            named = Frame(entry.code) if entry else frame
            yield from trials(named, horizontal(crs).name, fame, frame.place(both), frame.area)
    for entry in entries:
        # Unlike a projection, a datum is not borrowed from the neighbours.
        if entry.is_geographic == degrees and not (
            degrees and reference.extent.gaps_m(entry.area.as_bounds()).min()
        ):
            fame = entry.fame + bool(kin and not kin.is_geographic and kin.datum == entry.datum)
            yield from trials(
                Frame(entry.code), entry.name, fame, roughly_place(entry, both), entry.area
            )


def _folded(trials: list[_Trial], reference: Reference | None) -> list[Candidate]:
    """One candidate for each set of equivalent CRSs, named for the best known."""
    groups: list[list[_Trial]] = []
    for trial in sorted(trials, key=lambda trial: -trial.fame):
        for group in groups:
            if np.median(distances_m(group[0].placed, trial.placed)) < EQUIVALENT_M:
                group.append(trial)
                break
        else:
            groups.append([trial])

    def order(group: list[_Trial]) -> tuple[float, float]:
        match = group[0].match
        return (-match.hits.sum() / match.tolerance_m if match else 0, -group[0].score)

    candidates = []
    for best, *rest in sorted(groups, key=order)[:MOST_LISTED]:
        residual = best.match.residual_m if best.match else None
        if residual is None and reference and (box := Extent.around(as_bounds(best.placed))):
            residual = float(distances_m(box.centre, reference.extent.centre)[0])
        others = dict.fromkeys(label(t.frame.crs) for t in rest if t.frame.crs != best.frame.crs)
        candidates.append(
            Candidate(
                best.frame.crs,
                "Web Mercator" if best.frame.crs == WEB_MERCATOR else best.name,
                best.frame.swap_axes,
                residual_m=None if residual is None else round(residual, 2),
                exact=best.match is not None,
                equivalents=tuple(others)[:MOST_LISTED],
            )
        )
    return candidates


def relatives(suspects: Suspects) -> list[Candidate]:
    """With nothing to compare against: the kin of the declared CRS that can hold the numbers."""
    frame, points = suspects.frame, suspects.outline
    kin = catalogue().get(authority_code(frame.crs) or "") if frame else None
    options = [Frame(crs) for crs in suspects.familiar]
    if frame:
        options.append(Frame(kin.code if kin else frame.crs, swap_axes=not frame.swap_axes))
    if kin and not kin.is_geographic:
        family = [entry for entry in used_near(kin.area, ROUGH_M) if _related(entry, kin)]
        family.sort(key=lambda entry: (entry.area != kin.area, -entry.fame))
        options += [Frame(entry.code) for entry in family[:MOST_TRIED]]
    degrees = bool(domain.like_degrees(as_bounds(points)).all())
    if degrees:
        options += [Frame(WGS84), Frame(WGS84, swap_axes=True)]
    elif frame is None or frame.is_geographic:
        options.append(Frame(WEB_MERCATOR))

    trials: list[_Trial] = []
    for option in dict.fromkeys(options):
        if option == frame or option.is_geographic != degrees or is_placeholder(option.crs):
            continue
        placed = option.place(points)
        homes = [area for area in (option.area, kin and kin.area) if area]
        at_home = all(home.holds(placed, NEIGHBOURHOOD_M / 10).all() for home in homes)
        if at_home and not domain.impossible(option, points, placed).any():
            order = -len(trials)
            trials.append(_Trial(option, horizontal(option.crs).name, order, order, placed))
    return _folded(trials, None)


def _related(a: Entry, b: Entry) -> bool:
    """A twin in another unit, or another zone of the same family."""
    return not a.is_geographic and a.datum == b.datum and a.name.split()[:3] == b.name.split()[:3]
