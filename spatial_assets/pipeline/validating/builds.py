"""Build a derived layer from its inputs' published versions."""

from functools import partial

from spatial_assets.checks.core.report import Report
from spatial_assets.gate.validation import Validation
from spatial_assets.layers.base import LayerInputs
from spatial_assets.layers.tables import table_as_input
from spatial_assets.pipeline.step import Step
from spatial_assets.pipeline.validating import publishing
from spatial_assets.pipeline.versions import criteria, reference_layers
from spatial_assets.pipeline.versions.delivered import as_delivered, in_common_crs
from spatial_assets.pipeline.versions.extracts import extract_in_crs
from spatial_assets.pipeline.versions.identity import version_of
from spatial_assets.resources.errors import ConfigError, StillArrivingError
from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.resources.ledger.records import Records
from spatial_assets.resources.ledger.tables import DecisionKind, ValidationRecord, Version


def validate_build(step: Step) -> None:
    """Build the layer from its inputs' published versions, and publish it if it passes."""
    served = step.ledger.served
    used = {name: served[name].version for name in step.layer.parents if name in served}
    record = step.new_record(inputs=used)
    recipe = step.layer.shaping(step.settings)
    with step.project.ledger.read() as records:
        inputs = [records.version(name, used[name]) for name in step.layer.parents if name in used]
        last = records.last_untainted(step.name, step.ledger)
        waivers = records.waivers(record, recipe)
        messages = None if step.layer.is_reproducible else _accepted_messages(records, record)

    state_stamps = reference_layers.state_stamps(step)
    validation = _build(step, inputs, last, waivers, messages)
    record.rests_on = reference_layers.rests_on(step, validation, state_stamps) or None

    recipe |= {key: step.settings[key] for key in step.settings.keys() & {"grids"}}
    if step.project.settings(step.name) != step.settings:
        raise StillArrivingError("The layer's code was edited during the build.")
    publishing.publish_or_reject(
        step, record, validation, version_of(step.name, validation, recipe, inputs)
    )


def _accepted_messages(records: Records, record: ValidationRecord) -> list[str] | None:
    """Return the rejections of this build that were accepted, or None if one was not recorded."""
    accepts = records.decisions(record.layer, DecisionKind.ACCEPT, record.subject)
    messages = [each.detail["message"] for each in accepts if "message" in each.detail]
    return messages if len(messages) == len(accepts) else None  # earlier releases recorded none


def _build(
    step: Step,
    inputs: list[Version],
    last: Version | None,
    waivers: frozenset[str],
    accepted_messages: list[str] | None,
) -> Validation:
    """Make the layer's features from these input versions, and put them through the gate.

    `last` is the layer's latest version that is not tainted.
    """
    reports = {source.layer: Report.from_dict(source.report) for source in inputs}
    tables = [name for name, report in reports.items() if not report.has_geometry]
    if tables and not step.layer.takes_tables:
        raise ConfigError(f"{step.layer.kind}: {table_as_input(tables[0])}.")
    changed = [v.layer for v in inputs if last and last.inputs.get(v.layer) != v.version]
    checked_by = criteria.for_build(
        step, reports, [*dict.fromkeys(changed)], waivers, accepted_messages
    )

    layer_inputs = LayerInputs(
        files=[step.archive.artifact(source) for source in inputs],
        reports=reports,
        last=Report.from_dict(last.report) if last else None,
        in_common_crs=partial(in_common_crs, step, inputs),
        in_crs=partial(_in_crs, step, {source.layer: source for source in inputs}),
        rule_inputs=reference_layers.rule_inputs(step, inputs),
        as_delivered=[partial(as_delivered, step, source) for source in inputs],
        grids=checked_by.grids,
        credit=step.settings.get("credit", {}),
        default_keys=step.project.config.defaults,
        root=step.project.root,
        scratch=step.scratch,
    )
    return step.layer.run_gate(layer_inputs, checked_by, step.new_folder())


def _in_crs(step: Step, inputs: dict[str, Version], name: str, crs: str) -> Extract:
    return extract_in_crs(step, inputs[name], step.archive.artifact(inputs[name]), crs)
