"""The file formats. To add one, give it a folder with a `Format`, and list it here."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from spatial_assets.resources.formats import (
    flatgeobuf,
    geojson,
    geopackage,
    geoparquet,
    gml,
    gpx,
    kml,
    others,
    shapefile,
    tables,
)
from spatial_assets.resources.formats.base import Format, Reader
from spatial_assets.resources.formats.core.file_names import PACKED, suffix

if TYPE_CHECKING:
    from spatial_assets.resources.formats.gdal.guard import Guard

# Files are sniffed in this order. So `gml`, which takes any XML, and `tables`, which takes any
# text, are the last two.
FORMATS: tuple[Format, ...] = (
    geopackage.FORMAT,
    flatgeobuf.FORMAT,
    shapefile.FORMAT,
    geoparquet.FORMAT,
    geojson.FORMAT,
    kml.FORMAT,
    gpx.FORMAT,
    others.FORMAT,
    gml.FORMAT,
    tables.FORMAT,
)

SPATIAL = tuple(ending for each in FORMATS for ending in each.suffixes)
PERHAPS_SPATIAL = tuple(ending for each in FORMATS for ending in each.doubtful_suffixes)
KNOWN_SUFFIXES = (*SPATIAL, *PERHAPS_SPATIAL, *PACKED)
SIDECARS = {ending: sidecars for each in FORMATS for ending, sidecars in each.sidecars.items()}


def format_of(path: Path) -> Format:
    """Return the format that a file's suffix names.

    A suffix that is not listed gives `others.FORMAT`, since GDAL may still know it.
    """
    return format_with(suffix(path))


def format_with(ending: str) -> Format:
    """Return the format that has this lower-case suffix, or else `others.FORMAT`."""
    return next((each for each in FORMATS if ending in each.all_suffixes), others.FORMAT)


def reader_of(file_format: Format) -> Reader | None:
    """Return the format's own reader, or None if GDAL reads it."""
    return resolve_name(file_format.reader)() if file_format.reader else None


def guard_of(file_format: Format) -> type["Guard"]:
    """Return the class that guards GDAL's reading of the format."""
    guard: type[Guard] = resolve_name(str(file_format.guard or others.FORMAT.guard))
    return guard


def format_of_driver(driver: str) -> Format:
    """Return the format that this GDAL driver reads, or else `others.FORMAT`."""
    return next((each for each in FORMATS if driver in each.drivers), others.FORMAT)
