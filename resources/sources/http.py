"""Deliveries at a URL."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from email.message import Message
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Self, TypeVar
from urllib.parse import unquote, urlsplit

import requests
import urllib3

from resources.digests import literal_digest
from resources.errors import DeliveryError, ServiceError, StillArrivingError
from resources.formats import parts
from resources.formats.sniffing import KNOWN_SUFFIXES, sniffed_suffix
from resources.sources.base import BLOCK, Snapshot, Source, SourceSettings, SourceStamp, save
from resources.sources.redirects import guarded_session

TIMEOUT_S = (10, 60)  # to connect, and between bytes
LOOK_TIMEOUT_S = 5  # a sensor's whole tick has a minute
PAUSES_S = (0.5, 1, 2)  # before each retry
# A server that drips bytes never trips a time-out, and would hold the layer's lock for ever.
SLOWEST_BYTES_PER_S = 1024
SLOW_START_S = 300
_WORTH_A_RETRY = (408, 429, 500, 502, 503, 504)
_GONE = (404, 410)
_NO_SIDECAR = (*_GONE, 403)  # an object store that may not be listed says 403 for what it lacks

Taken = TypeVar("Taken")


@dataclass(frozen=True)
class _Stamp:
    """What a reply's headers say of its content."""

    etag: str | None = None
    hints: tuple[str | None, ...] = ()

    @classmethod
    def of(cls, response: requests.Response) -> "_Stamp":
        headers = response.headers
        if etag := headers.get("ETag"):
            # Servers weaken or mark the tag when they compress, which they do not do for HEAD.
            return cls(re.sub(r'^W/|"|-gzip(?="?$)', "", etag))
        return cls(hints=(headers.get("Last-Modified"), headers.get("Content-Length")))


@dataclass(frozen=True)
class HttpSource(Source):
    url: str = field(repr=False)

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        return cls(settings.address)

    @property
    def _sidecars(self) -> dict[str, str]:
        """A bare Shapefile's other parts stand beside it."""
        address = urlsplit(self.url)
        stem, ending = address.path[:-4], address.path[-4:]
        spelt = str.upper if ending.isupper() else str.lower
        endings = parts.SIDECARS[".shp"] if ending.lower() == ".shp" else ()
        return {e: address._replace(path=stem + spelt(e)).geturl() for e in endings}

    def _stamps(self) -> list[_Stamp | None]:
        """Of the file and then each sidecar; None for one that is not there."""
        try:
            first = _peek(self.url)
            if first is None:
                raise self._missing()
            return [first, *(_peek(url, _NO_SIDECAR) for url in self._sidecars.values())]
        except _SlowError:
            return [_Stamp()]  # it may yet answer within a download's longer time-out

    def _missing(self) -> DeliveryError:
        return DeliveryError(f"source: nothing is at {_shown(self.url)}.")

    def _source_stamp(self, stamps: list[_Stamp | None]) -> SourceStamp:
        # Last-Modified counts whole seconds, so only an ETag proves that nothing changed.
        exact = all(stamp.etag for stamp in stamps if stamp)
        name = PurePosixPath(urlsplit(self.url).path).name
        return SourceStamp(name, literal_digest(self.url, stamps), exact)

    def stamp(self) -> SourceStamp:
        return self._source_stamp(self._stamps())

    def snapshot(self, folder: Path) -> Snapshot:
        stamps = self._stamps()
        main = _request("GET", self.url, partial(_download, folder))
        if main is None:
            raise self._missing()
        path, content, stamp = main
        sidecars = {
            ending: _request(
                "GET", url, partial(_save, path.with_suffix(ending)), absent=_NO_SIDECAR
            )
            for ending, url in self._sidecars.items()
        }
        if sidecars:
            if self._stamps() != stamps:
                raise StillArrivingError(f"{path.name} is still being written.")
            content = literal_digest(content, sidecars)
        # A cache may have answered with an older file than the one that we were told of.
        if stamp.etag and stamps[0] and stamps[0].etag:
            stamps[0] = replace(stamps[0], etag=stamp.etag)
        return Snapshot(path, content, self._source_stamp(stamps))


class _SlowError(ServiceError):
    """The server took the request, and had not answered when a look had to end."""


class _RefusedError(ServiceError):
    """An error that a retry would not mend, or any error to HEAD, which GET then retries."""


def _peek(url: str, absent: tuple[int, ...] = _GONE) -> _Stamp | None:
    try:
        return _request("HEAD", url, _Stamp.of, absent=(), hurried=True)
    except _RefusedError:  # signed links, and many scripts, answer GET alone
        return _request("GET", url, _Stamp.of, absent=absent, hurried=True)


def _request(
    method: str,
    url: str,
    take: Callable[[requests.Response], Taken],
    *,
    absent: tuple[int, ...] = _GONE,
    hurried: bool = False,
) -> Taken | None:
    """What `take` makes of the reply. Unlike urllib3's, these retries cover a cut-off body."""
    failure: type[ServiceError] = ServiceError
    for pause in (0, *PAUSES_S):
        time.sleep(pause)
        try:
            with guarded_session() as session:
                timeout = LOOK_TIMEOUT_S if hurried else TIMEOUT_S
                with session.request(method, url, timeout=timeout, stream=True) as response:
                    if response.status_code == 200:
                        return take(response)
            if response.status_code in absent:
                return None
            reason = f"HTTP {response.status_code}"
            if response.status_code not in _WORTH_A_RETRY or method == "HEAD":
                failure = _RefusedError
                break
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
            reason, passing = _explained(error)
            if hurried and isinstance(error, requests.ReadTimeout):
                failure = _SlowError
            if not passing or (hurried and isinstance(error, requests.Timeout)):
                break
    raise failure(f"{_shown(url)} could not be fetched: {reason}.")


def _explained(error: Exception) -> tuple[str, bool]:
    """In our own words, since the libraries' quote the URL; and whether it may pass."""
    kinds: tuple[tuple[Any, str, bool], ...] = (
        (requests.exceptions.SSLError, "its TLS certificate or handshake was not accepted", False),
        (requests.TooManyRedirects, "it redirects without end", False),
        (ValueError, "it is not an http(s) URL, or redirects to something that is not", False),
        ((requests.Timeout, urllib3.exceptions.TimeoutError), "it did not answer in time", True),
        (requests.ConnectionError, "the server could not be reached", True),
    )
    known = ((reason, passing) for kind, reason, passing in kinds if isinstance(error, kind))
    return next(known, ("the download was cut off", True))


def _shown(url: str) -> str:
    """Without the password and the query, which in a signed link is a password too."""
    return re.sub(r"(?<=://)[^/]*@", "", url).partition("?")[0]


def _download(folder: Path, response: requests.Response) -> tuple[Path, str, _Stamp]:
    path = folder / _file_name(response)
    content = _save(path, response)
    # Services answer from addresses with no file name, and their media types are often wrong.
    bare = path.with_suffix("") if parts.suffix(path) == ".gz" else path
    if parts.suffix(bare) not in KNOWN_SUFFIXES:
        path = path.rename(folder / (bare.name + sniffed_suffix(path)))
    return path, content, _Stamp.of(response)


def _save(target: Path, response: requests.Response) -> str:
    def blocks() -> Iterator[bytes]:
        deadline = time.monotonic() + SLOW_START_S
        # Object stores label a .gz file itself as gzip-encoded.
        decode = parts.suffix(target) not in (".gz", ".tgz")
        while block := response.raw.read1(BLOCK, decode_content=decode):
            deadline += len(block) / SLOWEST_BYTES_PER_S
            if time.monotonic() > deadline:
                raise urllib3.exceptions.TimeoutError
            yield block

    try:
        return save(blocks(), target)
    except BaseException:
        target.unlink(missing_ok=True)  # the next try may be offered another name
        raise


def _file_name(response: requests.Response) -> str:
    header = Message()
    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    paths = (unquote(urlsplit(reply.url).path) for reply in (response, *response.history))
    for offered in (header.get_filename(), *paths):
        name = PurePosixPath(offered or "")
        if parts.suffix(name) in KNOWN_SUFFIXES:
            stem = re.sub(r"[^\w.-]", "_", name.stem)[-50:].lstrip(".")
            return (stem or "delivery") + name.suffix
    return "delivery"
