"""KML, which is read without GDAL, since GDAL loses parts of it. Start with `reader.py`."""

from spatial_assets.resources.formats.base import XML_ROOT, Format

FORMAT = Format(
    suffixes=(".kml",),
    text_starts={XML_ROOT + r"kml\b": ".kml"},
    reader=f"{__name__}.reader:KmlReader",
)
