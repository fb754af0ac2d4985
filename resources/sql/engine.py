"""SQL on Arrow tables, by SedonaDB.

It runs in a process of its own. Its library needs static thread-local storage, of which a process
that has loaded Dagster and GDAL may have too little left.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from spatial_assets.geo.proj.grids import grids_in_use
from spatial_assets.resources.errors import ServiceError, TaskError
from spatial_assets.resources.processes.workers import Worker, WorkerEndedError


class QueryError(TaskError):
    """A query is at fault. The text says why, in the engine's words or in ours."""


class Engine:
    """The engine's worker, which starts with the first query and answers any number of them."""

    def __init__(self) -> None:
        self._worker: Worker | None = None

    def query(self, sql: str, wait_s: float = math.inf, **tables: pa.Table) -> pa.Table:
        """Return the result of a query on these tables.

        Raises:
            QueryError: The engine refused the query.
            TimeoutError: There was no answer within `wait_s`. The next query gets a new process.
        """
        if self._worker is None:
            self._worker = Worker("spatial_assets.resources.sql.engine_worker", grids_in_use())
        streams = {name: to_bytes(table) for name, table in tables.items()}
        try:
            return from_bytes(self._worker.call(sql, streams, wait_s=wait_s))
        except TimeoutError:
            self.stop()
            raise
        except WorkerEndedError:
            raise ServiceError("The SQL engine ended without an answer. Is memory short?") from None

    def stop(self) -> None:
        """End the worker, whatever it is doing."""
        if self._worker:
            self._worker.close()
        self._worker = None


@contextmanager
def running_engine() -> Iterator[Engine]:
    """Give an engine, and end its process with the block."""
    engine = Engine()
    try:
        yield engine
    finally:
        engine.stop()


def to_bytes(table: pa.Table) -> bytes:
    """Return a table as an Arrow IPC stream, to send through the pipe.

    Pickle would send the whole of every buffer that a slice points into.
    """
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def from_bytes(data: bytes) -> pa.Table:
    """Return the table in an Arrow IPC stream, as `to_bytes` wrote it."""
    return pa.ipc.open_stream(data).read_all()
