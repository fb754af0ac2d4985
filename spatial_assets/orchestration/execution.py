"""Execute a run in this process, as `spatial-assets run` does."""

import logging
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import dagster as dg
import yaml
from dagster._core.instance import InstanceRef

from spatial_assets.orchestration.assets import PROBLEM
from spatial_assets.orchestration.definitions import definitions_for, loaded_definitions
from spatial_assets.orchestration.instance import dagster_home
from spatial_assets.pipeline.project import Project
from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.selection import Run
from spatial_assets.resources.database import database_failures
from spatial_assets.resources.errors import ConfigError, redact
from spatial_assets.resources.ledger.locks import file_lock
from spatial_assets.sensors.graph import PROJECT_TAG, ProjectGraph, project_tag
from spatial_assets.sensors.runs import lock_of

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# What steps print goes straight to the terminal. To capture it, Dagster would pass it through a
# file and four more processes, which answer Ctrl-C with tracebacks.
_NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    }
}


@dataclass(frozen=True)
class Execution:
    """A project and an open Dagster instance, on which runs are executed in this process."""

    project: Project
    instance: dg.DagsterInstance

    @cached_property
    def _whole(self) -> dg.Definitions:
        return loaded_definitions(self.project)

    @cached_property
    def graph(self) -> ProjectGraph:
        """The asset graph of the whole project, with the user's own definitions."""
        return ProjectGraph(self._whole.resolve_asset_graph(), self.project.config.key_prefix)

    @cached_property
    def lineage(self) -> Lineage:
        """The layers' lineage, with the user's own assets and blocking checks."""
        return self.graph.lineage(self.project.lineage)

    def graph_of(self, layers: list[str]) -> ProjectGraph:
        """Return an asset graph that has at least these layers."""
        if self.project.config.definitions:
            return self.graph
        assets = definitions_for(self.project, layers).resolve_asset_graph()
        return ProjectGraph(assets, self.project.config.key_prefix)

    def execute(self, run: Run, lineage: Lineage) -> tuple[set[str], dict[str, str]]:
        """Execute a run, and return the names whose steps began and each name's error message.

        A rejection or a failed check does not count as an error.
        """
        project, run_id = self.project, str(uuid.uuid4())
        definitions = (
            self._whole if project.config.definitions else definitions_for(project, run.names)
        )
        job = definitions.resolve_implicit_global_asset_job_def()
        graph = ProjectGraph(job.asset_layer.asset_graph, project.config.key_prefix)
        assets, checks = graph.selection(lineage, run)
        job = job.get_subset(asset_selection={*assets}, asset_check_selection={*checks})

        with database_failures("Dagster's storage"), project.ledger.lock_once(lock_of(run_id)):
            result = job.execute_in_process(
                run_config=None if definitions.loggers else _QUIET,
                instance=self.instance,
                raise_on_error=False,
                run_id=run_id,
                tags=run.tags("run") | {PROJECT_TAG: project_tag(graph.prefix)},
            )

        names_by_step: dict[str | None, list[str]] = {}
        keys: list[dg.AssetKey | dg.AssetCheckKey] = [*assets, *checks]
        for key in keys:
            if isinstance(key, dg.AssetKey) or graph.name_of(key) in lineage.checks:
                step = str(job.asset_layer.get_op_output_handle(key).node_handle)
                names_by_step.setdefault(step, []).append(graph.name_of(key))

        began: set[str] = set()
        errors: dict[str, str] = {}
        for event in result.all_events:
            names = names_by_step.get(event.step_key, [])
            if event.is_step_start:
                began.update(names)
            elif event.is_step_failure:
                problem = _problem(event, is_layer=any(n in project.config.layers for n in names))
                errors |= {name: problem for name in names if problem}
        return began, errors


def _problem(event: dg.DagsterEvent, *, is_layer: bool) -> str | None:
    """Return the error message of a failed step, or None for a rejection or a failed check.

    Raises:
        KeyboardInterrupt: The step was interrupted.
    """
    failure = event.step_failure_data
    error = failure.error and (failure.error.cause or failure.error)
    if error is None or error.cls_name == "DagsterAssetCheckFailedError":
        return None
    if error.cls_name == "DagsterExecutionInterruptedError":
        raise KeyboardInterrupt
    if is_layer and failure.user_failure_data:
        problem = failure.user_failure_data.metadata.get(PROBLEM)
        return str(problem.value) if problem else None
    return redact(error.message.strip())


@contextmanager
def execution_of(project: Project) -> Iterator[Execution]:
    """Open the project's Dagster instance for the block, with Dagster's logs and warnings muted."""
    logging.getLogger("dagster").setLevel(logging.CRITICAL)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="dagster")
        with database_failures("Dagster's storage"):
            instance = _open_instance(dagster_home(project))
        with instance:
            yield Execution(project, instance)


def _open_instance(home: Path) -> dg.DagsterInstance:
    # Two first runs at once would both create its tables.
    with file_lock(home / ".opening.lock"):
        try:
            settings = InstanceRef.from_dir(str(home), overrides=_NO_CAPTURE)
            instance = dg.DagsterInstance.from_ref(settings)
            instance.get_runs(limit=1)
        except (dg.DagsterError, ImportError, yaml.YAMLError) as error:
            problem = " ".join(str(error).split()).rstrip(".")
            hint = " Begin its URL with postgresql+psycopg2://." if "psycopg" in str(error) else ""
            raise ConfigError(f"{home / 'dagster.yaml'} cannot be used: {problem}.{hint}") from None
    return instance
