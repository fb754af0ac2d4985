"""Build a derived layer from its inputs' published versions."""

from dataclasses import replace

from checks.core.report import Report
from resources.errors import StillArrivingError
from resources.ledger.tables import Version
from spatial_assets.gate.validation import Validation
from spatial_assets.kinds.base import Materials
from spatial_assets.lifecycle import publishing
from spatial_assets.lifecycle.integrity import artifact_of
from spatial_assets.lifecycle.step import Step
from spatial_assets.lifecycle.versions import new_version


def validate_build(step: Step) -> None:
    used = {name: step.ledger.served[name].version for name in step.layer.parents}
    record = publishing.new_record(step, inputs=used)
    with step.project.ledger.read() as records:
        inputs = [records.version(name, used[name]) for name in step.layer.parents]
        last = records.last_untainted(step.name, step.ledger)
        waivers = publishing.waivers(step, records, record)
    validation = build(step, inputs, last, waivers)
    if step.project.settings(step.name) != step.settings:
        raise StillArrivingError("Its code was edited during the build.")
    recipe = step.layer.shaping(step.settings)
    ancestors = sorted({key for source in inputs for key in (source.key, *source.ancestors)})
    version = new_version(step.name, validation, recipe, inputs=used, ancestors=ancestors)
    publishing.conclude(step, record, validation, version)


def build(
    step: Step, inputs: list[Version], last: Version | None, waivers: frozenset[str]
) -> Validation:
    reports = {source.layer: Report.from_dict(source.report) for source in inputs}
    changed = [v.layer for v in inputs if last and last.inputs.get(v.layer) != v.version]
    criteria = replace(
        step.layer.criteria(),
        changed_inputs=[*dict.fromkeys(changed)],
        waivers=waivers,
        inherited=frozenset(waiver for report in reports.values() for waiver in report.waived),
    )
    materials = Materials(
        files=[artifact_of(step, source) for source in inputs],
        reports=reports,
        last=Report.from_dict(last.report) if last else None,
        root=step.project.root,
        scratch=step.scratch,
    )
    return step.layer.validation(materials, criteria, step.new_folder())
