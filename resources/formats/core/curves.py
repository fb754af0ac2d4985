"""Have GDAL turn any WKB into the plain kind: little-endian, ISO, and with straight edges."""

import ctypes
import re
from contextlib import ExitStack, suppress

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.gdal import POLYHEDRAL, Pointer, function

_VERTEX = re.compile(r"(?<=[(,])[-\dn][^(),]*")


def straightened(wkb: bytes) -> tuple[bytes, bool]:
    """With Z and M kept; and whether it had curves."""
    with ExitStack() as owned:
        parsed = Pointer()
        create = function("OGR_G_CreateFromWkbEx", ctypes.c_int)
        if create(wkb, None, ctypes.byref(parsed), ctypes.c_size_t(len(wkb))):
            raise DeliveryError("A geometry is corrupt: its bytes are not WKB.")
        curved = bool(function("OGR_G_HasCurveGeometry", ctypes.c_int)(_own(parsed, owned), 1))
        linear = _linear(parsed, owned)
        if curved and function("OGR_G_IsMeasured", ctypes.c_int)(parsed):
            linear = _linear_with_measures(parsed, owned)
        return _to_wkb(linear), curved


def wkt_to_wkb(text: str) -> bytes | None:
    """Curves too. None if it is not WKT."""
    with ExitStack() as owned, suppress(DeliveryError):
        return _to_wkb(_from_wkt(text, owned))
    return None


def _to_wkb(geometry: Pointer) -> bytes:
    result = ctypes.create_string_buffer(function("OGR_G_WkbSizeEx", ctypes.c_size_t)(geometry))
    function("OGR_G_ExportToIsoWkb", ctypes.c_int)(geometry, 1, result)
    return result.raw


def _own(geometry: Pointer, owned: ExitStack) -> Pointer:
    owned.callback(function("OGR_G_DestroyGeometry", None), geometry)
    return geometry


def _linear(geometry: Pointer, owned: ExitStack) -> Pointer:
    linear = Pointer(function("OGR_G_GetLinearGeometry")(geometry, ctypes.c_double(0), None))
    kind = function("OGR_G_GetGeometryType", ctypes.c_int)(linear)
    if function("OGR_GT_Flatten", ctypes.c_int)(kind) in POLYHEDRAL:
        linear = Pointer(function("OGR_G_ForceToMultiPolygon")(linear))
    return _own(linear, owned)


def _linear_with_measures(curve: Pointer, owned: ExitStack) -> Pointer:
    """GDAL interpolates Z along an arc but drops M, so M goes through once in the place of Z."""
    text = _to_wkt(curve)
    has_z = " ZM " in text

    def with_as_z(ordinate: int) -> str:
        flat = _VERTEX.sub(lambda v: " ".join(v[0].split()[i] for i in (0, 1, ordinate)), text)
        return _to_wkt(_linear(_from_wkt(re.sub(" Z?M ", " Z ", flat), owned), owned))

    measured = with_as_z(-1)
    if has_z:
        measures = (vertex.split()[2] for vertex in _VERTEX.findall(measured))
        measured = _VERTEX.sub(lambda vertex: f"{vertex[0]} {next(measures)}", with_as_z(2))
    return _from_wkt(measured.replace(" Z ", " ZM " if has_z else " M "), owned)


def _to_wkt(geometry: Pointer) -> str:
    text = ctypes.c_char_p()
    function("OGR_G_ExportToIsoWkt", ctypes.c_int)(geometry, ctypes.byref(text))
    result = (text.value or b"").decode()
    function("VSIFree", None)(text)
    return result


def _from_wkt(text: str, owned: ExitStack) -> Pointer:
    geometry, cursor = Pointer(), ctypes.c_char_p(text.encode())
    if function("OGR_G_CreateFromWkt", ctypes.c_int)(
        ctypes.byref(cursor), None, ctypes.byref(geometry)
    ):
        raise DeliveryError("A curve's measures are not numbers.")
    return _own(geometry, owned)
