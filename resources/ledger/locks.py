"""One publisher per layer. A lock dies with its holder, so a crash leaves none behind."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock
import sqlalchemy as sa

from resources.database import database_failures
from resources.errors import ServiceError

Confirm = Callable[[], object]
"""Raises if the lock has been lost."""

# A lock's session waits, and then idles, for as long as a layer takes. Not every server has each.
_NO_TIME_LIMITS = sa.text(
    "SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN"
    " ('statement_timeout', 'lock_timeout', 'idle_session_timeout', 'transaction_timeout')"
)
_STILL_HELD = sa.text(
    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
)


class BusyError(Exception):
    pass


def advisory_key(name: str) -> int:
    return int.from_bytes(
        hashlib.sha256(f"spatial-assets:{name}".encode()).digest()[:8], signed=True
    )


def locked(engine: sa.Engine, name: str, *, wait: bool = True) -> AbstractContextManager[Confirm]:
    return (_file_lock if engine.dialect.name == "sqlite" else _advisory_lock)(engine, name, wait)


def file_of(engine: sa.Engine, name: str) -> Path:
    return Path(f"{engine.url.database}.locks", name)


@contextmanager
def _file_lock(engine: sa.Engine, name: str, wait: bool) -> Iterator[Confirm]:
    lock = filelock.FileLock(file_of(engine, name), blocking=wait)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise BusyError from None
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _advisory_lock(engine: sa.Engine, name: str, wait: bool) -> Iterator[Confirm]:
    def confirm() -> None:
        with suppress(sa.exc.SQLAlchemyError):
            if connection.scalar(_STILL_HELD):
                return
        raise ServiceError(
            f"The connection that held the ledger's lock on {name} was lost, so this step stopped. "
            "The next run finishes its work."
        )

    with database_failures("The ledger"):
        connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
    try:
        with database_failures("The ledger"):
            connection.execute(_NO_TIME_LIMITS)
            take = sa.func.pg_advisory_lock if wait else sa.func.pg_try_advisory_lock
            if connection.scalar(sa.select(take(advisory_key(name)))) is False:
                raise BusyError
        yield confirm
    finally:
        with suppress(sa.exc.SQLAlchemyError):  # a lost connection holds nothing
            connection.execute(sa.select(sa.func.pg_advisory_unlock_all()))
        connection.close()
