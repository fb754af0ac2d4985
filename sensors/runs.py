"""Which assets other runs are dealing with, and which of those runs are dead.

Dagster's run monitoring ends a run that never starts, and asks Kubernetes or Docker after its
workers. It cannot tell that a plain process or a Celery worker has died, so that is done here.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import dagster as dg
import psutil

from spatial_assets.planner.lineage import Lineage
from spatial_assets.planner.selection import CAUSE_TAG
from spatial_assets.resources.ledger.ledger import Ledger
from spatial_assets.sensors.graph import PROJECT_TAG, Key, ProjectGraph, project_tag

# A run that was killed stays "started" for ever. It is given this many polls to show life.
STALL_POLLS = 8
LEAST_STALL_S = 20
# The system knows a process's age only roughly. A process that is younger than the run has merely
# been given the same process id.
CLOCK_SLACK_S = 5
_Status = dg.DagsterRunStatus
_UNDER_WAY = [_Status.STARTED, _Status.CANCELING]
_UNFINISHED = [_Status.QUEUED, _Status.STARTING, *_UNDER_WAY]
ENDED = [_Status.SUCCESS, _Status.FAILURE, _Status.CANCELED]


def lock_of(run_id: str) -> str:
    """Return the name of the ledger's lock that `spatial-assets run` holds during this run."""
    return f".run-{run_id}"


def busy_assets(
    instance: dg.DagsterInstance,
    ledger: Ledger,
    graph: ProjectGraph,
    lineage: Lineage,
    poll: timedelta,
) -> set[str]:
    """Return the names of the assets and checks that unfinished runs have selected.

    A run that is found dead is marked as failed, and its assets do not count.
    """
    busy: set[str] = set()
    patience = max(STALL_POLLS * poll, timedelta(seconds=LEAST_STALL_S))
    signs = _SignsOfLife(instance, ledger, graph, datetime.now(UTC) - patience)
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)):
        names = {*map(graph.name_of, _selected_by(instance, run))} & {
            *lineage.parents,
            *lineage.checks,
        }
        if names and signs.is_dead(run):
            _end(instance, run)
        else:
            busy |= names
    return busy


def failed_assets(instance: dg.DagsterInstance, graph: ProjectGraph, since: datetime) -> set[str]:
    """Return the names of the assets of runs that have failed or been cancelled since then."""
    ended = dg.RunsFilter(statuses=[_Status.FAILURE, _Status.CANCELED], updated_after=since)
    keys = (key for run in instance.get_runs(ended) for key in _selected_by(instance, run))
    return {graph.name_of(getattr(key, "asset_key", key)) for key in keys}


def _selected_by(instance: dg.DagsterInstance, run: dg.DagsterRun) -> set[Key]:
    if run.asset_selection or run.asset_check_selection:
        return {*(run.asset_selection or ()), *(run.asset_check_selection or ())}
    if run.execution_plan_snapshot_id is None:
        return set()
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    return {
        dg.AssetKey.from_user_string(key) if isinstance(key, str) else key
        for key in plan.asset_selection
    }


def _end(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Terminate a dead run, mark it as failed, and free its concurrency slots."""
    # Its coordinator may be waiting for a lost worker. Dagster will not stop a run that has
    # already failed, so this comes first. It raises if the coordinator is gone too.
    with suppress(Exception):
        instance.run_launcher.terminate(run.run_id)
    if (latest := instance.get_run_by_id(run.run_id)) and not latest.is_finished:
        instance.report_run_failed(latest, "No process is working on this run any more.")
    if instance.event_log_storage.supports_global_concurrency_limits:
        instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)


@dataclass(frozen=True)
class _SignsOfLife:
    """Tells dead runs from live runs. A run that logged an event after `since` is not silent."""

    instance: dg.DagsterInstance
    ledger: Ledger
    graph: ProjectGraph
    since: datetime

    def is_dead(self, run: dg.DagsterRun) -> bool:
        """Whether no process is working on this unfinished run, and none is going to."""
        if run.status is _Status.STARTING and not self.instance.run_monitoring_enabled:
            waited_s = time.time() - self._last_heard(run.run_id).timestamp()
            return waited_s > self.instance.run_monitoring_start_timeout_seconds > 0
        if run.status not in _UNDER_WAY:
            return False

        if run.tags.get(CAUSE_TAG) == "run" and run.remote_job_origin is None:
            is_ours = run.tags.get(PROJECT_TAG, project_tag(())) == project_tag(self.graph.prefix)
            return is_ours and not self.ledger.is_locked(lock_of(run.run_id))
        if self._process_is_gone(run):
            return True
        if self._is_working(run.run_id):
            return False

        heard = self._last_heard(run.run_id)
        if not self._running_steps(run.run_id) and self._may_be_queued(heard):
            return False
        # The log is read again, in case a step ended while its lock was being looked at.
        return self._last_heard(run.run_id) < self.since

    def _process_is_gone(self, run: dg.DagsterRun) -> bool:
        """Whether the process that started the run is known to have ended.

        That is known only under the default launcher, which starts runs where the sensors run.
        """
        if not (
            run.remote_job_origin and isinstance(self.instance.run_launcher, dg.DefaultRunLauncher)
        ):
            return False
        starts = self.instance.all_logs(run.run_id, of_type=dg.DagsterEventType.RUN_START)
        if not starts or (pid := starts[-1].get_dagster_event().pid) is None:
            return False
        try:
            process = psutil.Process(pid)
            is_another = process.create_time() > starts[-1].timestamp + CLOCK_SLACK_S
            return bool(is_another or process.status() == psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return True

    def _is_working(self, run_id: str) -> bool:
        """Whether the run has logged an event lately, or has a step that may still be at work.

        A layer's step holds the layer's lock throughout, and a lock dies with its process.
        """
        if self._last_heard(run_id) >= self.since:
            return True
        layers = self.graph.steps
        # A user's own step may be silent for as long as it likes.
        return any(
            step not in layers or self.ledger.is_locked(layers[step])
            for step in self._running_steps(run_id)
        )

    def _may_be_queued(self, heard: datetime) -> bool:
        """Whether a run that fell silent at `heard` may be waiting for a worker or a pool's slot.

        It may be if a run that was created before then is still working, or has only just ended.
        """
        just_ended = dg.RunsFilter(statuses=ENDED, created_before=heard, updated_after=self.since)
        ahead = self.instance.get_runs(dg.RunsFilter(statuses=_UNDER_WAY, created_before=heard))
        return any(self._is_working(run.run_id) for run in ahead) or bool(
            self.instance.get_runs_count(just_ended)
        )

    def _last_heard(self, run_id: str) -> datetime:
        latest = self.instance.get_records_for_run(run_id, limit=1, ascending=False).records
        return datetime.fromtimestamp(latest[0].timestamp, UTC) if latest else datetime.now(UTC)

    def _running_steps(self, run_id: str) -> list[str]:
        steps = self.instance.get_run_step_stats(run_id)
        return [step.step_key for step in steps if step.start_time and not step.end_time]
