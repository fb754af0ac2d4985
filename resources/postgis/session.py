"""A connection to PostGIS whose text formats and waits do not depend on the server's settings."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeAlias

from psycopg2 import errors, sql

from resources.database import database_failures, engine_for, parse_url
from resources.errors import ConfigError, ServiceError

Cursor: TypeAlias = Any
Sql: TypeAlias = Any

# Readers queue behind a change of columns that is waiting, so it must give up soon.
LOCK_WAIT_S = 30


def database_name(url: str) -> str:
    """For messages: it has no user and no password."""
    parsed = parse_url(url)
    if parsed.get_backend_name() != "postgresql":
        raise ConfigError("postgis: give a postgresql:// URL.")
    port = f":{parsed.port}" if parsed.port else ""
    return f"{parsed.host or ''}{port}/{parsed.database or ''}"


@contextmanager
def session(url: str) -> Iterator[Cursor]:
    """Whatever the caller has not committed is rolled back."""
    where = f"PostGIS at {database_name(url)}"
    with database_failures(where), closing(engine_for(url).raw_connection()) as connection:
        cursor: Cursor = connection.cursor()
        cursor.execute(
            "SET lock_timeout = %s; SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD';"
            "SET IntervalStyle = 'iso_8601'; SET extra_float_digits = 3",
            [f"{LOCK_WAIT_S}s"],
        )
        # Last on the path, so that a URL which names its own schema still finds the functions.
        cursor.execute(
            "SELECT set_config('search_path', concat_ws(',',"
            " nullif(current_setting('search_path'), ''), extnamespace::regnamespace), false)"
            " FROM pg_extension WHERE extname = 'postgis'"
        )
        if not cursor.rowcount:
            raise ServiceError(f"{where} lacks the extension. Run there: CREATE EXTENSION postgis")
        connection.commit()
        try:
            yield cursor
        except errors.LockNotAvailable:
            raise ServiceError(
                f"{where}: another session kept the table locked for {LOCK_WAIT_S} s. "
                "Nothing was changed, and the next run tries again."
            ) from None


@contextmanager
def writing(url: str) -> Iterator[Cursor]:
    """One transaction, which is committed unless something is raised."""
    with session(url) as cursor:
        # Each statement must see what was committed while it waited, and every row of a table.
        cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET row_security = off")
        yield cursor
        cursor.connection.commit()


def execute(cursor: Cursor, template: str, *parts: Sql) -> Cursor:
    """Fill each {} with a quoted name, a literal or other composed SQL."""
    cursor.execute(sql.SQL(template).format(*parts))
    return cursor


def listed(parts: list[Sql]) -> Sql:
    return sql.SQL(", ").join(parts)
