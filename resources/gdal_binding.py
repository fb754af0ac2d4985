"""GDAL's C API, in the copy of GDAL that pyogrio links. Every ctypes call to GDAL is declared here.

Call a function as `api.OGR_L_GetName(layer)`. A handle is an integer, and a null handle is None.
The functions below wrap the calls that take a callback, or return a value through an argument.
"""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any, TypeAlias

import pyarrow as pa
import pyogrio

from spatial_assets.c_library import linked_library

Handle: TypeAlias = int
OPEN_VECTOR = 0x04
_LITTLE_ENDIAN = 1

_STRINGS = POINTER(c_char_p)
_ErrorHandler = ctypes.CFUNCTYPE(None, c_int, c_int, c_char_p)
_FetchCallback = ctypes.CFUNCTYPE(c_void_p, *[c_void_p] * 7)
# An ArrowArrayStream is four callbacks and their data.
_ArrowStream = c_void_p * 5

# Each function's result, and then its arguments.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "CPLCalloc": (c_void_p, c_size_t, c_size_t),
    "CPLErrorReset": (None,),
    "CPLGetLastErrorMsg": (c_char_p,),
    "CPLGetLastErrorType": (c_int,),
    "CPLGetThreadLocalConfigOption": (c_char_p, c_char_p, c_char_p),
    "CPLHTTPPopFetchCallback": (c_int,),
    "CPLHTTPPushFetchCallback": (c_int, _FetchCallback, c_void_p),
    "CPLPopErrorHandler": (None,),
    "CPLPushErrorHandler": (None, _ErrorHandler),
    "CPLSetThreadLocalConfigOption": (None, c_char_p, c_char_p),
    "GDALClose": (c_int, c_void_p),
    "GDALDatasetExecuteSQL": (c_void_p, c_void_p, c_char_p, c_void_p, c_char_p),
    "GDALDatasetGetFieldDomain": (c_void_p, c_void_p, c_char_p),
    "GDALDatasetGetLayer": (c_void_p, c_void_p, c_int),
    "GDALDatasetGetLayerByName": (c_void_p, c_void_p, c_char_p),
    "GDALDatasetGetLayerCount": (c_int, c_void_p),
    "GDALDatasetIsLayerPrivate": (c_int, c_void_p, c_int),
    "GDALDatasetReleaseResultSet": (None, c_void_p, c_void_p),
    "GDALGetDatasetDriver": (c_void_p, c_void_p),
    "GDALGetDriverShortName": (c_char_p, c_void_p),
    "GDALGetMetadataItem": (c_char_p, c_void_p, c_char_p, c_char_p),
    "GDALOpenEx": (c_void_p, c_char_p, ctypes.c_uint, _STRINGS, _STRINGS, _STRINGS),
    "GDALVectorTranslate": (
        c_void_p, c_char_p, c_void_p, c_int, POINTER(c_void_p), c_void_p, POINTER(c_int),
    ),
    "GDALVectorTranslateOptionsFree": (None, c_void_p),
    "GDALVectorTranslateOptionsNew": (c_void_p, _STRINGS, c_void_p),
    "OGR_CodedFldDomain_GetEnumeration": (c_void_p, c_void_p),
    "OGR_FD_GetFieldCount": (c_int, c_void_p),
    "OGR_FD_GetFieldDefn": (c_void_p, c_void_p, c_int),
    "OGR_FD_GetGeomFieldCount": (c_int, c_void_p),
    "OGR_FD_GetGeomFieldDefn": (c_void_p, c_void_p, c_int),
    "OGR_F_Destroy": (None, c_void_p),
    "OGR_F_GetFieldAsInteger64": (c_int64, c_void_p, c_int),
    "OGR_F_GetFieldAsString": (c_char_p, c_void_p, c_int),
    "OGR_F_GetGeomFieldRef": (c_void_p, c_void_p, c_int),
    "OGR_FldDomain_GetDomainType": (c_int, c_void_p),
    "OGR_Fld_GetDomainName": (c_char_p, c_void_p),
    "OGR_Fld_GetNameRef": (c_char_p, c_void_p),
    "OGR_Fld_GetType": (c_int, c_void_p),
    "OGR_GFld_GetNameRef": (c_char_p, c_void_p),
    "OGR_GFld_GetSpatialRef": (c_void_p, c_void_p),
    "OGR_GT_Flatten": (c_int, c_int),
    "OGR_G_CreateFromWkbEx": (c_int, c_char_p, c_void_p, POINTER(c_void_p), c_size_t),
    "OGR_G_CreateFromWkt": (c_int, _STRINGS, c_void_p, POINTER(c_void_p)),
    "OGR_G_DestroyGeometry": (None, c_void_p),
    "OGR_G_ExportToIsoWkb": (c_int, c_void_p, c_int, c_void_p),
    "OGR_G_ExportToIsoWkt": (c_int, c_void_p, _STRINGS),
    "OGR_G_ForceToMultiPolygon": (c_void_p, c_void_p),
    "OGR_G_GetGeometryType": (c_int, c_void_p),
    "OGR_G_GetLinearGeometry": (c_void_p, c_void_p, c_double, _STRINGS),
    "OGR_G_HasCurveGeometry": (c_int, c_void_p, c_int),
    "OGR_G_IsEmpty": (c_int, c_void_p),
    "OGR_G_IsMeasured": (c_int, c_void_p),
    "OGR_G_WkbSizeEx": (c_size_t, c_void_p),
    "OGR_GetFieldTypeName": (c_char_p, c_int),
    "OGR_L_GetArrowStream": (c_bool, c_void_p, c_void_p, _STRINGS),
    "OGR_L_GetFIDColumn": (c_char_p, c_void_p),
    "OGR_L_GetFeature": (c_void_p, c_void_p, c_int64),
    "OGR_L_GetFeatureCount": (c_int64, c_void_p, c_int),
    "OGR_L_GetLayerDefn": (c_void_p, c_void_p),
    "OGR_L_GetName": (c_char_p, c_void_p),
    "OGR_L_GetNextFeature": (c_void_p, c_void_p),
    "OGR_L_GetSpatialRef": (c_void_p, c_void_p),
    "OGR_L_ResetReading": (None, c_void_p),
    "OGR_L_SetIgnoredFields": (c_int, c_void_p, _STRINGS),
    "OGR_L_SetNextByIndex": (c_int, c_void_p, c_int64),
    "OSRAutoIdentifyEPSG": (c_int, c_void_p),
    "OSRExportToWktEx": (c_int, c_void_p, _STRINGS, _STRINGS),
    "OSRImportFromEPSG": (c_int, c_void_p, c_int),
    "OSRNewSpatialReference": (c_void_p, c_char_p),
    "OSRRelease": (None, c_void_p),
    "VSIFree": (None, c_void_p),
}  # fmt: skip


api = linked_library(pyogrio._ogr.__file__, _SIGNATURES)


def string_list(words: Iterable[str]) -> object:
    """Return the words as the null-terminated array that GDAL takes for a list of options."""
    encoded = [word.encode() for word in words]
    return (c_char_p * (len(encoded) + 1))(*encoded, None)


def geometry_from_wkb(wkb: bytes) -> Handle | None:
    """Return a new geometry, which the caller must destroy, or None if the bytes are not WKB."""
    geometry = c_void_p()
    has_failed = api.OGR_G_CreateFromWkbEx(wkb, None, byref(geometry), len(wkb))
    return None if has_failed else geometry.value


def geometry_from_wkt(wkt: str) -> Handle | None:
    """Return a new geometry, which the caller must destroy, or None if the text is not WKT."""
    geometry, cursor = c_void_p(), c_char_p(wkt.encode())
    has_failed = api.OGR_G_CreateFromWkt(byref(cursor), None, byref(geometry))
    return None if has_failed else geometry.value


def geometry_to_wkb(geometry: Handle) -> bytes:
    """Return a geometry as little-endian ISO WKB."""
    wkb = ctypes.create_string_buffer(api.OGR_G_WkbSizeEx(geometry))
    api.OGR_G_ExportToIsoWkb(geometry, _LITTLE_ENDIAN, wkb)
    return wkb.raw


def geometry_to_wkt(geometry: Handle) -> str:
    """Return a geometry as ISO WKT."""
    wkt = c_char_p()
    api.OGR_G_ExportToIsoWkt(geometry, byref(wkt))
    return _taken(wkt)


def crs_to_wkt(crs: Handle) -> str:
    """Return a CRS as WKT2."""
    wkt = c_char_p()
    api.OSRExportToWktEx(crs, byref(wkt), string_list(["FORMAT=WKT2_2019"]))
    return _taken(wkt)


def _taken(text: c_char_p) -> str:
    """Return a string that GDAL has allocated, and free it."""
    content = text.value or b""
    api.VSIFree(text)
    return content.decode()


def arrow_reader(layer: Handle, options: Iterable[str], skip: int) -> pa.RecordBatchReader | None:
    """Return a layer's features after the first `skip`, or None if GDAL cannot stream them."""
    stream = _ArrowStream()
    api.OGR_L_ResetReading(layer)
    if not api.OGR_L_GetArrowStream(layer, stream, string_list(options)):
        return None
    if skip:
        api.OGR_L_SetNextByIndex(layer, skip)
    return pa.RecordBatchReader._import_from_c(ctypes.addressof(stream))


def vector_translate(source: Handle, target: bytes, options: Handle) -> Handle | None:
    """Run ogr2ogr on one dataset. Return the new dataset, which the caller must close."""
    written: Handle | None = api.GDALVectorTranslate(
        target, None, 1, byref(c_void_p(source)), options, None
    )
    return written


@contextmanager
def error_handler(handle: Callable[[int, int, bytes], None]) -> Iterator[None]:
    """Pass the severity, number and text of this thread's GDAL errors to the function."""
    handler = _ErrorHandler(handle)  # it must live as long as GDAL may call it
    api.CPLPushErrorHandler(handler)
    try:
        yield
    finally:
        api.CPLPopErrorHandler()


def _refuse_fetch(*_: object) -> int:
    """Answer an HTTP request of GDAL's with a failed `CPLHTTPResult`."""
    result: int = api.CPLCalloc(1, 256)
    c_int.from_address(result).value = 1  # CPLHTTPResult.nStatus: failed
    return result


_REFUSE_FETCH = _FetchCallback(_refuse_fetch)


@contextmanager
def no_network() -> Iterator[None]:
    """Make every HTTP request of GDAL's fail, on this thread."""
    api.CPLHTTPPushFetchCallback(_REFUSE_FETCH, None)
    try:
        yield
    finally:
        api.CPLHTTPPopFetchCallback()
