"""Have GDAL turn any WKB into the plain kind: little-endian, ISO, and with straight edges."""

import re
from contextlib import ExitStack, suppress

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.gdal import POLYHEDRAL
from spatial_assets.resources.gdal_binding import (
    Handle,
    api,
    geometry_from_wkb,
    geometry_from_wkt,
    geometry_to_wkb,
    geometry_to_wkt,
)

_VERTEX = re.compile(r"(?<=[(,])[-\dn][^(),]*")


def straightened(wkb: bytes) -> tuple[bytes, bool]:
    """Return a geometry as plain WKB with its Z and M kept, and whether it had curves."""
    with ExitStack() as owned:
        parsed = geometry_from_wkb(wkb)
        if parsed is None:
            raise DeliveryError("A geometry is corrupt: its bytes are not WKB.")
        curved = bool(api.OGR_G_HasCurveGeometry(_own(parsed, owned), 1))
        linear = _linear(parsed, owned)
        if curved and api.OGR_G_IsMeasured(parsed):
            linear = _linear_with_measures(parsed, owned)
        return geometry_to_wkb(linear), curved


def iso_wkb(data: bytes) -> bytes | None:
    """Return any dialect of WKB as little-endian ISO WKB, or None if the bytes are not WKB."""
    with ExitStack() as owned:
        parsed = geometry_from_wkb(data)
        return None if parsed is None else geometry_to_wkb(_own(parsed, owned))


def wkt_to_wkb(text: str) -> bytes | None:
    """Return WKT as WKB, curves included, or None if the text is not WKT."""
    with ExitStack() as owned, suppress(DeliveryError):
        return geometry_to_wkb(_from_wkt(text, owned))
    return None


def _own(geometry: Handle, owned: ExitStack) -> Handle:
    """Return the geometry, and have it destroyed when `owned` closes."""
    owned.callback(api.OGR_G_DestroyGeometry, geometry)
    return geometry


def _linear(geometry: Handle, owned: ExitStack) -> Handle:
    linear = api.OGR_G_GetLinearGeometry(geometry, 0, None)
    kind = api.OGR_G_GetGeometryType(linear)
    if api.OGR_GT_Flatten(kind) in POLYHEDRAL:
        linear = api.OGR_G_ForceToMultiPolygon(linear)
    return _own(linear, owned)


def _linear_with_measures(curve: Handle, owned: ExitStack) -> Handle:
    """Return a curve with straight edges, and with its M values interpolated.

    GDAL interpolates Z along an arc but drops M, so M goes through once in the place of Z.
    """
    text = geometry_to_wkt(curve)
    has_z = " ZM " in text

    def with_as_z(ordinate: int) -> str:
        flat = _VERTEX.sub(lambda v: " ".join(v[0].split()[i] for i in (0, 1, ordinate)), text)
        return geometry_to_wkt(_linear(_from_wkt(re.sub(" Z?M ", " Z ", flat), owned), owned))

    measured = with_as_z(-1)
    if has_z:
        measures = (vertex.split()[2] for vertex in _VERTEX.findall(measured))
        measured = _VERTEX.sub(lambda vertex: f"{vertex[0]} {next(measures)}", with_as_z(2))
    return _from_wkt(measured.replace(" Z ", " ZM " if has_z else " M "), owned)


def _from_wkt(text: str, owned: ExitStack) -> Handle:
    geometry = geometry_from_wkt(text)
    if geometry is None:
        raise DeliveryError("A curve's measures are not numbers.")
    return _own(geometry, owned)
