"""What can show a wrong CRS with no baseline: the layer's own columns, and the layers beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import shapely

from spatial_assets.checks.core.candidate import Candidate
from spatial_assets.checks.core.caution import Caution, for_everyone
from spatial_assets.checks.core.survey import Survey
from spatial_assets.checks.core.verdicts import SUSTAINED_ROWS, Verdict
from spatial_assets.checks.crs.candidates import OUTLINE_POINTS, rank
from spatial_assets.checks.crs.common_mistakes import common_mistakes
from spatial_assets.checks.crs.misplacements import Cause, Expectation, Misplacement
from spatial_assets.checks.crs.nearness import expected_place
from spatial_assets.checks.crs.own_columns import LEAST_GAP_M, LOOSEST_SHARE, OwnColumns
from spatial_assets.checks.crs.references import Suspects
from spatial_assets.geo.geometry.arrays import MAJORITY, Mask, Points, spread
from spatial_assets.geo.geometry.extent import distances_m
from spatial_assets.geo.places.whereabouts import plausibility
from spatial_assets.geo.proj.area import ASTRAY_M
from spatial_assets.geo.proj.interpretation import Interpretation, is_known

FIRST_PROBES = 400
# A shorter move onto a neighbour earns only a warning. Old boundary files were often converted with
# no datum shift, where that shift is no more than this.
LEAST_MOVE_M = 30
# Headings are swapped as often as geometry is, so the likelier place decides, if it leads by this
# much. It decides nothing else, since a wrong zone can put a wind farm in a city.
CLEAR_LEAD = 0.4


@dataclass(frozen=True)
class FirstEvidence:
    """The search for a wrong CRS by a layer's own columns of coordinates, and by its neighbours."""

    survey: Survey
    expectation: Expectation
    familiar: tuple[str, ...]
    warnings: list[Caution] = field(default_factory=list)
    """Warnings, added by `evidence`, of columns or neighbours that disagree but prove no fault."""

    def evidence(self, rows: Mask) -> Misplacement | None:
        """Return a misplacement if the layer's columns, or else a neighbour, dispute these rows."""
        outline = self.survey.outline(rows, OUTLINE_POINTS)
        if not outline.size:
            return None
        return next(self._by_columns(rows, outline), None) or self._by_neighbours(rows, outline)

    def rules_out(self, other: Interpretation, points: Points) -> bool:
        """Whether `extent`, `near`, the map or the layer's own columns show `other` wrong."""
        is_told = self.expectation.extent or self.expectation.near
        if is_told and not self._is_expected(other, points):
            return True
        # Degrees that are swapped land on the other side of the world, and mostly at sea.
        if other.is_geographic and self._swap_lead(other, points) > CLEAR_LEAD:
            return True
        return any(not each.disagrees for each in self._own_columns(self.survey.located))

    def _own_columns(self, rows: Mask) -> list[OwnColumns]:
        found = (OwnColumns.of(each, self.survey, rows) for each in self.expectation.stated())
        return [each for each in found if each]

    def _by_columns(self, rows: Mask, outline: Points) -> Iterator[Misplacement]:
        """Yield a misplacement for each pair of columns that another CRS puts the geometry on."""
        survey, as_read = self.survey, self.survey.interpretation
        pairs = self._own_columns(rows)

        # One pair that agrees clears the geometry: the others may be a trip's end or a head office.
        for columns in pairs if all(each.disagrees for each in pairs) else ():
            corners = np.hstack([spread(each, OUTLINE_POINTS) for each in columns.corners])
            found = rank(Suspects(corners, corners, as_read, self.familiar), columns)
            if not found:
                continue

            best = found[0].interpretation
            is_loose = survey.has_shapes or (found[0].residual_m or 0) > LEAST_GAP_M
            has_few_rows = columns.points.shape[1] < SUSTAINED_ROWS
            if has_few_rows and is_loose and not self._is_common(best, corners):
                continue  # one of so many CRSs will roughly fit a row or two
            is_doubtful_swap = self._swap_lead(best, outline) > -CLEAR_LEAD
            if is_doubtful_swap and not self._is_expected(best, outline):
                found = [replace(each, contested=True) for each in found]

            finding = self._finding(Cause.COLUMNS, rows, found, columns.name, corners)
            if self._is_overruled(best, outline) or self.is_vouched_for(best, outline):
                self.warnings.append(
                    for_everyone(
                        f"The positions in {columns.name} fit {found[0]}, and not its geometry."
                    )
                )
            elif as_read is None or not columns.breaks_any(best):
                yield finding
            elif columns.stated.stride == 1:
                yield replace(finding, rows=rows & columns.rows_mended_by(best, survey))
            else:  # only some are wrong, and the sample cannot say which
                words = f"Some of the features, but not all, are in {found[0]}."
                yield replace(finding, candidates=[], in_words=words)

    def _by_neighbours(self, rows: Mask, outline: Points) -> Misplacement | None:
        """Return a misplacement if another CRS makes these rows share vertices with a neighbour."""
        neighbours, survey = self.expectation.neighbours(), self.survey
        if not any(len(each.vertices) for each in neighbours):
            return None
        from spatial_assets.checks.crs.shared_vertices import (  # brings in SciPy
            PROBES,
            SharedVertices,
        )

        vertices = shapely.get_coordinates(survey.sample[rows[survey.sample_rows]]).T
        points = np.hstack([survey.probes(rows, FIRST_PROBES), spread(vertices, PROBES)])
        points = np.unique(points[:, np.isfinite(points).all(axis=0)], axis=1)
        as_read = survey.interpretation
        theirs = (each.crs for each in neighbours if each.crs and is_known(each.crs))
        suspects = Suspects(outline, points, as_read, (*self.familiar, *theirs))
        for shared in SharedVertices.among(
            neighbours, as_read.to_lonlat(points) if as_read else None
        ):
            if found := rank(suspects, shared):
                break
        else:
            return self._misplaced_neighbour(rows)

        best = found[0].interpretation
        other = shared.landed_on(best.to_lonlat(points))
        finding = self._finding(Cause.BESIDE, rows, found, other.name, outline)
        is_overruled = self._is_overruled(best, outline)
        if not (is_overruled or (finding.distance_m or np.inf) < LEAST_MOVE_M):
            blames = self.is_vouched_for(best, outline)
            # A neighbour that is published and wrong needs a person. An unpublished neighbour will
            # be stopped by its own check.
            if other.is_published or not blames:
                clears = self._is_expected(best, outline) and not (
                    as_read and self._is_expected(as_read, outline)
                )
                return replace(
                    finding, neighbour=other, blames_reference=blames, clears_reference=clears
                )

        doubt = f"As {found[0]} this layer would share vertices with {other.name}"
        self.warnings.append(Caution(f"{doubt}, so one of the two layers may be mislabelled."))
        return None

    def _misplaced_neighbour(self, rows: Mask) -> Misplacement | None:
        """Return a misplacement that blames a neighbour, if that seems to have a common mistake.

        Such a neighbour was published before there was anything to compare it with.
        """
        from spatial_assets.checks.crs.shared_vertices import is_misplaced_from

        for other in self.expectation.neighbours() if rows[self.survey.located].all() else ():
            if other.is_published and is_misplaced_from(other, self.survey.footprint):
                words = (
                    f"With another zone, unit or axis order, {other.name} would share vertices "
                    "with this layer."
                )
                finding = Misplacement(Verdict.DISPLACED, Cause.BESIDE, rows, in_words=words)
                return replace(finding, neighbour=other, blames_reference=True)
        return None

    def _finding(
        self, cause: Cause, rows: Mask, found: list[Candidate], reference: str, points: Points
    ) -> Misplacement:
        as_read, distance_m = self.survey.interpretation, None
        if as_read:
            moves = distances_m(
                found[0].interpretation.to_lonlat(points), as_read.to_lonlat(points)
            )
            distance_m = float(np.median(moves))
        return Misplacement(Verdict.DISPLACED, cause, rows, found, reference, distance_m)

    def _is_common(self, other: Interpretation, points: Points) -> bool:
        """Whether `other` moves the points about as one of the common mistakes would."""
        as_read, lonlat = self.survey.interpretation, other.to_lonlat(points)
        if as_read is None:
            return False
        moved_m = distances_m(as_read.to_lonlat(points), lonlat).max()
        return any(
            distances_m(mistake.to_lonlat(points), lonlat).max() < LOOSEST_SHARE * moved_m
            for mistake in common_mistakes(as_read)
        )

    def _is_overruled(self, other: Interpretation, points: Points) -> bool:
        """Whether `other` amounts to the file's own label, which a person has put aside."""
        labelled = self.expectation.labelled
        if labelled is None:
            return False
        gaps = distances_m(labelled.to_lonlat(points), other.to_lonlat(points))
        return bool(np.median(gaps) < LEAST_GAP_M)

    def _is_expected(self, reading: Interpretation, points: Points) -> bool:
        expected = expected_place(self.expectation.extent, self.expectation.near, filled=False)
        return bool(expected and expected.share_inside(reading.to_lonlat(points)) > MAJORITY)

    def is_vouched_for(self, other: Interpretation, points: Points) -> bool:
        """Whether the layer is far likelier to lie where it does than where `other` puts it."""
        as_read = self.survey.interpretation
        if as_read is None:
            return False
        if (is_here := self._is_expected(as_read, points)) != self._is_expected(other, points):
            return is_here
        here, there = as_read.to_lonlat(points), other.to_lonlat(points)
        # Numbers seldom fall within a projection's area of use by chance.
        if (
            not as_read.is_geographic
            and _is_in_area(as_read, here)
            and not _is_in_area(other, there)
        ):
            return True
        return self._swap_lead(other, points) > CLEAR_LEAD

    def _swap_lead(self, other: Interpretation, points: Points) -> float:
        """Return how much likelier the layer's place is as read than as `other` reads it.

        Return NaN, which fails every comparison, unless `other` swaps the axes.
        """
        as_read = self.survey.interpretation
        if as_read is None or other.swap_axes == as_read.swap_axes:
            return np.nan
        return plausibility(as_read.to_lonlat(points)) - plausibility(other.to_lonlat(points))


def _is_in_area(interpretation: Interpretation, lonlat: Points) -> bool:
    return bool(
        interpretation.area and interpretation.area.holds(lonlat, ASTRAY_M).mean() > MAJORITY
    )
