"""Deliveries at a URL."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from email.message import Message
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Self, TypeVar
from urllib.parse import unquote, urlsplit

import requests

from spatial_assets.resources.errors import DeliveryError, ServiceError, StillArrivingError
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.registry import KNOWN_SUFFIXES
from spatial_assets.resources.formats.shapefile import shapefile_sidecars
from spatial_assets.resources.formats.sniffing import sniffed_suffix
from spatial_assets.resources.sources.base import (
    NO_ANSWER,
    Snapshot,
    Source,
    SourceSettings,
    SourceStamp,
    save,
    with_progress,
)
from spatial_assets.resources.sources.web.addresses import shown
from spatial_assets.resources.sources.web.client import Client, require_no_error
from spatial_assets.resources.sources.web.failures import FailureKind, FetchError
from spatial_assets.resources.sources.web.server_errors import LONGEST_BYTES
from spatial_assets.resources.storage.digests import literal_digest

_GONE = (404, 410)
# An object store that forbids listing answers 403 for a file that it does not have.
_NO_SIDECAR = (*_GONE, 403)
_DESCRIPTIONS = {
    "wfs": re.compile(rb"(?s)\s*(<[?!][^>]*>\s*)*<(\w+:)?WFS_Capabilities\b"),
    "ogcapi": re.compile(
        rb'(?s)\s*\{(?!.*"(features|geometry)"\s*:).*"rel"\s*:\s*"(items|data|conformance)"'
    ),
}

Taken = TypeVar("Taken")


@dataclass(frozen=True)
class _Stamp:
    """What a reply's headers say of its content."""

    etag: str | None = None
    hints: tuple[str | None, ...] = ()
    """Last-Modified and Content-Length, if there is no ETag."""

    @classmethod
    def of(cls, response: requests.Response) -> "_Stamp":
        headers = response.headers
        if etag := headers.get("ETag"):
            # Servers weaken or mark the tag when they compress, which they do not do for HEAD.
            return cls(re.sub(r'^W/|"|-gzip(?="?$)', "", etag))
        return cls(hints=(headers.get("Last-Modified"), headers.get("Content-Length")))


@dataclass(frozen=True)
class HttpSource(Source):
    """A file that is downloaded over HTTP or HTTPS, with its sidecars if it is a Shapefile."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    may_be_a_page: bool = False
    """Whether the user has set `service: download`, to say that one reply is all they want."""
    linked_from: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, settings: SourceSettings) -> Self:
        may_be_a_page = settings.service is not None
        return cls(settings.address, settings.headers, may_be_a_page, settings.linked_from)

    def _client(self, *, hurried: bool = False) -> Client:
        return Client(self.url, self.headers, hurried=hurried, linked_from=self.linked_from)

    @property
    def publisher_host(self) -> str | None:
        return urlsplit(self.url).hostname

    @property
    def _sidecars(self) -> dict[str, str]:
        """The URL of each sidecar that a Shapefile may have, by its suffix."""
        address = urlsplit(self.url)
        paths = shapefile_sidecars(address.path)
        return {ending: address._replace(path=path).geturl() for ending, path in paths.items()}

    def _stamps(self) -> list[_Stamp | None]:
        """Return the stamps of the file and then of each sidecar, with None for a missing one."""
        with self._client(hurried=True) as client:
            first = _peek(client, self.url, _GONE)
            if first is None:
                raise self._missing()
            return [first, *(_peek(client, url, _NO_SIDECAR) for url in self._sidecars.values())]

    def _stamps_if_given(self) -> list[_Stamp | None]:
        """Return the stamps, or an empty list if the server fails to give them.

        A download waits longer than a request for a stamp does, and may succeed without them.
        """
        try:
            return self._stamps()
        except FetchError:
            return []

    def _missing(self) -> DeliveryError:
        return DeliveryError(f"source: nothing is at {shown(self.url)}.")

    def _source_stamp(self, stamps: list[_Stamp | None]) -> SourceStamp:
        name = PurePosixPath(urlsplit(self.url).path).name
        if not stamps:
            return SourceStamp(name, NO_ANSWER, exact=False)
        # Last-Modified counts whole seconds, so only an ETag proves that nothing changed.
        exact = all(stamp.etag for stamp in stamps if stamp)
        return SourceStamp(name, literal_digest(self.url, stamps), exact)

    def stamp(self) -> SourceStamp:
        """Return a stamp from the reply's headers. It is exact only if every file has an ETag."""
        try:
            return self._source_stamp(self._stamps())
        except FetchError as error:
            if not error.is_no_answer:
                raise
            return self._source_stamp([])

    def snapshot(self, folder: Path) -> Snapshot:
        stamps = self._stamps_if_given()
        with self._client() as client:
            main = _get(client, self.url, partial(self._download, client, folder), _GONE)
            if main is None:
                raise self._missing()
            path, content, stamp = main
            sidecars = {
                ending: _get(
                    client, url, partial(_save, client, path.with_suffix(ending)), _NO_SIDECAR
                )
                for ending, url in self._sidecars.items()
            }

        if sidecars:
            if stamps and self._stamps_if_given() not in (stamps, []):
                raise StillArrivingError(f"{path.name} is still being written.")
            content = literal_digest(content, sidecars)

        # A cache may have answered with an older file than the one whose stamp we took.
        if stamp.etag and stamps and stamps[0] and stamps[0].etag:
            stamps[0] = replace(stamps[0], etag=stamp.etag)
        return Snapshot(path, content, self._source_stamp(stamps))

    def _download(
        self, client: Client, folder: Path, response: requests.Response
    ) -> tuple[Path, str, _Stamp]:
        """Save the reply under a name that shows its format, and return its path, hash and stamp.

        The description of a service is refused, and so is a page of Socrata's API unless
        `may_be_a_page` is set.
        """
        if "X-SODA2-Fields" in response.headers and not self.may_be_a_page:
            raise ServiceError(
                f"{shown(self.url)} leads to Socrata's API, which gives only its first rows. Name "
                "the dataset's own address as the source, or set `service: download`."
            )

        path = folder / _file_name(response)
        content = _save(client, path, response)

        with path.open("rb") as file:
            start = file.read(LONGEST_BYTES)
        for service, pattern in _DESCRIPTIONS.items():
            if pattern.match(start):
                raise DeliveryError(
                    f"{shown(self.url)} describes a service, and holds no features. Set "
                    f"`service: {service}` in layers.yaml, or --service."
                )

        # Services answer from addresses with no file name, and their media types are often wrong.
        bare = path.with_suffix("") if suffix(path) == ".gz" else path
        if suffix(bare) not in KNOWN_SUFFIXES:
            path = path.rename(folder / (bare.name + sniffed_suffix(path)))
        return path, content, _Stamp.of(response)


def _get(
    client: Client, url: str, take: Callable[[requests.Response], Taken], absent: tuple[int, ...]
) -> Taken | None:
    """Return what `take` makes of the reply, or None if its HTTP status is one of `absent`."""
    try:
        return client.request(url, take)
    except FetchError as error:
        if error.status in absent:
            return None
        raise


def _peek(client: Client, url: str, absent: tuple[int, ...]) -> _Stamp | None:
    """Return the stamp in a URL's headers, or None if its HTTP status is one of `absent`."""
    try:
        return client.request(url, _Stamp.of, method="HEAD")
    except FetchError as error:
        if error.status is None or error.failure_kind is FailureKind.BUSY:
            raise
    return _get(client, url, _Stamp.of, absent)  # signed links, and many scripts, answer GET alone


def _save(client: Client, target: Path, response: requests.Response) -> str:
    """Write a reply's body to a file and return its hash. Refuse a body that reports an error."""
    # Object stores label a .gz file itself as gzip-encoded.
    decode = suffix(target) not in (".gz", ".tgz")
    try:
        content = save(with_progress(client.blocks(response, decode=decode)), target)
        if target.stat().st_size <= LONGEST_BYTES:
            require_no_error(target.read_bytes())
    except BaseException:
        target.unlink(missing_ok=True)  # the next try may be offered another name
        raise
    return content


def _file_name(response: requests.Response) -> str:
    """Return a safe file name, from the reply's Content-Disposition or else from its URLs."""
    header = Message()
    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    paths = (unquote(urlsplit(reply.url).path) for reply in (response, *response.history))
    for offered in (header.get_filename(), *paths):
        name = PurePosixPath(offered or "")
        if suffix(name) in KNOWN_SUFFIXES:
            stem = re.sub(r"[^\w.-]", "_", name.stem)[-50:].lstrip(".")
            return (stem or "delivery") + name.suffix
    return "delivery"
