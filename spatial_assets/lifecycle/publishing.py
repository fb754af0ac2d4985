"""Enter a validation in the ledger: as a new published version, or in quarantine."""

from dataclasses import replace
from typing import Any

from resources.errors import FrozenLayerError
from resources.ledger.records import KEPT, Records
from resources.ledger.tables import (
    STORED_FORMAT,
    DecisionKind,
    IncidentKind,
    Outcome,
    Publication,
    ValidationRecord,
    Version,
)
from sensors.states import frozen_assets
from spatial_assets.gate.scenes import MAP, verdict_map
from spatial_assets.gate.validation import Validation
from spatial_assets.lifecycle import incidents, repeats
from spatial_assets.lifecycle.integrity import checksum_of, whole_files
from spatial_assets.lifecycle.quarantine import put_in_quarantine
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.summaries import summarize
from spatial_assets.lifecycle.versions import same_reading


def new_record(step: Step, **columns: Any) -> ValidationRecord:
    """Begun before the work, so that a decision which comes meanwhile is not taken as seen."""
    served = step.ledger.served.get(step.name)
    return ValidationRecord(
        layer=step.name,
        source_group=step.project.group(step.name),
        settings=step.settings,
        decision_id=step.ledger.last_decision_id(step.name),
        baseline=served.version if served and not step.ledger.is_tainted(served) else None,
        **columns,
    )


def waivers(
    step: Step, records: Records, record: ValidationRecord, after: int = 0
) -> frozenset[str]:
    """What was accepted of this delivery or build, while it was read or made as it is now."""
    shaping = step.layer.shaping(step.settings)
    accepts = records.decisions(step.name, DecisionKind.ACCEPT, record.subject)
    held = [each for each in accepts if each.id > after and each.detail.get("shaping") == shaping]
    return frozenset(finding for accept in held for finding in accept.detail["findings"])


def record_unreadable(step: Step, record: ValidationRecord, message: str) -> None:
    record.outcome, record.cause, record.message = Outcome.UNREADABLE, Outcome.UNREADABLE, message
    put_in_quarantine(step, record, None)
    with step.write() as records:
        records.add(record)
        records.report_incident(step.name, IncidentKind.REJECTION, Outcome.UNREADABLE, message)


def conclude(
    step: Step, record: ValidationRecord, validation: Validation, version: Version
) -> None:
    """Publish it if it passed. The ledger's commit is the moment of publication."""
    known = _known_as(step, version)
    if known:
        version.version, version.artifact = known.version, known.artifact
    validation = repeats.with_repeats(step, validation, version)
    if validation.scan:
        (validation.folder / MAP).write_bytes(verdict_map(validation))
    if not validation.report.passed or validation.report.tally.set_aside:
        sampled = put_in_quarantine(step, record, validation)
        validation = replace(validation, report=sampled or validation.report)
    summarize(record, validation, version.version)
    version.report = validation.report.to_dict()
    if not validation.report.passed:
        with step.write() as records:
            records.add_validation(record)
            records.report_incident(
                step.name, IncidentKind.REJECTION, str(record.cause), record.message
            )
        return

    is_new = not (known and whole_files(step, known, [known.file_name, *(known.checksums or ())]))
    if is_new:
        step.archive(validation.folder, version.folder)
    with step.write() as records:
        frozen = _frozen_input(step, records, version)
        replaced = None if frozen else _publish(step, records, record, version, is_new=is_new)
    if frozen:
        raise FrozenLayerError(f"Its input {frozen} was frozen during the build.")
    if replaced:
        incidents.assess(step.project, step.name)


def _known_as(step: Step, version: Version) -> Version | None:
    """The kept version that this one is. One of an earlier format is known by its content."""
    origin = Version.source_hash == version.source_hash
    with step.project.ledger.read() as records:
        if known := next(
            records.versions(step.name, KEPT, Version.version == version.version), None
        ):
            return known
        older = list(
            records.versions(step.name, KEPT, Version.stored_format < STORED_FORMAT, origin)
        )
    same = (each for each in older if each.inputs == (version.inputs or {}))
    return next((each for each in same if checksum_of(step, each) == version.checksum), None)


def _frozen_input(step: Step, records: Records, version: Version) -> str | None:
    """Asked inside the transaction, for a recall that came while this was being built."""
    ledger = records.snapshot(step.lineage.layers)
    frozen = frozen_assets(step.lineage, ledger).keys() & step.layer.parents
    recalled = ledger.recalled.intersection(version.ancestors or ())
    return min(frozen | recalled, default=None)


def _publish(
    step: Step, records: Records, record: ValidationRecord, version: Version, *, is_new: bool
) -> bool:
    """Returns whether it recalled the version that it replaces."""
    name, served = step.name, step.ledger.served.get(step.name)
    if twin := repeats.recalled_twin(step, records, version):
        _refuse_twin(step, records, record, twin)
        return False
    incidents.withdraw_supersession(records, version)
    records.add_validation(record)
    stored = next(records.versions(name, Version.version == version.version), None)
    if stored is None:
        stored = records.add(version)
    else:
        waived = sorted({*stored.report["waived"], *version.report["waived"]})
        stored.report, stored.recipe = stored.report | {"waived": waived}, version.recipe
    if is_new:
        stored.checksums, stored.size = version.checksums, version.size
    stored.passed_id, stored.pruned, stored.damaged = record.id, False, False
    records.close(name, IncidentKind.REJECTION, f"version {version.version} passed the gate")
    if served and served.version == version.version:
        return False
    records.add(Publication(layer=name, version=version.version))

    # One delivery cannot be right in two places, and a person has just said which.
    amendment = step.ledger.amended.get(name)
    if not (served and amendment and amendment.id > step.ledger.validated[name].decision_id):
        return False
    is_reread = served.source_hash and served.source_hash == version.source_hash
    if not is_reread or same_reading(served, version) or served.checksum == version.checksum:
        return False
    why = f"its delivery was read anew, as version {version.version}"
    return bool(incidents.recall(records, [served], amendment.who, why, superseded=True))


def _refuse_twin(step: Step, records: Records, record: ValidationRecord, twin: Version) -> None:
    former = f" as {twin.layer}" if twin.layer != step.name else ""
    record.outcome = record.cause = Outcome.RECALLED
    record.version = twin.version
    record.message = f"It would give version {twin.version} again, which was recalled{former}."
    if record.arrival_id:
        passed = (
            ValidationRecord.arrival_id == record.arrival_id,
            ValidationRecord.outcome == Outcome.PASSED,
        )
        is_covered = records.latest(ValidationRecord, step.name, *passed) is not None
    else:
        is_covered = (
            step.name in step.ledger.served and step.ledger.served[step.name].key == twin.key
        )
    records.add_validation(record)
    if is_covered:  # this very arrival or build was recalled, so open no second incident
        records.close(step.name, IncidentKind.REJECTION, "the recall covers it")
    else:
        records.report_incident(step.name, IncidentKind.REJECTION, Outcome.RECALLED, record.message)
