"""The SQLite files in which Dagster keeps its event log by default."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import dagster as dg

INDEX = "index.db"
"""The database that repeats the events of all runs' assets and checks."""


def folder_of(instance: dg.DagsterInstance) -> Path:
    """Return the folder that has the index, and a database for each run."""
    return Path(instance.root_directory, "history", "runs")


@contextmanager
def event_log_kept_open(instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Keep an idle connection to the index and to a run's database during the block.

    Dagster connects anew for each event, and SQLite rewrites a database from its log whenever the
    last connection closes. An instance that keeps its events elsewhere has no such files.
    """
    with ExitStack() as connections:
        for name in (INDEX, f"{run_id}.db"):
            existing = f"{(folder_of(instance) / name).absolute().as_uri()}?mode=rw"
            with suppress(sqlite3.Error):
                connection = connections.enter_context(closing(sqlite3.connect(existing, uri=True)))
                connection.execute("PRAGMA schema_version")  # a connection counts once it has read
        yield
