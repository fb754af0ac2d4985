"""Execute a plan as a Dagster run in this process."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import dagster as dg
import filelock

from resources.database import database_failures
from resources.errors import ConfigError, redact
from sensors import graph
from sensors.drift import observations
from sensors.launching import CAUSE_TAG, INCIDENT_TAG, incidents_of
from sensors.lineage import Lineage
from sensors.standing import Standing
from spatial_assets.orchestration.definitions import definitions_for, whole_definitions
from spatial_assets.orchestration.instance import dagster_home
from spatial_assets.project import Project

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Execution:
    project: Project
    instance: dg.DagsterInstance

    @cached_property
    def _whole(self) -> dg.Definitions:
        return whole_definitions(self.project)

    @cached_property
    def lineage(self) -> Lineage:
        return graph.lineage_of(self._whole.resolve_asset_graph(), self.project.config.layers)

    @property
    def unlaunchable(self) -> set[str]:
        return graph.unlaunchable(self._whole.resolve_asset_graph(), self.lineage)

    def built_at(self) -> dict[str, float]:
        return graph.built_at(self.instance, self.lineage)

    def execute(self, plan: list[str], standing: Standing) -> tuple[set[str], dict[str, str]]:
        """The assets whose steps ran, and why any of them crashed."""
        foreign = standing.lineage.foreign
        definitions = (
            self._whole
            if any(name in foreign for name in plan)
            else definitions_for(self.project, plan)
        )
        job = definitions.resolve_implicit_global_asset_job_def()
        incidents = incidents_of(standing, set(plan))
        with database_failures("Dagster's storage"):
            result = job.execute_in_process(
                run_config=_QUIET if not definitions.loggers else None,
                instance=self.instance,
                raise_on_error=False,
                asset_selection=graph.selection(job.asset_layer.asset_graph, plan),
                tags={CAUSE_TAG: "run"} | ({INCIDENT_TAG: incidents} if incidents else {}),
            )
            self.show(self.project.standing(standing.lineage), standing)
        steps = {
            name: str(job.asset_layer.get_op_output_handle(graph.key_of(name)).node_handle)
            for name in plan
        }
        started = {
            e.step_key for e in result.all_events if e.event_type is dg.DagsterEventType.STEP_START
        }
        crashes = {}
        for event in result.get_step_failure_events():
            failure = event.step_failure_data
            error = failure.error and (failure.error.cause or failure.error)
            if error and error.cls_name == "DagsterExecutionInterruptedError":
                raise KeyboardInterrupt
            for name in (name for name, step in steps.items() if step == event.step_key):
                if error and (name in foreign or failure.user_failure_data is None):
                    crashes[name] = redact(error.message.strip())
        return {name for name, step in steps.items() if step in started}, crashes

    def show(self, now: Standing, before: Standing) -> None:
        """Mark frozen assets in the UI, as the drift sensor would if it were running."""
        for event in observations(
            now, {n: s for n, s in before.frozen.items() if n not in now.frozen}
        ):
            self.instance.report_runless_asset_event(event)


@contextmanager
def execution_of(project: Project) -> Iterator[Execution]:
    logging.getLogger("dagster").setLevel(logging.CRITICAL)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="dagster")
        with database_failures("Dagster's storage"):
            instance = _open_instance(dagster_home(project))
        with instance:
            yield Execution(project, instance)


def _open_instance(home: Path) -> dg.DagsterInstance:
    # Two first runs at once would both create its tables.
    with filelock.FileLock(home / ".opening.lock"):
        try:
            instance = dg.DagsterInstance.from_config(str(home))
            instance.get_runs(limit=1)
        except (dg.DagsterError, ImportError) as error:
            hint = " Begin its URL with postgresql+psycopg2://." * ("psycopg" in str(error))
            raise ConfigError(f"{home / 'dagster.yaml'} cannot be used: {error}.{hint}") from None
    return instance
