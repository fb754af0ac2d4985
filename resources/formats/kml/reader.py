"""Read KML, all its folders as one layer.

GDAL's two drivers drop rings, vertices and data without a word, and are quadratic in folders.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, TreeBuilder
from xml.parsers import expat

import pyarrow as pa

from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.base import Reader
from spatial_assets.resources.formats.core import integrity, searching
from spatial_assets.resources.formats.core.features import (
    GEOMETRY,
    Features,
    ReadOptions,
    choose_layer,
    free_name,
    undecodable,
)
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.kml import attributes as kml_attributes
from spatial_assets.resources.formats.kml import geometry as kml_geometry

BATCH_ROWS = 8192
_BLOCK = 2**20
_CONTAINERS = ("kml", "Document", "Folder")
_FEATURES = ("Placemark", "GroundOverlay", "PhotoOverlay")
# The placemarks within these elements are edits to play back, and not features.
_UPDATES = ("Tour", "NetworkLinkControl")
_ROOT = re.compile(rb"(?s)\W*?(?:<\?[^>]*>\s*|<!--(?:(?!-->).)*-->\s*)*<(?:\w+:)?kml[\s>]")
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*\sencoding=["']([\w.-]+)""")

Folder = tuple[str, ...]
"""A folder's name, after the names of the folders that it lies in."""


class KmlReader(Reader):
    """Reads all of a document's folders as one layer, unless `layer` names one."""

    def open(
        self, path: Path, options: ReadOptions, scratch: Path
    ) -> AbstractContextManager[Features]:
        """Parse the whole document, and give its features."""
        return nullcontext(read(path, options.layer, options.encoding))


def is_kml(path: Path) -> bool:
    """Whether a file is KML, by its suffix or its root element.

    A service's reply may be KML under any name.
    """
    return path.is_file() and (suffix(path) == ".kml" or bool(_ROOT.match(searching.ends(path))))


def has_placemarks(path: Path) -> bool:
    """Whether the word "Placemark" occurs in a file."""
    # The optional zero bytes are those of UTF-16.
    return searching.contains(path, b"\0?".join(bytes([c]) for c in b"Placemark"))


def read(path: Path, wanted: str | None, encoding: str | None) -> Features:
    """Parse a KML file in memory, and return its features with a column that names their folder.

    `wanted` is the name of the one folder to read, or None for all.
    """
    integrity.require_parsable_whole(path.name, path.stat().st_size)
    root = _parsed(path, encoding)

    try:
        found = list(_features_below(root))
        if wanted is not None:
            names = [*dict.fromkeys(_name(e) for e in root.iter() if e.tag in _CONTAINERS)]
            names = [name for name in names if name] or [path.stem]
            chosen = names[choose_layer(names, wanted, path.name)]
            found = [(folder, f) for folder, f in found if (folder[-1] or path.stem) == chosen]
        features = [feature for _, feature in found]
        columns = kml_attributes.table_of(features, root)
        wkb = [_wkb(feature, number, path.name) for number, feature in enumerate(features, 1)]
    except RecursionError:
        raise DeliveryError(f"{path.name} has elements nested hundreds deep.") from None

    links = sum(1 for _ in root.iter("NetworkLink"))
    if links and not features:
        raise DeliveryError(
            f"{path.name} points to other files.", advice="Deliver the data itself."
        )

    folders = _folder_names([folder for folder, _ in found])
    columns[free_name("folder", columns)] = pa.array(folders, pa.string())
    attributes = pa.table(columns)
    table = attributes.append_column(GEOMETRY, pa.array(wkb, pa.binary()))
    return Features(
        attributes.schema,
        iter(table.to_batches(BATCH_ROWS)),
        "EPSG:4326",
        stated_count=len(table),
        notes=[f"Network links are not followed, and the file has {links:,}."] if links else [],
        declares_columns=False,
    )


def _parsed(path: Path, encoding: str | None) -> Element:
    """Parse a KML file, and return its root element.

    Namespaces are ignored, since much real KML uses prefixes that it never declares.
    """
    head = searching.ends(path)
    if not head:
        raise DeliveryError(f"{path.name} is an empty file.", Defect.EMPTY)
    if encoding is None and (declared := _DECLARED_ENCODING.match(head)):
        encoding = declared[1].decode()
    elif encoding is None and head.startswith((b"\xff\xfe", b"\xfe\xff")):
        encoding = "UTF-16"

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data

    try:
        with path.open(encoding=encoding or "utf-8") as file:
            text = file.read(_BLOCK).lstrip("\ufeff \t\n")
            while text:
                parser.Parse(text)
                text = file.read(_BLOCK)
        parser.Parse("", True)
    except (UnicodeError, LookupError):
        raise undecodable(path.name, encoding) from None
    except expat.ExpatError as error:
        raise DeliveryError(
            f"{path.name} is cut off, or is not XML.", Defect.CUT_OFF, detail=error
        ) from None

    root = builder.close()
    for element in root.iter():
        element.tag = element.tag.rpartition(":")[2]
    _modernise(root)
    if root.tag not in (*_CONTAINERS, *_FEATURES):
        raise DeliveryError(f"{path.name} is not KML: its outermost element is <{root.tag}>.")
    return root


def _modernise(root: Element) -> None:
    """Rewrite KML 2.0's custom placemarks as plain ones with extended data.

    In KML 2.0 a Schema names a kind of placemark, whose fields are elements of its own.
    """
    kinds = {
        schema.get("name"): {field.get("name") for field in schema.iter("SimpleField")}
        for schema in root.iter("Schema")
        if schema.get("parent") == "Placemark"
    }
    for placemark in [element for element in root.iter() if element.tag in kinds]:
        cells = [child for child in placemark if child.tag in kinds[placemark.tag]]
        placemark.tag = "Placemark"
        SubElement(placemark, "ExtendedData").extend(cells)


def _name(element: Element) -> str:
    return element.findtext("name", "").strip()


def _features_below(parent: Element, path: Folder = ()) -> Iterator[tuple[Folder, Element]]:
    if parent.tag in _FEATURES:
        yield path or ("",), parent
        return
    for child in (child for child in parent if child.tag not in _UPDATES):
        yield from _features_below(child, (*path, _name(parent)))


def _folder_names(paths: list[Folder]) -> list[str]:
    """Return a name for each folder.

    Folders of one name are told apart by the folders that they lie in, as in Open/Wells.
    """
    namesakes = defaultdict(set)
    for path in paths:
        namesakes[path[-1]].add(path)
    names: dict[Folder, str] = {}
    for alike in namesakes.values():
        depth = 1
        while len({path[-depth:] for path in alike}) < len(alike):
            depth += 1
        names |= {path: "/".join(filter(None, path[-depth:])) for path in alike}
    return [names[path] for path in paths]


def _wkb(feature: Element, number: int, where: str) -> bytes | None:
    try:
        return kml_geometry.wkb_of(feature)
    except ValueError as error:
        called = f' ("{_name(feature)}")' if _name(feature) else ""
        raise DeliveryError(
            f"Feature {number:,}{called} of {where} cannot be read.", detail=error
        ) from None
