"""Read a table or a view into GeoParquet, a row group at a time."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from psycopg2 import sql

from spatial_assets.resources.formats.core.features import GEOMETRY, free_name
from spatial_assets.resources.limits import require_within_limit
from spatial_assets.resources.postgis.catalogue import (
    Attribute,
    SpatialTable,
    attributes_of,
)
from spatial_assets.resources.postgis.decoding import ColumnQuery, select
from spatial_assets.resources.postgis.session import Cursor, Sql, listed
from spatial_assets.resources.postgis.srids import crs_of

# How much of COPY's text makes a row group. It bounds memory whatever the size of a row.
GROUP_BYTES = 16 * 2**20
# A query may have 1,664 entries, sort keys included, and a table 1,600 columns.
MOST_SORT_KEYS = 50


def write_geoparquet(cursor: Cursor, table: SpatialTable, path: Path) -> None:
    """Write the table's rows to a file, in an order that depends on nothing but the rows."""
    attributes = attributes_of(cursor, table)
    columns, metadata = [select(cursor, table, attribute) for attribute in attributes], None
    if table.column:
        name = free_name(GEOMETRY, [attribute.name for attribute in attributes])
        wkb = sql.SQL("encode(ST_AsBinary({}::geometry, 'NDR'), 'hex')")
        field = pa.field(name, pa.binary())
        columns.append(ColumnQuery(field, wkb.format(sql.Identifier(table.column))))
        metadata = {"geo": _geo(cursor, table, name)}
    schema = pa.schema([column.field for column in columns], metadata)

    query = sql.SQL("COPY (SELECT {} FROM {} source ORDER BY {}) TO STDOUT (FORMAT csv)").format(
        listed([column.expression for column in columns]),
        table.identifier,
        listed(_order(attributes, columns)),
    )
    with pq.ParquetWriter(path, schema) as writer:
        sink = _RowSink(columns, writer, path)
        cursor.copy_expert(query, sink)
        sink.flush()


def _geo(cursor: Cursor, table: SpatialTable, name: str) -> str:
    """Return GeoParquet's metadata for the table's geometry, which the file calls `name`."""
    crs = crs_of(cursor, table)
    described: dict[str, object] = {"encoding": "WKB", "geometry_types": []}
    described["crs"] = crs.to_json_dict() if crs else None
    if table.is_geography:
        described["edges"] = "spherical"
    return json.dumps({"version": "1.1.0", "primary_column": name, "columns": {name: described}})


def _order(attributes: list[Attribute], columns: list[ColumnQuery]) -> list[Sql]:
    """Return sort keys that depend on the rows alone, not on their storage or on a locale."""
    as_text = sql.SQL('({})::text COLLATE "C"')
    keys = [
        sql.SQL("source.{}").format(c.expression)
        if pa.types.is_integer(c.field.type)
        else as_text.format(c.expression)
        for c in columns
    ]
    primary = sorted(
        (a.key_position, n) for n, a in enumerate(attributes) if a.key_position is not None
    )
    # The primary key goes first. The other columns only break ties, which a key leaves if it
    # includes the geometry or is inherited.
    keys = [*(keys[n] for _, n in primary), *keys]
    if rest := keys[MOST_SORT_KEYS:]:
        return [*keys[:MOST_SORT_KEYS], sql.SQL("ROW({})").format(listed(rest))]
    return keys


class _RowSink:
    """Takes COPY's output, which comes a whole row at a time, and writes it as row groups."""

    def __init__(self, columns: list[ColumnQuery], writer: pq.ParquetWriter, path: Path) -> None:
        self._columns, self._writer, self._path = columns, writer, path
        self._rows = bytearray()

    def write(self, row: bytes) -> None:
        self._rows += row
        if len(self._rows) >= GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self._rows:
            return

        rows, self._rows = self._rows, bytearray()
        types = {column.field.name: column.parsed_as for column in self._columns}
        parsed = pyarrow.csv.read_csv(
            # Arrow drops a byte-order mark at the very start, so a line to skip goes first.
            pa.BufferReader(b"-\n" + rows),
            pyarrow.csv.ReadOptions(column_names=[*types], skip_rows=1, block_size=len(rows) + 3),
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                true_values=["t"],
                false_values=["f"],
            ),
        )

        pairs = zip(self._columns, parsed.columns, strict=True)
        arrays = [column.decoded(values.combine_chunks()) for column, values in pairs]
        self._writer.write_batch(pa.record_batch(arrays, schema=self._writer.schema))
        require_within_limit(self._path.name, self._path.stat().st_size)
