"""A connection to PostGIS whose text formats and waits do not depend on the server's settings."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any, TypeAlias

from psycopg2 import errors, sql

from spatial_assets.resources import progress
from spatial_assets.resources.database import database_failures, engine_for, parse_url
from spatial_assets.resources.errors import ConfigError, ServiceError

Cursor: TypeAlias = Any
Sql: TypeAlias = Any

# Readers queue behind a change of columns that is waiting for a lock, so the wait must be short.
LOCK_WAIT_S = 30


def database_name(url: str) -> str:
    """Return the host, port and database of a URL for messages, with no user and no password.

    Raises:
        ConfigError: It is not a postgresql:// URL.
    """
    parsed = parse_url(url)
    if parsed.get_backend_name() != "postgresql":
        raise ConfigError("postgis: give a postgresql:// URL.")
    port = f":{parsed.port}" if parsed.port else ""
    return f"{parsed.host or ''}{port}/{parsed.database or ''}"


@contextmanager
def session(url: str) -> Iterator[Cursor]:
    """Give a cursor in a transaction. Whatever the caller has not committed is rolled back."""
    where = f"PostGIS at {database_name(url)}"
    with database_failures(where), closing(engine_for(url).raw_connection()) as connection:
        cursor: Cursor = connection.cursor()
        # PostGIS's schema goes last on the search path, so that a URL which names its own schema
        # still finds the functions.
        cursor.execute(
            "SELECT set_config('search_path', concat_ws(',',"
            " nullif(current_setting('search_path'), ''), extnamespace::regnamespace), true)"
            " FROM pg_extension WHERE extname = 'postgis'"
        )
        begin(cursor, "READ COMMITTED")
        try:
            yield cursor
        except errors.LockNotAvailable:
            raise ServiceError(
                f"{where}: another session kept the table locked for {LOCK_WAIT_S} s. "
                "Nothing was changed, and the next run tries again."
            ) from None


def require_postgis(cursor: Cursor, url: str) -> None:
    """Refuse a database that lacks the extension. Only a table with no geometry can do without."""
    if not execute(cursor, "SELECT FROM pg_extension WHERE extname = 'postgis'").rowcount:
        raise ServiceError(
            f"PostGIS at {database_name(url)} lacks the extension. Run this in that database: "
            "CREATE EXTENSION postgis"
        )


def begin(cursor: Cursor, mode: str) -> None:
    """Drop the present transaction, and begin one with this isolation level and our settings.

    The settings end with the transaction, since a pooler then lends the session to someone else.
    No query is made, so the new transaction has yet to take its snapshot.
    """
    cursor.execute("SHOW search_path")
    schemas = names_in(cursor.fetchone()[0])
    cursor.connection.rollback()
    execute(
        cursor,
        "SET TRANSACTION ISOLATION LEVEL {}; SET LOCAL search_path = {};"
        " SET LOCAL lock_timeout = {}; SET LOCAL TimeZone = 'UTC';"
        " SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = 'iso_8601';"
        " SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'",
        sql.SQL(mode),
        listed([sql.Literal(schema) for schema in schemas]),
        sql.Literal(f"{LOCK_WAIT_S}s"),
    )


@contextmanager
def writing(url: str) -> Iterator[Cursor]:
    """Give one transaction, which is committed unless something is raised."""
    with session(url) as cursor:
        cursor.execute("SET LOCAL row_security = off")  # an export must see every row
        yield cursor
        cursor.connection.commit()


def lock_table(cursor: Cursor, table: sql.Identifier, mode: str) -> None:
    """Lock a table until the transaction ends, and say so if that means waiting."""
    with waiting_for(table.strings):
        execute(cursor, "LOCK {} IN {} MODE", table, sql.SQL(mode))


def waiting_for(place: Sequence[str]) -> AbstractContextManager[None]:
    """Say which table a statement in the block is waiting for, if it has to wait."""
    return progress.waiting_if_slow(
        f"Waiting for the table {'.'.join(place)} in PostGIS, which another session has locked, "
        f"for up to {LOCK_WAIT_S} s."
    )


def names_in(path: str) -> list[str]:
    """Return the schemas that a search path names.

    >>> names_in('"$user", GIS,"Open, Data"')
    ['$user', 'gis', 'Open, Data']
    """
    found = re.findall(r'"((?:[^"]|"")*)"|([^,\s]+)', path)
    return [quoted.replace('""', '"') or bare.lower() for quoted, bare in found]


def execute(cursor: Cursor, template: str, *parts: Sql) -> Cursor:
    """Run a statement and return the cursor. `parts` are composed SQL, one for each {}."""
    cursor.execute(sql.SQL(template).format(*parts))
    return cursor


def listed(parts: list[Sql]) -> Sql:
    """Join pieces of SQL with commas."""
    return sql.SQL(", ").join(parts)
