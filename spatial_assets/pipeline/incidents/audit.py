"""Audit a published version, and roll a layer back to its newest version that passes an audit.

An audit puts the version through the gate again, and recalls the version if it proves wrong.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from spatial_assets.checks.core.report import Report
from spatial_assets.gate.request import GateRequest
from spatial_assets.gate.validation import Validation, validate
from spatial_assets.pipeline.incidents import incidents
from spatial_assets.pipeline.ownership.guarding import require_own_ledger
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.step import Step, locked_step
from spatial_assets.pipeline.versions import criteria
from spatial_assets.pipeline.versions.criteria import place_of
from spatial_assets.pipeline.versions.rereading import reread
from spatial_assets.pipeline.versions.restoring import restore
from spatial_assets.pipeline.versions.summaries import summarize
from spatial_assets.resources.errors import ConfigError, DamagedError
from spatial_assets.resources.formats.geoparquet import geoparquet
from spatial_assets.resources.ledger import recalls
from spatial_assets.resources.ledger.records import GATE
from spatial_assets.resources.ledger.tables import (
    IncidentKind,
    Publication,
    ValidationRecord,
    Version,
)


def audit(project: Project, name: str) -> tuple[Version, Report]:
    """Audit a layer's published version under its lock, and return the version and the report.

    This is what a checks-only run does. It never looks at a pending delivery.
    """
    require_own_ledger(project)
    with locked_step(project, name) as step:
        if name not in step.ledger.served:
            raise ConfigError("The layer has no published version to check.")
        version = step.with_report(step.ledger.served[name])
        restore(step, version)
        return version, audit_version(step, version)


def roll_back(step: Step) -> None:
    """Audit the layer's newest good version, and serve it in place of the published version.

    A version that proves wrong or lost is recorded as such, and the next newest is tried.
    """
    name, served = step.name, step.ledger.served[step.name]
    is_recalled = served.key in step.ledger.recalled
    while (good := step.ledger.newest_good.get(name)) and (
        is_recalled or good.passed_id > served.passed_id
    ):
        version = step.with_report(good)
        with suppress(DamagedError):
            restore(step, version)
            audit_version(step, version)

        with step.write() as records:
            newest = records.snapshot([name]).newest_good.get(name)
            if newest is None or newest.version != good.version:
                continue
            records.add(Publication(layer=name, version=good.version, rollback=is_recalled))
            if is_recalled and (incident := records.find_open_incident(name, IncidentKind.RECALL)):
                records.note(incident, f"Rolled {name} back to version {good.version}.")
        return


def audit_version(step: Step, version: Version) -> Report:
    """Put a version through the gate again, recall it if it proves wrong, and return the report.

    The audit is entered in the ledger unless it only repeats the layer's previous audit.
    """
    record, validation = step.new_record(audit=True), _validate_again(step, version)
    summarize(record, validation, version.version)
    report, recalled = validation.report, []
    with step.write() as records:
        last = records.latest(ValidationRecord, step.name, ValidationRecord.audit)
        if last is None or (last.version, last.message) != (record.version, record.message):
            records.add(record)
        if validation.has_certain_failure:
            why = f"it fails today's checks ({report.reason}). {report.message}".removesuffix(".")
            recalled = recalls.recall(records, [version], GATE, why)

    if recalled:
        incidents.tell_readers(step.project, step.name)
        incidents.sweep_frozen_layers(step.project, step.name)
    return report


def _validate_again(step: Step, version: Version) -> Validation:
    """Validate a version again, from its delivery if possible and otherwise from its own file.

    The settings and waivers are those that it passed with, but `extent` and `near` are today's.
    """
    near = place_of(step.project, step.name)
    if validation := reread(step, version, version.pins, near=near):
        return validation  # only the delivered numbers can show a wrong CRS

    artifact, report = step.archive.artifact(version), Report.from_dict(version.report)
    if not step.layer.has_features:
        return Validation(report, step.scratch, step.layer.criteria())
    opener, checked_by = partial(geoparquet.read, artifact), criteria.for_audit(step, version)
    request = GateRequest(opener, step.layer.checks(), checked_by, step.new_folder(), write=False)
    validation = validate(request)

    # A check of how the version was made, such as a join's match rate, cannot be repeated. So a
    # check that finds nothing here keeps its original result.
    then = {result.check: result for result in report.checks}
    checks = [
        now if validation.findings[now.check] or now.check not in then else then[now.check]
        for now in validation.report.checks
    ]
    return replace(validation, report=replace(validation.report, checks=checks))
