"""Connections to SQLite and Postgres."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any
from weakref import WeakSet

import sqlalchemy as sa

from spatial_assets.resources import limits
from spatial_assets.resources.errors import ConfigError, ServiceError

# A dead peer is noticed within a minute, from either end, and its locks are released.
_CLIENT_SETTINGS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "application_name": "spatial-assets",
}
_SERVER_SETTINGS = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)
_DRIVERS = ("psycopg2", "sqlite3", "dagster_postgres")
_postgres_connections: WeakSet[Any] = WeakSet()


def is_postgres(address: str) -> bool:
    """Whether the address is a Postgres URL, with or without a driver's name."""
    return bool(re.match(r"postgres(ql)?(\+\w+)?://", address))


def parse_url(url: str) -> sa.URL:
    """Parse a database URL, and choose psycopg2 as the driver if it is a Postgres URL.

    Raises:
        ConfigError: The URL is malformed, or its password has an unescaped @.
    """
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError(
            "A database URL looks like postgresql://user:password@host/name."
        ) from None
    if not is_postgres(url):
        return parsed
    # The rest of the password would be taken for a host or a database, and quoted in errors.
    if "@" in f"{parsed.host}{parsed.database}":
        raise ConfigError("In a database URL, write an @ in the password as %40.")
    return parsed.set(drivername="postgresql+psycopg2")


@lru_cache(maxsize=16)
def engine_for(url: str) -> sa.Engine:
    """Return the SQLAlchemy engine for a SQLite or Postgres URL.

    Engines are cached for their compiled statements. They have no connection pool, because a forked
    step could not share one.
    """
    parsed = parse_url(url)
    is_sqlite = parsed.get_backend_name() == "sqlite"
    defaults = {key: value for key, value in _CLIENT_SETTINGS.items() if key not in parsed.query}
    arguments = defaults | {"client_encoding": "utf8"}
    if is_sqlite:
        arguments = {"timeout": limits.LEDGER_WAIT_S}

    engine = sa.create_engine(
        parsed, poolclass=sa.NullPool, connect_args=arguments, hide_parameters=True
    )
    if not is_sqlite:
        sa.event.listen(engine, "connect", _prepare)
    return engine


def cancel_queries() -> None:
    """Ask Postgres to stop whatever this process is waiting for. Any thread may call this."""
    for connection in list(_postgres_connections):
        with suppress(connection.Error):  # it is closed, or its server has gone
            connection.cancel()


def _prepare(connection: Any, _record: object) -> None:
    """Set a new Postgres connection's keepalives, and register it for `cancel_queries`."""
    _postgres_connections.add(connection)
    with connection.cursor() as cursor:
        cursor.execute(_SERVER_SETTINGS)
    connection.commit()


@contextmanager
def database_failures(what: str) -> Iterator[None]:
    """Turn a database driver's errors into a `ServiceError` that calls the database `what`."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "orig", error)
        if not type(cause).__module__.startswith(_DRIVERS):
            raise

        reason = " ".join(str(cause).split())
        stop = "" if reason.endswith((".", "?")) else "."
        # SQLite says no more than this when its log cannot grow.
        hint = " Is its disk full?" if reason == "disk I/O error" else ""
        raise ServiceError(f"{what} could not be used: {reason}{stop}{hint}") from None
