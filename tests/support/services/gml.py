"""Content in GML 3.2 and 3.1.1, which differ here only in that 3.2 gives geometries an id."""

import json
from xml.sax.saxutils import escape

from tests.support.services.content import once

FEATURE_ID = "\0"
"""Stands for the feature's id until a page is written. XML can never hold it."""

COLLECTIONS = {
    "MultiPoint": ("MultiPoint", "pointMember"),
    "MultiLineString": ("MultiCurve", "curveMember"),
    "MultiPolygon": ("MultiSurface", "surfaceMember"),
    "GeometryCollection": ("MultiGeometry", "geometryMember"),
}
PROPERTY_TYPES = {"Point": "Point", "LineString": "Curve", "Polygon": "Surface"} | {
    kind: element for kind, (element, _) in COLLECTIONS.items()
}
XSD_TYPES = {
    "text": "string",
    "integer": "long",
    "float": "double",
    "boolean": "boolean",
    "timestamp": "dateTime",
    "date": "date",
}
WRITERS = {
    "text": lambda text: escape(str(text), {"\r": "&#13;"}),
    "boolean": lambda value: str(value).lower(),
    "timestamp": lambda moment: moment.isoformat().replace("+00:00", "Z"),
}


def schema_elements(content):
    found = content.geometry_types()
    geometry = PROPERTY_TYPES[min(found)] if len(found) == 1 else "Geometry"
    types = {name: f"xsd:{XSD_TYPES[kind]}" for name, kind in content.kinds.items()}
    return "".join(
        f'<xsd:element maxOccurs="1" minOccurs="0" name="{name}" nillable="true" type="{kind}"/>'
        for name, kind in ({"geom": f"gml:{geometry}PropertyType"} | types).items()
    )


@once
def properties(content, crs, srs_name, north_first, with_ids):
    """What is inside each feature's element. Nulls are left out."""
    label = f' srsName="{srs_name}"' if srs_name else ""
    key = f"{FEATURE_ID}.geom" if with_ids else None
    shapes = zip(content.geojson(crs, north_first), content.frame.has_z, strict=True)
    is_blank = content.frame.geometry.isna() | content.frame.is_empty
    columns = {
        "geom": [
            None if blank else _geometry(json.loads(text), key, 3 if has_z else 2, label)
            for (text, has_z), blank in zip(shapes, is_blank, strict=True)
        ]
    } | {name: content.values(name, WRITERS) for name in content.kinds}
    elements = [
        ["" if value is None else f"<town:{name}>{value}</town:{name}>" for value in values]
        for name, values in columns.items()
    ]
    return ["".join(row) for row in zip(*elements, strict=True)]


def _geometry(shape, key, dimension, label=""):
    kind, coordinates = shape["type"], shape.get("coordinates")
    if kind == "Point":
        inside = f"<gml:pos>{' '.join(map(repr, coordinates))}</gml:pos>"
    elif kind == "LineString":
        inside = _positions(coordinates)
    elif kind == "Polygon":
        sides = ["exterior"] + ["interior"] * (len(coordinates) - 1)
        inside = "".join(
            f"<gml:{side}><gml:LinearRing>{_positions(ring)}</gml:LinearRing></gml:{side}>"
            for side, ring in zip(sides, coordinates, strict=True)
        )
    else:
        parts = shape.get("geometries") or [
            {"type": kind.removeprefix("Multi"), "coordinates": part} for part in coordinates
        ]
        kind, member = COLLECTIONS[kind]
        inside = "".join(
            f"<gml:{member}>{_geometry(part, key and f'{key}.{n}', dimension)}</gml:{member}>"
            for n, part in enumerate(parts, 1)
        )
    identity = f' gml:id="{key}"' if key else ""
    return f'<gml:{kind}{label} srsDimension="{dimension}"{identity}>{inside}</gml:{kind}>'


def _positions(points):
    numbers = " ".join(repr(number) for point in points for number in point)
    return f"<gml:posList>{numbers}</gml:posList>"
