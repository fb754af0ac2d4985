"""SQL on Arrow tables, by SedonaDB.

It runs in a process of its own. Its library needs static thread-local storage, of which a process
that has loaded Dagster and GDAL may have too little left.
"""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import pyarrow as pa

from checks.crs.grids import grids_in_use
from resources.errors import ServiceError
from resources.workers import worker


class QueryError(Exception):
    """In the engine's words."""


class Engine:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def query(self, sql: str, **tables: pa.Table) -> pa.Table:
        try:
            self._pipe.send((sql, {name: to_bytes(table) for name, table in tables.items()}))
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise ServiceError("The SQL engine ended without an answer. Is memory short?") from None
        if isinstance(answer, str):
            raise QueryError(answer)
        return from_bytes(answer)


@contextmanager
def running_engine() -> Iterator[Engine]:
    ours, theirs = Pipe()
    command, environment = worker(
        "resources.shaping.engine_worker", theirs.fileno(), grids=grids_in_use()
    )
    with ours, subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()]) as process:
        theirs.close()
        try:
            yield Engine(ours)
        finally:
            process.kill()


def to_bytes(table: pa.Table) -> bytes:
    """Pickle would send the whole of every buffer that a slice points into."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def from_bytes(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()
