"""Keep a sample of what each recalled version changed, for `repeats.py` to look for."""

from contextlib import suppress

from spatial_assets.checks.core.report import Report
from spatial_assets.pipeline.step import Step
from spatial_assets.pipeline.versions.regridding import artifact_with_grids_of
from spatial_assets.pipeline.versions.restoring import restore
from spatial_assets.resources.diff.artifact import Artifact
from spatial_assets.resources.diff.recalled import sample_of_diff
from spatial_assets.resources.errors import DamagedError
from spatial_assets.resources.ledger import recalls
from spatial_assets.resources.ledger.records import GATE, KEPT
from spatial_assets.resources.ledger.tables import Decision, IncidentKind, Version


def sample_and_extend_recalls(step: Step) -> None:
    """Store a sample of what each of the layer's recalled versions changed, if it has none yet.

    While the recall's incident is open, earlier versions that prove to have the same features are
    recalled too.
    """
    for recall in step.ledger.recalls:
        if recall.layer == step.name:
            _note_change(step, recall)


def _note_change(step: Step, recall: Decision) -> None:
    """Compare a recalled version with the good versions before it, until one of them differs."""
    with step.project.ledger.read() as records:
        bad = records.version(step.name, recall.subject)
        if bad.change is not None:
            return
        earlier = list(records.versions(step.name, KEPT, Version.passed_id < bad.passed_id))

    good = [each for each in earlier if each.key not in step.ledger.recalled]
    after, change, copies = _artifact(step, bad, bad), {}, []
    for before in (*good, None):
        if after is None:  # its file is gone
            break
        change = sample_of_diff(_artifact(step, before, bad), after)
        if change or before is None:
            break
        copies.append(before)  # the same features in other bytes

    with step.write() as records:
        records.version(step.name, bad.version).change = change
        if copies and step.ledger.incident(step.name, IncidentKind.RECALL):
            why = f"it has the same features as {bad.version}"
            recalls.recall(records, copies, GATE, why, part_of=recall)


def _artifact(step: Step, version: Version | None, bad: Version) -> Artifact | None:
    """Return a version's artifact as placed with the grids of `bad`, or None if it is gone."""
    if version is None or version.pruned:
        return None
    with suppress(DamagedError):
        version = step.with_report(version)
        path = artifact_with_grids_of(step, version, bad) or restore(step, version)
        return Artifact(path, Report.from_dict(version.report))
    return None
