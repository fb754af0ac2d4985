"""Enter a validation in the ledger: as a new published version, or in quarantine."""

from dataclasses import replace
from pathlib import Path

from spatial_assets.gate.validation import Validation
from spatial_assets.maps.changes import scene_of_changes
from spatial_assets.maps.files import CHANGE_MAP, stored_backdrops, write_change_map, write_maps
from spatial_assets.maps.scenes import scene_of
from spatial_assets.pipeline.incidents.incidents import sweep_frozen_layers, tell_readers
from spatial_assets.pipeline.incidents.quarantine import put_in_quarantine
from spatial_assets.pipeline.incidents.recurring import with_remedies
from spatial_assets.pipeline.incidents.repeats import with_repeats
from spatial_assets.pipeline.step import Step
from spatial_assets.pipeline.versions.archiving import archive_version
from spatial_assets.pipeline.versions.changes import with_changes
from spatial_assets.pipeline.versions.identity import id_by_content
from spatial_assets.pipeline.versions.summaries import summarize
from spatial_assets.planner.states import frozen_assets
from spatial_assets.resources.errors import FrozenLayerError
from spatial_assets.resources.ledger import recalls
from spatial_assets.resources.ledger.records import KEPT, Records
from spatial_assets.resources.ledger.tables import (
    IncidentKind,
    Outcome,
    Publication,
    ValidationRecord,
    Version,
)


def reject(step: Step, record: ValidationRecord) -> None:
    """Enter a rejection in the ledger, and open or add to the layer's rejection incident."""
    with step.write() as records:
        records.add_validation(record)
        records.report_incident(
            step.name, IncidentKind.REJECTION, str(record.cause), record.message
        )


def publish_or_reject(
    step: Step, record: ValidationRecord, validation: Validation, new: Version
) -> None:
    """Publish a validation as the version `new` if it passed, and otherwise reject it.

    This first settles the version's id, looks for repeats of a recalled version, counts the changes
    and draws the maps. The ledger's commit is the moment of publication.

    Raises `FrozenLayerError` if an input was frozen during the build.
    """
    known = _identify(step, new, validation.folder / new.file_name)
    validation = with_repeats(step, validation, new)
    validation, diff = with_changes(step, validation, new)
    if not validation.report.passed:
        with step.project.ledger.read() as records:
            report = with_remedies(records, step.name, validation.report)
        validation = replace(validation, report=report)

    if step.baseline is None or validation.report.crs_failed or validation.criteria.repairs:
        validation = validation.with_whereabouts()
    if validation.scan:
        last = stored_backdrops(step.project.store, step.baseline.folder) if step.baseline else []
        write_maps(scene := scene_of(validation, last), validation.folder)
        if diff and validation.report.passed:
            write_change_map(scene_of_changes(diff, scene), validation.folder)

    if validation.warned_of or not validation.is_published_whole:
        sampled = put_in_quarantine(step, record, validation)
        validation = replace(validation, report=sampled or validation.report)
    summarize(record, validation, new.version)
    if not validation.report.passed:
        reject(step, record)
        return

    new.report = validation.report.to_dict()
    publication = Publication(
        layer=step.name, version=new.version, changes=validation.report.changes
    )
    if (
        known
        and not known.pruned
        and step.archive.folder(known, [known.file_name, *(known.checksums or ())])
    ):
        new.checksums, new.size = known.checksums, known.size
    else:
        if (validation.folder / CHANGE_MAP).exists():
            publication.change_map = f"{new.folder}/{CHANGE_MAP}"
        archive_version(step, validation, new)

    unrelated, has_recalled = step.project.config.layers.keys() - {step.name}, False
    with step.write() as records:
        # Both are asked inside the transaction, for a recall that came during the work.
        frozen = _frozen_input(step, records, new)
        if not frozen and (twin := recalls.recalled_twin(records, new, unrelated)):
            _refuse_twin(step, records, record, twin)
        elif not frozen:
            _publish(step, records, record, new, publication)
            has_recalled = _supersede(step, records, new)

    if frozen:
        raise FrozenLayerError(f"Its input {frozen} was frozen during the build.")
    if has_recalled:
        tell_readers(step.project, step.name)
        sweep_frozen_layers(step.project, step.name)


def _identify(step: Step, new: Version, artifact: Path) -> Version | None:
    """Settle the id of what has just been made, and return the ledger's version if it has one.

    `new` comes with the id of its recipe. An id must never stand for two contents, or the bytes
    that are published would not be those that were checked. So the content counts in the id of a
    function's result, and wherever a new release makes other rows from the same recipe.
    """
    recipe_id = new.version
    with step.project.ledger.read() as records:
        # Two queries, since an OR could use no index, and would read the layer's whole history.
        kept = records.versions(step.name, KEPT, Version.source_hash == new.source_hash)
        namesake = records.session.get(Version, (step.name, recipe_id))
        alike = [each for each in kept if each.inputs == new.inputs]

    for known in alike:
        # Stored format 1 hashed its recipes in another way.
        ids = recipe_id, id_by_content(recipe_id, known.checksum)
        may_have_recipe = known.version in ids or known.stored_format < new.stored_format
        if may_have_recipe and step.archive.has_content(known, artifact):
            new.take_id(known.version)
            return known

    # A version whose file is pruned or lost cannot be compared, so the same recipe is taken to
    # give the same rows.
    has_other_rows = namesake and not namesake.pruned and step.archive.artifact_if_whole(namesake)
    if has_other_rows or not step.layer.is_reproducible:
        new.take_id(id_by_content(recipe_id, new.checksum))
        return None
    return namesake


def _frozen_input(step: Step, records: Records, new: Version) -> str | None:
    """Return an input that is frozen or an ancestor that is recalled, if there is any."""
    if not new.inputs:
        return None
    ledger = records.snapshot(step.lineage.layers)
    frozen = frozen_assets(step.lineage, ledger).keys() & new.inputs.keys()
    return min(frozen | ledger.recalled.intersection(new.ancestors), default=None)


def _publish(
    step: Step, records: Records, record: ValidationRecord, new: Version, publication: Publication
) -> None:
    """Record a validation that passed, and make its version the one that is served."""
    recalls.lift_supersession(records, new)
    records.add_validation(record)
    records.keep_version(new, record)
    latest = step.ledger.arrived.get(step.name)
    if record.arrival_id is None or latest is None or latest.id == record.arrival_id:
        records.close_incident(
            step.name, IncidentKind.REJECTION, f"version {new.version} passed the gate"
        )
    served = step.ledger.served.get(step.name)
    if served is None or served.version != new.version:
        records.add(publication)


def _supersede(step: Step, records: Records, new: Version) -> bool:
    """Recall the baseline if a decision had its delivery read anew, and return whether it did.

    One delivery cannot be right in two places, and a person has just said which place is right.
    """
    old, amendment = step.baseline, step.ledger.amended.get(step.name)
    if not (old and amendment and amendment.id > step.ledger.validated[step.name].decision_id):
        return False
    is_same_delivery = old.source_hash and old.source_hash == new.source_hash
    if (
        not is_same_delivery
        or old.has_reading_of(new)
        or step.archive.checksum(old) == new.checksum
    ):
        return False

    why = f"its delivery was read anew, as version {new.version}"
    return bool(recalls.recall(records, [old], amendment.who, why, superseded=True))


def _refuse_twin(step: Step, records: Records, record: ValidationRecord, twin: Version) -> None:
    """Record that a validation passed but is refused, since it would give a recalled version."""
    former = f" as {twin.layer}" if twin.layer != step.name else ""
    record.outcome, record.cause, record.version = Outcome.RECALLED, Outcome.RECALLED, twin.version
    record.message = f"It would give version {twin.version} again, which was recalled{former}."
    records.add_validation(record)
    served = step.ledger.served.get(step.name)
    is_served = not record.arrival_id and served and served.key == twin.key
    if is_served or (record.arrival_id and records.has_passed(record.arrival_id)):
        # The recall has an incident already, so no second one is opened.
        records.close_incident(step.name, IncidentKind.REJECTION, "the recall covers it")
    else:
        records.report_incident(step.name, IncidentKind.REJECTION, Outcome.RECALLED, record.message)
