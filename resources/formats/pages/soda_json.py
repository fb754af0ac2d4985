"""Pages of rows from Socrata's API, which writes numbers as text and leaves nulls out."""

import csv
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from spatial_assets.geo.geometry.wkb_encoding import POINT
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.features import choose_layer
from spatial_assets.resources.formats.pages.columns import TextPage
from spatial_assets.resources.formats.pages.geometry import column_of, geojson_wkb, wkb_of
from spatial_assets.resources.formats.pages.stored import StoredPages, json_of

FORMAT = "soda_json"
SHAPE = "geometry"
_ADDRESS_PARTS = ("address", "city", "state", "zip")
_KINDS = {
    **dict.fromkeys(("number", "money", "percent"), "integer"),
    "double": "number",
    "checkbox": "boolean",
    **dict.fromkeys(
        ("calendar_date", "floating_timestamp", "fixed_timestamp", "date"), "timestamp"
    ),
    **dict.fromkeys(
        ("point", "line", "polygon", "multipoint", "multiline", "multipolygon", "location"), SHAPE
    ),
}


def kinds_of(columns: list[dict[str, Any]]) -> dict[str, str]:
    """Return each column's kind: a key of `columns.PARSERS`, or `SHAPE` for a geometry.

    Socrata's own columns, whose names begin with a colon, are left out.
    """
    kinds = {
        str(c.get("fieldName")): _KINDS.get(c.get("dataTypeName", ""), "text") for c in columns
    }
    return {name: kind for name, kind in kinds.items() if not name.startswith(":")}


def geometry_column(pages: StoredPages, wanted: str | None) -> str | None:
    """Return the name of the geometry column, or None if the dataset has none.

    If it has several, `wanted` must name one.
    """
    names = [name for name, kind in pages.manifest.kinds.items() if kind == SHAPE]
    if len(names) > 1 and wanted is None:
        raise DeliveryError(
            f"{pages.folder.stem} has several geometry columns: {', '.join(names)}.",
            Defect.AMBIGUOUS,
            advice="Choose one with `layer:` in layers.yaml or --layer.",
        )
    if len(names) > 1:
        return names[choose_layer(names, wanted, pages.folder.stem)]
    return names[0] if names else None


def text_pages(pages: StoredPages, geometry: str | None) -> Iterator[TextPage]:
    """Yield each page's new rows as text, with the column `geometry` as WKB.

    Any other geometry column stays an attribute, as JSON.
    """
    for _, rows, first_row in pages.json(None):
        shapes = [row.pop(geometry, None) for row in rows]
        for row, shape in zip(rows, shapes, strict=True):
            row |= _address(str(geometry), shape, pages.manifest.kinds)
        page = TextPage.of(rows, column_of(shapes, _wkb, first_row))
        own = {name: text for name, text in page.columns.items() if not name.startswith(":")}
        yield page._replace(columns=own)


def _address(column: str, location: Any, taken: Collection[str]) -> dict[str, str | None]:
    """Return the address in a location as columns, named as Socrata's own exports name them.

    A dataset that has such a column already keeps it.
    """
    given = location.get("human_address") if isinstance(location, dict) else None
    if not given:
        return {}
    parts = json_of(given.encode()) if isinstance(given, str) else given
    named = {f"{column}_{part}": parts.get(part) or None for part in _ADDRESS_PARTS}
    return {name: value for name, value in named.items() if name not in taken}


def _wkb(value: Any) -> bytes | None:
    if not value or "type" in value:
        return geojson_wkb(value)
    if value.get("longitude") is None:  # an address that could not be placed
        return None
    return wkb_of(POINT, [float(value["longitude"]), float(value["latitude"])])


def write_table(pages: StoredPages, path: Path) -> None:
    """Write the rows as CSV, for a dataset whose positions are in ordinary columns."""
    names = [*pages.manifest.kinds]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(names)
        for page in text_pages(pages, None):
            columns = (page.columns.get(name) or pa.nulls(len(page.wkb)) for name in names)
            writer.writerows(zip(*(column.to_pylist() for column in columns), strict=True))
