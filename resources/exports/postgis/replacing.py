"""Make a PostGIS table hold one version of a layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import psycopg2
from psycopg2 import errors, sql

from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.exports.base import EMPTIED, ExportContent
from spatial_assets.resources.exports.postgis.comments import write_line
from spatial_assets.resources.exports.postgis.destination import Destination
from spatial_assets.resources.exports.postgis.edits import (
    save_if_edited,
    was_emptied,
    with_fingerprint,
)
from spatial_assets.resources.exports.postgis.encoding import GEOM
from spatial_assets.resources.exports.postgis.geometry_column import (
    GeometryColumnType,
    column_for,
    present_column,
)
from spatial_assets.resources.exports.postgis.ownership import (
    CONSTRAINT,
    OwnershipRecord,
    find_table,
    own_mark,
    place_of,
    replaceable_mark,
    take_turn,
    write_mark,
)
from spatial_assets.resources.exports.postgis.primary_key import (
    add_key,
    drop_outdated_key,
    key_columns,
)
from spatial_assets.resources.exports.postgis.reshaping import Reshaping, reshaping
from spatial_assets.resources.exports.postgis.retyping import Retyping
from spatial_assets.resources.exports.postgis.staging import (
    STAGING,
    Staged,
    TableColumn,
    definition,
    stage,
)
from spatial_assets.resources.exports.postgis.triggers import defers_checks
from spatial_assets.resources.exports.postgis.views import dependent_views
from spatial_assets.resources.formats.artifacts.extract import Adjustments
from spatial_assets.resources.ledger.owners import Owner
from spatial_assets.resources.postgis.schemas import require_create
from spatial_assets.resources.postgis.session import (
    Cursor,
    execute,
    listed,
    lock_table,
    require_postgis,
    session,
    writing,
)
from spatial_assets.resources.postgis.srids import srid_for
from spatial_assets.wording import counted

# How long to wait for the lock to narrow the geometry column's type. The rows fit without that
# change, so it is not worth making readers queue. The wait is also shorter than Postgres's default
# deadlock_timeout, so in a deadlock the export gives way first.
_OPTIONAL_LOCK_WAIT = "500ms"
# The mark is the comment on this constraint, so a table with no SRID to check has one all the same.
_BARE_CONSTRAINT = sql.SQL("CONSTRAINT {} CHECK (true)").format(sql.Identifier(CONSTRAINT))


def export_table(
    url: str, destination: Destination, owner: Owner, content: ExportContent
) -> Adjustments:
    """Replace the table's rows with the extract's in one transaction, or change nothing.

    The table is created if it is not there. Return the columns that were renamed, and any notes for
    the table's users.

    Raises:
        ServiceError: The database cannot be used, or the table is not ours to replace.
    """
    layer = destination.layer
    with writing(url) as cursor, _refusals_explained(layer):
        place = place_of(cursor, destination)
        take_turn(cursor, place)
        # These refusals come before the load, which may be long.
        if is_new := find_table(cursor, place) is None:
            require_create(cursor, place[0])
        else:
            replaceable_mark(cursor, place, destination, owner)

        srid = None
        if content.extract.has_geometry:
            require_postgis(cursor, url)
            srid = srid_for(cursor, content.extract.crs)
        staged = stage(cursor, content.extract, srid, layer)
        if destination.is_multi:
            staged = replace(staged, geometry_types=[*map(_as_multi, staged.geometry_types)])
        target, notes = sql.Identifier(*place), [*staged.notes]
        key = key_columns(cursor, staged, destination.key)

        alteration, edited_rows = None, content.scratch / "edited.parquet"
        if is_new:
            _create(cursor, target, staged, srid)
        else:
            lock_table(cursor, target, "SHARE ROW EXCLUSIVE")
            # Read the mark again under the lock, when nobody can swap the table.
            old = replaceable_mark(cursor, place, destination, owner)
            alteration = save_if_edited(cursor, old, edited_rows)
            drop_outdated_key(cursor, old, key)
            notes += _replace(cursor, old, staged, srid)

        if srid is not None:
            _index(cursor, target)
        if not add_key(cursor, target, key) and destination.key:
            notes.append(
                "The table goes without a primary key: in this version, the layer's `key` is "
                "repeated, missing or too long."
            )

        names, has_schema = [column.name for column in staged.columns], bool(destination.schema)
        mark = OwnershipRecord(
            place, content.version, names, layer, destination.target, has_schema, owner=owner.id
        )
        write_mark(cursor, with_fingerprint(cursor, mark))
        execute(cursor, "ANALYZE {}", target)
        write_line(cursor, place, content.describe(content.version))

        if alteration:
            content.keep_edited_rows(edited_rows, alteration)
        content.confirm_lock()

    renamed = {c.attribute: c.name for c in staged.columns if c.name != c.attribute}
    return Adjustments(renamed, notes)


def exported_versions(url: str, destinations: list[Destination], owner: Owner) -> list[str | None]:
    """Return the id of the version that each table holds, according to the table's own mark.

    An entry is None if the table is missing or not ours, and `EMPTIED` if someone has emptied it.
    """
    with session(url) as cursor:
        marks = [own_mark(cursor, destination, owner) for destination in destinations]
        return [_version_in(cursor, mark) if mark else None for mark in marks]


def _version_in(cursor: Cursor, mark: OwnershipRecord) -> str:
    return EMPTIED if was_emptied(cursor, mark) else mark.version


@contextmanager
def _refusals_explained(layer: str) -> Iterator[None]:
    """Turn Postgres's refusal of a table or its rows into an error that says what to do."""
    try:
        yield
    except (errors.TooManyColumns, errors.ProgramLimitExceeded) as error:
        raise ServiceError(
            f"{layer} was not exported to PostGIS, which cannot hold it: "
            f"{error.diag.message_primary}. If the layer is too wide, export one with fewer "
            "columns. The columns of earlier versions count too, until you drop the table."
        ) from None
    except (
        psycopg2.IntegrityError,
        errors.DatatypeMismatch,
        errors.InvalidColumnReference,
    ) as error:
        said = filter(None, [error.diag.message_primary, error.diag.message_detail])
        raise ServiceError(
            f"{layer} was not exported to PostGIS, and its table is as it was. This version breaks "
            f"a constraint or a publication there: {'. '.join(said).rstrip('.')}. Change the "
            "constraint or the publication, or the rows that depend on it, and run again."
        ) from None


def _as_multi(type_: str) -> str:
    return type_ if type_.startswith(("Multi", "Geometry")) else f"Multi{type_}"


def _create(cursor: Cursor, target: sql.Identifier, staged: Staged, srid: int | None) -> None:
    parts = [definition(c.name, c.type) for c in staged.columns if c.name != GEOM]
    geometry = None if srid is None else GeometryColumnType.holding(staged.geometry_types, srid)
    if geometry:
        parts += [definition(GEOM, geometry.type), *geometry.constraints]
    else:
        parts.append(_BARE_CONSTRAINT)
    execute(cursor, "CREATE TABLE {} ({})", target, listed(parts))
    _explain_names(cursor, target, staged.columns)
    _fill(cursor, target, staged.columns, geometry, staged)


def _replace(cursor: Cursor, mark: OwnershipRecord, staged: Staged, srid: int | None) -> list[str]:
    """Replace the rows of an existing table, and change its columns to fit them.

    Return a note on what became of the geometry column, if the table's users should know.
    """
    place, target = mark.table, sql.Identifier(*mark.table)
    oid = find_table(cursor, place)
    assert oid is not None
    changes = reshaping(cursor, oid, mark, staged.columns)
    _require_no_cascade(cursor, place, oid)
    _identify_replicated_rows(cursor, place, oid)

    present, views = present_column(cursor, oid), dependent_views(cursor, oid, GEOM)

    def refill(geometry: GeometryColumnType | None) -> None:
        retyping = Retyping(cursor, oid, mark, present, geometry)
        # The rows are deleted, since swapping in a new table would strand views and grants, and
        # TRUNCATE can show a reader an empty table.
        delete = sql.SQL("DELETE FROM ONLY {}").format(target)
        if defers_checks(cursor, oid):
            retyping.apply(has_rows=True)
            _reshape(cursor, target, changes)
            cursor.execute(delete)
        else:  # altering last keeps readers waiting least, and leaves no old rows to rewrite
            cursor.execute(delete)
            _reshape(cursor, target, changes)
            retyping.apply(has_rows=False)

        _fill(cursor, target, changes.columns, geometry, staged)
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")  # a deferred check would block ALTER TABLE
        _alter(cursor, target, changes.closing_actions)
        retyping.refresh_views()

    if srid is None:
        refill(None)
        if present:  # the constraint has gone with the column
            _alter(cursor, target, [sql.SQL("ADD {}").format(_BARE_CONSTRAINT)])
        return []

    wanted = column_for(staged.geometry_types, srid, present, has_views=bool(views))
    if GEOM not in mark.columns:  # the layer was a table, and `Retyping` needs the column
        _alter(
            cursor, target, [sql.SQL("ADD IF NOT EXISTS {}").format(definition(GEOM, "geometry"))]
        )
        changes = reshaping(cursor, oid, mark, staged.columns)
    if present is None or present == wanted or not present.takes(wanted):
        refill(wanted)
        if views and present and present.srid != srid:
            return [
                f"{counted(len(views), 'view')} on the table had to be created again. A view that "
                f"has SRID {present.srid} written into it will fail until you change the SRID to "
                f"{srid}."
            ]
        return []

    # The rows fit the column as it is, so nothing that goes wrong with the change need stop them.
    cursor.execute("SAVEPOINT tightening; SET LOCAL lock_timeout = %s", [_OPTIONAL_LOCK_WAIT])
    try:
        refill(wanted)
    except (psycopg2.Error, ServiceError):
        if cursor.connection.closed:
            raise
        # A trigger's cached plan would go on casting to the type that was tried.
        cursor.execute("ROLLBACK TO tightening; DISCARD PLANS")
        refill(present)
        return [f"Column {GEOM} stays {present}: it was in use, and could not become {wanted}."]
    return []


def _reshape(cursor: Cursor, target: sql.Identifier, changes: Reshaping) -> None:
    _alter(cursor, target, changes.actions)
    _explain_names(cursor, target, changes.added)


def _alter(cursor: Cursor, target: sql.Identifier, actions: list[sql.Composed]) -> None:
    if actions:
        execute(cursor, "ALTER TABLE {} {}", target, listed(actions))


def _require_no_cascade(cursor: Cursor, place: list[str], oid: int) -> None:
    """Refuse a table if deleting its rows would delete or change rows through a foreign key."""
    cursor.execute(
        "SELECT string_agg(format('%%I of %%s', conname, conrelid::regclass), ', ')"
        " FROM pg_constraint WHERE confrelid = %s AND confdeltype IN ('c', 'n', 'd')",
        [oid],
    )
    if keys := cursor.fetchone()[0]:
        raise ServiceError(
            f"Replacing the rows of {'.'.join(place)} in PostGIS would delete or change other "
            f"tables' rows, through foreign key {keys}. Make the foreign key ON DELETE NO ACTION "
            "DEFERRABLE INITIALLY DEFERRED, and run again."
        )


def _identify_replicated_rows(cursor: Cursor, place: list[str], oid: int) -> None:
    """Set REPLICA IDENTITY FULL on a table that is in a publication and has no replica identity.

    Under a publication, Postgres deletes only rows that it can name to the subscribers.
    """
    cursor.execute(
        "SELECT FROM pg_publication_tables, pg_class c"
        " WHERE schemaname = %s AND tablename = %s AND c.oid = %s"
        " AND relreplident <> 'f' AND pg_get_replica_identity_index(c.oid) IS NULL",
        [*place, oid],
    )
    if cursor.rowcount:
        execute(cursor, "ALTER TABLE {} REPLICA IDENTITY FULL", sql.Identifier(*place))


def _explain_names(cursor: Cursor, target: sql.Identifier, columns: list[TableColumn]) -> None:
    """Give each renamed column a comment that says which attribute of the layer it holds."""
    for column in columns:
        if column.name != column.attribute:
            remark = sql.Literal(f"The attribute {column.attribute!r}.")
            name = sql.Identifier(*target.strings, column.name)
            execute(cursor, "COMMENT ON COLUMN {} IS {}", name, remark)


def _fill(
    cursor: Cursor,
    target: sql.Identifier,
    columns: list[TableColumn],
    geometry: GeometryColumnType | None,
    staged: Staged,
) -> None:
    """Insert the staged rows, and check that no trigger or rule has changed their number."""
    names = [sql.Identifier(column.name) for column in columns]
    values = [
        # Text casts to any type, which a column of nulls may need.
        sql.SQL("{}::{}" if column.type == loaded.type else "{}::text::{}").format(
            name, sql.SQL(column.type)
        )
        for name, column, loaded in zip(names, columns, staged.columns, strict=True)
        if column.name != GEOM
    ]
    execute(
        cursor,
        "INSERT INTO {} ({}) SELECT {} FROM {}",
        target,
        listed(names),
        listed([*values, geometry.value] if geometry else values),
        STAGING,
    )

    (rows,) = execute(cursor, "SELECT count(*) FROM {}", target).fetchone()
    if rows != staged.rows:
        raise ServiceError(
            f"Nothing was exported to {'.'.join(target.strings)} in PostGIS: a trigger or rule on "
            f"it would leave {rows:,} rows in place of {staged.rows:,}."
        )


def _index(cursor: Cursor, target: sql.Identifier) -> None:
    """Give the geometry column a GiST index, unless it has one."""
    cursor.execute(
        "SELECT FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid"
        " JOIN pg_am ON pg_am.oid = relam"
        " JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]"
        " WHERE indrelid = %s::regclass AND amname = 'gist' AND attname = %s",
        [target.as_string(cursor), GEOM],
    )
    if not cursor.rowcount:
        execute(cursor, "CREATE INDEX ON {} USING gist ({})", target, sql.Identifier(GEOM))
