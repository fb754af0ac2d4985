"""A table's or a view's triggers, with the SQL that drops each and makes it again as it was."""

from typing import NamedTuple

from spatial_assets.resources.postgis.session import Cursor

_TRIGGERS = """
SELECT format('DROP TRIGGER %%I ON %%s', tgname, tgrelid::regclass),
       concat_ws(';', pg_get_triggerdef(t.oid),
         format('COMMENT ON TRIGGER %%I ON %%s IS %%L',
                tgname, tgrelid::regclass, obj_description(t.oid, 'pg_trigger')),
         'ALTER TABLE ' || tgrelid::regclass || CASE tgenabled
           WHEN 'D' THEN ' DISABLE' WHEN 'R' THEN ' ENABLE REPLICA' WHEN 'A' THEN ' ENABLE ALWAYS'
         END || ' TRIGGER ' || quote_ident(tgname))
FROM pg_trigger t
WHERE tgrelid = %(oid)s AND NOT tgisinternal AND (%(column)s IS NULL OR EXISTS (
  SELECT FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
  WHERE classid = 'pg_trigger'::regclass AND objid = t.oid
    AND refclassid = 'pg_class'::regclass AND refobjid = tgrelid AND attname = %(column)s))
"""


class Trigger(NamedTuple):
    """The SQL that drops a trigger, and the SQL that makes it again with its comment and state."""

    drop: str
    create: str


def triggers_of(cursor: Cursor, oid: int, *, using_column: str | None = None) -> list[Trigger]:
    """Return the users' triggers on a table or view, or just those that use a given column."""
    cursor.execute(_TRIGGERS, {"oid": oid, "column": using_column})
    return [Trigger(*row) for row in cursor]


def defers_checks(cursor: Cursor, oid: int) -> bool:
    """Whether a table has a trigger or constraint that is deferred until the commit.

    Postgres alters no table while a check of its rows is waiting, as a foreign key's may be.
    """
    cursor.execute("SELECT FROM pg_trigger WHERE tgrelid = %s AND tginitdeferred", [oid])
    return bool(cursor.rowcount)
