"""The mark by which an exported table is known as ours, kept in the database with the table.

It is the comment on the table's SRID constraint. That survives a dump and goes when the table is
dropped, and it leaves the table's own comment to its users.
"""

import json
from dataclasses import asdict, dataclass

from psycopg2 import sql

from resources.postgis.session import Cursor, execute

CONSTRAINT = "spatial_assets_srid"


@dataclass(frozen=True)
class Mark:
    table: list[str]
    """Schema and name. `CREATE TABLE (LIKE …)` copies the comment, and a copy is not ours."""
    version: str
    columns: list[str]
    """Any others were added by users."""


def find_table(cursor: Cursor, name: str) -> tuple[list[str], int | None]:
    """Where a layer's table belongs, and the oid of whatever stands there."""
    cursor.execute(
        "SELECT current_schema(), to_regclass(format('%%I.%%I', current_schema(), %s))::oid", [name]
    )
    schema, oid = cursor.fetchone()
    return [schema, name], oid


def read_mark(cursor: Cursor, table: list[str], oid: int | None) -> Mark | None:
    cursor.execute(
        "SELECT obj_description(oid, 'pg_constraint') FROM pg_constraint"
        " WHERE conrelid = %s AND conname = %s",
        [oid, CONSTRAINT],
    )
    try:
        mark = Mark(**json.loads(cursor.fetchone()[0]))
    except (TypeError, ValueError):  # no constraint, no comment, or someone else's
        return None
    return mark if mark.table == table else None


def write_mark(cursor: Cursor, mark: Mark) -> None:
    execute(
        cursor,
        "COMMENT ON CONSTRAINT {} ON {} IS {}",
        sql.Identifier(CONSTRAINT),
        sql.Identifier(*mark.table),
        sql.Literal(json.dumps(asdict(mark))),
    )
