"""Content in Esri's JSON."""

import json

import pandas as pd
import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from tests.support.services.base import Refusal
from tests.support.services.content import once, to_json

FIELD_TYPES = {
    "text": "String",
    "integer": "Integer",
    "float": "Double",
    "boolean": "SmallInteger",
    "timestamp": "Date",
    "date": "Date",
}
# `wkid` is for ever the code that Esri first gave, even after EPSG has given another.
FIRST_WKIDS = {3857: 102100, 2263: 102718, 2227: 102643}


def _epoch_ms(moment):
    return pd.Timestamp(moment).as_unit("ms").asm8.astype("int64").item()


WRITERS = {"boolean": int, "timestamp": _epoch_ms, "date": _epoch_ms, "text": str}


@once
def reference(_content, crs):
    if crs is None:
        return {"wkid": None}
    _, code = crs.to_authority(min_confidence=100) or (None, "")
    code = "4326" if code == "CRS84" else code
    if not code.isdecimal():
        return {"wkt": crs.to_wkt("WKT1_ESRI")}
    return {"wkid": FIRST_WKIDS.get(int(code), int(code)), "latestWkid": int(code)}


@once
def read_reference(content, text):
    try:
        given = json.loads(text)
        given = given if isinstance(given, dict) else {"wkid": int(given)}
        if given == reference(content, content.crs):
            return content.crs
        if "wkt" in given:
            return CRS.from_wkt(given["wkt"])
        code = given.get("latestWkid") or given["wkid"]
        code = {first: latest for latest, first in FIRST_WKIDS.items()}.get(code, code)
        return CRS.from_authority("ESRI" if code > 32767 else "EPSG", code)
    except (ValueError, KeyError, TypeError, CRSError):
        raise Refusal(400, "'outSR' parameter is invalid") from None


def id_field(content):
    return "OBJECTID_1" if "OBJECTID" in content.kinds else "OBJECTID"


@once
def fields(content):
    types = {id_field(content): "OID"}
    for name, kind in content.kinds.items():
        is_big = kind == "integer" and (content.frame[name].dropna().abs() >= 2**31).any()
        types[name] = "BigInteger" if is_big else FIELD_TYPES[kind]
    return [
        {"name": name, "type": f"esriFieldType{kind}", "alias": name}
        | ({"length": 4000} if kind == "String" else {})
        for name, kind in types.items()
    ]


def geometry_type(content):
    found = " ".join(content.geometry_types())
    for ours, theirs in [("Poly", "Polygon"), ("Line", "Polyline"), ("MultiPoint", "Multipoint")]:
        if ours in found:
            return f"esriGeometry{theirs}"
    return "esriGeometryPoint"


@once
def attributes(content, names):
    columns = [
        content.values(name, WRITERS) if name in content.kinds else content.ids for name in names
    ]
    return [to_json(dict(zip(names, row, strict=True))) for row in zip(*columns, strict=True)]


@once
def geometries(content, crs, with_z):
    """Each row's `geometry` member, which a row without one lacks altogether."""
    shapes = content.geometries(crs)
    shapes = shapely.orient_polygons(shapes, exterior_cw=True)
    texts = shapely.to_geojson(shapes if with_z else shapely.force_2d(shapes))
    multipoint = geometry_type(content) == "esriGeometryMultipoint"
    return [
        f',"geometry":{to_json(_geometry(json.loads(text), multipoint))}' if text else ""
        for text in texts
    ]


def _geometry(shape, multipoint):
    coordinates = shape.get("coordinates")
    match shape["type"]:
        case "Point" if multipoint:
            return {"points": [coordinates] if coordinates else []}
        case "Point":
            return dict(zip("xyz", coordinates or ["NaN", "NaN"], strict=False))
        case "MultiPoint":
            return {"points": coordinates}
        case "LineString":
            return {"paths": [coordinates] if coordinates else []}
        case "MultiLineString":
            return {"paths": coordinates}
        case "Polygon":
            return {"rings": [ring for ring in coordinates if ring]}
        case "MultiPolygon":
            return {"rings": [ring for part in coordinates for ring in part]}
    raise ValueError(f"ArcGIS cannot hold a {shape['type']}")
