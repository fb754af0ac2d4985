"""Pages of GeoJSON.

A GeoJSON file goes to GDAL under `formats/geojson/guard.py`. Pages do not, since GDAL would guess
each page's types alone, and one column must have one type on every page.
"""

from collections.abc import Iterator
from typing import Any

from spatial_assets.resources.formats.pages.columns import TextPage
from spatial_assets.resources.formats.pages.geometry import column_of, geojson_wkb
from spatial_assets.resources.formats.pages.stored import StoredPages

FORMAT = "geojson"
FEATURE_ID = "\0id"
"""A stand-in name for the features' own ids, until it is known which name is free for them."""


def crs_label(reply: dict[str, Any]) -> str | None:
    """Return the CRS that a reply's `crs` member names, or None.

    That member is from GeoJSON's first specification. Some servers give it in place of a header.
    """
    match reply.get("crs"):
        case {"properties": {"name": str(name)}}:
            # That specification has x first, whatever the CRS.
            return "EPSG:" + name.rpartition(":")[2] if "EPSG" in name.upper() else name
    return None


def text_pages(pages: StoredPages) -> Iterator[TextPage]:
    """Yield each page's new rows as text, with the features' ids if the manifest has any."""
    for _, features, first_row in pages.json("features"):
        wkb = column_of([each.get("geometry") for each in features], geojson_wkb, first_row)
        page = TextPage.of([each.get("properties") or {} for each in features], wkb)
        if pages.manifest.has_ids and any("id" in each for each in features):
            ids = TextPage.of([{FEATURE_ID: each.get("id")} for each in features], wkb)
            page = TextPage({**ids.columns, **page.columns}, {**ids.kinds, **page.kinds}, wkb)
        yield page
