"""GPX. GDAL reads it under `guard.py`."""

from spatial_assets.resources.formats.base import XML_ROOT, Format

FORMAT = Format(
    suffixes=(".gpx",),
    text_starts={XML_ROOT + r"gpx\b": ".gpx"},
    guard=f"{__name__}.guard:GpxGuard",
    drivers=("GPX",),
)
