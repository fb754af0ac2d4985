"""What Dagster has recorded of the user's own assets and checks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import dagster as dg

from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.observations import DagsterHistory, Evaluation
from spatial_assets.sensors.graph import ProjectGraph

if TYPE_CHECKING:
    from dagster._core.storage.asset_check_execution_record import AssetCheckExecutionRecord


def history_of(
    instance: dg.DagsterInstance, graph: ProjectGraph, lineage: Lineage
) -> DagsterHistory:
    """Return when each of the user's assets was last built, and how each check last ended."""
    built_at, evaluations = {}, {}
    for record in (
        instance.get_asset_records([*map(graph.key_of, lineage.own)]) if lineage.own else ()
    ):
        if built := record.asset_entry.last_materialization:
            built_at[graph.name_of(record.asset_entry.asset_key)] = built.timestamp

    keys = [graph.check_key_of(check) for check in lineage.checks]
    for key, summary in instance.event_log_storage.get_asset_check_summary_records(keys).items():
        last = summary.last_completed_check_execution_record
        if crashed_at := _crashed_at(instance, summary.last_check_execution_record):
            evaluations[graph.name_of(key)] = Evaluation(False, crashed_at, crashed=True)
        elif last and last.event and (evaluation := last.evaluation):
            blocks = not evaluation.passed and evaluation.severity is dg.AssetCheckSeverity.ERROR
            evaluations[graph.name_of(key)] = Evaluation(not blocks, last.event.timestamp)
    return DagsterHistory(built_at, evaluations)


def unreported_checks(
    instance: dg.DagsterInstance, graph: ProjectGraph, layers: Iterable[str]
) -> set[dg.AssetCheckKey]:
    """Return these layers' built-in checks that a run planned and did not get to.

    If that run failed, the UI shows them in red.
    """
    keys = [check for name in layers for check in graph.checks_of(name)]
    latest = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    return {key for key, record in latest.items() if record.status.value == "PLANNED"}


def _crashed_at(
    instance: dg.DagsterInstance, record: "AssetCheckExecutionRecord | None"
) -> float | None:
    """Return when the check's step failed, if the check raised instead of giving a result.

    Dagster leaves a check that raised as planned, like a check that was skipped.
    """
    if not (record and record.status.value == "PLANNED" and record.event and record.event.step_key):
        return None
    steps = instance.get_run_step_stats(record.run_id, [record.event.step_key])
    return next((s.end_time for s in steps if s.status and s.status.value == "FAILURE"), None)
