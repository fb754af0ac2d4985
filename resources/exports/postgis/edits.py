"""Notice that someone has edited an exported table, and save its rows before they are replaced."""

from dataclasses import replace
from pathlib import Path

from psycopg2 import sql

from spatial_assets.resources.exports.postgis.encoding import GEOM
from spatial_assets.resources.exports.postgis.ownership import OwnershipRecord, find_table
from spatial_assets.resources.ledger.tables import AlterationKind
from spatial_assets.resources.postgis.catalogue import choose_table
from spatial_assets.resources.postgis.reading import write_geoparquet
from spatial_assets.resources.postgis.session import Cursor, execute, listed

# Lists each column, with whether the database fills it by itself.
_COLUMNS = (
    "SELECT attname, atthasdef OR attidentity <> '' FROM pg_attribute"
    " WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
)


def with_fingerprint(cursor: Cursor, mark: OwnershipRecord) -> OwnershipRecord:
    """Return the mark with a fingerprint of the table's rows as they are now."""
    names = [*_columns(cursor, mark)]
    return replace(mark, fingerprinted=names, fingerprint=_fingerprint(cursor, mark, names))


def save_if_edited(cursor: Cursor, mark: OwnershipRecord, path: Path) -> AlterationKind | None:
    """Save a table's rows to `path` if someone may have edited them, and return why.

    Return None, and write nothing, if the rows are as we left them or the table is empty.
    """
    if mark.fingerprint is not None and not _is_edited(cursor, mark):
        return None
    if _is_empty(cursor, mark):
        return None
    column = GEOM if GEOM in mark.columns else ""
    name = f"{'.'.join(mark.table)}({column})"
    table = choose_table(cursor, name, "PostGIS", has_geometry=bool(column))
    write_geoparquet(cursor, table, path)
    # Earlier releases recorded no fingerprint.
    return AlterationKind.EDITED_ROWS if mark.fingerprint else AlterationKind.UNVERIFIED_ROWS


def was_emptied(cursor: Cursor, mark: OwnershipRecord) -> bool:
    """Whether the table had rows and has none, as after a TRUNCATE.

    The sensors ask at every tick, so the table is read only if Postgres's statistics show no rows.
    """
    if mark.fingerprint is None or mark.fingerprint.startswith("0:"):
        return False
    cursor.execute(
        "SELECT reltuples FROM pg_class WHERE oid = %s", [find_table(cursor, mark.table)]
    )
    return cursor.fetchone()[0] <= 0 and _is_empty(cursor, mark)


def _is_empty(cursor: Cursor, mark: OwnershipRecord) -> bool:
    return not execute(cursor, "SELECT FROM ONLY {} LIMIT 1", sql.Identifier(*mark.table)).rowcount


def _is_edited(cursor: Cursor, mark: OwnershipRecord) -> bool:
    """Whether a row has changed, a column has gone, or users have filled a column of their own."""
    columns = _columns(cursor, mark)
    if not columns.keys() >= {*mark.fingerprinted}:
        return True

    added = [
        sql.Identifier(name)
        for name, fills_itself in columns.items()
        if name not in mark.fingerprinted and not fills_itself
    ]
    if added:
        query = "SELECT FROM ONLY {} WHERE num_nonnulls({}) > 0 LIMIT 1"
        if execute(cursor, query, sql.Identifier(*mark.table), listed(added)).rowcount:
            return True
    return _fingerprint(cursor, mark, mark.fingerprinted) != mark.fingerprint


def _columns(cursor: Cursor, mark: OwnershipRecord) -> dict[str, bool]:
    cursor.execute(_COLUMNS, [find_table(cursor, mark.table)])
    return dict(cursor.fetchall())


def _fingerprint(cursor: Cursor, mark: OwnershipRecord, names: list[str]) -> str:
    """Return the count of the rows, and the sum of a hash of each row's text in these columns.

    Neither the order of the rows nor a dump and restore changes it.
    """
    rows, total = execute(
        cursor,
        'SELECT count(*), sum(hashtextextended(ROW({})::text COLLATE "C", 0)) FROM ONLY {}',
        listed([sql.Identifier(name) for name in names]),
        sql.Identifier(*mark.table),
    ).fetchone()
    return f"{rows}:{total or 0}"
