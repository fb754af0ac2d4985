"""Place rows with other datum grids, so that versions made with different grids can be compared.

A move that comes from a change of grids is not the publisher's.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from spatial_assets.checks.core.report import Report
from spatial_assets.gate.collecting import ARTIFACT
from spatial_assets.gate.request import GateRequest
from spatial_assets.gate.validation import Validation, validate
from spatial_assets.geo.footprint import Footprint, Marks, from_marks, to_marks
from spatial_assets.geo.proj.grids import using
from spatial_assets.geo.proj.interpretation import Interpretation, is_known
from spatial_assets.pipeline.step import LayerView
from spatial_assets.pipeline.versions import criteria
from spatial_assets.pipeline.versions.rereading import reread
from spatial_assets.resources.formats.artifacts import footprints
from spatial_assets.resources.ledger.tables import Version


def footprint_today(view: LayerView, version: Version) -> Footprint:
    """Return a version's footprint as it would be with the grids that the project has today.

    `version` must have its report loaded.
    """
    report, pins = Report.from_dict(version.report), view.project.pins
    stored = footprints.load(view.archive.folder(version, footprints.FILES), report.extent)
    if version.pins == pins or not (len(stored.firsts) and report.crs and is_known(report.crs)):
        return stored
    interpretation = Interpretation(report.crs)

    def moved(marks: Marks) -> Marks:
        """Move marks to today's grids, to a centimetre, since that is all that a mark holds."""
        with using(view.grids(version.pins)):
            points = interpretation.from_lonlat(from_marks(marks))
        with using(view.grids(pins)):
            return to_marks(interpretation.to_lonlat(points))

    again = reread(view, version, pins)
    if again is None or again.scan is None:
        return replace(stored, firsts=moved(stored.firsts), centres=moved(stored.centres))

    # After the rows' own marks come those of displaced rows, which its delivery does not hold.
    exact, count = footprints.load(again.folder, again.report.extent), report.tally.read
    return replace(
        exact,
        firsts=np.concatenate([exact.firsts, moved(stored.firsts[count:])]),
        centres=np.concatenate([exact.centres, moved(stored.centres[count:])]),
    )


def artifact_with_grids_of(view: LayerView, version: Version, other: Version) -> Path | None:
    """Return an artifact of `version` that is made again with the datum grids of `other`.

    Return None if the grids are the same, or the delivery cannot be read again. Both versions must
    have their reports loaded.
    """
    if version.pins == other.pins or _applied(version) == _applied(other):
        return None
    again = reread(view, version, other.pins, write=True)
    return again.folder / ARTIFACT if again else None


def delivery_with_grids_of(view: LayerView, validation: Validation, other: Version) -> Path | None:
    """Return the artifact that a validation would give with the datum grids of `other`.

    Return None if that is the artifact that the validation has already.
    """
    opener, is_same = validation.open_features, validation.report.grids == _applied(other)
    if opener is None or is_same or view.project.pins == other.pins:
        return None
    regridded = criteria.with_grids(view, validation, other.pins)
    request = GateRequest(opener, view.layer.checks(), regridded, view.new_folder())
    return validate(request).folder / ARTIFACT


def _applied(version: Version) -> object:
    """Return the pinned grids that applied to the version's rows."""
    return version.report.get("grids", {})
