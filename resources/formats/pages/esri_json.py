"""Pages of Esri JSON.

An Esri JSON file goes to GDAL. Pages do not, since they must be joined under one set of column
types, without the rows that they repeat.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import shapely

from spatial_assets.geo.geometry.wkb_encoding import LINE, MULTI, POINT, POLYGON
from spatial_assets.resources.formats.core.coded_values import CodedValues
from spatial_assets.resources.formats.core.crs_codes import resolved_crs
from spatial_assets.resources.formats.pages.columns import TextPage
from spatial_assets.resources.formats.pages.geometry import column_of, wkb_of
from spatial_assets.resources.formats.pages.stored import StoredPages
from spatial_assets.resources.formats.shapefile import rings

FORMAT = "esri_json"
_KINDS = {
    **dict.fromkeys(("OID", "SmallInteger", "Integer", "BigInteger"), "integer"),
    **dict.fromkeys(("Single", "Double"), "number"),
    "Date": "milliseconds",
    "DateOnly": "date",
    "TimeOnly": "time",
    "TimestampOffset": "timestamp",
}
_NEVER_SENT = ("Geometry", "Blob", "Raster")
# Esri's codes for Web Mercator, which older servers give with no `latestWkid`.
_WEB_MERCATOR = (102100, 102113, 900913)


def kinds_of(fields: Any, *, has_zone: bool = True) -> dict[str, str]:
    """Return a key of `columns.PARSERS` for each of a layer's fields that replies will hold.

    `has_zone` is False if the service says that its dates are in an unknown time zone.
    """
    types = {f["name"]: str(f.get("type")).removeprefix("esriFieldType") for f in fields or ()}
    kinds = _KINDS if has_zone else _KINDS | {"Date": "local milliseconds"}
    return {
        name: kinds.get(each, "text") for name, each in types.items() if each not in _NEVER_SENT
    }


def coded_values_of(layer: dict[str, Any]) -> CodedValues:
    """Return the names of the codes in a layer's description.

    Older servers give subtypes only as `types`. Newer ones may have `types` that only follow how
    the layer is drawn, so `subtypes` goes first.
    """
    domains = _coded({each["name"]: each.get("domain") for each in layer.get("fields") or ()})
    column, subtypes = (
        layer.get("subtypeField") or layer.get("subtypeFieldName"),
        layer.get("subtypes"),
    )
    if not (column and subtypes):
        column, subtypes = layer.get("typeIdField"), layer.get("types")
    if not (column and subtypes):
        return CodedValues(domains)

    by_code = {_code(each.get("code", each.get("id"))): each for each in subtypes}
    names = {code: str(each.get("name") or "") for code, each in by_code.items()}
    if column.lower() not in map(str.lower, domains) and [*names] != [*names.values()]:
        domains[column] = names
    of_subtypes = {code: _coded(each.get("domains") or {}) for code, each in by_code.items()}
    return CodedValues(domains, column, of_subtypes)


def _coded(domains: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Return the names of the codes in some domains by column. An inherited domain has none."""
    return {
        column: {_code(each["code"]): str(each.get("name") or "") for each in domain["codedValues"]}
        for column, domain in domains.items()
        if domain and domain.get("codedValues")
    }


def _code(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def crs_of(reference: Any) -> str | None:
    """Return the CRS of an Esri spatial reference, or None if it names none."""
    if not isinstance(reference, dict):
        return None
    if code := reference.get("latestWkid") or reference.get("wkid"):
        return "EPSG:3857" if code in _WEB_MERCATOR else resolved_crs(f"srid:{code}")
    wkt = reference.get("wkt2") or reference.get("wkt")
    return resolved_crs(wkt) if wkt else None


def text_pages(pages: StoredPages) -> Iterator[TextPage]:
    """Yield each page's new rows as text, with their geometry as WKB."""
    for reply, features, first_row in pages.json("features"):
        encode = partial(_wkb, _beyond_xy(reply))
        wkb = column_of([each.get("geometry") for each in features], encode, first_row)
        if reply.get("geometryType", "esriGeometryPolygon") == "esriGeometryPolygon":
            wkb = rings.nested(wkb)
        yield TextPage.of([each["attributes"] or {} for each in features], wkb)


def _beyond_xy(said: dict[str, Any]) -> str:
    return ("z" if said.get("hasZ") else "") + ("m" if said.get("hasM") else "")


def _wkb(beyond_xy: str, geometry: Any) -> bytes | None:
    if not geometry:
        return None
    if "x" in geometry:
        x = geometry["x"]
        if x is None or x == "NaN" or x != x:
            return None
        more = [geometry.get("z"), geometry.get("m")] if len(geometry) > 2 else []
        return wkb_of(POINT, [x, geometry["y"], *more], "zm")

    beyond_xy = _beyond_xy(geometry) or beyond_xy or "z"
    if "points" in geometry:
        return wkb_of(MULTI + POINT, geometry["points"], beyond_xy)
    if "paths" in geometry:
        kind, parts = LINE, geometry["paths"]
    elif "rings" in geometry:
        kind, parts = POLYGON, _polygons([ring for ring in geometry["rings"] if ring])
    else:
        raise ValueError(f"it has no x, points, paths or rings, but only {', '.join(geometry)}")
    if len(parts) == 1:
        return wkb_of(kind, parts[0], beyond_xy)
    return wkb_of(MULTI + kind, parts, beyond_xy)


def _polygons(outlines: list[Any]) -> list[list[Any]]:
    """Group rings into polygons, each a shell and then its holes.

    Shells run clockwise and holes the other way, and they come in any order. Unless there is just
    one shell, a hole that lies in none becomes a polygon of its own.
    """
    if len(outlines) < 2:
        return [outlines] if outlines else []
    points = [np.array([position[:2] for position in ring], float) for ring in outlines]
    areas = np.array([_clockwise_area(each) for each in points])
    shells, holes = np.flatnonzero(areas >= 0), np.flatnonzero(areas < 0)
    if len(shells) == 1:
        owners = dict.fromkeys(holes.tolist(), int(shells[0]))
    else:
        owners = _owners(points, shells[np.argsort(-areas[shells])], holes)
    polygons = {n: [ring] for n, ring in enumerate(outlines) if n not in owners}
    for hole, shell in sorted(owners.items()):
        polygons[shell].append(outlines[hole])
    return [*polygons.values()]


def _clockwise_area(ring: np.ndarray) -> float:
    x, y = (ring - ring[0]).T
    return float(y[:-1] @ x[1:] - x[:-1] @ y[1:]) / 2


def _owners(points: list[np.ndarray], shells: np.ndarray, holes: np.ndarray) -> dict[int, int]:
    """Return, for each hole, the smallest shell that holds most of its vertices.

    `shells` must be in order of size, largest first.
    """
    if not len(holes):
        return {}
    shells = np.array([n for n in shells if len(points[n]) >= 4], int)
    tree = shapely.STRtree([shapely.Polygon(points[n]) for n in shells])
    owners = {}
    for hole in holes.tolist():
        for number in sorted(tree.query(shapely.Point(points[hole][0]))):
            if shapely.intersects_xy(tree.geometries[number], *points[hole].T).mean() > 0.5:
                owners[hole] = int(shells[number])
    return owners
