"""From SRID to CRS and back. An SRID is only a key into the database's own list."""

from psycopg2 import errors, sql
from pyproj import CRS
from pyproj.exceptions import CRSError

from spatial_assets.checks.core.declaration import as_defined, same_crs
from spatial_assets.geo.proj.interpretation import (
    EQUIVALENT_CONFIDENCE,
    authority_code,
    label,
    proj_string,
)
from spatial_assets.resources.errors import DeliveryError, ServiceError
from spatial_assets.resources.ledger.locks import advisory_key
from spatial_assets.resources.postgis.catalogue import SpatialTable
from spatial_assets.resources.postgis.session import Cursor, execute

# A stock row of spatial_ref_sys is one that came with PostGIS. Its text cannot be told from an
# edit: many have a TOWGS84 or a parameter that EPSG has since changed. But only stock rows were
# written by the transaction that made the table.
_DEFINITIONS = """
SELECT auth_name || ':' || auth_srid, srtext, proj4text, s.xmin = t.xmin
FROM spatial_ref_sys s JOIN pg_type t ON t.typrelid = s.tableoid WHERE srid = %s
"""
_ADDED = """
SELECT srid, srtext, proj4text FROM spatial_ref_sys s JOIN pg_type t ON t.typrelid = s.tableoid
WHERE NOT s.xmin = t.xmin ORDER BY srid
"""
_LAST_STOCK_SRID = 900913
_SRTEXT_LENGTH = 2048


def crs_of(cursor: Cursor, table: SpatialTable) -> CRS | None:
    """Return the CRS of a table's rows, or None if their SRID has no readable definition.

    An SRID that came with PostGIS means its authority's code. One that was added or edited means
    what its definition says.

    Raises:
        DeliveryError: The rows have different SRIDs.
    """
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
    """Return the one SRID of a table's rows, or its declared SRID if no row has coordinates."""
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
            f"The rows of {table} have different SRIDs: {found}. Transform the rows to one SRID, "
            "or set `layer` to a view that transforms them."
        )
    return int(counts[0][0]) if counts else table.declared_srid


def srid_for(cursor: Cursor, crs: str) -> int:
    """Return the database's SRID for a CRS, adding it in the caller's transaction if need be."""
    if srid := _listed_srid(cursor, crs):
        return srid
    cursor.execute("SELECT pg_advisory_xact_lock(%s)", [advisory_key(".spatial_ref_sys")])
    return _listed_srid(cursor, crs) or _add(cursor, crs)  # another export may just have added it


def _codes(crs: str) -> list[str]:
    """Return the authority codes that mean a CRS, best first.

    A CRS with heights does not get the code of its horizontal part.
    """
    parsed = CRS(crs)
    if len(parsed.axis_info) > 2:
        own, equivalent = parsed.to_authority(min_confidence=EQUIVALENT_CONFIDENCE), None
    else:
        own, equivalent = parsed.to_authority(min_confidence=100), authority_code(crs)
    codes = [":".join(own)] if own else []
    return [*codes, equivalent] if equivalent else codes


def _listed_srid(cursor: Cursor, crs: str) -> int | None:
    """Return the SRID that spatial_ref_sys has for a CRS, by code or by definition, or None."""
    for code in _codes(crs):
        cursor.execute(
            "SELECT srid FROM spatial_ref_sys WHERE upper(auth_name) || ':' || auth_srid = %s"
            " ORDER BY srid <> auth_srid, srid",
            [code.upper()],
        )
        if cursor.rowcount:
            return int(cursor.fetchone()[0])
    ours = _definitions(crs)
    cursor.execute(_ADDED)
    for srid, wkt, proj in cursor.fetchall():
        if (wkt, proj) == ours or _is_equal(wkt or proj, crs):
            return int(srid)
    return None


def _is_equal(definition: str | None, crs: str) -> bool:
    if not definition or not _is_readable(definition):
        return False
    theirs, ours = CRS(definition), CRS(crs)
    if theirs.equals(ours, ignore_axis_order=True):
        return True
    # `same_crs` alone lets datum shifts differ by metres.
    return proj_string(theirs) == proj_string(ours) and same_crs(definition, crs)


def _definitions(crs: str) -> tuple[str | None, str | None]:
    """Return a CRS as WKT and as a PROJ string, for the columns srtext and proj4text."""
    parsed = CRS(crs)
    try:
        wkt = parsed.to_wkt("WKT1_GDAL")
    except CRSError:  # a newer method or kind of CRS than WKT 1 has
        wkt = parsed.to_wkt()
    try:
        proj = proj_string(parsed)
    except CRSError:
        proj = None
    return wkt if len(wkt) <= _SRTEXT_LENGTH or not proj else None, proj


def _add(cursor: Cursor, crs: str) -> int:
    """Add a CRS to spatial_ref_sys under the next free SRID, as ogr2ogr does, and return it."""
    authority, _, number = next(iter(_codes(crs)), "").partition(":")
    code = (authority, int(number)) if number.isdigit() else (None, None)
    try:
        cursor.execute(
            "INSERT INTO spatial_ref_sys (srid, auth_name, auth_srid, srtext, proj4text)"
            " SELECT greatest(max(srid), %s) + 1, %s, %s, %s, %s FROM spatial_ref_sys"
            " RETURNING srid",
            [_LAST_STOCK_SRID, *code, *_definitions(crs)],
        )
    except errors.InsufficientPrivilege:
        raise ServiceError(
            f"PostGIS does not have the CRS {label(crs)}, and this role may not add it. Grant the "
            "role INSERT on spatial_ref_sys, have the CRS added to that table, or choose another "
            "`export_crs`."
        ) from None
    return int(cursor.fetchone()[0])
