"""Put the rows of several tables under one set of columns."""

from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa

from spatial_assets.checks.core.columns import Column
from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core.features import GEOMETRY


def aligned(schemas: Mapping[str, pa.Schema]) -> dict[str, dict[str, pa.Field]]:
    """Match the tables' columns by name, in any letter case.

    The result has each column under its first spelling, with its field in each table that has it.
    `schemas` is by the tables' names.
    """
    columns: dict[str, dict[str, pa.Field]] = {}
    for table, schema in schemas.items():
        for field in schema:
            alike = [
                n for n in columns if n.lower() == field.name.lower() and table not in columns[n]
            ]
            is_respelt = alike and field.name not in columns and alike[0] not in schema.names
            columns.setdefault(alike[0] if is_respelt else field.name, {})[table] = field
    return columns


def common_type(fields: Collection[pa.Field]) -> pa.DataType | None:
    """Return a type that holds the values of all the fields, or None if their kinds differ.

    Integers and other numbers together are floats. If no field has a type, the result is text.
    """
    types = {_plain(field.type) for field in fields if not pa.types.is_null(field.type)}
    kinds = {Column.of(pa.field("", type_)).kind for type_ in types}
    if len(types) < 2:
        return types.pop() if types else pa.string()
    if kinds == {"integer", "number"}:
        return pa.float64()
    if kinds == {"instant"}:
        types = {pa.timestamp(type_.unit, "UTC") for type_ in types}
    try:
        unified = pa.unify_schemas(
            [pa.schema([("", t)]) for t in types], promote_options="permissive"
        )
    except pa.ArrowException:
        return None
    return unified[0].type if len(kinds) == 1 else None


def _plain(type_: pa.DataType) -> pa.DataType:
    return type_.value_type if pa.types.is_dictionary(type_) else type_


def by_type(fields: Mapping[str, pa.Field]) -> str:
    """List each type with the first table that has it: "string in north and int64 in south"."""
    first: dict[str, str] = {}
    for table, field in fields.items():
        first.setdefault(str(field.type), table)
    return " and ".join(f"{type_} in {table}" for type_, table in first.items())


def conformed(
    batch: pa.RecordBatch, names: Iterable[str | None], schema: pa.Schema, table: str
) -> pa.RecordBatch:
    """Return a batch of `table` with the columns and types of `schema`, and then its geometry.

    `names` has the batch's own name for each field of `schema`, or None where the batch lacks that
    column, which is then null. A value that does not fit its type is a `DeliveryError`.
    """
    columns = []
    for name, field in zip(names, schema, strict=True):
        if name is None or batch[name].null_count == len(batch):
            columns.append(pa.nulls(len(batch), field.type))
            continue
        try:
            columns.append(batch[name].cast(field.type))
        except pa.ArrowException as error:
            raise DeliveryError(
                f'Column "{name}" of {table} does not fit the type {field.type}, which is needed '
                "to combine it with the other parts.",
                detail=error,
            ) from None
    return pa.record_batch([*columns, batch[GEOMETRY].cast(pa.binary())], [*schema.names, GEOMETRY])
