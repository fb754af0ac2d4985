"""Load a version into a temporary table, and check there that it arrived whole."""

import io
from dataclasses import dataclass, replace

import psycopg2
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from psycopg2 import sql

from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.exports.postgis.encoding import (
    GEOM,
    as_text,
    column_names,
    column_type,
)
from spatial_assets.resources.formats.artifacts.extract import Extract
from spatial_assets.resources.formats.writing.text import concat
from spatial_assets.resources.formats.writing.values import has_any, has_nul
from spatial_assets.resources.postgis.hexadecimal import to_hex
from spatial_assets.resources.postgis.session import Cursor, execute, listed

STAGING = sql.Identifier("pg_temp", "spatial-assets staging")
_COPY_BLOCK = 2**20
# Postgres refuses some values of these types, such as a NaN in JSON. They are staged as text.
_FUSSY = ("jsonb", "interval")
# Dates and times are tested beforehand instead: hundreds of them as text would overflow a row.
# Postgres refuses a year before 1 and Arrow's "<value out of range>", and rounds nanoseconds.
_BEYOND_POSTGRES = r'(^|")(0000-|-|<)|\.\d{6}([1-9]\d\d|0[1-9]\d|00[1-9])'
_DIMENSIONS = ("", " M", " Z", " ZM")  # by ST_Zmflag


@dataclass(frozen=True)
class TableColumn:
    """A column of an exported table, with its name and type in Postgres."""

    name: str
    type: str
    attribute: str
    """The column's name in the layer."""


@dataclass(frozen=True)
class Staged:
    """What the temporary table holds, and any notes for users on how it was loaded."""

    columns: list[TableColumn]
    """The attributes, then any geometry."""
    rows: int
    geometry_types: list[str]
    """The types of geometry in the rows, as `type_name` spells them.

    The types of empty geometries count, since a typed column checks those too.
    """
    notes: list[str]


def stage(cursor: Cursor, extract: Extract, srid: int | None, layer: str) -> Staged:
    """Load an extract into the temporary table `STAGING`, which lasts until the transaction ends.

    `srid` is None for a layer that has no geometry.

    Raises:
        ServiceError: Some text holds a NUL, rows were lost, or a geometry is invalid or has
            another SRID.
    """
    with extract.read() as features, pq.ParquetFile(extract.artifact) as file:
        fields = zip(column_names(features.attributes.names), features.attributes, strict=True)
        columns = [TableColumn(name, _type_for(file, field), field.name) for name, field in fields]
        definitions = [
            definition(c.name, "text" if c.type.startswith(_FUSSY) else c.type) for c in columns
        ]
        geometry = [] if srid is None else [TableColumn(GEOM, "geometry", GEOM)]
        definitions += [definition(column.name, column.type) for column in geometry]
        execute(cursor, "CREATE TABLE {} ({}) ON COMMIT DROP", STAGING, listed(definitions))

        copy = sql.SQL("COPY {} FROM STDIN (FORMAT csv)").format(STAGING)
        sent = 0
        for batch in features.batches:
            cursor.copy_expert(copy, _as_csv(batch, srid, layer), _COPY_BLOCK)
            sent += len(batch)

    rows, types = features.stated_count or sent, []
    if srid is not None:
        _match_empty_geometries(cursor)
        types = _confirmed_geometry_types(cursor, rows, srid, layer)

    exact = [c if _is_exact(cursor, c) else replace(c, type="text") for c in columns]
    notes = [
        f'Column "{field.name}" is text, since Postgres would round or refuse some of its values '
        f"as {column_type(field.type)}."
        for column, field in zip(exact, features.attributes, strict=True)
        if column.type != column_type(field.type)
    ]
    return Staged([*exact, *geometry], rows, types, notes)


def _type_for(file: pq.ParquetFile, field: pa.Field) -> str:
    """Return a column's Postgres type, or text if a date or time would be refused or rounded."""
    type_ = column_type(field.type)
    if type_.startswith(("date", "time")):
        for batch in file.iter_batches(columns=[field.name]):
            if has_any(pc.match_substring_regex(as_text(batch[field.name]), _BEYOND_POSTGRES)):
                return "text"
    return type_


def definition(name: str, type_: str) -> sql.Composed:
    """Return the SQL that defines a column: its quoted name, and its type."""
    return sql.SQL("{} {}").format(sql.Identifier(name), sql.SQL(type_))


def _as_csv(batch: pa.RecordBatch, srid: int | None, layer: str) -> io.BytesIO:
    """Return a batch as CSV for COPY.

    Arrow quotes all text and leaves a null bare, which is how Postgres tells the two apart.
    """
    texts = [as_text(values) for values in batch.columns[:-1]]
    for name, text in zip(batch.schema.names, texts, strict=False):
        if has_nul(text):
            raise ServiceError(
                f'{layer} was not exported to PostGIS: column "{name}" holds a NUL character, '
                "which Postgres cannot store in text. Ask the publisher to remove the character."
            )

    if srid is not None:
        texts.append(concat(f"SRID={srid};", to_hex(batch.columns[-1])))
    rows = io.BytesIO()
    pyarrow.csv.write_csv(
        pa.record_batch(texts, batch.schema.names[: len(texts)]),
        rows,
        pyarrow.csv.WriteOptions(include_header=False),
    )
    rows.seek(0)
    return rows


def _match_empty_geometries(cursor: Cursor) -> None:
    """Give the staged empty geometries the Z and M of the other rows.

    They often come without those, and a typed column would refuse them.
    """
    execute(
        cursor,
        "UPDATE {1} SET {0} = CASE rest.flag"
        " WHEN 0 THEN ST_Force2D({0}) WHEN 1 THEN ST_Force3DM({0})"
        " WHEN 2 THEN ST_Force3DZ({0}) ELSE ST_Force4D({0}) END"
        " FROM (SELECT ST_Zmflag({0}) FROM {1} WHERE NOT ST_IsEmpty({0}) LIMIT 1) rest(flag)"
        " WHERE ST_IsEmpty({0}) AND ST_Zmflag({0}) <> rest.flag",
        sql.Identifier(GEOM),
        STAGING,
    )


def _confirmed_geometry_types(cursor: Cursor, rows: int, srid: int, layer: str) -> list[str]:
    """Return the staged geometry types, once the rows' count, SRID and validity are checked."""
    groups = execute(
        cursor,
        "SELECT ST_GeometryType({0}), ST_Zmflag({0}), count(*),"
        " count(*) FILTER (WHERE ST_SRID({0}) <> {1}),"
        " count(*) FILTER (WHERE NOT ST_IsValid({0}, 0)) FROM {2} GROUP BY 1, 2",
        sql.Identifier(GEOM),
        sql.Literal(srid),
        STAGING,
    ).fetchall()

    loaded = sum(count for _, _, count, _, _ in groups)
    foreign = sum(count for _, _, _, count, _ in groups)
    invalid = sum(count for _, _, _, _, count in groups)
    if loaded != rows or foreign or invalid:
        raise ServiceError(
            f"{layer} was not exported to PostGIS: of {rows:,} rows, the database received "
            f"{loaded:,}, of which {foreign:,} have another SRID and {invalid:,} fail ST_IsValid."
        )
    return [kind.removeprefix("ST_") + _DIMENSIONS[flag] for kind, flag, *_ in groups if kind]


def _is_exact(cursor: Cursor, column: TableColumn) -> bool:
    """Whether Postgres accepts each staged value of a column as the column's type."""
    if not column.type.startswith(_FUSSY):
        return True
    test = sql.SQL("{}::{} IS NOT NULL").format(sql.Identifier(column.name), sql.SQL(column.type))
    return all_values_pass(cursor, column, test)


def all_values_pass(cursor: Cursor, column: TableColumn, test: sql.Composable) -> bool:
    """Whether every staged value of a column passes an SQL test, leaving nulls aside.

    A value that cannot be cast fails the test.
    """
    cursor.execute("SAVEPOINT testing")
    try:
        (passed,) = execute(
            cursor,
            "SELECT bool_and({}) IS NOT FALSE FROM {} WHERE {} IS NOT NULL",
            test,
            STAGING,
            sql.Identifier(column.name),
        ).fetchone()
    except psycopg2.DataError:
        passed = False
        cursor.execute("ROLLBACK TO testing")
    cursor.execute("RELEASE testing")
    return bool(passed)
