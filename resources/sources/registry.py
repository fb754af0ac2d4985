"""The kinds of source, and which one an address means."""

import re
from pkgutil import resolve_name
from typing import NamedTuple

from spatial_assets.resources.formats.registry import KNOWN_SUFFIXES
from spatial_assets.resources.sources.base import Source, SourceSettings

_PATH = r"https?://[^/?#]+[^?#]*?"
_END = r"/?([?#]|$)"
_FILES = "|".join(map(re.escape, KNOWN_SUFFIXES))
_ITEM_PAGE = rf"{_PATH}/home/item\.html\?(.*&)?id=[0-9a-f]{{32}}"
_SOCRATA_ID = r"[a-z0-9]{4}-[a-z0-9]{4}"


class Kind(NamedTuple):
    """A kind of source: the addresses that it takes, and the class that reads them."""

    pattern: str
    """A regular expression for the start of its addresses. The first kind that matches is taken."""
    class_path: str
    """`module:Class` within this package. The module is imported only if a layer uses it."""


# The kinds of web source, by their names in the `service` setting.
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
    """Make a source of the kind that `service` names, or else that its address shows.

    With `link`, or for an ArcGIS item's page, this is a `LinkedSource`. That source finds the
    delivery's address, and calls this function again for it.
    """
    is_item = re.match(_ITEM_PAGE, settings.address, re.I) and not settings.linked_from
    if settings.link or is_item:
        kind = Kind(_ITEM_PAGE, "portals.linked:LinkedSource")
    elif settings.service:
        kind = WEB_SOURCES[settings.service]
    else:
        kind = next(each for each in SOURCES if re.match(each.pattern, settings.address, re.I))
    source: type[Source] = resolve_name(f"{__package__}.{kind.class_path}")
    return source.of(settings)
