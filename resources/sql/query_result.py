"""The columns of a query's result, as a layer's: named attributes, and then one geometry."""

import json
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from spatial_assets.resources.formats.core.batches import without_views
from spatial_assets.resources.formats.core.features import GEOMETRY, with_null_geometry
from spatial_assets.resources.sql.engine import QueryError
from spatial_assets.resources.sql.query_faults import RETYPE
from spatial_assets.resources.sql.statement import Statement, Tables
from spatial_assets.wording import listed


def geometry_metadata(field: pa.Field) -> dict[str, Any] | None:
    """Return a geometry field's GeoArrow metadata (`crs`, `edges`), or None for any other field."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") != b"geoarrow.wkb":
        return None
    return dict(json.loads(metadata.get(b"ARROW:extension:metadata") or "{}"))


@dataclass(frozen=True)
class ResultColumns:
    """How the columns of the engine's result become those of a layer."""

    schema: pa.Schema
    positions: list[int]
    """For each column of `schema`, its position in the engine's result."""
    geometry: dict[str, Any] | None
    """The GeoArrow metadata of the geometry column, or None if the result is a table."""
    has_unnamed_geometry: bool
    """Whether the geometry is a bare expression in the query."""

    @classmethod
    def of(cls, result: pa.Schema, statement: Statement, tables: Tables) -> Self:
        """Work out a layer's columns from the schema of the engine's result.

        Raises:
            QueryError: There are several geometry columns, or one is not planar, or an attribute
                has no name, repeats a name or cannot be stored.
        """
        shapes = {n: m for n, f in enumerate(result) if (m := geometry_metadata(f)) is not None}
        if not shapes and any(_is_untyped_geometry(field, tables) for field in result):
            raise QueryError(f"the result has no geometry column. Select one. {RETYPE}")
        if len(shapes) > 1:
            raise QueryError(
                f"the result has {len(shapes)} geometry columns, and a layer has one. Name the "
                "columns to keep, or write * EXCLUDE (geometry)"
            )
        geometry = next(iter(shapes.values()), None)
        if geometry and geometry.get("edges", "planar") != "planar":
            raise QueryError("the result is geography, not geometry. Wrap it in ST_ToGeometry(...)")

        positions, fields = [n for n in range(len(result)) if n not in shapes], []
        for n in positions:
            if (name := statement.spelling(result.names[n], tables)) is None:
                raise QueryError(f"column {n + 1} of the result has no name. Name it with AS")
            fields.append(_storable(pa.field(name, without_views(result.types[n]))))
        schema = pa.schema([*fields, (GEOMETRY, pa.large_binary())])
        if twice := sorted({name for name in schema.names if schema.names.count(name) > 1}):
            raise QueryError(
                f"the result has more than one column named {listed(twice)}. Rename one with AS"
            )

        is_unnamed = any(statement.spelling(result.names[n], tables) is None for n in shapes)
        return cls(schema, [*positions, *shapes], geometry, is_unnamed)

    def arranged(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return a batch of the engine's result with its columns as `schema` has them."""
        batch = batch.select(self.positions)
        if self.geometry is None:
            batch = with_null_geometry(batch)
        return pa.RecordBatch.from_arrays(batch.columns, schema=self.schema)


def _is_untyped_geometry(field: pa.Field, tables: Tables) -> bool:
    """Whether a column is named geometry, or has bytes that no input has, as a lost type leaves."""
    is_attribute = any(field.name in columns for columns in tables.values())
    return bool(field.name == GEOMETRY or ("binary" in str(field.type) and not is_attribute))


def _storable(field: pa.Field) -> pa.Field:
    try:
        pq.write_metadata(pa.schema([field]), pa.BufferOutputStream())
    except pa.ArrowException:
        raise QueryError(
            f'column "{field.name}" is {field.type}, which cannot be stored. Cast it to text'
        ) from None
    return field
