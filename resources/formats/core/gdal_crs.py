"""A CRS as GDAL reads it. Its list of EPSG codes may be newer than pyproj's."""

import ctypes

from spatial_assets.checks.core.declaration import as_defined
from spatial_assets.resources.gdal import Pointer, complaints, function, string_list


def definition_of(crs: Pointer) -> str:
    """An EPSG code where that says it all, and otherwise WKT."""
    function("OSRAutoIdentifyEPSG", ctypes.c_int)(crs)
    wkt, options = ctypes.c_char_p(), string_list(["FORMAT=WKT2_2019"])
    function("OSRExportToWktEx", ctypes.c_int)(crs, ctypes.byref(wkt), options)
    text = wkt.value or b""
    function("VSIFree", None)(wkt)
    return as_defined(text.decode())


def definition_of_code(code: int) -> str | None:
    crs = Pointer(function("OSRNewSpatialReference")(None))
    try:
        with complaints():
            failed = function("OSRImportFromEPSG", ctypes.c_int)(crs, code)
            return None if failed else definition_of(crs)
    finally:
        function("OSRRelease", None)(crs)
