"""From a configuration to Dagster definitions."""

import os
from importlib.util import find_spec

import dagster as dg

from resources.errors import ConfigError
from sensors.delivery import delivery_sensor
from sensors.drift import drift_sensor
from sensors.launching import Watch
from spatial_assets.config import ProjectConfig
from spatial_assets.orchestration.assets import RESOURCE, layer_asset
from spatial_assets.orchestration.jobs import decision_jobs
from spatial_assets.project import Project
from spatial_assets.user_code import load_module


def build_definitions(
    config: "str | os.PathLike[str] | ProjectConfig | None" = None,
) -> dg.Definitions:
    """Assets, checks, sensors, a schedule and jobs for a project, to merge into your own.

    Args:
        config: The path of a `layers.yaml`, or its model, whose paths are then relative to the
            current folder.

    Raises:
        ConfigError: The configuration cannot be used.
    """
    return definitions_of(Project.open(config))


def definitions_of(project: Project) -> dg.Definitions:
    config = project.config

    def watch() -> Watch:
        now = project.current()
        return Watch(
            now.ledger, frozenset(now.config.layers), now.sources, now.recipe, now.config.poll_every
        )

    target = dg.AssetSelection.assets(*config.layers).downstream()
    interval_s = max(int(config.poll_every.total_seconds()), 1)
    return dg.Definitions(
        assets=[layer_asset(name, layer) for name, layer in config.layers.items()],
        jobs=decision_jobs(),
        sensors=[
            delivery_sensor(watch, target, interval_s),
            drift_sensor(watch, target, interval_s),
        ],
        schedules=_schedules(project),
        resources=_resources(project),
        executor=_celery(config.broker) if config.broker else None,
    )


def _resources(project: Project) -> dict[str, dg.ResourceDefinition]:
    # Not a ConfigurableResource: the UI would show its URLs, passwords and all.
    return {
        RESOURCE: dg.ResourceDefinition.hardcoded_resource(
            project, "The ledger, store and sources."
        )
    }


def _schedules(project: Project) -> list[dg.ScheduleDefinition]:
    if (clock := project.config.schedule) is None:
        return []
    # The drift sensor then rebuilds what lies below those that changed, and nothing else.
    job = dg.define_asset_job("refresh_sources", dg.AssetSelection.assets(*project.sources))
    return [
        dg.ScheduleDefinition(
            name="daily_refresh",
            job=job,
            cron_schedule=f"{clock.minute} {clock.hour} * * *",
            execution_timezone=project.config.timezone.key,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    ]


def _celery(broker: str) -> dg.ExecutorDefinition:
    if not (find_spec("dagster_celery") and find_spec("redis")):
        raise ConfigError(
            "broker: workers need the celery extra: pip install 'spatial-assets[celery]'"
        )
    from dagster_celery import celery_executor

    return celery_executor.configured(
        lambda _: {"broker": broker, "backend": broker}, name="celery", config_schema={}
    )


def whole_definitions(project: Project) -> dg.Definitions:
    """With the user's own assets, if `definitions:` names their file."""
    if project.config.definitions is None:
        return definitions_of(project)
    where = f"definitions: {project.config.definitions}"
    try:
        module = load_module(project.root, project.config.definitions)
    except Exception as error:
        raise ConfigError(f"{where} failed to load: {type(error).__name__}: {error}") from error
    theirs = getattr(module, "defs", None)
    if not isinstance(theirs, dg.Definitions):
        raise ConfigError(f"{where} should set `defs` to a dagster.Definitions.")
    merged_already = RESOURCE in (theirs.resources or {})
    return theirs if merged_already else dg.Definitions.merge(definitions_of(project), theirs)


def definitions_for(project: Project, layers: list[str]) -> dg.Definitions:
    """Just these layers' assets: all that a run needs, at a cost that ignores the others."""
    return dg.Definitions(
        [layer_asset(n, project.layer(n)) for n in layers], resources=_resources(project)
    )
