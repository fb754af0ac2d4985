"""Which assets other runs are already dealing with, and which of those runs are dead."""

import time
from contextlib import suppress
from datetime import timedelta

import dagster as dg

from resources.ledger.ledger import Ledger
from sensors.graph import name_of
from sensors.lineage import Lineage

STEP_PREFIX = "layer_"
# A run that was killed stays "started" for ever. It is given this many polls to show life.
STALL_POLLS = 8
LEAST_STALL_S = 20
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def busy_assets(
    instance: dg.DagsterInstance, ledger: Ledger, lineage: Lineage, poll: timedelta
) -> set[str]:
    """Those of unfinished runs. A run found dead is marked as failed instead."""
    busy: set[str] = set()
    patience_s = max(STALL_POLLS * poll.total_seconds(), LEAST_STALL_S)
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)):
        snapshot = run.execution_plan_snapshot_id
        keys = run.asset_selection
        if keys is None and snapshot:
            keys = {
                dg.AssetKey.from_user_string(k) if isinstance(k, str) else k
                for k in instance.get_execution_plan_snapshot(snapshot).asset_selection
            }
        names = {name_of(key) for key in keys or ()} & lineage.parents.keys()
        if names and _is_dead(instance, run, ledger, lineage, patience_s):
            instance.report_run_failed(run, "No process is working on this run any more.")
            with suppress(Exception):  # its coordinator may still be waiting for a lost worker
                instance.run_launcher.terminate(run.run_id)
        else:
            busy |= names
    return busy


def _is_dead(
    instance: dg.DagsterInstance,
    run: dg.DagsterRun,
    ledger: Ledger,
    lineage: Lineage,
    patience_s: float,
) -> bool:
    """A layer's step holds the layer's lock throughout, and a lock dies with its process."""
    if run.status is dg.DagsterRunStatus.QUEUED:
        return False
    latest = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    if not latest or time.time() - latest[0].timestamp < patience_s:
        return False
    if run.status is dg.DagsterRunStatus.STARTING:
        return False  # it may be waiting for a machine; Dagster's run monitoring covers this
    steps = instance.get_run_step_stats(run.run_id)
    running = [step.step_key for step in steps if step.start_time and not step.end_time]
    layers = [step.removeprefix(STEP_PREFIX) for step in running]
    if not set(layers) <= set(lineage.layers):
        return False  # a user's own step, which may be silent for as long as it likes
    # With no step running, it may be queued behind another run's layers.
    return not any(map(ledger.is_locked, layers or lineage.layers))
