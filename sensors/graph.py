"""Between the planner's plain names and Dagster's asset graph."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import dagster as dg

from sensors.lineage import Lineage
from sensors.observations import DagsterHistory, Evaluation

if TYPE_CHECKING:
    from dagster._core.definitions.assets.graph.asset_graph import AssetGraph
    from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecord

RESOURCE = "spatial_assets_project"
STEP_PREFIX = "layer_"


def name_of(key: dg.AssetKey | dg.AssetCheckKey) -> str:
    return key.to_user_string()


def key_of(name: str) -> dg.AssetKey:
    return dg.AssetKey.from_user_string(name)


def whole_graph(context: dg.AssetExecutionContext) -> "AssetGraph":
    """A job's own graph lacks the checks that were not selected."""
    graph = context.job_def.asset_layer.asset_graph
    while graph.source_asset_graph is not graph:
        graph = graph.source_asset_graph
    return graph


def lineage_in(graph: "AssetGraph", layers: Lineage) -> Lineage:
    """The layers that Dagster has loaded, with the user's assets below them and their checks."""
    absent = {name for name in layers.parents if not graph.has(key_of(name))}
    absent |= layers.below(absent)
    parents = {name: inputs for name, inputs in layers.parents.items() if name not in absent}
    own: set[dg.AssetKey] = set()
    pending = [*map(key_of, parents)]
    while pending:
        children = graph.get(pending.pop()).child_keys - own
        fresh = [key for key in children if not _is_ours(graph, key)]
        own.update(fresh)
        pending += fresh
    known = {*parents, *map(name_of, own)}
    nodes = {name_of(key): graph.get(key) for key in sorted(own)}
    for name, node in nodes.items():
        parents[name] = sorted(known.intersection(map(name_of, node.parent_keys)))
    unlaunchable = {
        n for n, node in nodes.items() if node.is_partitioned or not node.is_materializable
    }
    lineage = replace(layers, parents=parents, own={*nodes}, unlaunchable=unlaunchable)
    return with_own_checks(graph, lineage)


def with_own_checks(graph: "AssetGraph", lineage: Lineage) -> Lineage:
    checks = {
        name_of(check): name
        for name in lineage.parents
        if name not in lineage.unlaunchable and graph.has(key_of(name))
        for check in sorted(graph.get(key_of(name)).check_keys)
        if not _is_ours(graph, check) and graph.get_check_spec(check).blocking
    }
    return replace(lineage, checks=checks)


def _is_ours(graph: "AssetGraph", key: dg.AssetKey | dg.AssetCheckKey) -> bool:
    definition = graph.assets_def_for_key(key)
    return definition.is_executable and RESOURCE in definition.required_resource_keys


def history_of(instance: dg.DagsterInstance, lineage: Lineage) -> DagsterHistory:
    built_at, evaluations = {}, {}
    for record in instance.get_asset_records([*map(key_of, lineage.own)]) if lineage.own else ():
        if built := record.asset_entry.last_materialization:
            built_at[name_of(record.asset_entry.asset_key)] = built.timestamp
    keys = [dg.AssetCheckKey.from_user_string(check) for check in lineage.checks]
    for key, summary in instance.event_log_storage.get_asset_check_summary_records(keys).items():
        last = summary.last_completed_check_execution_record
        if crashed_at := _crashed_at(instance, summary.last_check_execution_record):
            evaluations[name_of(key)] = Evaluation(False, crashed_at, crashed=True)
        elif last and last.event and (evaluation := last.evaluation):
            blocks = not evaluation.passed and evaluation.severity is dg.AssetCheckSeverity.ERROR
            evaluations[name_of(key)] = Evaluation(not blocks, last.event.timestamp)
    return DagsterHistory(built_at, evaluations)


def _crashed_at(
    instance: dg.DagsterInstance, record: "AssetCheckExecutionRecord | None"
) -> float | None:
    """Dagster leaves a check that raised as planned, like one that was skipped."""
    if not (record and record.status.value == "PLANNED" and record.event and record.event.step_key):
        return None
    steps = instance.get_run_step_stats(record.run_id, [record.event.step_key])
    return next((s.end_time for s in steps if s.status and s.status.value == "FAILURE"), None)


def selection(
    graph: "AssetGraph", lineage: Lineage, names: Iterable[str]
) -> tuple[list[dg.AssetKey], list[dg.AssetCheckKey]]:
    """With their checks, and the other outputs of any step that cannot be run in part."""
    keys: set[dg.AssetKey | dg.AssetCheckKey] = set()
    for name in names:
        key = dg.AssetCheckKey.from_user_string(name) if name in lineage.checks else key_of(name)
        keys |= graph.get_execution_set_asset_and_check_keys(key)
    assets = {key for key in keys if isinstance(key, dg.AssetKey)}
    checks = {key for key in keys if isinstance(key, dg.AssetCheckKey)}
    return sorted(assets), sorted(checks | graph.get_check_keys_for_assets(assets))
