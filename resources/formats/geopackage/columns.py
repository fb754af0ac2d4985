"""The columns of a GeoPackage or SQLite table that GDAL would leave out or misread.

SQLite stores any value in any column. GDAL goes by the declared type, so 1.5 in an INTEGER column
becomes 1, and it leaves out a column whose type GeoPackage lacks, such as VARCHAR.
"""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from spatial_assets.resources.formats.gdal.gdal_layers import LayerInfo, quoted

_CHUNK_ROWS = 2**16
_DAY = "replace(substr({0}, 1, 10), '/', '-')"
_IS_DATE = f"date({_DAY}, '+0 days') IS {_DAY} AND ltrim(substr({{0}}, 11), 'T 0:.Z') = ''"
# By field type, SQL that is true of a value which the type does not hold. In SQLite, text and blobs
# sort above all numbers.
_MISFITS = {
    "OFTInteger": "{0} <> ({0} << 32) >> 32",
    "OFTInteger64": "{0} <> {0} | 0",
    "OFTReal": "{0} > 9e999",
    "OFTDate": f"{{0}} NOT NULL AND NOT ({_IS_DATE})",
}
# SQLite allows an expression to be 1,000 deep.
_COLUMNS_PER_SCAN = 200
_TYPES = [
    ({"integer"}, pa.int64()),
    ({"integer", "real"}, pa.float64()),
    ({"blob"}, pa.binary()),
    ({"date"}, pa.date32()),
]


def _opened(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True))


def crs_definition(geopackage: Path, table: str) -> str | None:
    """Return the WKT that a GeoPackage gives for a table's CRS, or None if it gives none.

    GDAL does not read this definition if an EPSG code stands beside it.
    """
    query = (
        "SELECT definition FROM gpkg_geometry_columns JOIN gpkg_spatial_ref_sys USING (srs_id)"
        " WHERE table_name = ? COLLATE NOCASE AND definition LIKE '%[%'"
    )
    with _opened(geopackage) as database:
        return next((text for (text,) in database.execute(query, [table])), None)


def restore(path: Path, info: LayerInfo, left_out: list[str]) -> tuple[pa.Table, list[str]]:
    """Read with SQLite the columns that GDAL has `left_out` or would misread.

    This returns a table of those that are attributes, typed by their values, and the names of those
    that hold geometry.
    """
    columns, geometries, declared = {}, [], dict(info.fields)
    with _opened(path) as database:
        tables = "SELECT sql FROM sqlite_master WHERE rootpage AND name = ? COLLATE NOCASE"
        table = database.execute(tables, [info.name]).fetchone()
        rows = f"{quoted(info.name)} NOT INDEXED"  # in GDAL's order
        misread = _misread(path, rows, _halves(database, rows, *table), declared) if table else []

        for name in [*left_out, *misread]:
            cell, is_dated = quoted(name), declared.get(name) == "OFTDate"
            value = f"nullif({cell}, '')" if name in declared else cell
            date = f"WHEN {_IS_DATE.format(value)} THEN 'date'" if is_dated else ""
            shape = f"WHEN substr({cell}, 1, 2) = X'4750' THEN 'shape'"
            kind = f"CASE {shape} {date} ELSE typeof({value}) END"
            kinds = {k for (k,) in database.execute(f"SELECT DISTINCT {kind} FROM {rows}")} - {
                "null"
            }

            if "shape" in kinds:
                geometries.append(name)
            elif table:
                columns[name] = _column(database, rows, value, kinds)
            elif kinds:  # a view's rows have no fixed order by which to match them with GDAL's
                raise ValueError(f'column "{name}" of the view has a type that GeoPackage lacks')
    return pa.table(columns), geometries


def _halves(database: sqlite3.Connection, rows: str, definition: str) -> list[str]:
    """Return conditions that split a table between two threads, if it has SQLite's own row ids."""
    if "rowid" in definition.lower():  # WITHOUT ROWID, or a column that hides them
        return ["1"]
    (last,) = database.execute(f"SELECT ifnull(max(rowid), 0) FROM {rows}").fetchone()
    return [f"rowid <= {last // 2}", f"rowid > {last // 2}"]


def _misread(path: Path, rows: str, halves: list[str], declared: dict[str, str]) -> list[str]:
    """Return the columns that hold a value which does not fit their declared type."""
    tests = {n: _MISFITS[t].format(quoted(n)) for n, t in declared.items() if t in _MISFITS}

    def has_row(condition: str) -> bool:
        with _opened(path) as database:
            return bool(
                database.execute(f"SELECT 1 FROM {rows} WHERE {condition} LIMIT 1").fetchone()
            )

    def fails(names: list[str]) -> bool:
        either = " OR ".join(f"({tests[name]})" for name in names)
        with ThreadPoolExecutor(len(halves)) as pool:
            return any(pool.map(has_row, [f"{half} AND ({either})" for half in halves]))

    groups = ([*tests][n : n + _COLUMNS_PER_SCAN] for n in range(0, len(tests), _COLUMNS_PER_SCAN))
    return [name for group in groups if fails(group) for name in group if fails([name])]


def _column(
    database: sqlite3.Connection, rows: str, value: str, kinds: set[str]
) -> pa.ChunkedArray:
    """Read the SQL expression `value`, in a type that holds all its `kinds` of value."""
    type_ = next((t for fitting, t in _TYPES if kinds and kinds <= fitting), pa.string())
    if type_ == pa.date32():
        return _column(database, rows, _DAY.format(value), {"text"}).cast(type_)
    if type_ == pa.string():
        value = f"CAST({value} AS TEXT)"
    cursor, chunks = database.execute(f"SELECT {value} FROM {rows}"), []
    while chunk := cursor.fetchmany(_CHUNK_ROWS):
        chunks.append(pa.array([cell for (cell,) in chunk], type_))
    return pa.chunked_array(chunks, type_)
