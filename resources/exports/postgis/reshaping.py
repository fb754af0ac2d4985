"""How an exported table's columns must change to take a new version, and what prevents that."""

from dataclasses import dataclass, replace

from psycopg2 import sql

from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.exports.postgis.encoding import GEOM
from spatial_assets.resources.exports.postgis.ownership import OwnershipRecord
from spatial_assets.resources.exports.postgis.staging import (
    TableColumn,
    all_values_pass,
    definition,
)
from spatial_assets.resources.postgis.session import Cursor

# Text formats infer types from values, so these pairs alternate with no change of meaning.
# For each (table's type, version's type), this is the SQL test that a value is stored exactly.
_FITS = {
    ("double precision", "bigint"): f"{{0}} BETWEEN -{2**53} AND {2**53}",
    ("numeric", "bigint"): "true",
}


@dataclass(frozen=True)
class Reshaping:
    """The changes that a table's attribute columns need, to take a new version."""

    columns: list[TableColumn]
    """The version's columns, with the types that they will have in the table."""
    added: list[TableColumn]
    retyped: list[TableColumn]
    dropped: list[str]
    required: list[str]
    """The retyped columns that are NOT NULL, which they cannot be while they hold old rows."""

    @property
    def actions(self) -> list[sql.Composed]:
        """The actions of ALTER TABLE that drop, retype and add columns.

        They keep no values, since the old rows are deleted.
        """
        retype = sql.SQL("ALTER {} TYPE {} USING NULL")
        return [
            *(sql.SQL("DROP {}").format(sql.Identifier(name)) for name in self.dropped),
            *self._for_required("ALTER {} DROP NOT NULL"),
            *(retype.format(sql.Identifier(c.name), sql.SQL(c.type)) for c in self.retyped),
            *(sql.SQL("ADD {}").format(definition(c.name, c.type)) for c in self.added),
        ]

    @property
    def closing_actions(self) -> list[sql.Composed]:
        """The actions of ALTER TABLE that restore NOT NULL, once the new rows are in."""
        return self._for_required("ALTER {} SET NOT NULL")

    def _for_required(self, action: str) -> list[sql.Composed]:
        return [sql.SQL(action).format(sql.Identifier(name)) for name in self.required]


def reshaping(
    cursor: Cursor, oid: int, mark: OwnershipRecord, staged: list[TableColumn]
) -> Reshaping:
    """Work out how a table's columns must change to take the staged ones, without changing them.

    A column that users added is not dropped.

    Raises:
        ServiceError: A view uses a column that would have to be dropped or retyped.
    """
    cursor.execute(
        "SELECT attname, format_type(atttypid, atttypmod), attnotnull AND NOT EXISTS ("
        "  SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY(indkey)"
        ") FROM pg_attribute WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped",
        [oid],
    )
    rows = cursor.fetchall()
    present: dict[str, str] = {name: type_ for name, type_, _ in rows}
    not_null = {name for name, _, is_required in rows if is_required}

    columns = [
        replace(c, type=present[c.name]) if _fits(cursor, c, present.get(c.name)) else c
        for c in staged
    ]
    wanted = {column.name for column in columns}
    retyped = [c for c in columns if present.get(c.name, c.type) != c.type]
    changes = Reshaping(
        columns,
        added=[c for c in columns if c.name not in present],
        retyped=retyped,
        required=[c.name for c in retyped if c.name in not_null],
        dropped=[name for name in mark.columns if name in present and name not in wanted],
    )
    _require_no_views(cursor, oid, mark, changes)
    return changes


def _fits(cursor: Cursor, column: TableColumn, present: str | None) -> bool:
    """Whether the table's column can keep its `present` type. A column of nulls fits any type."""
    if present is None:
        return False
    if present == column.type or column.name == GEOM:  # `retyping.py` changes the geometry
        return True
    test = sql.SQL(_FITS.get((present, column.type), "false"))
    return all_values_pass(cursor, column, test.format(sql.Identifier(column.name)))


def _require_no_views(cursor: Cursor, oid: int, mark: OwnershipRecord, changes: Reshaping) -> None:
    needs = {name: f'drop column "{name}"' for name in changes.dropped} | {
        c.name: f'change column "{c.name}" to {c.type}' for c in changes.retyped
    }
    cursor.execute(
        "SELECT attname, string_agg(DISTINCT ev_class::regclass::text, ', ')"
        " FROM pg_depend JOIN pg_rewrite ON classid = 'pg_rewrite'::regclass AND objid = oid"
        " JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid"
        " WHERE refclassid = 'pg_class'::regclass AND refobjid = %s AND attname = ANY(%s)"
        " GROUP BY attname ORDER BY attname",
        [oid, [*needs]],
    )
    if obstacles := [f"{needs[name]}, which view {views} uses" for name, views in cursor]:
        raise ServiceError(
            f"Table {'.'.join(mark.table)} in PostGIS still holds version {mark.version}. The "
            f"export would have to {'; and '.join(obstacles)}. Change or drop the view, and run "
            "again."
        )
