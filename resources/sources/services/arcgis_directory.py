"""Walk the directory of an ArcGIS server, to find where a layer has moved."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.sources.base import likeness
from spatial_assets.resources.sources.web.failures import FailureKind, FetchError

# Each folder and each service takes one request.
MOST_FOLDERS, MOST_SERVICES = 15, 45
_ROOT = "/rest/services"

Get = Callable[[str], dict[str, Any]]
"""A function that fetches the description at a path on the server."""


def feature_layers(service: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the layers in a service's description that are neither groups nor rasters."""
    return [
        layer
        for layer in service.get("layers") or ()
        if not layer.get("subLayerIds") and layer.get("type", "Feature Layer") == "Feature Layer"
    ]


def layers(get: Get, own: str, reading: ReadOptions) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the path of a service with each of its layers, or its tables if a table is wanted.

    Folders and services whose names are most like those in the path `own` come first. Only names
    are taken from the directory, never addresses, so no request can leave the server.
    """
    root = own[: own.lower().find(_ROOT) + len(_ROOT)] if _ROOT in own.lower() else None
    services = [own, *(_services(get, root, own) if root else ())]
    for path in [*dict.fromkeys(services)][:MOST_SERVICES]:
        service = _described(get, path)
        offered = feature_layers(service) if reading.has_geometry else service.get("tables") or ()
        yield from ((path, layer) for layer in offered)


def _services(get: Get, root: str, own: str) -> list[str]:
    name = own.removeprefix(f"{root}/")
    top = _described(get, root)
    folders = sorted(top.get("folders") or (), key=lambda each: -likeness(each, name.split("/")[0]))
    listings = [top, *(_described(get, f"{root}/{quote(each)}") for each in folders[:MOST_FOLDERS])]
    names = [
        quote(f"{each['name']}/{each['type']}")
        for listing in listings
        for each in listing.get("services") or ()
        if each.get("type") in ("FeatureServer", "MapServer")
    ]
    return [f"{root}/{each}" for each in sorted(names, key=lambda each: -likeness(each, name))]


def _described(get: Get, path: str) -> dict[str, Any]:
    """Return a description, or nothing if it is gone or locked. A busy server ends the walk."""
    try:
        return get(path)
    except FetchError as error:
        if error.failure_kind in (FailureKind.REFUSED, FailureKind.FAILED):
            return {}
        raise
