"""A CRS as GDAL has read it from a file."""

import ctypes

from resources.gdal import Pointer, function


def definition_of(crs: Pointer) -> str:
    """An EPSG code where there is one, and otherwise WKT."""
    function("OSRAutoIdentifyEPSG", ctypes.c_int)(crs)
    code = function("OSRGetAuthorityCode", ctypes.c_char_p)(crs, None)
    if code and function("OSRGetAuthorityName", ctypes.c_char_p)(crs, None) == b"EPSG":
        return f"EPSG:{code.decode()}"
    wkt = ctypes.c_char_p()
    function("OSRExportToWkt", ctypes.c_int)(crs, ctypes.byref(wkt))
    text = wkt.value or b""
    function("VSIFree", None)(wkt)
    return text.decode()
