"""SQL on Arrow tables, by SedonaDB.

It runs in a process of its own. Its library needs static thread-local storage, of which a process
that has loaded Dagster and GDAL may have too little left.
"""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import pyarrow as pa

from spatial_assets.geo.proj.grids import grids_in_use
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.processes.workers import worker


class QueryError(Exception):
    """A query is at fault. The text says why, in the engine's words or in ours."""


class Engine:
    """The engine's process, which starts with the first query."""

    def __init__(self) -> None:
        self._pipe: Connection | None = None
        self._cleanup = ExitStack()

    def query(self, sql: str, wait_s: float | None = None, **tables: pa.Table) -> pa.Table:
        """Return the result of a query on these tables.

        Raises:
            TimeoutError: There was no answer within `wait_s`. The next query gets a new process.
        """
        try:
            pipe = self._pipe or self._start()
            pipe.send((sql, {name: to_bytes(table) for name, table in tables.items()}))
            if not pipe.poll(wait_s):
                self.stop()
                raise TimeoutError
            answer = pipe.recv()
        except (EOFError, ConnectionError):
            raise ServiceError("The SQL engine ended without an answer. Is memory short?") from None
        if isinstance(answer, str):
            raise QueryError(answer)
        return from_bytes(answer)

    def stop(self) -> None:
        """End the process, whatever it is doing."""
        self._pipe = None
        self._cleanup.close()

    def _start(self) -> Connection:
        ours, theirs = Pipe()
        self._pipe = self._cleanup.enter_context(ours)
        command, environment = worker(
            "spatial_assets.resources.sql.engine_worker", theirs.fileno(), grids=grids_in_use()
        )
        with theirs:
            process = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()])
        self._cleanup.enter_context(process)
        self._cleanup.callback(process.kill)
        return ours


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
