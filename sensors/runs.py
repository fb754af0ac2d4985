"""Which assets other runs are already dealing with, and which of those runs are dead."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import dagster as dg

from resources.ledger.ledger import Ledger
from sensors.graph import name_of
from sensors.lineage import Lineage

STEP_PREFIX = "layer_"
# A run that was killed stays "started" for ever. It is given this many polls to show life.
STALL_POLLS = 8
LEAST_STALL_S = 20
_UNDER_WAY = [dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
# Dagster's own run monitoring covers a run that never starts.
_UNFINISHED = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, *_UNDER_WAY]
_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def busy_assets(
    instance: dg.DagsterInstance, ledger: Ledger, lineage: Lineage, poll: timedelta
) -> set[str]:
    """Those of unfinished runs. A run found dead is marked as failed instead."""
    busy: set[str] = set()
    patience = max(STALL_POLLS * poll, timedelta(seconds=LEAST_STALL_S))
    signs = _SignsOfLife(instance, ledger, lineage, datetime.now(UTC) - patience)
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)):
        names = _assets_of(instance, run) & lineage.parents.keys()
        if names and run.status in _UNDER_WAY and signs.is_dead(run.run_id):
            _end(instance, run)
        else:
            busy |= names
    return busy


def _assets_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> set[str]:
    if run.asset_selection is not None:
        return set(map(name_of, run.asset_selection))
    if run.execution_plan_snapshot_id is None:
        return set()
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    return {key if isinstance(key, str) else name_of(key) for key in plan.asset_selection}


def _end(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    # Its coordinator may be waiting for a lost worker. Dagster will not stop a run that has
    # already failed, so this comes first. It raises if the coordinator is gone too.
    with suppress(Exception):
        instance.run_launcher.terminate(run.run_id)
    instance.report_run_failed(run, "No process is working on this run any more.")
    if instance.event_log_storage.supports_global_concurrency_limits:
        instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)


@dataclass(frozen=True)
class _SignsOfLife:
    instance: dg.DagsterInstance
    ledger: Ledger
    lineage: Lineage
    since: datetime

    def is_dead(self, run_id: str) -> bool:
        if self._is_working(run_id):
            return False
        heard = self._last_heard(run_id)
        if not self._running_steps(run_id) and self._may_be_queued(heard):
            return False
        # Asked again, for a step that ended while its lock was being looked at.
        return self._last_heard(run_id) < self.since

    def _is_working(self, run_id: str) -> bool:
        """A layer's step holds the layer's lock throughout, and a lock dies with its process."""
        if self._last_heard(run_id) >= self.since:
            return True
        layers = {STEP_PREFIX + layer: layer for layer in self.lineage.layers}
        # A user's own step may be silent for as long as it likes.
        return any(
            step not in layers or self.ledger.is_locked(layers[step])
            for step in self._running_steps(run_id)
        )

    def _may_be_queued(self, heard: datetime) -> bool:
        """For a worker or a pool's slot, behind runs that were there when it fell silent."""
        just_ended = dg.RunsFilter(statuses=_ENDED, created_before=heard, updated_after=self.since)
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
