"""A layer's `key`, as the primary key of its table. One that a user made is left as it is."""

from collections.abc import Sequence
from typing import NamedTuple

from psycopg2 import errors, sql

from resources.errors import ServiceError
from resources.formats.features import folded
from resources.postgis.ownership import Mark
from resources.postgis.session import Cursor, execute, listed
from resources.postgis.staging import STAGING, Staged

# A B-tree entry holds 2,704 bytes.
MOST_KEY_BYTES = 2000

_PRESENT = """
SELECT conname, array(
  SELECT attname::text FROM unnest(conkey) WITH ORDINALITY AS key(number, place)
  JOIN pg_attribute ON attrelid = conrelid AND attnum = number ORDER BY place)
FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'p'
"""


class _Present(NamedTuple):
    constraint: str
    columns: list[str]


def _present(cursor: Cursor, table: sql.Identifier) -> _Present | None:
    cursor.execute(_PRESENT, [table.as_string(cursor)])
    return _Present(*cursor.fetchone()) if cursor.rowcount else None


def key_columns(cursor: Cursor, staged: Staged, key: Sequence[str]) -> list[str]:
    """Empty if the rows cannot have it: a version may predate its key, or have been accepted."""
    attributes = staged.columns[:-1]
    by_name = {folded(c.attribute): c.name for c in attributes}
    by_name |= {c.attribute: c.name for c in attributes}
    found = [by_name.get(name) or by_name.get(folded(name)) for name in key]
    if not (found and all(found)):
        return []
    names = [*dict.fromkeys(map(str, found))]
    execute(
        cursor,
        "SELECT FROM {0} GROUP BY {1} HAVING count(*) > 1 OR num_nulls({1}) > 0"
        " OR octet_length(concat({1})) > {2} LIMIT 1",
        STAGING,
        listed([*map(sql.Identifier, names)]),
        sql.Literal(MOST_KEY_BYTES),
    )
    return [] if cursor.rowcount else names


def drop_outdated_key(cursor: Cursor, mark: Mark, wanted: list[str]) -> None:
    table = sql.Identifier(*mark.table)
    present = _present(cursor, table)
    if present is None or present.columns != mark.key or present.columns == wanted:
        return
    actions = [
        sql.SQL("DROP CONSTRAINT {}").format(sql.Identifier(present.constraint)),
        *(sql.SQL("ALTER {} DROP NOT NULL").format(sql.Identifier(n)) for n in present.columns),
    ]
    try:
        execute(cursor, "ALTER TABLE {} {}", table, listed(actions))
    except errors.DependentObjectsStillExist as error:
        raise ServiceError(
            f"Table {'.'.join(mark.table)} in PostGIS still holds version {mark.version}. The "
            f"export would have to drop its primary key ({', '.join(mark.key)}), since the layer's "
            f"`key` is no longer that, or this version does not meet it. But "
            f"{'; and '.join(error.diag.message_detail.splitlines())}. Drop that, and run again."
        ) from None


def add_key(cursor: Cursor, table: sql.Identifier, wanted: list[str], ours: list[str]) -> list[str]:
    """Returns the columns of the table's primary key, if that is `ours` or was added now."""
    if present := _present(cursor, table):
        return present.columns if present.columns == ours else []
    if wanted:
        names = listed([*map(sql.Identifier, wanted)])
        execute(cursor, "ALTER TABLE {} ADD PRIMARY KEY ({})", table, names)
    return wanted
