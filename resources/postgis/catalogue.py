"""What Postgres's catalogue says of spatial tables and views, without reading their rows."""

from dataclasses import dataclass

from psycopg2 import sql

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.postgis.session import Cursor

_READABLE = """
relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
AND NOT EXISTS (
  SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
"""

_ALL_TABLES = f"""
SELECT c.oid, nspname, relname, '', relkind, relispartition, pg_table_is_visible(c.oid), 0, false
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE nspname NOT IN ('pg_catalog', 'information_schema') AND {_READABLE}
ORDER BY nspname, relname
"""

_SPATIAL_COLUMNS = f"""
SELECT c.oid, nspname, relname, attname, relkind, relispartition, pg_table_is_visible(c.oid),
       greatest(postgis_typmod_srid(greatest(atttypmod, t.typtypmod)), 0),
       'geography'::regtype IN (t.oid, typbasetype)
FROM pg_class c
JOIN pg_namespace n ON n.oid = relnamespace
JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
JOIN pg_type t ON t.oid = atttypid
WHERE ARRAY[t.oid, typbasetype] && ARRAY['geometry'::regtype, 'geography'::regtype]::oid[]
  AND {_READABLE}
ORDER BY nspname, relname, attnum
"""

_ATTRIBUTES = """
SELECT attname, coalesce(item.typname, base.typname), item.oid IS NOT NULL,
       (SELECT array_position(indkey::int2[], attnum) FROM pg_index
        WHERE indrelid = attrelid AND indisprimary)
FROM pg_attribute
JOIN pg_type t ON t.oid = atttypid
JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
LEFT JOIN pg_type item ON item.typarray = base.oid
WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped AND attname <> %s
ORDER BY attnum
"""

# A view changes with the tables behind it, and a partitioned table with its partitions.
_ACTIVITY = """
WITH RECURSIVE behind(oid) AS (
  SELECT %s::oid
  UNION
  SELECT next.oid FROM behind, LATERAL (
    SELECT inhrelid FROM pg_inherits WHERE inhparent = behind.oid
    UNION
    SELECT refobjid FROM pg_rewrite r
    JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
    WHERE ev_class = behind.oid AND refclassid = 'pg_class'::regclass
  ) next(oid)
)
SELECT oid, relfilenode, pg_stat_get_tuples_inserted(oid), pg_stat_get_tuples_updated(oid),
       pg_stat_get_tuples_deleted(oid),
       (SELECT md5(string_agg(ev_action::text, '' ORDER BY rulename)) FROM pg_rewrite
        WHERE ev_class = behind.oid),
       (SELECT array_agg((attname, atttypid, atttypmod)::text ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = behind.oid AND attnum > 0)
FROM behind JOIN pg_class USING (oid) ORDER BY oid
"""


@dataclass(frozen=True)
class SpatialTable:
    """A table or view, with one of its geometry or geography columns."""

    oid: int
    schema: str
    name: str
    column: str
    """The geometry column, or "" if the table is read without any."""
    kind: str
    """Postgres's `relkind`, such as r for a table or v for a view."""
    is_partition: bool
    on_path: bool
    """Whether its bare name finds it, through the search path."""
    declared_srid: int
    """The SRID in the column's type, or 0 if that has none."""
    is_geography: bool

    @property
    def identifier(self) -> sql.Identifier:
        """The table's schema and name, quoted for SQL."""
        return sql.Identifier(self.schema, self.name)

    @property
    def spellings(self) -> list[str]:
        """The values of `layer:` that mean this table. `table(column)` is GDAL's spelling too."""
        names = [f"{self.schema}.{self.name}", self.name]
        return [*names, *(f"{name}({self.column})" for name in names)]

    def __str__(self) -> str:
        return self.spellings[0]


@dataclass(frozen=True)
class Attribute:
    """A column of a table, other than the geometry column that is being read."""

    name: str
    type: str
    """Postgres's internal name for the column's type, or for its items' if it is an array."""
    is_array: bool
    key_position: int | None
    """The column's position in the primary key, or None if it is no part of that."""


def choose_table(
    cursor: Cursor, layer: str | None, where: str, *, has_geometry: bool = True
) -> SpatialTable:
    """Return the spatial table that `layer` names or, if `layer` is None, the only one there is.

    `where` is what an error message calls the database. Without `has_geometry`, any table counts.

    Raises:
        DeliveryError: No table that this user may read fits, or several do.
    """
    cursor.execute(_SPATIAL_COLUMNS if has_geometry else _ALL_TABLES)
    noun = "table with geometry" if has_geometry else "table"
    tables = [SpatialTable(*row) for row in cursor]
    whole = [table for table in tables if not table.is_partition]
    if not tables:
        raise DeliveryError(f"{where} holds no {noun} that this user may read.")

    if layer is None:
        matches = whole
    else:
        named = [t for t in tables if layer in t.spellings] or [
            t for t in tables if layer.lower() in map(str.lower, t.spellings)
        ]
        matches = [table for table in named if table.on_path] or named

    if len(matches) == 1:
        return matches[0]
    if not matches:
        kind = "spatial table" if has_geometry else "table"
        raise DeliveryError(f'{where} has no {kind} "{layer}". It holds: {_names(whole)}.')
    raise DeliveryError(
        f"{where} holds several layers: {_names(matches)}. Choose one with `layer:` in layers.yaml."
    )


def _names(tables: list[SpatialTable]) -> str:
    oids = [table.oid for table in tables]
    return ", ".join(f"{t}({t.column})" if oids.count(t.oid) > 1 else str(t) for t in tables)


def attributes_of(cursor: Cursor, table: SpatialTable) -> list[Attribute]:
    """Return a table's columns in order, without the geometry column that was chosen."""
    cursor.execute(_ATTRIBUTES, [table.oid, table.column])
    return [Attribute(*row) for row in cursor]


def activity_of(cursor: Cursor, table: SpatialTable) -> object:
    """Return a value that changes when a table's rows or columns do.

    A change of rows shows only once the server has updated its statistics.
    """
    cursor.execute(_ACTIVITY, [table.oid])
    return cursor.fetchall()
