"""Make a PostGIS table hold one version of a layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg2 import errors, sql

from resources.errors import ServiceError
from resources.ledger.locks import advisory_key
from resources.postgis.encoding import GEOM
from resources.postgis.ownership import CONSTRAINT, Mark, find_table, read_mark, write_mark
from resources.postgis.reshaping import reshaping
from resources.postgis.schemas import require_first_schema
from resources.postgis.session import Cursor, execute, listed, session
from resources.postgis.staging import SRID, STAGING, Column, definition, stage


def export_table(url: str, table: str, artifact: Path, version: str) -> None:
    """Replace the table's rows with the artifact's in one transaction, or change nothing.

    Raises:
        ServiceError: The database cannot be used, or the table is not ours to replace.
    """
    with session(url) as cursor, _limits_explained(table):
        # Each statement must see what was committed while it waited, and every row of the table.
        cursor.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET row_security = off")
        cursor.execute("SELECT pg_advisory_xact_lock(%s)", [advisory_key(f".export {table}")])
        require_first_schema(cursor)
        place, oid = find_table(cursor, table)
        if oid is not None:
            _our_mark(cursor, place, oid)  # before the load, which may be long
        staged = stage(cursor, artifact, table)
        target, columns = sql.Identifier(*place), staged.columns
        if oid is None:
            _create(cursor, target, columns)
        else:
            columns = _empty(cursor, place, columns)
        _fill(cursor, target, columns, staged.columns)
        (rows,) = execute(cursor, "SELECT count(*) FROM {}", target).fetchone()
        if rows != staged.rows:
            raise ServiceError(
                f"{table} was not exported to PostGIS: a trigger or rule on its table would "
                f"leave {rows:,} rows in place of {staged.rows:,}."
            )
        _index(cursor, target)
        write_mark(cursor, Mark(place, version, [column.name for column in columns]))
        execute(cursor, "ANALYZE {}", target)
        cursor.connection.commit()


def exported_versions(url: str, tables: list[str]) -> list[str | None]:
    """The version that each table holds, by the database's own word."""
    with session(url) as cursor:
        require_first_schema(cursor)
        marks = [read_mark(cursor, *find_table(cursor, table)) for table in tables]
    return [mark.version if mark else None for mark in marks]


@contextmanager
def _limits_explained(table: str) -> Iterator[None]:
    try:
        yield
    except (errors.TooManyColumns, errors.ProgramLimitExceeded) as error:
        raise ServiceError(
            f"{table} was not exported to PostGIS, which cannot hold it: "
            f"{error.diag.message_primary}. If it is too wide, export a layer with fewer columns. "
            "Those of earlier versions count too, until you drop the table."
        ) from None


def _our_mark(cursor: Cursor, place: list[str], oid: int | None) -> Mark:
    if mark := read_mark(cursor, place, oid):
        return mark
    raise ServiceError(
        f"{'.'.join(place)} exists in PostGIS and was not created by spatial-assets, so it is left "
        "as it is. Rename it or the layer, or export to another schema."
    )


def _create(cursor: Cursor, target: sql.Identifier, columns: list[Column]) -> None:
    execute(
        cursor,
        "CREATE TABLE {} ({}, CONSTRAINT {} CHECK (ST_SRID({}) = {}))",
        target,
        listed([definition(column.name, column.type) for column in columns]),
        sql.Identifier(CONSTRAINT),
        sql.Identifier(GEOM),
        sql.Literal(SRID),
    )
    _explain_names(cursor, target, columns)


def _empty(cursor: Cursor, place: list[str], staged: list[Column]) -> list[Column]:
    """Delete the rows and adapt the columns, which are returned.

    A rename would strand views and grants, and TRUNCATE can show a reader an empty table.
    """
    target = sql.Identifier(*place)
    execute(cursor, "LOCK {} IN SHARE ROW EXCLUSIVE MODE", target)
    _, oid = find_table(cursor, place[1])  # again, now that nobody can swap it
    assert oid is not None
    changes = reshaping(cursor, oid, _our_mark(cursor, place, oid), staged)
    _require_no_cascade(cursor, place, oid)
    _identify_replicated_rows(cursor, place, oid)
    execute(cursor, "DELETE FROM ONLY {}", target)
    if changes.actions:
        execute(cursor, "ALTER TABLE {} {}", target, listed(changes.actions))
        _explain_names(cursor, target, changes.added)
    return changes.columns


def _require_no_cascade(cursor: Cursor, place: list[str], oid: int) -> None:
    cursor.execute(
        "SELECT string_agg(format('%%I of %%s', conname, conrelid::regclass), ', ')"
        " FROM pg_constraint WHERE confrelid = %s AND confdeltype IN ('c', 'n', 'd')",
        [oid],
    )
    if keys := cursor.fetchone()[0]:
        raise ServiceError(
            f"Replacing the rows of {'.'.join(place)} in PostGIS would delete or change other "
            f"tables' rows, through foreign key {keys}. Make it ON DELETE NO ACTION DEFERRABLE "
            "INITIALLY DEFERRED, and run again."
        )


def _identify_replicated_rows(cursor: Cursor, place: list[str], oid: int) -> None:
    """Under a publication, Postgres deletes only rows that it can name to the subscribers."""
    cursor.execute(
        "SELECT FROM pg_publication_tables, pg_class c"
        " WHERE schemaname = %s AND tablename = %s AND c.oid = %s"
        " AND relreplident <> 'f' AND pg_get_replica_identity_index(c.oid) IS NULL",
        [*place, oid],
    )
    if cursor.rowcount:
        execute(cursor, "ALTER TABLE {} REPLICA IDENTITY FULL", sql.Identifier(*place))


def _explain_names(cursor: Cursor, target: sql.Identifier, columns: list[Column]) -> None:
    for column in columns:
        if column.name != column.attribute:
            remark = sql.Literal(f"The attribute {column.attribute!r}.")
            name = sql.Identifier(*target.strings, column.name)
            execute(cursor, "COMMENT ON COLUMN {} IS {}", name, remark)


def _fill(
    cursor: Cursor, target: sql.Identifier, columns: list[Column], staged: list[Column]
) -> None:
    names = [sql.Identifier(column.name) for column in columns]
    values = [
        # Text casts to any type, which a column of nulls may need.
        sql.SQL("{}::{}" if column.type == loaded.type else "{}::text::{}").format(
            name, sql.SQL(column.type)
        )
        for name, column, loaded in zip(names, columns, staged, strict=True)
    ]
    execute(
        cursor,
        "INSERT INTO {} ({}) SELECT {} FROM {}",
        target,
        listed(names),
        listed(values),
        STAGING,
    )


def _index(cursor: Cursor, target: sql.Identifier) -> None:
    cursor.execute(
        "SELECT FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid"
        " JOIN pg_am ON pg_am.oid = relam"
        " JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]"
        " WHERE indrelid = %s::regclass AND amname = 'gist' AND attname = %s",
        [target.as_string(cursor), GEOM],
    )
    if not cursor.rowcount:
        execute(cursor, "CREATE INDEX ON {} USING gist ({})", target, sql.Identifier(GEOM))
