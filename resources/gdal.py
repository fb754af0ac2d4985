"""The parts of GDAL that pyogrio links but does not offer, and a guard for untrusted files.

Drivers and global options belong to the host process, so all here is per call or per thread.
"""

import ctypes
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import pyogrio

from spatial_assets.resources import limits
from spatial_assets.resources.errors import ServiceError

_GUARD_OPTIONS = {
    "GML_DOWNLOAD_SCHEMA": "NO",
    "GML_FIELDTYPES": "ALWAYS_STRING",
    "GML_SKIP_RESOLVE_ELEMS": "ALL",
    "OGR_SQLITE_STATIC_VIRTUAL_OGR": "NO",
    "OGR_ARROW_MEM_LIMIT": str(limits.READ_BYTES),
    "OGR_FLATGEOBUF_STREAM_BASE_IMPL": "YES",  # the other garbles rows after a null geometry
    "OGR_GPKG_NUM_THREADS": "1",  # each more would hold a batch of its own
    "OSR_STRIP_TOWGS84": "NO",
}
_WARNING = 2
MOST_WARNINGS = 1000
OPEN_VECTOR = 0x04
POLYHEDRAL = (15, 16, 17)
Pointer = ctypes.c_void_p
Complaints = list[tuple[bool, str]]
"""Whether each is an error, and its text."""


@cache
def function(name: str, returns: Any = Pointer) -> Any:
    # The loader finds GDAL's symbols through the extension module that links it.
    function = getattr(ctypes.CDLL(pyogrio._ogr.__file__), name)
    function.restype = returns
    return function


def string_list(words: Iterable[str]) -> "ctypes.Array[ctypes.c_char_p]":
    encoded = [word.encode() for word in words]
    return (ctypes.c_char_p * (len(encoded) + 1))(*encoded, None)


def _refuse_fetch(*_: object) -> int:
    result: int = function("CPLCalloc")(ctypes.c_size_t(1), ctypes.c_size_t(256))
    ctypes.c_int.from_address(result).value = 1  # CPLHTTPResult.nStatus: failed
    return result


_REFUSE_FETCH = ctypes.CFUNCTYPE(Pointer, *[Pointer] * 7)(_refuse_fetch)


@contextmanager
def option(name: str, value: str) -> Iterator[None]:
    """For this thread only."""
    before = function("CPLGetThreadLocalConfigOption", ctypes.c_char_p)(name.encode(), None)
    set_option = function("CPLSetThreadLocalConfigOption", None)
    set_option(name.encode(), value.encode())
    try:
        yield
    finally:
        set_option(name.encode(), before)


@contextmanager
def guarded(harmless: re.Pattern[str] | None = None) -> Iterator[Complaints]:
    """Within this, GDAL fetches nothing and follows no link, on this thread only.

    Gives GDAL's complaints, which would otherwise become warnings in the host.
    """
    with ExitStack() as undo:
        for name, value in _GUARD_OPTIONS.items():
            undo.enter_context(option(name, value))
        function("CPLHTTPPushFetchCallback", ctypes.c_int)(_REFUSE_FETCH, None)
        undo.callback(function("CPLHTTPPopFetchCallback", ctypes.c_int))
        yield undo.enter_context(complaints(harmless))


@contextmanager
def complaints(harmless: re.Pattern[str] | None = None) -> Iterator[Complaints]:
    """What GDAL says meanwhile, but for the `harmless`. pyogrio drops it as it streams."""
    said: Complaints = []

    def hear(severity: int, _number: int, words: bytes) -> None:
        if severity >= _WARNING and (len(said) < MOST_WARNINGS or severity > _WARNING):
            text = words.decode(errors="replace")
            if not (harmless and harmless.search(text)):
                said.append((severity > _WARNING, text))

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int, ctypes.c_char_p)(hear)
    function("CPLPushErrorHandler", None)(handler)
    try:
        yield said
    finally:
        function("CPLPopErrorHandler", None)()


def translate(source: Path, target: Path, arguments: Sequence[str]) -> None:
    """ogr2ogr, in this process."""
    argv = string_list(arguments)
    with complaints():
        function("CPLErrorReset", None)()
        options = Pointer(function("GDALVectorTranslateOptionsNew")(argv, None))
        opened = Pointer(function("GDALOpenEx")(bytes(source), OPEN_VECTOR, None, None, None))
        written, run = Pointer(), function("GDALVectorTranslate")
        if opened:
            written = Pointer(run(bytes(target), None, 1, ctypes.byref(opened), options, None))
        close = function("GDALClose", ctypes.c_int)
        failed = not written or close(written)
        reason = function("CPLGetLastErrorMsg", ctypes.c_char_p)().decode(errors="replace")
        close(opened)
        function("GDALVectorTranslateOptionsFree", None)(options)
    if failed:
        raise ServiceError(f"GDAL could not write {target.name}: {reason}")
