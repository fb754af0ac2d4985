"""Use GDAL safely on untrusted files: with no network, fixed options, and every warning heard.

Drivers and global options belong to the host process, so every setting is per call or per thread.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from spatial_assets.resources import limits
from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.gdal_binding import (
    OPEN_VECTOR,
    api,
    error_handler,
    no_network,
    string_list,
    vector_translate,
)

_GUARD_OPTIONS = {
    "GML_DOWNLOAD_SCHEMA": "NO",
    "GML_FIELDTYPES": "ALWAYS_STRING",
    "GML_SKIP_RESOLVE_ELEMS": "ALL",
    "OGR_SQLITE_STATIC_VIRTUAL_OGR": "NO",
    "OGR_ARROW_MEM_LIMIT": str(limits.READ_BYTES),
    # The driver's own implementation garbles the rows after a null geometry.
    "OGR_FLATGEOBUF_STREAM_BASE_IMPL": "YES",
    "OGR_GPKG_NUM_THREADS": "1",  # each further thread would hold a batch of its own
    "OSR_STRIP_TOWGS84": "NO",
}
_WARNING = 2
MOST_WARNINGS = 1000
# OGR's type codes for a polyhedral surface, a TIN and a triangle.
POLYHEDRAL = (15, 16, 17)
Warnings = list[tuple[bool, str]]
"""GDAL's messages, each as whether it is an error, and its text."""


@contextmanager
def option(name: str, value: str) -> Iterator[None]:
    """Set a GDAL configuration option for the length of the block, on this thread only."""
    before = api.CPLGetThreadLocalConfigOption(name.encode(), None)
    set_option = api.CPLSetThreadLocalConfigOption
    set_option(name.encode(), value.encode())
    try:
        yield
    finally:
        set_option(name.encode(), before)


@contextmanager
def guarded(harmless: re.Pattern[str] | None = None) -> Iterator[Warnings]:
    """Keep GDAL from fetching anything or following any link in the block, on this thread only.

    Yields the list that collects GDAL's warnings, which would otherwise become Python warnings in
    the host program.
    """
    with ExitStack() as undo:
        for name, value in _GUARD_OPTIONS.items():
            undo.enter_context(option(name, value))
        undo.enter_context(no_network())
        yield undo.enter_context(warnings(harmless))


@contextmanager
def warnings(harmless: re.Pattern[str] | None = None) -> Iterator[Warnings]:
    """Yield a list that collects GDAL's warnings and errors, except those that match `harmless`.

    pyogrio drops these messages as it streams. Once the list has `MOST_WARNINGS` entries, only
    errors are added.
    """
    said: Warnings = []

    def hear(severity: int, _number: int, words: bytes) -> None:
        if severity >= _WARNING and (len(said) < MOST_WARNINGS or severity > _WARNING):
            text = words.decode(errors="replace")
            if not (harmless and harmless.search(text)):
                said.append((severity > _WARNING, text))

    with error_handler(hear):
        yield said


def translate(source: Path, target: Path, arguments: Sequence[str]) -> None:
    """Run ogr2ogr in this process, and raise `ServiceError` if it cannot write the target."""
    argv = string_list(arguments)
    with warnings():
        api.CPLErrorReset()
        options = api.GDALVectorTranslateOptionsNew(argv, None)
        opened = api.GDALOpenEx(bytes(source), OPEN_VECTOR, None, None, None)
        written = vector_translate(opened, bytes(target), options) if opened else None
        failed = not written or api.GDALClose(written)
        reason = api.CPLGetLastErrorMsg().decode(errors="replace")
        api.GDALClose(opened)
        api.GDALVectorTranslateOptionsFree(options)
    if failed:
        raise ServiceError(f"GDAL could not write {target.name}: {reason}")
