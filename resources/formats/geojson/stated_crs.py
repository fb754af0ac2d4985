"""The CRS that a JSON document names: GeoJSON's `crs`, Esri's `spatialReference`, or JSON-FG's."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.formats.core import searching
from spatial_assets.resources.formats.geojson.values import JsonValues

_KEYS = ("crs", "spatialReference", "coordRefSys")
_ANY_KEY = rb'"(?:%s)"\s*:' % "|".join(_KEYS).encode()
_WGS84 = re.compile(r"(?i)(.*[:/#])?(4326|4979|CRS:?84h?|WGS.?(19)?84)(/\w*/?)?")


def name_in(member: object) -> str | None:
    """Return the name, code, link or definition of the CRS that one JSON object states, if any.

    >>> name_in({"crs": {"type": "EPSG", "properties": {"code": 27700}}}), name_in({"crs": None})
    ('EPSG:27700', None)
    """
    if not isinstance(member, dict):
        return None
    stated = next((member[key] for key in _KEYS if member.get(key)), None)
    if isinstance(stated, list):  # JSON-FG lists the horizontal CRS, and then the vertical
        stated = stated[0]
    if not isinstance(stated, dict):
        return None if stated is None else str(stated).strip("[]")

    inner = stated.get("properties")
    given = stated | inner if isinstance(inner, dict) else stated
    if code := given.get("code"):
        return f"EPSG:{code}"
    if code := given.get("latestWkid") or given.get("wkid"):
        return f"srid:{code}"
    return str(next(filter(None, map(given.get, ("name", "urn", "href", "wkt"))), stated))


def names_wgs84(name: str) -> bool:
    """Whether a CRS's name or link is one of the usual spellings of WGS 84 in degrees.

    >>> names_wgs84("urn:ogc:def:crs:OGC:1.3:CRS84"), names_wgs84("WGS 84 / UTM zone 30N")
    (True, False)
    """
    return bool(_WGS84.fullmatch(name.strip()))


def stated_in(path: Path, where: str) -> str | None:
    """Return the name of the CRS that a file states, for the collection or for its features.

    Raises:
        DeliveryError: Its features are in several CRSs.
    """
    names: set[str] = set()
    if keys := searching.occurrences(path, _ANY_KEY):
        with suppress(ValueError, RecursionError):  # GDAL will say what is wrong with the file
            for name in _names(path, keys):
                names.add("EPSG:4326" if names_wgs84(name) else name)

    if len({re.split(r"\W", name)[-1] or name for name in names}) > 1:  # a code has many spellings
        raise DeliveryError(
            f"{where} has features in several CRSs: {', '.join(sorted(names)[:3])}."
        )
    return min(names, default=None)


def _names(path: Path, keys: int) -> Iterator[str]:
    """Yield each CRS that the file names. `keys` counts the keys for a CRS in its text."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        values = JsonValues(file)
        for member, _ in values.members():
            # Nearly every file names its CRS once, before its features, which then need no parsing.
            if keys == 1 and name_in(values.collection):
                break
            geometry = member.get("geometry") if isinstance(member, dict) else None
            yield from filter(None, [name_in(member), name_in(geometry)])
        yield from filter(None, [name_in(values.collection)])
