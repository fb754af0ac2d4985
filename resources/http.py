"""Deliveries at a URL."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry

from resources.errors import DeliveryError, ServiceError
from resources.formats import parts
from resources.sources import BLOCK, Sighting, Snapshot, digest, save

TIMEOUT_S = (10, 60)  # to connect, and between bytes
LOOK_TIMEOUT_S = 5  # a sensor's whole tick has a minute
RETRIES = Retry(
    total=3,
    backoff_factor=0.5,
    status_forcelist=(429, 500, 502, 503, 504),
    respect_retry_after_header=False,
)
_KNOWN = (*parts.SPATIAL, *parts.PERHAPS_SPATIAL, *parts.PACKED)
# Servers answer queries from addresses with no file name. The media type then gives the format.
_MEDIA = {
    "geopackage": ".gpkg", "flatgeobuf": ".fgb", "parquet": ".parquet", "spreadsheetml": ".xlsx",
    "kmz": ".kmz", "kml": ".kml", "gzip": ".gz", "zip": ".zip", "json": ".json", "csv": ".csv",
    "xml": ".gml",
}  # fmt: skip


@dataclass(frozen=True)
class HttpSource:
    url: str

    @contextmanager
    def _request(
        self, method: str, url: str, timeout: float | tuple[int, int]
    ) -> Iterator[requests.Response]:
        try:
            with requests.Session() as session:
                for scheme in ("http://", "https://"):
                    session.mount(
                        scheme, HTTPAdapter(max_retries=RETRIES if method == "GET" else 1)
                    )
                with session.request(method, url, timeout=timeout, stream=True) as response:
                    yield response
        except requests.RequestException as error:
            raise ServiceError(f"{url} could not be fetched ({type(error).__name__}).") from None

    def _urls(self, name: str) -> dict[str, str]:
        """A bare Shapefile's other parts stand beside it."""
        address, file = urlsplit(self.url), PurePosixPath(name)
        sidecars = parts.SIDECARS[".shp"] if address.path.endswith(".shp") else ()
        beside = {
            file.stem + s: address._replace(path=address.path[:-4] + s).geturl() for s in sidecars
        }
        return {name: self.url} | beside

    def look(self) -> Sighting:
        name, stamps = PurePosixPath(urlsplit(self.url).path).name, []
        for url in self._urls(name).values():
            with self._request("HEAD", url, LOOK_TIMEOUT_S) as response:
                stamps.append(_stamp(response))
        return self._sighting(name, stamps)

    def _sighting(self, name: str, stamps: list[tuple[str | None, ...]]) -> Sighting:
        # Last-Modified counts whole seconds, so only an ETag proves that nothing changed.
        return Sighting(name, digest(self.url, stamps), exact=bool(stamps[0][0]))

    def snapshot(self, folder: Path) -> Snapshot:
        with self._request("GET", self.url, TIMEOUT_S) as response:
            if response.status_code in (404, 410):
                raise DeliveryError(
                    f"source: nothing is at {self.url} (HTTP {response.status_code})."
                )
            name, stamps = _file_name(response), [_stamp(response)]
            hashes = [self._save(response, folder / name)]
        for sidecar, url in [*self._urls(name).items()][1:]:
            with self._request("GET", url, TIMEOUT_S) as response:
                stamps.append(_stamp(response))
                if response.status_code != 404:
                    hashes.append(self._save(response, folder / sidecar))
        content = hashes[0] if len(hashes) == 1 else digest(hashes)
        return Snapshot(folder / name, content, self._sighting(name, stamps))

    def _save(self, response: requests.Response, target: Path) -> str:
        if response.status_code != 200:
            raise ServiceError(f"{self.url} could not be fetched (HTTP {response.status_code}).")
        return save(response.iter_content(BLOCK), target)


def _stamp(response: requests.Response) -> tuple[str | None, ...]:
    headers = response.headers if response.ok else {}
    return headers.get("ETag"), headers.get("Last-Modified")


def _file_name(response: requests.Response) -> str:
    header = Message()
    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    for offered in (header.get_filename(), unquote(urlsplit(response.url).path)):
        name = PurePosixPath(offered or "")
        if parts.suffix(name) in _KNOWN:
            return re.sub(r"[^\w.-]", "_", name.name).lstrip(".")[-100:]
    media = response.headers.get("Content-Type", "").lower()
    return "delivery" + next((ending for word, ending in _MEDIA.items() if word in media), "")
