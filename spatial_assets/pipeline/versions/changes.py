"""Count what a delivery or build changes, and name the rows that jumped."""

from dataclasses import replace

import numpy as np

from spatial_assets.checks.core.caution import Caution
from spatial_assets.checks.core.report import Report
from spatial_assets.checks.crs.jumps import JUMP_M, MOST_JUMPS, named_jumps
from spatial_assets.gate.collecting import ARTIFACT
from spatial_assets.gate.validation import Validation
from spatial_assets.layers.base import FeatureLayer
from spatial_assets.pipeline.step import LayerView
from spatial_assets.pipeline.versions.regridding import delivery_with_grids_of
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.change_layer import key_text
from spatial_assets.resources.diff.comparison import Diff, compare
from spatial_assets.resources.ledger.tables import Version
from spatial_assets.wording import listed

# Without a key, rows are paired by their content, which would slow a large layer's run too much.
MOST_ROWS_WITHOUT_KEY, MOST_BYTES_WITHOUT_KEY = 100_000, 32 * 2**20


def with_changes(
    view: LayerView, validation: Validation, new: Version
) -> tuple[Validation, Diff | None]:
    """Return the validation with counts of the rows added, removed, moved and edited, and the diff.

    If rows are matched with the baseline's by a key, the report gains cautions on rows that jumped.
    Nothing is added if there is no readable baseline, if the CRS check failed, if a failure cannot
    be accepted, or if a large layer has no key.
    """
    report = validation.report
    # Such counts would only say again that the data is misplaced or incomplete.
    is_hopeless = report.crs_failed or not all(result.acceptable for result in report.failures)
    if view.baseline is None or is_hopeless or not isinstance(view.layer, FeatureLayer):
        return validation, None
    key = view.layer.key
    is_slow = not key and (_is_large(view.baseline) or _is_large(new))
    if is_slow and not view.project.counts_every_change:
        return validation, None

    baseline = view.with_report(view.baseline)
    if baseline.version == new.version and not report.passed:
        same = dict.fromkeys(("added", "removed", "moved", "edited"), 0)
        report = replace(report, changes=same | {"unchanged": new.features})
        return replace(validation, report=report), None
    if baseline.version == new.version:
        # The same version is validated again, so what it changed when it came still stands.
        with view.project.ledger.read() as records:
            earlier = records.last_pass(baseline).report or baseline.report
        return replace(validation, report=replace(report, changes=earlier.get("changes"))), None

    path = view.archive.artifact_if_whole(baseline)
    if path is None:
        return validation, None
    old = Artifact(path, Report.from_dict(baseline.report))
    diff = compare(
        old, placed_like(view, validation, baseline), key, validation.criteria.is_volatile
    )
    report = replace(report, changes=diff.counts, notes=[*report.notes, *diff.notes])
    if diff.has_regenerated_key:
        fact = f"The values of {listed(key)} are new in this export, for rows that are the same."
        advice = "Such values cannot identify a row, so `key` needs another column."
        report = replace(report, cautions=[*report.cautions, Caution(f"{fact} {advice}", fact)])
    elif diff.is_by_key:
        others = [caution for caution in report.cautions if not caution.guesses_at_row]
        report = replace(report, cautions=[*_jumps(diff), *others])
    return replace(validation, report=report), diff


def _is_large(version: Version) -> bool:
    return version.features > MOST_ROWS_WITHOUT_KEY or (version.size or 0) > MOST_BYTES_WITHOUT_KEY


def placed_like(view: LayerView, validation: Validation, version: Version) -> Artifact:
    """Return a validation's artifact, with its rows placed by the datum grids of `version`.

    A move that comes from a change of grids is not the publisher's.
    """
    if again := delivery_with_grids_of(view, validation, version):
        return Artifact(again, replace(validation.report, grids=version.report.get("grids", {})))
    return Artifact(validation.folder / ARTIFACT, validation.report)


def _jumps(diff: Diff) -> list[Caution]:
    """Return cautions that name, by key, the rows that moved farthest beyond `JUMP_M`."""
    assert diff.shifts_m is not None
    far = np.flatnonzero(diff.shifts_m > JUMP_M)
    farthest = far[np.argsort(-diff.shifts_m[far])[:MOST_JUMPS]]
    rows, sides = np.flatnonzero(diff.moved)[farthest], diff.sides
    names = [pair.new.name for pair in sides.columns.key]
    pieces = sides.new.pieces(rows, names, MOST_JUMPS)
    keys = [key for piece in pieces for key in key_text(diff, piece).to_pylist()]
    # A shape that crosses the antimeridian has the centre of its bounds far from itself.
    distances_m = sides.distances_m(diff.partners[rows], rows)
    return named_jumps(names, keys, distances_m, len(far) - len(rows))
