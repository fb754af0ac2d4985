"""One Dagster asset for each layer.

The checks run inside the asset's own step, before anything is published. A separate
`@asset_check` would run after the materialization, and only when it was selected.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import dagster as dg

from spatial_assets.checks.core.check import Check
from spatial_assets.layers.base import Layer
from spatial_assets.maps.files import stored_maps
from spatial_assets.orchestration import metadata
from spatial_assets.orchestration.loading import io_manager_key
from spatial_assets.orchestration.status_checks import (
    ERROR,
    WARN,
    StatusChecks,
    as_evaluations,
    published_results,
    report_of,
    status_specs,
)
from spatial_assets.pipeline.decisions.subjects import subject_of_recall
from spatial_assets.pipeline.exporting.alterations import describe
from spatial_assets.pipeline.incidents.audit import audit
from spatial_assets.pipeline.planning import plan_of
from spatial_assets.pipeline.project import Project
from spatial_assets.pipeline.refresh import refresh
from spatial_assets.planner.observations import Observations
from spatial_assets.planner.plan import Plan
from spatial_assets.planner.selection import BATCH_TAG, CAUSE_TAG, NEIGHBOURS_TAG
from spatial_assets.planner.states import State
from spatial_assets.reports.advice import steps_after_audit
from spatial_assets.reports.links import Links
from spatial_assets.resources import progress
from spatial_assets.resources.errors import SpatialAssetsError
from spatial_assets.resources.ledger.tables import Alteration, IncidentKind, now
from spatial_assets.sensors.graph import (
    LAYER_TAG,
    PROJECT_TAG,
    ProjectGraph,
    project_tag,
    whole_graph,
)
from spatial_assets.sensors.history import history_of
from spatial_assets.wording import listed

POOL = "spatial_assets"
PROBLEM = "error"
"""The metadata key under which a failure gives an error, as opposed to a rejection."""

Event = dg.MaterializeResult[None] | dg.AssetCheckResult | dg.AssetCheckEvaluation


def check_specs(layer: dg.AssetKey, checks: Iterable[Check]) -> list[dg.AssetCheckSpec]:
    """Return a blocking asset check's spec for each of the gate's checks on a layer."""
    return [
        dg.AssetCheckSpec(check.name, asset=layer, blocking=True, description=check.description)
        for check in checks
    ]


def layer_asset(project: Project, name: str, spec: dg.AssetSpec) -> dg.AssetsDefinition:
    """Return a layer's asset, which refreshes the layer, or audits it in a checks-only run."""
    layer = project.layer(name)
    own = spec.replace_attributes(deps=[]).merge_attributes(metadata={LAYER_TAG: name})
    out = dg.AssetOut.from_spec(own, is_required=False, io_manager_key=io_manager_key(project))

    # Dagster would name inputs and outputs after the layers, and refuses "input" or "type".
    @dg.multi_asset(
        name=project.named(f"layer_{name}"),
        ins={
            f"input_{n}": dg.AssetIn(
                dep.asset_key, dagster_type=dg.Nothing, partition_mapping=dep.partition_mapping
            )
            for n, dep in enumerate(spec.deps)
        },
        outs={"version": out},
        check_specs=layer_check_specs(spec.key, layer),
        can_subset=True,
        pool=POOL,
        op_tags={
            PROJECT_TAG: project_tag(project.config.key_prefix),
            LAYER_TAG: name,
            # Users' own assets run last, since a crash in one of them could end the whole process.
            # Before them run the layers with a query or a function, which could hang until its
            # timeout.
            "dagster/priority": 1 if layer.timeouts else 2,
        },
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[Event]:
        try:
            step = _AssetRun(context, _as_it_stands(project, context.run.run_id), name)
            yield from step.materialize() if context.selected_asset_keys else step.audit()
        except SpatialAssetsError as error:
            problem = {PROBLEM: dg.MetadataValue.text(str(error))}
            raise dg.Failure(f"{name}: error. {error}", problem, allow_retries=False) from None

    return asset


_project_of_run: dict[str, Project] = {}


def _as_it_stands(project: Project, run_id: str) -> Project:
    """Return the project as it stands now. The steps of a run share it while it is not edited.

    Otherwise each step would set up the sources and exports of all the other layers again.
    """
    now, shared = project.current(), _project_of_run.get(run_id)
    if shared and shared.config is now.config and shared.pins == now.pins:
        return shared
    _project_of_run.clear()
    _project_of_run[run_id] = now
    return now


def layer_check_specs(key: dg.AssetKey, layer: Layer) -> list[dg.AssetCheckSpec]:
    """Return the specs of all that a layer's step reports: the gate's checks, rules and status."""
    return [
        *check_specs(key, layer.checks()),
        *_rule_specs(key, layer),
        *status_specs(key, layer),
    ]


def _rule_specs(key: dg.AssetKey, layer: Layer) -> Iterator[dg.AssetCheckSpec]:
    for name, rule in layer.named_rules.items():
        description = metadata.as_markdown(f"Your rule: {rule.summary}.")
        yield dg.AssetCheckSpec(
            name, asset=key, blocking=rule.severity == "block", description=description
        )


@dataclass(frozen=True)
class _AssetRun:
    """One execution of a layer's asset, as Dagster's events."""

    context: dg.AssetExecutionContext
    project: Project
    name: str

    @property
    def _key(self) -> dg.AssetKey:
        """The asset's key in this run, which `map_asset_specs` may have changed."""
        checks = (check.asset_key for check in self.context.selected_asset_check_keys)
        keys: list[dg.AssetKey] = [*self.context.selected_asset_keys, *checks]
        return keys[0]

    @cached_property
    def _graph(self) -> ProjectGraph:
        return ProjectGraph(whole_graph(self.context), self.project.config.key_prefix)

    def _reported(self, results: Iterable[dg.AssetCheckResult]) -> Sequence[Event]:
        """Return the events for the results of the checks that this run is to report.

        A batch selects no checks and reports them all, as `ProjectGraph.selection` explains.
        """
        selected = self.context.selected_asset_check_keys
        is_unplanned = BATCH_TAG in self.context.run.tags and not selected
        names = {
            key.name for key in (self._graph.checks_of(self.name) if is_unplanned else selected)
        }
        wanted = [result for result in results if result.check_name in names]
        return as_evaluations(wanted, self.context.instance) if is_unplanned else wanted

    def _status_checks(self, plan: Plan | None = None) -> StatusChecks:
        """Return the layer's status checks, from the step's last plan if that is given.

        The step's plan covers only its own layer. A union also reports on its parts, and a frozen
        layer on the recalled layer above it, so these get a new plan.
        """
        project, name = self.project, self.name
        if plan is None or name in plan.frozen or project.layer(name).is_made_of_parts:
            plan = plan_of(project, project.lineage.up_to(name), Observations())
        return StatusChecks(project, plan)

    def _status(self, status_checks: StatusChecks) -> Sequence[Event]:
        return self._reported(status_checks.results(self.name, self._key))

    @contextmanager
    def _reporting_progress(self) -> Iterator[None]:
        run_log = progress.Watcher(waiting=self.context.log.info)
        with progress.working_on(self.name), progress.watched_by(run_log):
            yield

    def materialize(self) -> Iterator[Event]:
        """Refresh the layer and yield its materialization, or else yield its checks and fail."""
        context, project, name, began = self.context, self.project, self.name, now()
        graph = self._graph
        lineage = graph.with_own_checks(project.lineage.up_to(name))
        companions = [*map(graph.name_of, context.job_def.asset_layer.selected_asset_keys)]
        companions += context.run.tags.get(NEIGHBOURS_TAG, "").split(",")
        history = history_of(context.instance, graph, lineage)

        try:
            with self._reporting_progress():
                plan = refresh(project, name, lineage.checks, history, companions)
        except SpatialAssetsError:
            yield from self._after_error()
            raise

        alterations = self._alterations_since(began)
        for sentence in alterations:
            context.log.warning(sentence)
        if (stamp := plan.seen.sources.get(name)) and stamp.passed_over:
            context.log.info(f"Took {stamp.name}, and passed over {listed(stamp.passed_over)}.")

        if _has_materialized(plan, name, began):
            yield from self._materialization(plan, began, alterations)
            return

        status_checks = self._status_checks(plan)
        yield from self._status(status_checks)
        if self._has_only_tidied_up(plan, began):
            yield from self._reported(status_checks.verdicts(name, self._key, WARN))
            return

        description, severity = f"{name}: {plan.state(name)}. {plan.reason(name)}", ERROR
        if rejection := status_checks.rejection(name):
            description = f"{name}: rejected ({rejection.incident.cause}). {rejection.finding}"
            if rejection.record.checked_at < began and name in plan.ledger.served:
                severity = WARN
        yield from self._reported(status_checks.verdicts(name, self._key, severity))
        raise dg.Failure(description, allow_retries=False)

    def _has_only_tidied_up(self, plan: Plan, began: datetime) -> bool:
        """Whether a run that nobody launched by hand has found nothing new in a layer that waits.

        Such a step does not fail, or the UI would show a recalled layer as if its run had crashed.
        """
        if CAUSE_TAG not in self.context.run.tags:
            return False
        record = plan.ledger.validated.get(self.name)
        if record is None or record.checked_at >= began or self.name not in plan.frozen:
            return False
        # Only a failure is sure to keep Dagster from running the assets below.
        selected = self.context.job_def.asset_layer.selected_asset_keys
        return whole_graph(self.context).get(self._key).child_keys.isdisjoint(selected)

    def _alterations_since(self, began: datetime) -> list[str]:
        with self.project.ledger.read() as records:
            found = records.alterations_since(began, Alteration.layer == self.name)
        return [describe(alteration, self.project.store) for alteration in found]

    def _after_error(self) -> Iterator[Event]:
        """Yield the checks' results after an error, or the UI shows them red with no reason."""
        with suppress(SpatialAssetsError):  # it may be the ledger that failed
            status_checks = self._status_checks()
            yield from self._status(status_checks)
            yield from self._reported(status_checks.verdicts(self.name, self._key, WARN))

    def _materialization(
        self, plan: Plan, began: datetime, alterations: list[str]
    ) -> Iterator[Event]:
        """Yield the materialization of the published version, and then its checks' results."""
        project, published = self.project, plan.ledger.published[self.name]
        version = plan.ledger.served[self.name]
        report, maps = report_of(project, version), stored_maps(project.store, version.folder)
        outcome = "rolled back" if published.rollback else "published"
        uri = str(project.store.published / project.main_file(self.name))
        passes = published_results(project, version, report, self._key)
        status = [*self._status_checks(plan).results(self.name, self._key)]

        # Metadata on the result would be stored twice, maps and all: also with the step's output.
        self.context.add_asset_metadata(
            {
                "outcome": outcome if published.published_at >= began else "unchanged",
                **({"altered": "\n".join(alterations)} if alterations else {}),
                **metadata.of_version(report, uri, maps),
            },
            self._key,
        )
        # Unchanged input repeats its version: to yield nothing would make Dagster skip a join.
        yield dg.MaterializeResult(
            asset_key=self._key, data_version=dg.DataVersion(version.version)
        )
        yield from self._reported([*passes, *status])

    def audit(self) -> Iterator[Event]:
        """Put the published version through the gate again, and yield the checks' results."""
        project, name, key = self.project, self.name, self._key
        with self._reporting_progress():
            version, report = audit(project, name)

        ledger, still_waits = project.ledger.snapshot([name]), ""
        if ledger.incident(name, IncidentKind.REJECTION):
            still_waits = " A later version was rejected: see the status check."
        note = f"This checked the published version, {version.version}.{still_waits}"
        latest, undo = ledger.arrived.get(name), None
        arrival = latest.number if latest and latest.source_hash == version.source_hash else None
        if version.key in ledger.recalled:
            undo = subject_of_recall(ledger, name, version.version)
        steps = steps_after_audit(name, project.source_layers.get(name), report, arrival, undo)
        facts = metadata.of_advice(steps)
        facts |= metadata.of_failure(report, stored_maps(project.store, version.folder))

        yield from self._status(self._status_checks())
        yield from self._reported(
            metadata.of_pass(key, result, report, note)
            if result.passed
            else metadata.check_result(
                key,
                result.check,
                f"{result.message} {note}",
                facts | {**result.figures},
                passed=False,
                advice=metadata.what_to_press(steps, Links(project)),
            )
            for result in report.checks
        )

        # Rules apply to deliveries. Applying a new rule here would recall a version that was
        # delivered before the rule existed.
        rules = project.layer(name).named_rules
        note = f"This result is from when {version.version} passed.{still_waits}"
        results = published_results(project, version, report_of(project, version), key, note)
        yield from self._reported(each for each in results if each.check_name in rules)

        if not report.passed:
            raise dg.Failure(
                f"{name}: rejected ({report.reason}). {report.message}", allow_retries=False
            )


def _has_materialized(plan: Plan, name: str, began: datetime) -> bool:
    """Whether the step counts as a materialization. A rollback does, even during a rejection."""
    if plan.state(name) is not State.REJECTED:
        return plan.state(name) in (State.OK, State.CHECK_FAILED)
    published = plan.ledger.published.get(name)
    return bool(published and began <= published.published_at)
