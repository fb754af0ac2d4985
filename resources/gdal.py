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
from resources.errors import ServiceError

# Every other driver follows what a file tells it to: a path, a URL or a command.
FILE_DRIVERS = {
    "CSV", "DGN", "DXF", "ESRI Shapefile", "ESRIJSON", "FlatGeobuf", "GeoJSON", "GeoJSONSeq",
    "GeoRSS", "GML", "GPKG", "GPX", "JML", "JSONFG", "KML", "LIBKML", "MapInfo File", "MapML",
    "MBTiles", "MEM", "MVT", "OGR_GMT", "OpenFileGDB", "OSM", "PMTiles", "S57", "SQLite", "SXF",
    "TopoJSON",
}  # fmt: skip
_GUARD_OPTIONS = {
    "GML_DOWNLOAD_SCHEMA": "NO",
    "GML_FIELDTYPES": "ALWAYS_STRING",
    "GML_SKIP_RESOLVE_ELEMS": "ALL",
    "LIBKML_EXTERNAL_STYLE": "NO",
    "OGR_SQLITE_STATIC_VIRTUAL_OGR": "NO",
    "OGR_ARROW_MEM_LIMIT": str(limits.READ_BYTES),
    "OGR_FLATGEOBUF_STREAM_BASE_IMPL": "YES",  # the other garbles rows after a null geometry
    "OGR_GPKG_NUM_THREADS": "1",  # each more would hold a batch of its own
}
_WARNING = 2
POLYHEDRAL = (15, 16, 17)
Pointer = ctypes.c_void_p
_guard = threading.RLock()

# pyogrio refuses a layer whose type it has no name for: mixed types with Z, and 3D surfaces.
for _code in (-(2**31), 2**31, *(kind + z for kind in POLYHEDRAL for z in (0, 1000))):
    pyogrio._geometry.GEOMETRY_TYPES.setdefault(_code, "Unknown")


@cache
def function(name: str, returns: Any = Pointer) -> Any:
    # The loader finds GDAL's symbols through the extension module that links it.
    function = getattr(ctypes.CDLL(pyogrio._ogr.__file__), name)
    function.restype = returns
    return function


def _refuse_fetch(*_: object) -> int:
    result: int = function("CPLCalloc")(ctypes.c_size_t(1), ctypes.c_size_t(256))
    ctypes.c_int.from_address(result).value = 1  # CPLHTTPResult.nStatus: failed
    return result


_REFUSE_FETCH = ctypes.CFUNCTYPE(Pointer, *[Pointer] * 7)(_refuse_fetch)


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
        function("GDALAllRegister", None)()
        function("CPLHTTPPushFetchCallback", ctypes.c_int)(_REFUSE_FETCH, None)
        try:
            yield
        finally:
            function("CPLHTTPPopFetchCallback", ctypes.c_int)()
            pyogrio.set_gdal_config_options(before)
            function("GDALAllRegister", None)()


@contextmanager
def complaints() -> Iterator[list[tuple[bool, str]]]:
    """What GDAL says meanwhile, and whether each is an error. pyogrio drops it as it streams."""
    said: list[tuple[bool, str]] = []

    def hear(severity: int, _number: int, text: bytes) -> None:
        if severity >= _WARNING and (len(said) < 1000 or severity > _WARNING):
            said.append((severity > _WARNING, text.decode(errors="replace")[:200]))

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int, ctypes.c_char_p)(hear)
    function("CPLPushErrorHandler", None)(handler)
    try:
        yield said
    finally:
        function("CPLPopErrorHandler", None)()


def translate(source: Path, target: Path, arguments: Sequence[str]) -> None:
    """ogr2ogr, in this process. pyogrio cannot write several layers to one tile set."""
    argv = (ctypes.c_char_p * (len(arguments) + 1))(*(word.encode() for word in arguments), None)
    with _guard, complaints():
        function("CPLErrorReset", None)()
        options = Pointer(function("GDALVectorTranslateOptionsNew")(argv, None))
        opened = Pointer(function("GDALOpenEx")(bytes(source), 4, None, None, None))
        run = function("GDALVectorTranslate")
        written = opened and Pointer(
            run(bytes(target), None, 1, ctypes.byref(opened), options, None)
        )
        close = function("GDALClose", ctypes.c_int)
        failed = not written or close(written)
        reason = function("CPLGetLastErrorMsg", ctypes.c_char_p)().decode(errors="replace")
        close(opened)
        function("GDALVectorTranslateOptionsFree", None)(options)
    if failed:
        raise ServiceError(f"GDAL could not write {target.name}: {reason}")
