"""Judge a published version again, and recall it if it proves wrong."""

from checks.core.report import Report
from resources.errors import ConfigError
from resources.ledger import recalls
from resources.ledger.records import GATE
from resources.ledger.tables import ValidationRecord, Version
from spatial_assets.lifecycle import incidents
from spatial_assets.lifecycle.replay import replay, restore
from spatial_assets.lifecycle.step import Step, locked_step
from spatial_assets.lifecycle.summaries import summarize
from spatial_assets.project import Project


def audit(project: Project, name: str) -> tuple[Version, Report]:
    """What a checks-only run does. It never looks at a pending delivery."""
    with locked_step(project, name) as step:
        if name not in step.ledger.served:
            raise ConfigError("It has no published version to check.")
        version = step.with_report(step.ledger.served[name])
        restore(step, version)
        return version, audit_version(step, version)


def audit_version(step: Step, version: Version) -> Report:
    record, validation = step.new_record(audit=True), replay(step, version)
    summarize(record, validation, version.version)
    report, recalled = validation.report, []
    with step.write() as records:
        last = records.latest(ValidationRecord, step.name, ValidationRecord.audit)
        if last is None or (last.version, last.message) != (record.version, record.message):
            records.add(record)
        if validation.is_disproved:
            why = f"it fails today's checks ({report.reason}). {report.message}".removesuffix(".")
            recalled = recalls.recall(records, [version], GATE, why)
    if recalled:
        incidents.tell_readers(step.project, step.name)
        incidents.assess(step.project, step.name)
    return report
