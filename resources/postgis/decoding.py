"""How each column of a Postgres table is selected, and the Arrow type that holds it exactly."""

import json
from dataclasses import dataclass

import pyarrow as pa
from psycopg2 import sql

from spatial_assets.resources.postgis.catalogue import Attribute, SpatialTable
from spatial_assets.resources.postgis.hexadecimal import from_hex
from spatial_assets.resources.postgis.session import Cursor, Sql, execute

_PLAIN = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
}
# Each type of date or time, with the range that both Postgres and Arrow can spell. A column with
# an infinity or a year BC stays text.
_YEARS = ("0001-01-01", "9999-12-31 23:59:59.999999")
_TEMPORAL = {
    "date": (pa.date32(), _YEARS),
    "timestamp": (pa.timestamp("us"), _YEARS),
    "timestamptz": (pa.timestamp("us", "UTC"), _YEARS),
    "time": (pa.time64("us"), ("00:00", "23:59:59.999999")),
}
_DECIMAL_DIGITS = 38  # the most that other programs read from Parquet


@dataclass(frozen=True)
class ColumnQuery:
    """How one column is read: the SQL that selects it, and the Arrow field that it becomes."""

    field: pa.Field
    expression: Sql
    """The SQL for the value. It gives text, or a type whose text Arrow parses."""

    @property
    def parsed_as(self) -> pa.DataType:
        """The type that Arrow's CSV reader is to give the column, before it is decoded."""
        type_ = self.field.type
        return pa.string() if type_ in (pa.binary(), pa.json_()) or type_.num_fields else type_

    def decoded(self, parsed: pa.Array) -> pa.Array:
        """Return the values that the CSV reader parsed, in the field's own type."""
        type_ = self.field.type
        if type_ == pa.binary():
            return from_hex(parsed)
        if pa.types.is_list(type_):
            lists = [json.loads(text) if text else None for text in parsed.to_pylist()]
            return pa.array(lists, pa.list_(pa.string())).cast(type_)
        return parsed.cast(type_)


def select(cursor: Cursor, table: SpatialTable, attribute: Attribute) -> ColumnQuery:
    """Return how to read a column without loss.

    Where the column's type alone does not settle that, its values are queried.
    """
    column = sql.Identifier(attribute.name)

    def selected(type_: pa.DataType, template: str = "{}") -> ColumnQuery:
        return ColumnQuery(pa.field(attribute.name, type_), sql.SQL(template).format(column))

    def survey(aggregates: str, *values: str) -> list[int]:
        measures = sql.SQL(aggregates).format(column, *map(sql.Literal, values))
        return [*execute(cursor, "SELECT {} FROM {}", measures, table.identifier).fetchone()]

    if attribute.is_array:
        if survey("coalesce(max(array_ndims({0})), 1)") != [1]:
            return selected(pa.json_(), "to_json({})::text")
        items = _PLAIN.get(attribute.type, pa.string())
        return selected(pa.list_(items), "to_json({}::text[])::text")
    if attribute.type in _PLAIN:
        return selected(_PLAIN[attribute.type])
    if attribute.type in _TEMPORAL:
        type_, bounds = _TEMPORAL[attribute.type]
        if survey("count(*) FILTER (WHERE {0} NOT BETWEEN {1} AND {2})", *bounds) == [0]:
            return selected(type_)
    if attribute.type == "numeric":
        not_finite, whole, scale = survey(
            "count({0}) - count(scale({0})), coalesce(length(trunc(max(abs({0})))::text), 0),"
            " coalesce(max(scale({0})), 0)"
        )
        if not not_finite and whole + scale <= _DECIMAL_DIGITS:
            return selected(pa.decimal128(_DECIMAL_DIGITS, scale))
    if attribute.type == "bytea":
        return selected(pa.binary(), "encode({}, 'hex')")
    return selected(pa.json_() if attribute.type in ("json", "jsonb") else pa.string(), "{}::text")
