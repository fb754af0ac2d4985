"""The schedule that refreshes every source once a day."""

from collections.abc import Iterator, Mapping

import dagster as dg

from spatial_assets.pipeline.project import Project
from spatial_assets.planner.observations import Observations
from spatial_assets.planner.plan import Plan
from spatial_assets.planner.selection import runs_of
from spatial_assets.sensors.executing import has_crashed, run_config_for
from spatial_assets.sensors.graph import ProjectGraph


def daily_refresh(
    project: Project, sources: Mapping[str, dg.AssetKey]
) -> list[dg.ScheduleDefinition]:
    """Return the schedule for these sources, or no schedule if `schedule` is off."""
    if (clock := project.config.schedule) is None or not sources:
        return []

    # The job has only the sources. The drift sensor then rebuilds what lies below the sources that
    # changed, and nothing else.
    selection = dg.AssetSelection.assets(*sources.values())

    @dg.schedule(
        name=project.named("daily_refresh"),
        job=dg.define_asset_job(project.named("refresh_sources"), selection),
        cron_schedule=f"{clock.minute} {clock.hour} * * *",
        execution_timezone=project.config.timezone.key,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Asks every source for a new delivery.",
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        ledger = project.current().ledger.snapshot(project.lineage.layers)
        plan = Plan({}, ledger, project.lineage, Observations())
        graph = ProjectGraph(context.repository_def.asset_graph, project.config.key_prefix)
        for number, run in enumerate(runs_of(plan, [{name} for name in sources]), 1):
            assets, checks = graph.selection(project.lineage, run)
            may_crash = has_crashed(ledger, run.names)
            yield dg.RunRequest(
                run_key=str(number),
                run_config=run_config_for(context.repository_def, run.names, may_crash=may_crash),
                asset_selection=assets,
                asset_check_keys=checks if run.batch else None,
                tags=run.tags("schedule"),
            )

    return [schedule]
