"""An open rejection, as the Dagster UI shows it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import dagster as dg

from spatial_assets.checks.core.report import Report
from spatial_assets.maps.files import stored_maps
from spatial_assets.orchestration import metadata
from spatial_assets.orchestration.metadata import Metadata, check_result
from spatial_assets.pipeline.incidents.quarantine import OFFENDING
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.plan import Plan
from spatial_assets.reports.concerns import Concern, Concerns
from spatial_assets.reports.links import Links
from spatial_assets.resources.ledger.tables import Arrival, Incident, IncidentKind, ValidationRecord


@dataclass(frozen=True)
class Rejection:
    """A layer's open rejection, with the validation and any arrival that it is about."""

    project: Project
    concern: Concern
    incident: Incident
    record: ValidationRecord
    arrival: Arrival | None

    @classmethod
    def of(cls, project: Project, plan: Plan, concerns: Concerns, name: str) -> Self | None:
        """Read the layer's open rejection from the ledger, or return None if it has none."""
        if not (incident := plan.ledger.incident(name, IncidentKind.REJECTION)):
            return None
        record, _ = concerns.rejected(name)
        with project.ledger.read() as records:
            arrival = records.whole(Arrival, record.arrival_id) if record.arrival_id else None
        return cls(project, concerns.of_incident(incident), incident, record, arrival)

    @cached_property
    def _report(self) -> Report | None:
        return Report.from_dict(self.record.report) if self.record.report else None

    @property
    def _consequence(self) -> str:
        """Sentences that say which delivery this is, if any, and what is still published."""
        if self.arrival is None:
            return self.concern.use
        return (
            f"This is arrival {self.arrival.number}, {self.arrival.file_name}. {self.concern.use}"
        )

    @property
    def finding(self) -> str:
        """Why the delivery or build was rejected, and what is still published."""
        return f"{self.incident.summary} {self._consequence}"

    @cached_property
    def metadata(self) -> Metadata:
        """The UI's metadata: the incident, the quarantine folder, advice and the report's facts."""
        report, quarantine = self._report, self.record.quarantine
        found: Metadata = {"incident": self.incident.id}
        if quarantine:
            found["kept in"] = dg.MetadataValue.path(folder := self.project.store.shown(quarantine))
            if report and report.faulty:
                found["offending rows, in full"] = dg.MetadataValue.path(f"{folder}/{OFFENDING}")
        found |= metadata.of_advice(self.concern.steps)
        if report:
            found |= metadata.of_failure(report, stored_maps(self.project.store, quarantine))
        return found

    def results(
        self, key: dg.AssetKey, severity: dg.AssetCheckSeverity
    ) -> list[dg.AssetCheckResult]:
        """Return the results of the gate's checks and the rules, with failures at this severity.

        If nothing could be read, every check fails.
        """
        advice = metadata.what_to_press(self.concern.steps, Links(self.project))

        def failed(check: str, finding: str, figures: Metadata) -> dg.AssetCheckResult:
            told, facts = f"{finding} {self._consequence}", self.metadata | figures
            return check_result(
                key, check, told, facts, passed=False, severity=severity, advice=advice
            )

        layer = self.project.layer(self.incident.layer)
        names = [*(check.name for check in layer.checks()), *layer.named_rules]
        if self._report is None:
            why = f"Nothing could be checked. {self.incident.summary}"
            return [failed(check, why, {}) for check in names]
        return [
            metadata.of_pass(key, result, self._report)
            if result.passed
            else failed(result.check, result.message, {**result.figures})
            for result in self._report.checks
            if result.check in names
        ]
