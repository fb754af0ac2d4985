"""The source that an address means."""

from pathlib import Path

from resources.database import is_postgres
from resources.sources.base import Source
from resources.sources.files import FileSource


def source_at(address: str, root: Path, *, layer: str | None = None, settle_s: float = 0) -> Source:
    if address.startswith(("http://", "https://")):
        from resources.sources.http import HttpSource

        return HttpSource(address)
    if is_postgres(address):
        from resources.sources.postgis import TableSource

        return TableSource(address, layer)
    return FileSource(address, root, settle_s)
