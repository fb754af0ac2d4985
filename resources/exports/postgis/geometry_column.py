"""The type of an exported table's geometry column, and the constraints that go with it."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

from psycopg2 import sql

from spatial_assets.geo.geometry.wkb import type_name
from spatial_assets.resources.exports.postgis.encoding import GEOM
from spatial_assets.resources.exports.postgis.ownership import CONSTRAINT
from spatial_assets.resources.formats.core.geometry_types import common_type, dimensions
from spatial_assets.resources.postgis.session import Cursor

_GENERIC = "Geometry"
_KINDS = {type_name(code).upper(): type_name(code) for code in range(1, 8)}
_TYPE_CONSTRAINT = "spatial_assets_type"
_TYPMOD = re.compile(r"geometry\((\w+?)(Z?M?)(,\d+)?\)")

_PRESENT = """
SELECT (SELECT format_type(atttypid, atttypmod) FROM pg_attribute
        WHERE attrelid = %(oid)s AND attname = %(column)s),
       (SELECT substring(pg_get_constraintdef(oid), '= ([0-9]+)')::int FROM pg_constraint
        WHERE conrelid = %(oid)s AND conname = %(srid)s),
       (SELECT substring(pg_get_constraintdef(oid), '''([A-Z]+)''') FROM pg_constraint
        WHERE conrelid = %(oid)s AND conname = %(type)s)
"""


@dataclass(frozen=True)
class GeometryColumnType:
    """The type of a geometry column: its kind of geometry, its dimensions and its SRID."""

    kind: str
    """The kind of geometry, such as MultiPolygon. Geometry allows any kind."""
    dimensions: str | None
    """Z, M, ZM or an empty string. None if the rows differ, which only plain `geometry` allows."""
    srid: int

    @classmethod
    def holding(cls, types: Collection[str], srid: int) -> Self:
        """Return the narrowest column that holds geometries of these types.

        >>> GeometryColumnType.holding(["Polygon Z", "MultiPolygon Z"], 25832).type
        'geometry(MultiPolygonZ,25832)'
        """
        found = dimensions(types) or {""}
        return cls(common_type(types) or _GENERIC, found.pop() if len(found) == 1 else None, srid)

    @property
    def type(self) -> str:
        """The column's type, as SQL."""
        if self.dimensions is None:
            return "geometry"
        return f"geometry({self.kind}{self.dimensions},{self.srid})"

    def __str__(self) -> str:
        return f"geometry in SRID {self.srid}" if self.dimensions is None else self.type

    def takes(self, other: Self) -> bool:
        """Whether rows that fit the other column fit this one, once any singles are multis."""
        return (
            self.srid == other.srid
            and self.kind in (_GENERIC, other.kind, f"Multi{other.kind}")
            and self.dimensions in (None, other.dimensions)
        )

    @property
    def value(self) -> sql.Composed:
        """The SQL for a row's geometry as this column takes it. ST_Multi changes no coordinate."""
        template = "ST_Multi({})" if self.kind.startswith("Multi") else "{}"
        return sql.SQL(template).format(sql.Identifier(GEOM))

    @property
    def empty(self) -> sql.Literal:
        """The SQL literal of an empty geometry that this column takes."""
        kind = "Point" if self.kind == _GENERIC else self.kind
        return sql.Literal(f"SRID={self.srid};{kind} {self.dimensions or ''} EMPTY")

    @property
    def constraints(self) -> list[sql.Composed]:
        """The CHECK constraints on the column's SRID and, if its type is plain, on its kind.

        They are worded as PostGIS's `geometry_columns` view expects, since that reads them where
        the type is plain `geometry`.
        """
        checks = {CONSTRAINT: f"ST_SRID({GEOM}) = {self.srid}"}
        if self.dimensions is None and self.kind != _GENERIC:
            names = self.kind.upper(), f"{self.kind.upper()}M"  # GeometryType adds only an M
            checks[_TYPE_CONSTRAINT] = " OR ".join(f"GeometryType({GEOM}) = '{n}'" for n in names)
        return [
            sql.SQL("CONSTRAINT {} CHECK ({})").format(sql.Identifier(name), sql.SQL(check))
            for name, check in checks.items()
        ]

    @property
    def constraint_actions(self) -> list[sql.Composed]:
        """The actions of ALTER TABLE that replace our constraints with this column's.

        The table's mark is dropped with the old constraint, and must be written again.
        """
        drop = sql.SQL("DROP CONSTRAINT IF EXISTS {}")
        return [
            *(drop.format(sql.Identifier(name)) for name in (CONSTRAINT, _TYPE_CONSTRAINT)),
            *(sql.SQL("ADD {}").format(constraint) for constraint in self.constraints),
        ]


def present_column(cursor: Cursor, oid: int) -> GeometryColumnType | None:
    """Return the geometry column that a table has, or None if a user has renamed or replaced it."""
    cursor.execute(
        _PRESENT, {"oid": oid, "column": GEOM, "srid": CONSTRAINT, "type": _TYPE_CONSTRAINT}
    )
    type_, srid, checked = cursor.fetchone()
    if type_ == "geometry":
        return GeometryColumnType(_KINDS.get(checked, _GENERIC), None, srid)
    typmod = _TYPMOD.fullmatch(type_ or "")
    return GeometryColumnType(typmod[1], typmod[2], srid) if typmod else None


def column_for(
    types: Collection[str], srid: int, present: GeometryColumnType | None, *, has_views: bool
) -> GeometryColumnType:
    """Return what an existing table's geometry column should become, to hold these types.

    A version with no geometry changes only the SRID. A multi column that has views on it stays
    multi for a version that has only singles.
    """
    wanted = GeometryColumnType.holding(types, srid)
    if present and not types:
        return replace(present, srid=srid)
    if present and has_views and present.kind == f"Multi{wanted.kind}":
        return replace(wanted, kind=present.kind)
    return wanted
