"""The parts of GDAL that pyogrio links but does not offer, and a guard for untrusted files."""

import ctypes
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import pyogrio

from resources import limits
from resources.errors import DeliveryError, ServiceError

# Every other driver follows what a file tells it to: a path, a URL or a command.
FILE_DRIVERS = {
    "CSV", "DGN", "DXF", "ESRI Shapefile", "ESRIJSON", "FlatGeobuf", "GeoJSON", "GeoJSONSeq",
    "GeoRSS", "GML", "GPKG", "GPX", "JML", "JSONFG", "KML", "LIBKML", "MapInfo File", "MapML",
    "MBTiles", "MEM", "MVT", "OGR_GMT", "OpenFileGDB", "OSM", "PMTiles", "S57", "SQLite", "SXF",
    "TopoJSON",
}  # fmt: skip
_GUARD_OPTIONS = {
    "GML_DOWNLOAD_SCHEMA": "NO",
    "GML_SKIP_RESOLVE_ELEMS": "ALL",
    "LIBKML_EXTERNAL_STYLE": "NO",
    "OGR_SQLITE_STATIC_VIRTUAL_OGR": "NO",
    "OGR_ARROW_MEM_LIMIT": str(limits.READ_BYTES),
    "OGR_GPKG_NUM_THREADS": "1",  # each more would hold a batch of its own
}
_POLYHEDRAL = (15, 16, 17)
_Pointer = ctypes.c_void_p
_guard = threading.RLock()


@cache
def _function(name: str, returns: Any = _Pointer) -> Any:
    # The loader finds GDAL's symbols through the extension module that links it.
    function = getattr(ctypes.CDLL(pyogrio._ogr.__file__), name)
    function.restype = returns
    return function


def _refuse_fetch(*_: object) -> int:
    result: int = _function("CPLCalloc")(ctypes.c_size_t(1), ctypes.c_size_t(256))
    ctypes.c_int.from_address(result).value = 1  # CPLHTTPResult.nStatus: failed
    return result


_REFUSE_FETCH = ctypes.CFUNCTYPE(_Pointer, *[_Pointer] * 7)(_refuse_fetch)


@contextmanager
def guarded() -> Iterator[None]:
    """Within this, GDAL opens plain file formats only and fetches nothing.

    GDAL's drivers belong to the whole process, so they are put back afterwards.
    """
    with _guard, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pyogrio warns of M values and extra layers, both handled
        skipped = ",".join(set(pyogrio.list_drivers()) - FILE_DRIVERS)
        options = {**_GUARD_OPTIONS, **({"GDAL_SKIP": skipped} if skipped else {})}
        before = {name: pyogrio.get_gdal_config_option(name) for name in options}
        pyogrio.set_gdal_config_options(options)
        _function("GDALAllRegister", None)()
        _function("CPLHTTPPushFetchCallback", ctypes.c_int)(_REFUSE_FETCH, None)
        try:
            yield
        finally:
            _function("CPLHTTPPopFetchCallback", ctypes.c_int)()
            pyogrio.set_gdal_config_options(before)
            _function("GDALAllRegister", None)()


def straightened(wkb: bytes) -> tuple[bytes, bool]:
    """Little-endian ISO WKB with straight edges, Z and M kept; and whether it had curves."""
    parsed = _Pointer()
    create = _function("OGR_G_CreateFromWkbEx", ctypes.c_int)
    if create(wkb, None, ctypes.byref(parsed), ctypes.c_size_t(len(wkb))):
        raise DeliveryError("A geometry is corrupt: its bytes are not WKB.")
    curved = bool(_function("OGR_G_HasCurveGeometry", ctypes.c_int)(parsed, 1))
    linear = _Pointer(_function("OGR_G_GetLinearGeometry")(parsed, ctypes.c_double(0), None))
    kind = _function("OGR_G_GetGeometryType", ctypes.c_int)(linear)
    if _function("OGR_GT_Flatten", ctypes.c_int)(kind) in _POLYHEDRAL:
        linear = _Pointer(_function("OGR_G_ForceToMultiPolygon")(linear))
    result = ctypes.create_string_buffer(_function("OGR_G_WkbSizeEx", ctypes.c_size_t)(linear))
    _function("OGR_G_ExportToIsoWkb", ctypes.c_int)(linear, 1, result)
    for geometry in (parsed, linear):
        _function("OGR_G_DestroyGeometry", None)(geometry)
    return result.raw, curved


def translate(source: Path, target: Path, arguments: Sequence[str]) -> None:
    """ogr2ogr, in this process. pyogrio cannot write several layers to one tile set."""
    argv = (ctypes.c_char_p * (len(arguments) + 1))(*(word.encode() for word in arguments), None)
    with _guard:
        _function("CPLErrorReset", None)()
        options = _Pointer(_function("GDALVectorTranslateOptionsNew")(argv, None))
        opened = _Pointer(_function("GDALOpenEx")(bytes(source), 4, None, None, None))
        run = _function("GDALVectorTranslate")
        written = opened and _Pointer(
            run(bytes(target), None, 1, ctypes.byref(opened), options, None)
        )
        close = _function("GDALClose", ctypes.c_int)
        failed = not written or close(written)
        reason = _function("CPLGetLastErrorMsg", ctypes.c_char_p)().decode(errors="replace")
        close(opened)
        _function("GDALVectorTranslateOptionsFree", None)(options)
    if failed:
        raise ServiceError(f"GDAL could not write {target.name}: {reason}")
