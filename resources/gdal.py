"""Use GDAL safely on untrusted files: with no network, fixed options, and every warning heard.

Drivers and global options belong to the host process, so all here is per call or per thread.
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
    "OGR_FLATGEOBUF_STREAM_BASE_IMPL": "YES",  # the other garbles rows after a null geometry
    "OGR_GPKG_NUM_THREADS": "1",  # each more would hold a batch of its own
    "OSR_STRIP_TOWGS84": "NO",
}
_WARNING = 2
MOST_WARNINGS = 1000
POLYHEDRAL = (15, 16, 17)
Warnings = list[tuple[bool, str]]
"""Whether each is an error, and its text."""


@contextmanager
def option(name: str, value: str) -> Iterator[None]:
    """For this thread only."""
    before = api.CPLGetThreadLocalConfigOption(name.encode(), None)
    set_option = api.CPLSetThreadLocalConfigOption
    set_option(name.encode(), value.encode())
    try:
        yield
    finally:
        set_option(name.encode(), before)


@contextmanager
def guarded(harmless: re.Pattern[str] | None = None) -> Iterator[Warnings]:
    """Within this, GDAL fetches nothing and follows no link, on this thread only.

    Gives GDAL's complaints, which would otherwise become warnings in the host.
    """
    with ExitStack() as undo:
        for name, value in _GUARD_OPTIONS.items():
            undo.enter_context(option(name, value))
        undo.enter_context(no_network())
        yield undo.enter_context(warnings(harmless))


@contextmanager
def warnings(harmless: re.Pattern[str] | None = None) -> Iterator[Warnings]:
    """What GDAL says meanwhile, but for the `harmless`. pyogrio drops it as it streams."""
    said: Warnings = []

    def hear(severity: int, _number: int, words: bytes) -> None:
        if severity >= _WARNING and (len(said) < MOST_WARNINGS or severity > _WARNING):
            text = words.decode(errors="replace")
            if not (harmless and harmless.search(text)):
                said.append((severity > _WARNING, text))

    with error_handler(hear):
        yield said


def translate(source: Path, target: Path, arguments: Sequence[str]) -> None:
    """ogr2ogr, in this process."""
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
