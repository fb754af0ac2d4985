"""Connections to SQLite and Postgres."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from resources.errors import ConfigError, ServiceError

# A dead peer is noticed within a minute, from either end, and its locks are released.
_KEEPALIVE = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
}
_SQLITE_WAIT_S = 60


def parse_url(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError(
            "A database URL looks like postgresql://user:password@host/name."
        ) from None
    if "@" in (parsed.host or ""):
        raise ConfigError("In a database URL, write an @ in the password as %40.")
    plain = parsed.drivername in ("postgres", "postgresql")
    return parsed.set(drivername="postgresql+psycopg2") if plain else parsed


def engine_for(url: str) -> sa.Engine:
    """No pool: steps are forked, and a connection must not be shared with a child."""
    parsed = parse_url(url)
    arguments: dict[str, Any] = (
        {"timeout": _SQLITE_WAIT_S} if parsed.get_backend_name() == "sqlite" else _KEEPALIVE
    )
    return sa.create_engine(
        parsed, poolclass=sa.NullPool, connect_args=arguments, hide_parameters=True
    )


@contextmanager
def database_failures(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = getattr(error, "orig", error)
        if not type(cause).__module__.startswith(("psycopg2", "sqlite3")):
            raise
        raise ServiceError(f"{what} could not be used: {' '.join(str(cause).split())}") from None
