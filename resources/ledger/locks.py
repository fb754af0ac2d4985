"""Locks that let one process at a time work on a layer.

A lock dies with its holder, so a crash leaves no lock behind.
"""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path

import filelock
import sqlalchemy as sa

from spatial_assets.resources import limits, progress
from spatial_assets.resources.database import database_failures
from spatial_assets.resources.errors import LockError
from spatial_assets.resources.storage.store import Confirm
from spatial_assets.wording import duration

FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.005, 0.25

# The lock's transaction idles for as long as a layer takes. Not every server has each setting.
_NO_TIME_LIMITS = sa.text(
    "SELECT set_config(name, '0', true) FROM pg_settings"
    " WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')"
)
_STILL_HELD = sa.text(
    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
)
# Postgres lists a 64-bit key as two halves.
_HOLDER = sa.text(
    "SELECT pid, usename, host(client_addr) FROM pg_locks JOIN pg_stat_activity USING (pid)"
    " WHERE locktype = 'advisory' AND granted"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    " AND (classid::bigint << 32 | objid::bigint) = :key"
)


class BusyError(Exception):
    """Another process holds the lock, and the caller chose not to wait."""


def advisory_key(name: str) -> int:
    """Return the number by which Postgres knows the lock of this name."""
    return int.from_bytes(
        hashlib.sha256(f"spatial-assets:{name}".encode()).digest()[:8], signed=True
    )


def locked(engine: sa.Engine, name: str, *, wait: bool = True) -> AbstractContextManager[Confirm]:
    """Hold the ledger's lock of this name, which is a layer's or begins with a dot.

    Raises:
        BusyError: The lock is taken, and `wait` is false.
        LockError: The lock stayed taken for `limits.LOCK_WAIT_S`.
    """
    if engine.dialect.name == "sqlite":
        return file_lock(file_of(engine, name), wait=wait)
    return _advisory_lock(engine, name, wait=wait)


def file_of(engine: sa.Engine, name: str) -> Path:
    """Return the file that stands for a lock beside a SQLite ledger."""
    return Path(f"{engine.url.database}.locks", name)


@contextmanager
def file_lock(file: Path, *, wait: bool = True) -> Iterator[Confirm]:
    """Hold a lock on a file, which cannot be lost while this process lives."""
    lock = filelock.FileLock(file, blocking=False)

    def take() -> bool:
        with suppress(filelock.Timeout):
            lock.acquire()
        return lock.is_locked

    _take_in_turn(take, file.name, lambda: "another process", wait=wait)
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _advisory_lock(engine: sa.Engine, name: str, *, wait: bool) -> Iterator[Confirm]:
    """Hold a Postgres advisory lock, in a transaction that stays open.

    A pooler in transaction mode lends a session to any client between transactions, and a session's
    lock would go with it. This transaction writes nothing and keeps no snapshot, so it holds up no
    vacuum.
    """
    key = advisory_key(name)

    def take() -> bool:
        if connection.scalar(sa.select(sa.func.pg_try_advisory_xact_lock(key))):
            connection.execute(_NO_TIME_LIMITS)
            return True
        connection.rollback()  # gives the session back to a pooler while we wait
        return False

    def holder() -> str:
        found = connection.execute(_HOLDER, {"key": key}).first()
        connection.rollback()
        if found is None:
            return "another process"
        process, user, address = found
        origin = f"{user} at {address}" if address else user
        return f"process {process} of the Postgres server ({origin})"

    def confirm() -> None:
        with suppress(sa.exc.SQLAlchemyError):
            if connection.scalar(_STILL_HELD):
                return
        raise LockError(
            f"The connection that held the ledger's lock on {name} was lost, so this step stopped. "
            "The next run finishes its work."
        )

    with database_failures("The ledger"):
        connection = engine.connect().execution_options(isolation_level="READ COMMITTED")
    try:
        with database_failures("The ledger"):
            _take_in_turn(take, name, holder, wait=wait)
        yield confirm
    finally:
        with closing(connection), suppress(sa.exc.SQLAlchemyError):  # it may have been lost
            connection.rollback()


def _take_in_turn(
    take: Callable[[], bool], name: str, holder: Callable[[], str], *, wait: bool
) -> None:
    """Call `take` until it succeeds. A blocking call could neither be interrupted nor report."""
    began, pause_s, has_told = time.monotonic(), FIRST_PAUSE_S, False
    subject = name.removeprefix(".")
    while not take():
        if not wait:
            raise BusyError

        waited_s = time.monotonic() - began
        if waited_s > limits.LOCK_WAIT_S:
            raise LockError(
                f"Gave up after {duration(waited_s)} of waiting for the lock on {subject}, which "
                f"{holder()} holds. If that process is stuck, end it."
            )
        if waited_s > progress.QUIET_WAIT_S and not has_told:
            progress.waiting(
                f"Waiting for the lock on {subject}, which {holder()} holds, for up to "
                f"{duration(limits.LOCK_WAIT_S)}."
            )
            has_told = True

        time.sleep(pause_s)
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
