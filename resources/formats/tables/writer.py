"""Write an extract as CSV, by RFC 4180, that is safe to open in a spreadsheet."""

import codecs
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spatial_assets.geo.geometry.wkb import Shapes
from spatial_assets.geo.proj.interpretation import horizontal
from spatial_assets.resources.formats.artifacts.extract import Adjustments, Extract
from spatial_assets.resources.formats.core.features import GEOMETRY, distinct_names
from spatial_assets.resources.formats.core.geometry_types import common_type
from spatial_assets.resources.formats.writing.disk import write_failures
from spatial_assets.resources.formats.writing.geometry_text import as_wkt
from spatial_assets.resources.formats.writing.notes import Note, Notes
from spatial_assets.resources.formats.writing.text import (
    as_bytes,
    as_text,
    concat,
    float_text,
    is_number,
)
from spatial_assets.resources.formats.writing.values import (
    has_any,
    plain,
    with_a_column,
    without_nul,
)

# Where a spreadsheet may start a cell: in some locales it splits at semicolons, within quotes too.
_CELL_START = r"(?:\A|(?<=[;\t\r\n]))"
# Apostrophes are looked past, so that text which had its own gets one more and none is ambiguous.
# So are double quotes, which a spreadsheet drops from the start of a cell.
_FORMULA = r"""(?='*[\t\r]|(?:['"]|[^\S\t\r\n])*[=+@-])"""
_BEFORE_FORMULA = re.compile(_CELL_START + _FORMULA)
ADDED_APOSTROPHE = re.compile(f"{_CELL_START}'{_FORMULA}")
"""Matches the apostrophes that the writer adds. Remove them to have the text as it was."""
# Arrow's patterns cannot look ahead, but this rougher one spares Python nearly every row.
_PERHAPS_FORMULA = r"""(^|[;\t\r\n])['"\pZ\pC]*[=+@\t\r-]"""


def write_csv(extract: Extract, path: Path, layer: str) -> Adjustments:
    """Write an extract to a CSV file in UTF-8, and return what had to be adjusted.

    Any geometry is WKT in the first column. A layer of points also gets two coordinate columns.
    """
    wkt, axes = ["WKT"] if extract.has_geometry else [], list[str]()
    if common_type(extract.shapes.types) == "Point":
        axes = ["longitude", "latitude"] if horizontal(extract.crs).is_geographic else ["x", "y"]

    notes = Notes()
    with write_failures(path), extract.read() as features, path.open("wb") as file:
        if wkt and not axes:  # GDAL does not take a file of one column for CSV
            features = with_a_column(features, notes.add)
        names = features.attributes.names
        headings = distinct_names(map(_defused, names), [*wkt, *axes], fold_case=True)
        # WKT leads, so that no line starts with a minus sign.
        first_line = as_bytes(_quoted(pa.array([*wkt, *axes, *headings])), ",")
        file.writelines([codecs.BOM_UTF8, first_line, b"\r\n"])

        for batch in features.batches:
            shapes = Shapes.scan(batch[GEOMETRY])
            cells = [_quoted(as_wkt(shapes, notes.add))] if wkt else []
            if axes:
                points = shapes.first_vertices(shapes.points())
                cells += [float_text(pa.array(axis, mask=np.isnan(axis))) for axis in points]
            cells += [_cells(batch[name], notes.about(name)) for name in names]
            lines = pc.binary_join_element_wise(*(cell.fill_null("") for cell in cells), ",")
            file.writelines([as_bytes(lines, "\r\n"), b"\r\n"])
    return notes.adjustments(names, headings)


def _cells(values: pa.Array, note: Note) -> pa.Array:
    """Return a column as CSV cells. Text is always in quotes, which tells empty text from null."""
    values = plain(values, note)
    texts = as_text(values, note)
    if pa.types.is_floating(values.type) and has_any(pc.equal(texts, "-inf")):
        note("-inf is written as '-inf, or a spreadsheet would take it for a formula")
        return pc.replace_substring(texts, "-inf", "'-inf")
    if is_number(values.type) or pa.types.is_boolean(values.type):
        return texts

    texts = without_nul(texts, note)
    is_suspect = pc.match_substring_regex(texts, _PERHAPS_FORMULA).fill_null(False)
    suspects = texts.filter(is_suspect).to_pylist()
    if (defused := list(map(_defused, suspects))) != suspects:
        note("An apostrophe stands before text that a spreadsheet could take for a formula")
        texts = pc.replace_with_mask(texts, is_suspect, pa.array(defused, pa.string()))
    return _quoted(texts)


def _defused(text: str) -> str:
    """Return text with an apostrophe wherever a spreadsheet could take it to start a formula.

    >>> print(_defused("=1;'-2;a-b"))
    '=1;''-2;a-b
    """
    return _BEFORE_FORMULA.sub("'", text)


def _quoted(texts: pa.Array) -> pa.Array:
    return concat('"', pc.replace_substring(texts, '"', '""'), '"')
