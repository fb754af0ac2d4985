"""GML, and OpenJUMP's JML. GDAL reads them under `guard.py`."""

from spatial_assets.resources.formats.base import XML_ROOT, Format

FORMAT = Format(
    suffixes=(".gml", ".jml"),
    other_suffixes=(".xml",),
    sidecars={".gml": (".xsd",)},
    text_starts={XML_ROOT + r"JCSDataFile\b": ".jml", XML_ROOT + r"\w": ".gml"},
    guard=f"{__name__}.guard:GmlGuard",
    drivers=("GML",),
)
