"""A recall is about content, so what repeats a recalled version waits for a person."""

from dataclasses import replace
from functools import cache

from checks.core.criteria import finding_id
from checks.core.report import Result
from checks.geometry.changes import Rows, change_between, repeated
from resources.formats.row_keys import read_rows
from resources.ledger import recalls
from resources.ledger.records import GATE, KEPT
from resources.ledger.tables import Decision, IncidentKind, Outcome, Version
from spatial_assets.gate.validation import Validation
from spatial_assets.lifecycle.step import Step


def note_changes(step: Step) -> bool:
    """Sample what each recalled version changed. Returns whether that recalled any more."""
    noted = [_note_change(step, each) for each in step.ledger.recalls if each.layer == step.name]
    return any(noted)


def _note_change(step: Step, recall: Decision) -> bool:
    with step.project.ledger.read() as records:
        bad = records.version(step.name, recall.subject)
        if bad.change is not None:
            return False
        earlier = list(records.versions(step.name, KEPT, Version.passed_id < bad.passed_id))
    good = [each for each in earlier if each.key not in step.ledger.recalled]
    after, change, copies = _rows(step, bad), {}, []
    for before in (*good, None):
        if after is None:  # its file is gone
            break
        change = change_between(_rows(step, before), after)
        if change or before is None:
            break
        copies.append(before)  # the same features in other bytes
    with step.write() as records:
        records.version(step.name, bad.version).change = change
        if not (copies and step.ledger.incident(step.name, IncidentKind.RECALL)):
            return False
        why = f"it has the same features as {bad.version}"
        return bool(recalls.recall(records, copies, GATE, why, part_of=recall))


def _rows(step: Step, version: Version | None) -> Rows | None:
    artifact = step.archive.artifact_if_whole(version) if version else None
    return read_rows(artifact) if artifact else None


def with_repeats(step: Step, validation: Validation, new: Version) -> Validation:
    """With one more failure if it repeats a recalled version, and was not accepted for that."""
    baseline, report = step.baseline, validation.report
    # A layer that is gone may have been this one under another name.
    unrelated = step.project.config.layers.keys() - {step.name}
    standing = [each for each in step.ledger.recalls if each.layer not in unrelated]
    if not standing or report.crs_failed or (baseline and baseline.checksum == new.checksum):
        return validation
    with step.project.ledger.read() as records:
        recalled = [records.version(recall.layer, recall.subject) for recall in standing]
    rows = cache(lambda: (read_rows(validation.folder / new.file_name), _rows(step, baseline)))
    found = {}
    for bad in recalled:
        finding = finding_id(Outcome.RECALLED, bad.version)
        # From the same bytes comes either that very version, or a person's new reading of them.
        is_same_origin = bad.source_hash and bad.source_hash == new.source_hash
        if is_same_origin or bad.version == new.version or validation.criteria.waives(finding):
            continue
        if step.archive.checksum(bad) == new.checksum:
            found[finding] = f"It has the same features as version {bad.version}"
        elif bad.layer == step.name and bad.change and (what := repeated(bad.change, *rows())):
            found[finding] = f"It repeats {what} that came with version {bad.version}"
    if not found:
        return validation
    message = f"{next(iter(found.values()))}, which was recalled."
    result = Result(Outcome.RECALLED, False, message, findings=[*found])
    return replace(validation, report=replace(report, checks=[*report.checks, result]))
