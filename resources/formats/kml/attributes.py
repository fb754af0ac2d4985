"""Make a table of the attributes of KML features.

KML's own elements, such as `name`, get the column names and types that GDAL gives them. Any other
column gets a type only from a KML schema, also by GDAL's rules, so that a layer has the columns
that QGIS shows. That is why `core/inference.py` is not used.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element, tostring

import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.resources.formats.core import temporal
from spatial_assets.resources.formats.kml import geometry as kml_geometry

_TIMES = ("timestamp", "begin", "end")
_ALWAYS = (
    "id", "Name", "description", *_TIMES, "altitudeMode", "tessellate", "extrude", "visibility",
    "drawOrder", "icon",
)  # fmt: skip
# The columns that a feature's children give, and those that its grandchildren give.
_TEXTS = {"name": "Name", "Snippet": "snippet"} | {
    tag: tag
    for tag in ("description", "snippet", "address", "phoneNumber", "visibility", "drawOrder")
}
_NESTED = {
    ("Icon", "href"): "icon",
    ("TimeStamp", "when"): "timestamp",
    **{("TimeSpan", tag): tag for tag in ("begin", "end")},
    **{("Camera", tag): tag for tag in ("heading", "tilt", "roll")},
}
_OF_GEOMETRY = ("altitudeMode", "tessellate", "extrude")
_FLAGS = {"tessellate": -1, "extrude": 0, "visibility": -1}  # each with its value if unset
_OWN_TYPES = {"drawOrder": "int", "heading": "double", "tilt": "double", "roll": "double"}
_WHOLE = [pa.int32(), pa.int64(), pa.float64()]
# What a Schema may declare, and the types to try for it in turn. Text holds what none of them can.
_TYPES = {
    **dict.fromkeys(("int", "short", "ushort"), _WHOLE),
    "uint": _WHOLE[1:],
    **dict.fromkeys(("float", "double"), _WHOLE[2:]),
    **dict.fromkeys(("bool", "boolean"), (pa.bool_(),)),
}
# A float may round a whole number of 16 digits or more.
_LONG_WHOLE = r"^-?\d{16,}$"

Cells = dict[int, str]
"""A column's text, by row."""


def table_of(features: list[Element], root: Element) -> dict[str, pa.Array]:
    """Return the features' columns by name: KML's own elements, and then their extended data.

    `root` is the document, whose schemas give the types. Data whose name is taken gets a number.
    """
    own: dict[str, Cells] = defaultdict(dict, {name: {} for name in _ALWAYS})
    declared = _declared_types(root)
    data: dict[tuple[str, int], Cells] = defaultdict(dict, {(name, 0): {} for name in declared})
    for row, feature in enumerate(features):
        for name, value in _own_values(feature):
            own[name][row] = value
        seen: Counter[str] = Counter()
        for name, cell in _data(feature):
            cells = data[name, seen[name]]
            seen[name] += 1
            if cell is not None:
                cells[row] = cell

    def text(cells: Cells) -> pa.Array:
        return pa.array(map(cells.get, range(len(features))), pa.string())

    # Extended data may fill the column of one of KML's own elements, if no feature has the element.
    stand_ins = {name.lower(): cells for (name, n), cells in data.items() if not n and cells}
    columns = {}
    for name, cells in own.items():
        may_borrow = name not in _FLAGS and name not in _OWN_TYPES
        borrowed = stand_ins.get(name.lower(), {}) if may_borrow else {}
        columns[name] = _own_column(name, text(cells or borrowed))

    reserved, delivered = {name.lower() for name in own}, {name for name, _ in data}
    for (name, repeat), cells in data.items():
        published, number = name, 1
        if repeat or name.lower() in reserved:
            while published in columns or published in delivered:
                published = f"{name}{(number := number + 1)}"
        columns[published] = _typed(text(cells), declared.get(name, ""))
    return columns


def _declared_types(root: Element) -> dict[str, str]:
    """Return the type that the document's schemas give each field.

    Where schemas disagree, the field is a double if all say a number, and is otherwise text.
    """
    types: dict[str, str] = {}
    for field in root.iter("SimpleField"):
        name, kind = field.get("name"), field.get("type", "")
        if name and types.setdefault(name, kind) != kind:
            numbers = all(pa.float64() in _TYPES.get(k, ()) for k in (kind, types[name]))
            types[name] = "double" if numbers else ""
    return types


def _content(element: Element) -> str:
    """Return an element's text, with any HTML in it that was not escaped."""
    return (element.text or "") + "".join(tostring(child, "unicode") for child in element)


def _own_values(feature: Element) -> Iterator[tuple[str, str]]:
    """Yield the column name and text of each of KML's own elements that a feature has."""
    if identifier := feature.get("id"):
        yield "id", identifier
    for child in feature:
        if child.tag in kml_geometry.TAGS:
            for name in _OF_GEOMETRY:
                if (setting := next(child.iter(name), None)) is not None:
                    yield name, _content(setting).strip()
            if times := [when.text for when in child.iter("when") if when.text]:  # of a track
                yield from (("begin", times[0]), ("end", times[-1]))
        elif child.tag in _TEXTS:
            yield _TEXTS[child.tag], _content(child)
        else:
            for part in child:
                if nested := _NESTED.get((child.tag, part.tag)):
                    yield nested, _content(part)


def _data(feature: Element) -> Iterator[tuple[str, str | None]]:
    """Yield the name and text of each item of a feature's extended data."""
    for extended in feature.findall("ExtendedData"):
        yield from _data_below(extended)
    # A track has a value at each vertex.
    series: dict[str, list[str | None]] = defaultdict(list)
    for track in feature.iter("Track"):
        series["when"] += [when.text for when in track.iter("when")]
        for array in track.iter("SimpleArrayData"):
            series[array.get("name") or "data"] += [value.text for value in array]
    yield from ((name, json.dumps(v, ensure_ascii=False)) for name, v in series.items() if v)


def _data_below(parent: Element) -> Iterator[tuple[str, str | None]]:
    for child in parent:
        if child.tag == "Data":
            name, value = child.get("name") or child.findtext("displayName"), child.find("value")
            bare = (child.text or "").strip() or None
            yield name or "data", bare if value is None else _content(value)
        elif child.tag == "SimpleData":
            yield child.get("name") or "data", _content(child).strip()
        elif len(child):
            yield from _data_below(child)
        elif child.tag != "SchemaData":  # an element of the publisher's own
            yield child.tag, child.text


def _own_column(name: str, text: pa.Array) -> pa.Array:
    if name in _FLAGS:
        is_set = pc.match_substring_regex(text, r"(?i)^\s*(1|true)\s*$")
        return is_set.cast(pa.int32()).fill_null(_FLAGS[name])
    if name in _TIMES:
        types = temporal.fitting(values := _trimmed(text), temporal.TYPES["OFTDateTime"])
        return temporal.parse(values, types[0]) if types else text
    return _typed(text, _OWN_TYPES.get(name, ""))


def _trimmed(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)


def _typed(text: pa.Array, declared: str) -> pa.Array:
    """Return the text in the first type that fits, of those for `declared`, or else as it is."""
    for type_ in _TYPES.get(declared, ()):
        values = pc.utf8_ltrim(_trimmed(text), "+")
        widened = type_ == pa.float64() and len(_TYPES[declared]) > 1
        if widened and pc.any(pc.match_substring_regex(values, _LONG_WHOLE)).as_py():
            break
        with suppress(pa.ArrowInvalid):
            return values.cast(type_)
    return text
