"""The checks that say how a layer stands. They stop nothing, and are kept up to date.

On the graph a red check means "do not use this", and a yellow one that something waits.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData as Target,
)

from spatial_assets.checks.core.report import CheckResult, Report
from spatial_assets.checks.geometry_validity import GeometryValidity
from spatial_assets.gate.collecting import FLAWS
from spatial_assets.layers.base import Layer
from spatial_assets.maps.files import stored_maps
from spatial_assets.orchestration.metadata import (
    Metadata,
    check_result,
    of_advice,
    of_pass,
    of_row_file,
    what_to_press,
)
from spatial_assets.orchestration.rejections import Rejection
from spatial_assets.pipeline.incidents.quarantine import OFFENDING
from spatial_assets.pipeline.planning import union_parts_of
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.rule_status import rule_status
from spatial_assets.planner.plan import Plan
from spatial_assets.planner.states import State
from spatial_assets.planner.union_parts import UnionParts
from spatial_assets.reports.advice import NextStep, aligned
from spatial_assets.reports.concerns import RUN, Concerns
from spatial_assets.reports.links import Links
from spatial_assets.resources.ledger.tables import IncidentKind, Version
from spatial_assets.resources.storage.digests import digest
from spatial_assets.sensors.graph import STATUS, ProjectGraph
from spatial_assets.sensors.history import unreported_checks

PARTS_CURRENT = "parts_current"
WARN, ERROR = dg.AssetCheckSeverity.WARN, dg.AssetCheckSeverity.ERROR


def status_specs(key: dg.AssetKey, layer: Layer) -> list[dg.AssetCheckSpec]:
    """Return the specs of a layer's `status` check and, for a union, of `parts_current`."""
    descriptions = {
        STATUS: "Its state, as `spatial-assets status` gives it. Red: it is frozen, and must not "
        "be used. Yellow: something waits, and any published version may be used."
    }
    if layer.is_made_of_parts:
        descriptions[PARTS_CURRENT] = "Passes while every part is up to date."
    return [dg.AssetCheckSpec(n, asset=key, description=text) for n, text in descriptions.items()]


def report_of(project: Project, version: Version) -> Report:
    """Return a version's report from the last time that it passed the gate."""
    with project.ledger.read() as records:
        stored = records.version(version.layer, version.version)
        return Report.from_dict(records.last_pass(stored).report or stored.report)


def _where_rows_are(
    project: Project, version: Version, result: CheckResult, report: Report
) -> Metadata:
    """Return the file and the maps of the rows that a check mended or warns of, if it has any."""
    folder, file = None, FLAWS
    if result.warned_rows:
        with project.ledger.read() as records:
            folder, file = records.last_pass(version).quarantine, OFFENDING
    elif result.check == GeometryValidity.name and report.repaired:
        folder = version.folder
    if folder is None:
        return {}
    return of_row_file(f"{project.store.shown(folder)}/{file}", stored_maps(project.store, folder))


def published_results(
    project: Project, version: Version, report: Report, key: dg.AssetKey, note: str = ""
) -> list[dg.AssetCheckResult]:
    """Return the results that a version passed with, and a warning for each rule yet to be met."""
    unmet = rule_status(project, version).unmet
    finding = f"Version {version.version} has not met this rule yet."
    # An earlier release may have published it before there was such a check.
    newer = {each.name for each in project.layer(version.layer).checks()}
    newer -= {result.check for result in report.checks}
    untried = f"Version {version.version} is older than this check, which applies to the next."
    return [
        *(
            of_pass(key, result, report, note, _where_rows_are(project, version, result, report))
            for result in report.checks
            if result.check not in unmet
        ),
        *(check_result(key, name, untried, {}, passed=True) for name in sorted(newer)),
        *(check_result(key, name, finding, {}, passed=False, severity=WARN) for name in unmet),
    ]


@dataclass(frozen=True)
class StatusChecks:
    """The results of each layer's checks according to one plan, for a step or for the UI."""

    project: Project
    plan: Plan
    _rejections: dict[str, Rejection | None] = field(default_factory=dict, init=False)

    def rejection(self, name: str) -> Rejection | None:
        """Return the layer's open rejection, if it has one. Its report and maps are read once."""
        if name not in self._rejections:
            self._rejections[name] = Rejection.of(self.project, self.plan, self._concerns, name)
        return self._rejections[name]

    @cached_property
    def _concerns(self) -> Concerns:
        return Concerns(self.project, self.plan)

    @cached_property
    def _unions(self) -> dict[str, UnionParts]:
        return union_parts_of(self.project, self.plan)

    def stamp(self, name: str) -> str:
        """Return a stamp that changes whenever the results of the layer's checks would."""
        plan, record = self.plan, self.plan.ledger.validated.get(name)
        told = [plan.state(name), plan.reason(name), str(self._unions.get(name))]
        told += [str(name in self._concerns.overdue), str(Links(self.project).report)]
        if name in plan.frozen:  # what it waits for changes as the layers above it are mended
            told += aligned(self._concerns.of_layer(name)[0].steps)
        return digest([*told, record and record.id, plan.ledger.state_stamp(name)])[:12]

    def results(self, name: str, key: dg.AssetKey) -> Iterator[dg.AssetCheckResult]:
        """Yield the result of the layer's `status` check and, for a union, of `parts_current`."""
        plan, links, concerns = self.plan, Links(self.project), self._concerns.of_layer(name)
        state, is_frozen = plan.state(name), name in plan.frozen
        heading = f"{state}, frozen: do not use it" if is_frozen else state
        if state is State.OK and concerns:
            heading = concerns[0].heading
        sentences, facts = [f"{heading}.", plan.reason(name)], Metadata()
        if rejection := self.rejection(name):
            sentences.append(rejection.finding)
            facts = rejection.metadata
        elif concerns and is_frozen:
            sentences += concerns[0].remarks
        elif name in plan.ledger.served and state is not State.OK:
            sentences.append("What is published may be used.")
        if name in self._concerns.overdue:
            sentences.append(concerns[-1].finding)

        steps = [step for concern in concerns for step in concern.steps]
        if not steps and state is not State.OK and plan.tasks(name):
            steps = [NextStep("To bring it up to date", RUN)]
        facts = facts | of_advice(steps)
        if links.report:
            facts["report"] = dg.MetadataValue.url(links.report)
        yield check_result(
            key,
            STATUS,
            " ".join(filter(None, sentences)),
            facts,
            passed=state is State.OK and name not in self._concerns.overdue,
            severity=ERROR if is_frozen else WARN,
            advice=what_to_press(steps, links),
        )
        if parts := self._unions.get(name):
            passed = not parts.not_current
            yield check_result(key, PARTS_CURRENT, str(parts), {}, passed=passed, severity=WARN)

    def verdicts(
        self, name: str, key: dg.AssetKey, severity: dg.AssetCheckSeverity
    ) -> list[dg.AssetCheckResult]:
        """Return the gate's results for an open rejection, or else for the published version."""
        if rejection := self.rejection(name):
            return rejection.results(key, severity)
        if not (version := self.plan.ledger.served.get(name)):
            if not self.plan.ledger.incident(name, IncidentKind.FAILURE):
                return []
            layer, why = self.project.layer(name), f"Nothing was checked. {self.plan.reason(name)}"
            names = [*(check.name for check in layer.checks()), *layer.named_rules]
            return [check_result(key, each, why, {}, passed=False, severity=WARN) for each in names]
        note = f"This result is for the published version, {version.version}."
        return published_results(self.project, version, report_of(self.project, version), key, note)

    def evaluations(
        self, names: Iterable[str], graph: ProjectGraph, instance: dg.DagsterInstance
    ) -> list[dg.AssetCheckEvaluation]:
        """Return these layers' check evaluations, to be reported between runs.

        A rejection that harms nobody, since the published version may still be used, is shown in
        yellow from then on.
        """
        keys = {name: graph.key_of(name) for name in names}
        unreported = unreported_checks(instance, graph, keys)
        skipped = {check.asset_key for check in unreported}

        results: list[dg.AssetCheckResult] = []
        for name, key in keys.items():
            results += self.results(name, key)
            is_harmless = self._is_harmless_rejection(name)
            if is_harmless or key in skipped:
                results += [
                    each
                    for each in self.verdicts(name, key, WARN if is_harmless else ERROR)
                    if dg.AssetCheckKey(key, str(each.check_name)) in unreported
                    or (is_harmless and not each.passed)
                ]

        return as_evaluations(results, instance)

    def _is_harmless_rejection(self, name: str) -> bool:
        ledger = self.plan.ledger
        is_usable = name in ledger.served and name not in self.plan.frozen
        return is_usable and ledger.incident(name, IncidentKind.REJECTION) is not None


def as_evaluations(
    results: Sequence[dg.AssetCheckResult], instance: dg.DagsterInstance
) -> list[dg.AssetCheckEvaluation]:
    """Return results as evaluations, which Dagster records although no run selected the checks."""
    targets = _targets(instance, [*{each.asset_key for each in results if each.asset_key}])
    return [
        dg.AssetCheckEvaluation(
            asset_key=each.asset_key,
            check_name=str(each.check_name),
            passed=each.passed,
            metadata=each.metadata,
            target_materialization_data=targets.get(each.asset_key),
            severity=each.severity,
            description=each.description,
        )
        for each in results
        if each.asset_key
    ]


def _targets(instance: dg.DagsterInstance, keys: list[dg.AssetKey]) -> dict[dg.AssetKey, Target]:
    """Return each asset's latest materialization, as the target of a check's evaluation.

    The UI's graph shows only the checks that are of an asset's latest materialization.
    """
    entries = (record.asset_entry for record in (instance.get_asset_records(keys) if keys else ()))
    return {
        entry.asset_key: Target(
            storage_id=last.storage_id, run_id=last.run_id, timestamp=last.timestamp
        )
        for entry in entries
        if (last := entry.last_materialization_record)
    }
