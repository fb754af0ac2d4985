"""The source that an address means."""

from pathlib import Path

from resources.database import is_postgres
from resources.deliveries.files import FileSource
from resources.deliveries.source import Source


def source_at(address: str, root: Path, *, layer: str | None = None, settle_s: float = 0) -> Source:
    if address.startswith(("http://", "https://")):
        from resources.deliveries.http import HttpSource

        return HttpSource(address)
    if is_postgres(address):
        from resources.postgis.source import TableSource

        return TableSource(address, layer)
    return FileSource(address, root, settle_s)
