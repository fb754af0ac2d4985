"""Put a source layer's latest delivery through the gate."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from spatial_assets.checks.core.columns import ASKED_FOR, ROW_ID
from spatial_assets.checks.core.corrected import Corrected
from spatial_assets.checks.core.report import Report
from spatial_assets.gate.validation import Validation
from spatial_assets.layers.base import LayerInputs
from spatial_assets.pipeline.incidents.quarantine import put_in_quarantine
from spatial_assets.pipeline.step import LayerView, Step
from spatial_assets.pipeline.validating.delivery_names import unless_older_release
from spatial_assets.pipeline.validating.intake import fetch
from spatial_assets.pipeline.validating.neighbours import Neighbourhood
from spatial_assets.pipeline.validating.publishing import publish_or_reject, reject
from spatial_assets.pipeline.validating.relocation import whereto, with_relocation
from spatial_assets.pipeline.versions import criteria, reference_layers
from spatial_assets.pipeline.versions.baselines import compared_with
from spatial_assets.pipeline.versions.identity import version_of
from spatial_assets.pipeline.versions.restoring import restore
from spatial_assets.resources.errors import DamagedError, DeliveryError, StillArrivingError
from spatial_assets.resources.formats.artifacts import footprints
from spatial_assets.resources.formats.pages.manifest import is_download
from spatial_assets.resources.ledger.tables import (
    Arrival,
    Decision,
    DecisionKind,
    Outcome,
    ValidationRecord,
    Version,
)

# Remaking a version's rows needs these settings, besides those that say how to read its delivery.
TREATMENTS = ("invalid", "quarantine_up_to", "grids")


def validate_delivery(step: Step) -> None:
    """Put the source's latest arrival through the gate, and publish or reject it.

    If the arrival's snapshot is lost or damaged, only fetch the source again.
    """
    arrival = step.ledger.arrived[step.name]
    path = step.archive.delivery(step.name, arrival.source_hash)
    if path is None:
        fetch(step)
        return
    if step.baseline:
        compared = [*footprints.FILES, step.baseline.file_name]
        if not step.archive.folder(step.baseline, compared):
            with suppress(DamagedError):  # a new delivery must be able to replace a damaged version
                restore(step, step.with_report(step.baseline), compared)

    record = step.new_record(arrival_id=arrival.id)
    try:
        validation, version = _checked(step, arrival, path, record)
        validation = unless_older_release(step, with_relocation(step, validation, path), path)
        publish_or_reject(step, record, validation, version)
    except DeliveryError as error:
        if not is_download(path):
            error.append(whereto(step, path))
        record.outcome = record.cause = Outcome.UNREADABLE
        record.message, record.defect, record.fact = str(error), error.defect, error.fact
        put_in_quarantine(step, record, None)
        reject(step, record)


def correct_served_delivery(step: Step) -> bool:
    """Make today's corrections to the served delivery, if a later one was rejected or recalled.

    Otherwise a rollback would bring back a row that has since been dropped. Return whether the
    delivery passed. If it did not, nothing is recorded, and `status` says what the version lacks.
    """
    served, latest = step.baseline, step.ledger.arrived.get(step.name)
    if not (served and latest and served.source_hash) or served.source_hash == latest.source_hash:
        return False
    with step.project.ledger.read() as records:
        passed = records.last_pass(served)
        if (passed.settings or {}).get("corrections") == step.settings.get("corrections"):
            return False
        arrival = records.session.get(Arrival, passed.arrival_id)
    if not (arrival and (path := step.archive.delivery(step.name, served.source_hash))):
        return False

    record = step.new_record(arrival_id=arrival.id)
    with suppress(DeliveryError):
        validation, version = _checked(step, arrival, path, record)
        if validation.report.passed and served.has_reading_of(version):
            publish_or_reject(step, record, validation, version)
            return True
    return False


def _checked(
    step: Step, arrival: Arrival, path: Path, record: ValidationRecord
) -> tuple[Validation, Version]:
    """Put an arrival through the gate, and return the outcome with the version that it would be."""
    repairs, waivers = repairs_and_waivers(step, arrival, record)
    neighbourhood, state_stamps = Neighbourhood(step), reference_layers.state_stamps(step)
    validation = read_delivery(step, path, repairs, neighbourhood, waivers)
    rests_on = reference_layers.rests_on(step, validation, state_stamps)
    if not validation.report.passed and (other := validation.report.beside):
        rests_on[other] = neighbourhood.ledger.state_stamp(other)
    record.rests_on = rests_on or None
    if step.project.settings(step.name) != step.settings:
        raise StillArrivingError("Its corrections or its code were edited during the checks.")
    recipe = recipe_of(step, validation, repairs)
    return validation, version_of(step.name, validation, recipe, arrival)


def repairs_and_waivers(
    view: LayerView, arrival: Arrival, record: ValidationRecord
) -> tuple[list[Decision], frozenset[str]]:
    """Return a delivery's repairs, oldest first, and the findings accepted since the last."""
    with view.project.ledger.read() as records:
        repairs = records.decisions(view.name, DecisionKind.REPAIR, arrival.source_hash)
        # What was accepted was the delivery as it then stood, not what a later repair makes of it.
        after = repairs[-1].id if repairs else 0
        return repairs, records.waivers(record, view.layer.shaping(view.settings), after=after)


def recipe_of(
    view: LayerView, validation: Validation, repairs: Sequence[Decision]
) -> dict[str, Any]:
    """Return a delivery's recipe: the settings, repairs and column choices that shaped its rows."""
    recipe = view.layer.shaping(view.settings)
    recipe |= {key: view.settings[key] for key in view.settings.keys() & TREATMENTS}
    if repairs:
        recipe["repairs"] = [repair.id for repair in repairs]
    if corrections := _shaping_corrections(view.settings, validation.report):
        recipe |= {"key": view.settings["key"], "corrections": corrections}
    if not (validation.scan and validation.scan.overridden):
        recipe.pop("override", None)
    if validation.scan and validation.scan.text_columns:
        recipe["text_columns"] = list(validation.scan.text_columns)
    if validation.scan and validation.scan.dates_as_before:
        recipe["date_orders"] = dict(validation.scan.dates_as_before)
    fields = validation.scan.attributes if validation.scan else ()
    if ids := [each.name for each in fields if (each.metadata or {}).get(ROW_ID) == ASKED_FOR]:
        recipe["id_columns"] = ids
    return recipe


def _shaping_corrections(settings: dict[str, Any], report: Report) -> list[dict[str, Any]]:
    """Return what the corrections did to the rows, so that other edits rebuild nothing.

    A drop counts even if it matched no row, since a repair of single rows rests on all the drops.
    """
    found = []
    for written, entry in zip(settings.get("corrections", ()), report.corrections, strict=False):
        if entry.has_changed_row or entry.is_drop:
            shaping = {key: written[key] for key in ("key", "set", "drop") if key in written}
            found.append(shaping | ({"crs": entry.crs} if entry.crs else {}))
    return sorted(found, key=lambda each: each["key"])


def _corrected_before(view: LayerView) -> list[Corrected]:
    """Return what the layer's corrections found in the delivery of its last good version."""
    if "corrections" not in view.settings:
        return []
    with view.project.ledger.read() as records:
        last = view.baseline or records.last_untainted(view.name, view.ledger)
        stored = records.last_pass(last).report if last else None
    return Report.from_dict(stored).corrections if stored else []


def read_delivery(
    view: LayerView,
    path: Path,
    repairs: Sequence[Decision],
    neighbourhood: Neighbourhood,
    waivers: frozenset[str] = frozenset(),
    *,
    write: bool = True,
    with_rules: bool = True,
) -> Validation:
    """Put a delivery through the gate as it would be today, and record nothing."""
    layer_inputs = LayerInputs(
        files=[path],
        rule_inputs=reference_layers.rule_inputs(view) if with_rules else None,
        corrected=_corrected_before(view),
        root=view.project.root,
        scratch=view.scratch,
    )

    compared = criteria.ComparedWith(is_first=True, neighbours=neighbourhood.layers)
    if view.baseline:
        published = view.with_report(view.baseline)
        compared = compared_with(view, published, [repair.id for repair in repairs])
        last = Report.from_dict(published.report)
        layer_inputs = replace(
            layer_inputs,
            text_columns={*last.text_columns, *published.recipe.get("text_columns", ())},
            date_orders=last.date_orders,
            id_columns=[column.name for column in last.columns if column.row_id],
        )

    readings = [repair.as_repair() for repair in repairs]
    checked_by = criteria.for_delivery(view, readings, waivers, compared)
    return view.layer.run_gate(layer_inputs, checked_by, view.new_folder(), write=write)
