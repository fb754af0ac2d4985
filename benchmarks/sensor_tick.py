"""How long the sensors take over a tick on 1,000 layers."""

import statistics
import time
from pathlib import Path

import dagster as dg

from spatial_assets import build_definitions
from spatial_assets.pipeline.decisions.recalling import recall
from spatial_assets.pipeline.project import Project
from spatial_assets.sensors.drift import MOST_SHOWN


def time_ticks(config: Path, rounds: int) -> None:
    """On a project that is up to date, and then after a recall of its first source."""
    project, repository = Project.open(config), build_definitions(config).get_repository_def()
    print(f"\nA sensor tick on {len(project.config.layers):,} layers")

    cursors: dict[str, str | None] = {}

    def catch_up(name: str) -> None:
        """A new sensor first reports on every layer, some in each tick."""
        for _ in range(len(project.config.layers) // MOST_SHOWN + 1):
            cursor = cursors.get(name)
            with dg.build_sensor_context(instance, cursor, repository_def=repository) as context:
                cursors[name] = repository.get_sensor_def(name).evaluate_tick(context).cursor

    def tick(name: str, title: str) -> None:
        times, cursor = [], cursors.get(name)
        for _ in range(rounds):
            began = time.perf_counter()
            with dg.build_sensor_context(instance, cursor, repository_def=repository) as context:
                requests = repository.get_sensor_def(name).evaluate_tick(context).run_requests
            times.append(time.perf_counter() - began)
        launched = sum(len(request.asset_selection or ()) for request in requests or ())
        print(f"  {title:32}{statistics.median(times):7.2f} s, launching {launched} layers")

    with dg.DagsterInstance.local_temp(overrides={"telemetry": {"enabled": False}}) as instance:
        tick("delivery_sensor", "delivery, idle")
        catch_up("drift_sensor")
        tick("drift_sensor", "drift, idle")
        recall(project, next(iter(project.sources)), since=None, who="the benchmark")
        tick("drift_sensor", "drift, after a recall")
