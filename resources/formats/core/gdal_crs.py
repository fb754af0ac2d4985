"""A CRS as GDAL reads it. Its list of EPSG codes may be newer than pyproj's."""

from spatial_assets.checks.core.declaration import as_defined
from spatial_assets.resources.gdal import warnings
from spatial_assets.resources.gdal_binding import Handle, api, crs_to_wkt


def definition_of(crs: Handle) -> str:
    """Return a GDAL CRS as an EPSG code where that says it all, and otherwise as WKT."""
    api.OSRAutoIdentifyEPSG(crs)
    return as_defined(crs_to_wkt(crs))


def definition_of_code(code: int) -> str | None:
    """Return GDAL's definition of an EPSG code, or None if GDAL does not know the code."""
    crs = api.OSRNewSpatialReference(None)
    try:
        with warnings():
            failed = api.OSRImportFromEPSG(crs, code)
            return None if failed else definition_of(crs)
    finally:
        api.OSRRelease(crs)
