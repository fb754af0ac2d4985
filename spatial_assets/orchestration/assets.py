"""One Dagster asset for each layer.

The checks run inside the asset's own step, before anything is published. A separate
`@asset_check` would run after the materialization, and only when it was selected.
"""

from collections.abc import Iterator
from datetime import datetime

import dagster as dg

from checks.asset_checks import CURRENCY, check_result, check_specs, currency_result, currency_spec
from checks.core.report import Report
from checks.core.wording import listed
from resources import progress
from resources.errors import SpatialAssetsError
from resources.ledger.tables import IncidentKind, ValidationRecord, now
from sensors import graph
from sensors.graph import RESOURCE, STEP_PREFIX
from sensors.observations import Observations
from sensors.plan import Plan
from sensors.states import State
from spatial_assets.advice import next_steps
from spatial_assets.gate.map_files import Map, stored_maps
from spatial_assets.kinds.base import Layer
from spatial_assets.lifecycle.audit import audit
from spatial_assets.lifecycle.refresh import refresh
from spatial_assets.orchestration import metadata
from spatial_assets.planning import currency_of, plan_of
from spatial_assets.project import Project

POOL = "spatial_assets"
ERROR = "error"
"""The key, in a failure's metadata, of a problem that is no verdict."""

Event = dg.MaterializeResult[None] | dg.AssetCheckResult


def layer_asset(name: str, layer: Layer) -> dg.AssetsDefinition:
    key, parents = graph.key_of(name), [*dict.fromkeys(layer.parents)]
    origin = f"`{layer.kind}` of {', '.join(parents)}." if parents else "Checked on arrival."
    spec = dg.AssetSpec(
        key,
        description=layer.description or origin,
        group_name="spatial_layers",
        kinds={"parquet" if layer.has_features else "pmtiles"},
        skippable=True,
    )

    # Dagster would name inputs and outputs after the layers, and refuses "input" or "type".
    @dg.multi_asset(
        name=STEP_PREFIX + name,
        ins={
            STEP_PREFIX + p: dg.AssetIn(graph.key_of(p), dagster_type=dg.Nothing) for p in parents
        },
        outs={"version": dg.AssetOut.from_spec(spec, dagster_type=dg.Nothing, is_required=False)},
        check_specs=[
            *check_specs(key, layer.checks()),
            *[currency_spec(key)] * layer.is_made_of_parts,
        ],
        can_subset=True,
        required_resource_keys={RESOURCE},
        pool=POOL,
        # Ahead of users' own assets, one of which could take the whole process with it.
        op_tags={"dagster/priority": 1},
    )
    def asset(context: dg.AssetExecutionContext) -> Iterator[Event]:
        progress.begin(name)
        work = _materialize if key in context.selected_asset_keys else _audit
        try:
            yield from work(context, getattr(context.resources, RESOURCE).current(), name)
        except SpatialAssetsError as error:
            problem = {ERROR: dg.MetadataValue.text(str(error))}
            raise dg.Failure(f"{name}: error. {error}", problem, allow_retries=False) from None

    return asset


def _materialize(context: dg.AssetExecutionContext, project: Project, name: str) -> Iterator[Event]:
    began = now()
    lineage = graph.with_own_checks(graph.whole_graph(context), project.lineage.up_to(name))
    companions = [*map(graph.name_of, context.job_def.asset_layer.selected_asset_keys)]
    history = graph.history_of(context.instance, lineage)
    plan = refresh(project, name, lineage.checks, history, companions)
    if (stamp := plan.seen.sources.get(name)) and stamp.passed_over:
        context.log.info(f"Took {stamp.name}, and passed over {listed(stamp.passed_over)}.")
    if not _has_materialized(plan, name, began):
        yield from _refusal(context, project, plan, name)
    record, published = plan.ledger.validated[name], plan.ledger.published[name]
    with project.ledger.read() as records:
        version = records.version(name, published.version)
        is_latest = record.version == version.version
        stored = records.whole(ValidationRecord, record.id).report if is_latest else None
    report, maps = (
        Report.from_dict(stored or version.report),
        stored_maps(project.store, version.folder),
    )
    outcome = "rolled back" if published.rollback else "published"
    uri = str(project.store.published / str(project.exports[name][0].file))
    # Unchanged input repeats its version: to yield nothing would make Dagster skip a join.
    yield dg.MaterializeResult(
        asset_key=graph.key_of(name),
        data_version=dg.DataVersion(version.version),
        metadata={
            "outcome": outcome if published.published_at >= began else "unchanged",
            "state": "rejected" if plan.state(name) is State.REJECTED else "ok",
            "frozen": False,
            **metadata.of_version(report, uri, maps),
        },
        check_results=_check_results(context, project, name, report, maps),
    )


def _has_materialized(plan: Plan, name: str, began: datetime) -> bool:
    """A rollback counts, even while a rejection from before this step is still open."""
    if plan.state(name) is not State.REJECTED:
        return plan.state(name) in (State.OK, State.CHECK_FAILED)
    rejection = plan.ledger.incident(name, IncidentKind.REJECTION)
    published = plan.ledger.published.get(name)
    return bool(rejection and published and rejection.opened_at < began <= published.published_at)


def _refusal(
    context: dg.AssetExecutionContext, project: Project, plan: Plan, name: str
) -> Iterator[Event]:
    description = f"{name}: {plan.state(name)}. {plan.reason(name)}"
    if rejection := plan.ledger.incident(name, IncidentKind.REJECTION):
        description = f"{name}: rejected ({rejection.cause}). {rejection.summary}"
        with project.ledger.read() as records:
            record = records.whole(ValidationRecord, plan.ledger.validated[name].id)
        if record.report:
            report, maps = (
                Report.from_dict(record.report),
                stored_maps(project.store, record.quarantine),
            )
            yield from _check_results(context, project, name, report, maps)
    raise dg.Failure(description, allow_retries=False)


def _audit(context: dg.AssetExecutionContext, project: Project, name: str) -> Iterator[Event]:
    version, report = audit(project, name)
    yield from _check_results(
        context, project, name, report, stored_maps(project.store, version.folder)
    )
    if not report.passed:
        raise dg.Failure(
            f"{name}: rejected ({report.reason}). {report.message}", allow_retries=False
        )


def _check_results(
    context: dg.AssetExecutionContext,
    project: Project,
    name: str,
    report: Report,
    maps: list[Map],
) -> list[dg.AssetCheckResult]:
    selected = {check.name for check in context.selected_asset_check_keys}
    served = None if report.passed else project.ledger.snapshot([name]).served.get(name)
    steps = next_steps(name, project.config.sources.get(name), report, served)
    results = [
        check_result(graph.key_of(name), result, metadata.of_check(result, report, maps, steps))
        for result in report.checks
        if result.check in selected
    ]
    if CURRENCY in selected:
        plan = plan_of(project, project.lineage.up_to(name), Observations())
        found = currency_of(project, plan)[name]
        results.append(currency_result(graph.key_of(name), str(found), passed=not found.behind))
    return results
