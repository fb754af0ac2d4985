"""The CRS of a table's rows. An SRID is only a key into the database's own list."""

from psycopg2 import sql
from pyproj import CRS
from pyproj.exceptions import CRSError

from checks.crs.declaration import as_defined, same_crs
from resources.errors import DeliveryError
from resources.postgis.catalogue import SpatialTable
from resources.postgis.session import Cursor, execute

# The text of a stock row cannot be told from an edit: many have a TOWGS84 or a parameter that EPSG
# has since changed. But only stock rows were written by the transaction that made the table.
_DEFINITIONS = """
SELECT auth_name || ':' || auth_srid, srtext, proj4text, s.xmin = t.xmin
FROM spatial_ref_sys s JOIN pg_type t ON t.typrelid = s.tableoid WHERE srid = %s
"""


def crs_of(cursor: Cursor, table: SpatialTable) -> CRS | None:
    """A stock SRID means its authority's code. One that was added or edited means what it says."""
    cursor.execute(_DEFINITIONS, [_srid(cursor, table)])
    if not cursor.rowcount:
        return None
    *definitions, is_stock = cursor.fetchone()
    code, wkt, proj = (text if _is_readable(text) else None for text in definitions)
    if code and (is_stock or (not wkt and (not proj or same_crs(proj, code)))):
        return CRS(code)
    if wkt:
        return CRS(as_defined(wkt))
    return CRS(proj) if proj else None


def _is_readable(definition: str | None) -> bool:
    try:
        CRS(definition or "")
    except CRSError:
        return False
    return True


def _srid(cursor: Cursor, table: SpatialTable) -> int:
    counts = execute(
        cursor,
        "SELECT ST_SRID({0}::geometry), count(*) FROM {1} WHERE NOT ST_IsEmpty({0}::geometry)"
        " GROUP BY 1 ORDER BY 2 DESC, 1",
        sql.Identifier(table.column),
        table.identifier,
    ).fetchall()
    if len(counts) > 1:
        found = ", ".join(f"{rows:,} in SRID {srid}" for srid, rows in counts)
        raise DeliveryError(
            f"The rows of {table} have different SRIDs: {found}. Give them one, or name a view "
            "that does."
        )
    return int(counts[0][0]) if counts else table.declared_srid
