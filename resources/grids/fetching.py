"""Download a grid from PROJ's own source, or from the one that the environment names."""

import json
import os
import struct
from pathlib import Path

import requests

from spatial_assets.resources import progress
from spatial_assets.resources.errors import ConfigError, ServiceError
from spatial_assets.resources.sources.web.addresses import shown
from spatial_assets.resources.sources.web.client import Client
from spatial_assets.resources.sources.web.failures import FetchError

ENDPOINT = "https://cdn.proj.org"
ENDPOINT_VARIABLE = "PROJ_NETWORK_ENDPOINT"
# PROJ's largest grids are a fraction of this size.
MOST_BYTES = 2**30
_NOT_THERE = (403, 404, 410)  # a bucket answers 403 for a file that it lacks


def endpoint() -> str:
    """Return the address that grids are fetched from: `$PROJ_NETWORK_ENDPOINT`, or PROJ's CDN."""
    address = os.environ.get(ENDPOINT_VARIABLE, "").strip() or ENDPOINT
    if not address.lower().startswith(("http://", "https://")):
        raise ConfigError(f"{ENDPOINT_VARIABLE} must be an http(s) address.")
    return address.rstrip("/")


def download(name: str, folder: Path) -> Path | None:
    """Download a grid into the folder and return its path, or None if the endpoint lacks it.

    Raises:
        ServiceError: The reply is too large, is cut off, or is not a grid.
    """
    url, path = f"{endpoint()}/{name}", folder / name

    def save(response: requests.Response) -> None:
        with path.open("wb") as file:
            for block in client.blocks(response):
                file.write(block)
                if file.tell() > MOST_BYTES:
                    raise ServiceError(f"{shown(url)} is past the limit of {MOST_BYTES >> 30} GiB.")

    try:
        with progress.working_on(name), Client(url, {}) as client:
            client.request(url, save)
    except FetchError as error:
        if error.status in _NOT_THERE:
            return None
        raise

    if not _is_whole(path):
        raise ServiceError(
            f"{shown(url)} gave something that is not a grid, or is cut off, so it was not kept."
        )
    return path


def _is_whole(path: Path) -> bool:
    """Whether the file is a complete TIFF or JSON grid.

    PROJ passes over a grid, or the part of a grid, that it cannot read, and uses a formula instead.
    """
    import tifffile

    try:
        if path.suffix == ".json":
            return isinstance(json.loads(path.read_bytes()), dict)
        with tifffile.TiffFile(path) as tiff:
            blocks = [zip(p.dataoffsets, p.databytecounts, strict=True) for p in tiff.pages]
            return (
                max(start + size for each in blocks for start, size in each) <= path.stat().st_size
            )
    except (ValueError, struct.error):
        return False
