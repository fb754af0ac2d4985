"""Find what GDAL loses of GML without a word: all geometry properties but one, and decimals."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from spatial_assets.resources.formats.core import searching

_GEOMETRIES = {
    "Point", "LineString", "Curve", "Polygon", "Surface", "Solid", "Tin", "Triangle", "MultiPoint",
    "MultiLineString", "MultiCurve", "MultiPolygon", "MultiSurface", "MultiSolid", "MultiGeometry",
    "CompositeCurve", "CompositeSurface", "CompositeSolid", "OrientableCurve", "OrientableSurface",
    "PolyhedralSurface", "TriangulatedSurface", "GeometryCollection", "LinearRing",
}  # fmt: skip
_ONE_GEOMETRY = ("GeometryName", "GeometryElementPath", "GeometryType")
_NUMBERS = {
    ("OFTInteger", "OFTInteger64"): rb"[-+]?\d+(?:\.0*)?|true|false",
    ("OFTReal",): rb"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|nan))",
}


@dataclass
class _Properties:
    """The properties that hold a geometry, in one type of feature."""

    paths: dict[str, None] = field(default_factory=dict)
    """Their paths, such as `position|point`, in the order in which they were met."""
    together: bool = False
    """Whether some feature has more than one of these properties."""
    repeated: set[str] = field(default_factory=set)
    """The paths that some feature has more than once."""


def require_declared_numbers(gml: Path, fields: list[tuple[str, str]]) -> None:
    """Raise a `ValueError` if a numeric field holds a value that is not of its declared type.

    GDAL would read only as much of the value as fits the type that the schema gives it.
    """
    for types, number in _NUMBERS.items():
        if names := [re.escape(name.encode()) for name, kind in fields if kind in types]:
            element = rb"<(?:\w+:)?(?:%s)(?:\s[^<>]*)?(?<!/)>" % b"|".join(names)
            # A value with no tag after it was cut by the end of a block, and cannot be checked.
            other_value = rb"(?!\s*(?:%s)?\s*<)(?=[^<]*<)[^<]{1,60}" % number
            if found := next(searching.each_match(gml, element + other_value), None):
                text = found.decode(errors="replace")
                raise ValueError(f"{text} is not the kind of number that its schema declares")


def expose_geometries(gml: Path) -> dict[tuple[str, str], str]:
    """Give each geometry property a column, where features of GML with no schema have several.

    This amends the .gfs file in which GDAL has written what it found. It returns the properties
    that a feature has twice, by layer and column. GDAL would keep only the last of the two.
    """
    gfs = gml.with_suffix(".gfs")
    schema = ElementTree.parse(gfs)
    layers = {
        layer.findtext("ElementPath", ""): layer for layer in schema.findall("GMLFeatureClass")
    }

    repeated: dict[tuple[str, str], str] = {}
    for tag, found in _survey(gml, set(layers)).items():
        layer = layers[tag]
        name = layer.findtext("Name", "")
        if not found.together:
            repeated |= {(name, layer.findtext("GeometryName", "")): p for p in found.repeated}
            continue

        for stale in [child for child in layer if child.tag in _ONE_GEOMETRY]:
            layer.remove(stale)
        for path in found.paths:
            column = path.replace("|", ".")
            definition = ElementTree.SubElement(layer, "GeomPropertyDefn")
            ElementTree.SubElement(definition, "Name").text = column
            ElementTree.SubElement(definition, "ElementPath").text = path
            if path in found.repeated:
                repeated[name, column] = path

    schema.write(gfs, encoding="utf-8")
    newer = gml.stat().st_mtime + 1  # or GDAL would take the .gfs for stale
    os.utime(gfs, (newer, newer))
    return repeated


def _survey(gml: Path, feature_tags: set[str]) -> dict[str, _Properties]:
    """Parse the file, and return the geometry properties of each type of feature."""
    found: dict[str, _Properties] = defaultdict(_Properties)
    trail: list[str] = []  # the open tags, from the feature down
    paths: Counter[str] = Counter()
    skipped = 0  # how deep within a geometry or a bounding box

    def start(name: str, _attributes: object) -> None:
        nonlocal skipped
        tag = name.rpartition(":")[2]
        if skipped or tag == "boundedBy":
            skipped += 1
        elif len(trail) > 1 and tag in _GEOMETRIES:
            paths["|".join(trail[1:])] += 1
            skipped = 1
        elif trail or tag in feature_tags:
            trail.append(tag)

    def end(_name: str) -> None:
        nonlocal skipped
        if skipped:
            skipped -= 1
        elif len(trail) == 1:
            properties = found[trail.pop()]
            properties.paths |= dict.fromkeys(paths)
            properties.together |= len(paths) > 1
            properties.repeated.update(path for path, count in paths.items() if count > 1)
            paths.clear()
        elif trail:
            trail.pop()

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = start, end
    with gml.open("rb") as file:
        parser.ParseFile(file)
    return found
