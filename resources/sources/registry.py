"""The kinds of source, and which one an address means."""

import re
from pkgutil import resolve_name

from resources.formats.sniffing import KNOWN_SUFFIXES
from resources.sources.base import Source, SourceSettings

_PATH = r"https?://[^/?#]+[^?#]*?"
_END = r"/?([?#]|$)"
_FILES = "|".join(map(re.escape, KNOWN_SUFFIXES))
_SOCRATA_ID = r"[a-z0-9]{4}-[a-z0-9]{4}"

# By the name that `service` gives it: what its addresses look like, and its class. The first
# pattern that starts the address wins. Each class is imported only if a layer uses it.
WEB_SOURCES = {
    "wfs": (
        rf"https?://[^?]*\?(.*&)?service=wfs(&|$)|{_PATH}/(wfs|wfsserver)/?"
        r"(\??$|\?(.*&)?(request=getcapabilities|typenames?=))",
        "services.wfs:WfsSource",
    ),
    "arcgis": (
        rf"{_PATH}/(Feature|Map)Server(/\d+(/query)?|/layers)?{_END}",
        "services.arcgis:ArcGisSource",
    ),
    "ogcapi": (
        rf"{_PATH}/collections(/(?![^/?#]*({_FILES}){_END})[^/?#]+|/[^/?#]+/items(\.\w+)?|\.html)?{_END}",
        "services.ogcapi:OgcApiSource",
    ),
    "socrata": (
        rf"https?://[^/?#]+/((resource|api/id)/{_SOCRATA_ID}(\.\w+)?"
        rf"|api/v3/views/{_SOCRATA_ID}/query\.\w+"
        rf"|(d|[^/?#]+/[^/?#]+)/{_SOCRATA_ID}(/(about_data|data|data_preview|explore.*))?){_END}",
        "services.socrata:SocrataSource",
    ),
    "download": (r"https?://", "http:HttpSource"),
}
SOURCES = (
    *WEB_SOURCES.values(),
    (r"ftp://", "ftp:FtpSource"),
    (r"postgres(ql)?(\+\w+)?://", "postgis:TableSource"),
    (r"", "files:FileSource"),
)


def source_of(settings: SourceSettings) -> Source:
    if settings.service:
        name = WEB_SOURCES[settings.service][1]
    else:
        name = next(name for pattern, name in SOURCES if re.match(pattern, settings.address, re.I))
    kind: type[Source] = resolve_name(f"{__package__}.{name}")
    return kind.of(settings)
