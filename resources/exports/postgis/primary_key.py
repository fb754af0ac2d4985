"""Make a layer's `key` the primary key of its table. A user's own primary key is left as it is."""

from collections.abc import Sequence
from typing import NamedTuple

from psycopg2 import errors, sql

from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.exports.postgis.ownership import OwnershipRecord
from spatial_assets.resources.exports.postgis.staging import STAGING, Staged
from spatial_assets.resources.formats.core.features import folded
from spatial_assets.resources.postgis.session import Cursor, execute, listed

# A B-tree entry holds 2,704 bytes.
MOST_KEY_BYTES = 2000
# The comment by which the constraint is known as ours.
_OURS = "spatial-assets: the layer's key"

_PRESENT = """
SELECT conname, array(
  SELECT attname::text FROM unnest(conkey) WITH ORDINALITY AS key(number, place)
  JOIN pg_attribute ON attrelid = conrelid AND attnum = number ORDER BY place),
  obj_description(oid, 'pg_constraint')
FROM pg_constraint WHERE conrelid = %s::regclass AND contype = 'p'
"""


class _Present(NamedTuple):
    constraint: str
    columns: list[str]
    comment: str | None


def _present(cursor: Cursor, table: sql.Identifier) -> _Present | None:
    cursor.execute(_PRESENT, [table.as_string(cursor)])
    return _Present(*cursor.fetchone()) if cursor.rowcount else None


def key_columns(cursor: Cursor, staged: Staged, key: Sequence[str]) -> list[str]:
    """Return the table's columns for the layer's `key`, or [] if they cannot be a primary key.

    They cannot if a column is missing, or if a staged value is null, repeated or too long. A
    version may predate its key, or have been accepted in spite of it.
    """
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


def drop_outdated_key(cursor: Cursor, mark: OwnershipRecord, wanted: list[str]) -> None:
    """Drop the primary key that we gave the table, unless it is on the `wanted` columns.

    Raises:
        ServiceError: Something depends on that key, such as a foreign key.
    """
    table = sql.Identifier(*mark.table)
    present = _present(cursor, table)
    if present is None or present.comment != _OURS or present.columns == wanted:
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
            f"export would have to drop its primary key ({', '.join(present.columns)}), since the "
            "layer's `key` has changed, or is repeated, missing or too long in the new version. "
            f"But {'; and '.join(error.diag.message_detail.splitlines())}. Drop what depends on "
            "the primary key, and run again."
        ) from None


def add_key(cursor: Cursor, table: sql.Identifier, wanted: list[str]) -> bool:
    """Add this primary key if there is none, and return whether there is one, ours or a user's."""
    if _present(cursor, table):
        return True
    if not wanted:
        return False

    names = listed([*map(sql.Identifier, wanted)])
    execute(cursor, "ALTER TABLE {} ADD PRIMARY KEY ({})", table, names)

    added = _present(cursor, table)
    assert added is not None
    name, comment = sql.Identifier(added.constraint), sql.Literal(_OURS)
    execute(cursor, "COMMENT ON CONSTRAINT {} ON {} IS {}", name, table, comment)
    return True
