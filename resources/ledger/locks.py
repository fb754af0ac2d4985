"""One publisher per layer. A lock dies with its holder, so a crash leaves none behind."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import sqlalchemy as sa

from resources.database import database_failures

Confirm = Callable[[], object]
"""Raises if the lock has been lost."""

_SERVER_KEEPALIVE = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)


class BusyError(Exception):
    pass


def advisory_key(name: str) -> int:
    return int.from_bytes(
        hashlib.sha256(f"spatial-assets:{name}".encode()).digest()[:8], signed=True
    )


@contextmanager
def locked(engine: sa.Engine, name: str, *, wait: bool = True) -> Iterator[Confirm]:
    if engine.dialect.name == "sqlite":
        lock = filelock.FileLock(Path(f"{engine.url.database}.locks", name), blocking=wait)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise BusyError from None
        try:
            yield lambda: None
        finally:
            lock.release()
        return

    def confirm() -> None:
        with database_failures("The ledger"):
            connection.execute(sa.select(1))

    with database_failures("The ledger"):
        connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
    try:
        with database_failures("The ledger"):
            connection.exec_driver_sql(_SERVER_KEEPALIVE)
            take = sa.func.pg_advisory_lock if wait else sa.func.pg_try_advisory_lock
            if connection.scalar(sa.select(take(advisory_key(name)))) is False:
                raise BusyError
        yield confirm
    finally:
        with suppress(sa.exc.SQLAlchemyError):  # a lost connection holds nothing
            connection.execute(sa.select(sa.func.pg_advisory_unlock_all()))
        connection.close()
