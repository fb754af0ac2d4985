"""A recall is about content, so what repeats a recalled version waits for a person."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from checks.core.criteria import finding_id
from checks.core.report import Result
from checks.core.wording import listed
from checks.geometry.changes import PLACES, Rows, change_between, repeated
from resources.formats.row_keys import read_rows
from resources.ledger.records import GATE, KEPT, Records
from resources.ledger.tables import Decision, IncidentKind, Outcome, Version
from spatial_assets.gate.validation import Validation
from spatial_assets.lifecycle import incidents
from spatial_assets.lifecycle.integrity import checksum_of, whole_files
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.versions import same_reading


def recalled_twin(step: Step, records: Records, version: Version) -> Version | None:
    for recall in _relevant(step, records.standing_recalls()):
        twin = records.version(recall.layer, recall.subject)
        is_same = twin.version == version.version or same_reading(twin, version)
        # A version that only gave way to a repair comes back when a person reads it so again.
        if is_same and not recall.detail["superseded"]:
            return twin
    return None


def note_changes(step: Step) -> bool:
    """Sample what each recalled version changed. Returns whether that recalled any more."""
    spread = False
    for recall in (each for each in step.ledger.recalls if each.layer == step.name):
        spread |= _note_change(step, recall)
    return spread


def _note_change(step: Step, recall: Decision) -> bool:
    with step.project.ledger.read() as records:
        bad = records.version(step.name, recall.subject)
        if bad.change is not None:
            return False
        earlier = list(records.versions(step.name, KEPT, Version.passed_id < bad.passed_id))
    after, copies = _rows(step, bad), []
    good = (each for each in earlier if each.key not in step.ledger.recalled)
    change = {}
    while after:
        previous = next(good, None)
        change = change_between(_rows(step, previous), after)
        if change or previous is None:
            break
        copies.append(previous)  # the same features in other bytes
    with step.write() as records:
        records.version(step.name, bad.version).change = change
        if copies and step.ledger.incident(step.name, IncidentKind.RECALL):
            why = f"it has the same features as {bad.version}"
            return bool(incidents.recall(records, copies, GATE, why, part_of=recall))
    return False


def _rows(step: Step, version: Version | None) -> Rows | None:
    folder = whole_files(step, version, [version.file_name]) if version else None
    return read_rows(folder / version.file_name) if version and folder else None


def with_repeats(step: Step, validation: Validation, version: Version) -> Validation:
    """With one more failure if it repeats a recalled version, and was not accepted for that."""
    served, report = step.ledger.served.get(step.name), validation.report
    baseline = served if served and not step.ledger.is_tainted(served) else None
    recalls = _relevant(step, step.ledger.recalls)
    if not recalls or report.crs_failed or (baseline and baseline.checksum == version.checksum):
        return validation
    with step.project.ledger.read() as records:
        recalled = [records.version(recall.layer, recall.subject) for recall in recalls]
    rows = cache(lambda: (read_rows(validation.folder / version.file_name), _rows(step, baseline)))
    found = {}
    for bad in recalled:
        finding, what = finding_id(Outcome.RECALLED, bad.version), ""
        # Of the same bytes, it is either that version itself or a person's new reading of them.
        is_same_origin = bad.source_hash and bad.source_hash == version.source_hash
        if is_same_origin or bad.version == version.version or validation.criteria.waives(finding):
            continue
        if checksum_of(step, bad) == version.checksum:
            what = "has the same features as"
        elif bad.layer == step.name and bad.change and (columns := repeated(bad.change, *rows())):
            names = listed([f'"{column}"' for column in columns])
            part = "positions" if columns == [PLACES] else f"values of {names}"
            what = f"repeats the {part} that came with"
        if what:
            found[finding] = f"It {what} version {bad.version}, which was recalled."
    if not found:
        return validation
    result = Result(Outcome.RECALLED, False, next(iter(found.values())), findings=[*found])
    return replace(validation, report=replace(report, checks=[*report.checks, result]))


def _relevant(step: Step, recalls: Sequence[Decision]) -> list[Decision]:
    """This layer's, and those of any that is gone and may have been this one by another name."""
    others = step.project.config.layers.keys() - {step.name}
    return [recall for recall in recalls if recall.layer not in others]
