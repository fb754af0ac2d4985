"""The kinds of source, and which one an address means."""

import re
from pkgutil import resolve_name
from typing import NamedTuple

from spatial_assets.resources.formats.registry import KNOWN_SUFFIXES
from spatial_assets.resources.sources.base import Source, SourceSettings

_PATH = r"https?://[^/?#]+[^?#]*?"
_END = r"/?([?#]|$)"
_FILES = "|".join(map(re.escape, KNOWN_SUFFIXES))
_SOCRATA_ID = r"[a-z0-9]{4}-[a-z0-9]{4}"


class Kind(NamedTuple):
    pattern: str
    """How its addresses start. The first kind that matches is taken."""
    class_path: str
    """Imported only if a layer uses it."""


# By the name that `service` gives it.
WEB_SOURCES = {
    "wfs": Kind(
        rf"https?://[^?]*\?(.*&)?service=wfs(&|$)|{_PATH}/(wfs|wfsserver)/?"
        r"(\??$|\?(.*&)?(request=getcapabilities|typenames?=))",
        "services.wfs:WfsSource",
    ),
    "arcgis": Kind(
        rf"{_PATH}/(Feature|Map)Server(/\d+(/query)?|/layers)?{_END}",
        "services.arcgis:ArcGisSource",
    ),
    "ogcapi": Kind(
        rf"{_PATH}/collections(/(?![^/?#]*({_FILES}){_END})[^/?#]+|/[^/?#]+/items(\.\w+)?|\.html)?{_END}",
        "services.ogcapi:OgcApiSource",
    ),
    "socrata": Kind(
        rf"https?://[^/?#]+/((resource|api/id)/{_SOCRATA_ID}(\.\w+)?"
        rf"|api/v3/views/{_SOCRATA_ID}/query\.\w+"
        rf"|(d|[^/?#]+/[^/?#]+)/{_SOCRATA_ID}(/(about_data|data|data_preview|explore.*))?){_END}",
        "services.socrata:SocrataSource",
    ),
    "download": Kind(r"https?://", "http:HttpSource"),
}
SOURCES = (
    *WEB_SOURCES.values(),
    Kind(r"ftp://", "ftp:FtpSource"),
    Kind(r"postgres(ql)?(\+\w+)?://", "postgis:TableSource"),
    Kind(r"", "files:FileSource"),
)


def source_of(settings: SourceSettings) -> Source:
    if settings.service:
        kind = WEB_SOURCES[settings.service]
    else:
        kind = next(each for each in SOURCES if re.match(each.pattern, settings.address, re.I))
    source: type[Source] = resolve_name(f"{__package__}.{kind.class_path}")
    return source.of(settings)
