"""The kinds of source, and which one an address means."""

import re
from pkgutil import resolve_name

from resources.sources.base import Source, SourceSettings

# The first whose pattern starts the address. Each is imported only if a layer uses it.
SOURCES = {
    r"https?://": "resources.sources.http:HttpSource",
    r"postgres(ql)?(\+\w+)?://": "resources.sources.postgis:TableSource",
    r"": "resources.sources.files:FileSource",
}


def source_of(settings: SourceSettings) -> Source:
    name = next(name for pattern, name in SOURCES.items() if re.match(pattern, settings.address))
    kind: type[Source] = resolve_name(name)
    return kind.of(settings)
