"""The rest of what GDAL reads: MapInfo, File Geodatabase, DXF, DGN and GMT. See `guard.py`."""

from spatial_assets.resources.formats.base import Format

FORMAT = Format(
    suffixes=(".tab", ".mif", ".gdb", ".dxf", ".dgn", ".gmt"),
    sidecars={".tab": (".dat", ".map", ".id", ".ind"), ".mif": (".mid",)},
    text_starts={r"(?:999\s*\n[^\n]*\n\s*)*0\s*\nSECTION": ".dxf"},
    guard=f"{__name__}.guard:LinkGuard",
)
