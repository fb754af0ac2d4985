"""The columns of a feature type, from the XML Schema that a WFS gives."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

_KINDS = {
    **dict.fromkeys(("string", "anyURI", "token", "normalizedString"), "text"),
    **dict.fromkeys(("byte", "short", "int", "long", "integer"), "integer"),
    **dict.fromkeys(("unsignedByte", "unsignedShort", "unsignedInt", "unsignedLong"), "integer"),
    **dict.fromkeys(("positiveInteger", "nonNegativeInteger"), "integer"),
    # Oracle's keys are decimals of many digits, which a float would round.
    "decimal": "integer",
    **dict.fromkeys(("float", "double"), "number"),
    "boolean": "boolean",
    "date": "date",
    "time": "time",
    "dateTime": "timestamp",
    "TimeInstantType": "instant",
}
_SHAPES = ("Geometry", "Point", "Line", "Curve", "Polygon", "Surface", "Multi")


@dataclass(frozen=True)
class FeatureTypeSchema:
    """The properties of a WFS feature type that can be read as columns."""

    kinds: dict[str, str] = field(default_factory=dict)
    """The properties that hold one plain value, each with a key of `columns.PARSERS`."""
    geometries: list[str] = field(default_factory=list)
    """The names of the properties that hold one geometry."""

    def describes(self, tags: Collection[str]) -> bool:
        """Whether features with these property tags fit the schema's columns and one geometry."""
        names = {tag.rpartition("}")[2] for tag in tags}
        return len(self.geometries) == 1 and names <= {*self.kinds, *self.geometries, "boundedBy"}


def read(root: Any, name: str) -> FeatureTypeSchema:
    """Return the schema of the feature type `name`, from the root of a parsed XML Schema.

    Whatever is not understood is left out, and is then found in the features instead.
    """
    schema = FeatureTypeSchema()
    feature = next((e for e in root.iterfind("{*}element") if e.get("name") == name), None)
    if feature is None:
        return schema

    named = _local(feature.get("type"))
    types = [each for each in root.iterfind("{*}complexType") if each.get("name") == named]
    for element in (types[0] if types else feature).iterfind(
        ".//{*}extension/{*}sequence/{*}element"
    ):
        restriction = element.find("{*}simpleType/{*}restriction")
        type_ = _local(element.get("type") if restriction is None else restriction.get("base"))
        if not element.get("name") or element.get("maxOccurs", "1") != "1":
            continue
        if type_.startswith(_SHAPES) and type_.endswith("PropertyType"):
            schema.geometries.append(element.get("name"))
        elif type_ in _KINDS:
            schema.kinds[element.get("name")] = _KINDS[type_]
    return schema


def _local(name: str | None) -> str:
    return (name or "").rpartition(":")[2]
