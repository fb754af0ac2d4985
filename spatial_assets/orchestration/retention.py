"""Delete old history from the project's own Dagster instance, which Dagster keeps for ever."""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg

from spatial_assets.orchestration.instance import own_home
from spatial_assets.pipeline.project import Project
from spatial_assets.resources.ledger.tables import now
from spatial_assets.sensors.runs import ENDED

EVERY_S = 6 * 3600
# A sensor's tick must not wait long. What is left is deleted the next time.
BUDGET_S = 10

# Dagster has no call that deletes checks' results, or events that were reported outside a run.
_OLD_RESULTS = """
    DELETE FROM asset_check_executions WHERE create_timestamp < ? AND id NOT IN (
        SELECT max(id) FROM asset_check_executions
        GROUP BY asset_key, check_name, execution_status = 'PLANNED'
    )"""
_OLD_RUNLESS_EVENTS = """
    DELETE FROM event_logs WHERE run_id = '' AND timestamp < ?
    AND dagster_event_type IN ('ASSET_CHECK_EVALUATION', 'ASSET_OBSERVATION')"""


def prune_history(project: Project, instance: dg.DagsterInstance) -> None:
    """Delete the runs and events that are older than `keep_runs_for`, a few times a day.

    Each asset's latest run and each check's latest result stay, since the UI shows them. An
    instance or a storage that the user has set up is left alone.
    """
    home = own_home(project)
    logs, marker = home / "history" / "runs", home / ".pruned"
    if Path(instance.root_directory).resolve() != home.resolve():
        return
    if marker.exists() and time.time() - marker.stat().st_mtime < EVERY_S:
        return

    cutoff, deadline = now() - project.config.keep_runs_for, time.monotonic() + BUDGET_S
    for run_id in _old_runs(instance, cutoff):
        if time.monotonic() > deadline:
            return
        if (logs / f"{run_id}.db").exists():
            instance.delete_run(run_id)
            for file in logs.glob(f"{run_id}.db*"):  # Dagster only empties the run's database
                file.unlink(missing_ok=True)

    _delete(logs / "index.db", [_OLD_RESULTS, _OLD_RUNLESS_EVENTS], cutoff)
    _delete(logs / ".db", [_OLD_RUNLESS_EVENTS], cutoff)
    marker.touch()


def _old_runs(instance: dg.DagsterInstance, cutoff: datetime) -> set[str]:
    """Return the ids of the runs that ended before the cutoff, and are no asset's latest."""
    old = {*instance.get_run_ids(dg.RunsFilter(statuses=ENDED, updated_before=cutoff))}
    for record in instance.get_asset_records() if old else ():
        built = record.asset_entry.last_materialization
        old -= {record.asset_entry.last_run_id, built.run_id if built else None}
    return old


def _delete(database: Path, statements: list[str], cutoff: datetime) -> None:
    if database.exists():
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for statement in statements:
                connection.execute(statement, [f"{cutoff.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}"])
