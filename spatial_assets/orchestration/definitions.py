"""From a configuration to Dagster definitions."""

import os
from datetime import timedelta
from functools import partial

import dagster as dg

from spatial_assets.config.model import ProjectConfig
from spatial_assets.layers.functions.user_code import load_module
from spatial_assets.orchestration.assets import layer_asset, layer_check_specs
from spatial_assets.orchestration.jobs import decision_jobs
from spatial_assets.orchestration.loading import LayerLoader, io_manager_key
from spatial_assets.orchestration.retention import prune_history
from spatial_assets.orchestration.schedule import daily_refresh
from spatial_assets.orchestration.specs import Translate, specs_of
from spatial_assets.orchestration.status_checks import StatusChecks
from spatial_assets.orchestration.workers import celery_executor, require_shared_state
from spatial_assets.pipeline.planning import plan_of
from spatial_assets.pipeline.project import Project
from spatial_assets.reports.notifying.sending import notify_when_due
from spatial_assets.resources.errors import ConfigError
from spatial_assets.resources.storage.digests import digest
from spatial_assets.sensors.delivery import delivery_sensor
from spatial_assets.sensors.drift import drift_sensor
from spatial_assets.sensors.launching import Watch
from spatial_assets.sensors.polling import Polling

# How often someone else's server is asked whether a layer has changed.
PUBLISHER_POLL = timedelta(minutes=15)


def build_definitions(
    config: "str | os.PathLike[str] | ProjectConfig | None" = None,
    *,
    translate: Translate | None = None,
) -> dg.Definitions:
    """Return a project's assets, checks, sensors, schedule and jobs, to merge into your own.

    Args:
        config: The path of a `layers.yaml`, or its model, whose paths are then relative to the
            current folder.
        translate: A function that takes a layer's `AssetSpec` and name, and returns the spec that
            the layer is to have.

    Raises:
        ConfigError: The configuration cannot be used.
    """
    return definitions_of(Project.open(config), translate)


def definitions_of(project: Project, translate: Translate | None = None) -> dg.Definitions:
    """Return the Dagster definitions of an open project, without the user's own assets."""
    require_shared_state(project)
    config = project.config

    def watch() -> Watch:
        now = project.current()
        return Watch(
            ledger=now.ledger,
            layers=now.lineage,
            sources=now.live_sources,
            plan=partial(plan_of, now),
            poll=now.config.poll_every,
            polling=_polling(now),
            status_checks=partial(StatusChecks, now),
            notify=partial(notify_when_due, now),
            prune_history=partial(prune_history, now),
            prefix=config.key_prefix,
            checks=lambda name, key: {spec.key for spec in layer_check_specs(key, now.layer(name))},
        )

    specs = specs_of(project, config.layers, translate)
    target = dg.AssetSelection.assets(*(spec.key for spec in specs.values())).downstream()
    interval_s = max(int(config.poll_every.total_seconds()), 1)
    return dg.Definitions(
        assets=[layer_asset(project, name, spec) for name, spec in specs.items()],
        jobs=decision_jobs(project),
        sensors=[
            delivery_sensor(project.named("delivery_sensor"), watch, target, interval_s),
            drift_sensor(project.named("drift_sensor"), watch, target, interval_s),
        ],
        schedules=daily_refresh(project, {name: specs[name].key for name in project.live_sources}),
        resources=_resources(project),
        executor=celery_executor(config.broker) if config.broker else None,
    )


def _polling(project: Project) -> dict[str, Polling]:
    """Return the polling of each source that has its own `poll_every` or a publisher's host."""
    found = {}
    for name, layer in project.source_layers.items():
        every = layer.poll_every
        if every is None and project.sources[name].publisher_host:
            every = PUBLISHER_POLL
        if every:
            address = digest([layer.source, layer.layer, layer.service, layer.plain_headers])
            found[name] = Polling(every.total_seconds(), address[:8])
    return found


def _resources(project: Project) -> dict[str, dg.IOManager]:
    return {io_manager_key(project): LayerLoader(project)}


def whole_definitions(project: Project) -> dg.Definitions:
    """Return the project's definitions, with the user's own if `definitions:` names their file."""
    if project.config.definitions is None:
        return definitions_of(project)

    where = f"definitions: {project.config.definitions}"
    try:
        theirs = getattr(load_module(project.root, project.config.definitions), "defs", None)
        theirs = theirs() if callable(theirs) else theirs  # as `@dagster.definitions` makes it
    except Exception as error:
        raise ConfigError(f"{where} failed to load: {type(error).__name__}: {error}") from error
    if not isinstance(theirs, dg.Definitions):
        raise ConfigError(f"{where} should set `defs` to a dagster.Definitions.")

    merged_already = io_manager_key(project) in (theirs.resources or {})
    return theirs if merged_already else dg.Definitions.merge(definitions_of(project), theirs)


def loaded_definitions(project: Project) -> dg.Definitions:
    """Return `whole_definitions`, once Dagster has shown that it can load the user's own.

    Raises:
        ConfigError: The user's definitions are at fault, as when an input names no asset.
    """
    if project.config.definitions is None:
        return definitions_of(project)
    try:
        definitions = whole_definitions(project)
        dg.Definitions.validate_loadable(definitions)
    except dg.DagsterError as error:
        problem = " ".join(str(error).split())
        raise ConfigError(f"definitions: {project.config.definitions}: {problem}") from None
    return definitions


def definitions_for(project: Project, layers: list[str]) -> dg.Definitions:
    """Return only these layers' assets, which is all that a run of them needs.

    The cost does not grow with the number of other layers.
    """
    require_shared_state(project)
    specs = specs_of(project, layers)
    assets = [layer_asset(project, name, spec) for name, spec in specs.items()]
    return dg.Definitions(assets, resources=_resources(project))
