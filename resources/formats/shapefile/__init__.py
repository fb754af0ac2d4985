"""Shapefiles. GDAL reads them under `guard.py`, and `writer.py` writes them zipped."""

from spatial_assets.resources.formats.base import Format, Writer

SIDECARS = (".shx", ".dbf", ".prj", ".cpg")
FORMAT = Format(
    suffixes=(".shp",),
    other_suffixes=(".dbf",),
    sidecars={".shp": SIDECARS, ".dbf": (".cpg",)},
    guard=f"{__name__}.guard:ShapefileGuard",
    drivers=("ESRI Shapefile",),
    writer=Writer("shp", ".shp.zip", "application/zip", f"{__name__}.writer:write_shapefile"),
)


def shapefile_sidecars(address: str) -> dict[str, str]:
    """Return the addresses of a Shapefile's other files, for a server that lists no folders.

    >>> shapefile_sidecars("/a/ROADS.SHP")[".dbf"], shapefile_sidecars("/a/roads.zip")
    ('/a/ROADS.DBF', {})
    """
    stem, ending = address[:-4], address[-4:]
    if ending.lower() != ".shp":
        return {}
    spelt = str.upper if ending.isupper() else str.lower
    return {sidecar: stem + spelt(sidecar) for sidecar in SIDECARS}
