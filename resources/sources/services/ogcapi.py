"""A collection of OGC API Features."""

import re
from collections.abc import Collection
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

import numpy as np
from pydantic_core import to_json
from requests import Response

from spatial_assets.resources.formats.pages import geojson
from spatial_assets.resources.formats.pages.axes import CRS84, crs_of_label, is_north_first
from spatial_assets.resources.formats.pages.manifest import Manifest
from spatial_assets.resources.sources.services.base import Service, ServiceSource, ServiceStamp
from spatial_assets.resources.sources.services.download import Download, NotWholeError, Page, hashes
from spatial_assets.resources.sources.services.paging import (
    OffsetIgnoredError,
    Pager,
    page_by_offset,
    require_whole_without_paging,
)
from spatial_assets.resources.sources.web.addresses import (
    Query,
    credentials_in,
    query_of,
    with_path,
    with_query,
    without,
)
from spatial_assets.resources.sources.web.client import parse_json, unexpected
from spatial_assets.resources.sources.web.failures import BAD_REQUEST, FailureKind, FetchError

_ADDRESS = re.compile(
    r"(?P<root>.*?)(?:/collections(?:/(?P<name>[^/]+?)(?:/items)?)?)?(?:\.html|\.(?:geo)?json)?/?$"
)
_OFFSETS = ("offset", "startindex")
# The parameters that we set ourselves, which say how features are wanted. A pasted address keeps
# its others, which say which features are wanted, or who is asking.
_OURS = ("f", "limit", "crs", *_OFFSETS)
_GEOJSON = "application/geo+json, application/json;q=0.9"
MOST_EMPTY_PAGES = 10


class OgcApi(Service):
    """The protocol of OGC API Features, whose GeoJSON is paged by offset or by `next` links."""

    @cached_property
    def _address(self) -> re.Match[str]:
        found = _ADDRESS.match(urlsplit(self.url).path)
        assert found
        return found

    def _describe(self, path: str) -> dict[str, Any]:
        query = without(query_of(self.url), _OURS)
        try:
            return self.client.json(with_query(with_path(self.url, path), query))
        except FetchError as error:  # a strict server takes a filter only for the items
            if error.status not in BAD_REQUEST or query == credentials_in(query):
                raise
            return self.client.json(with_query(with_path(self.url, path), credentials_in(query)))

    def layers(self) -> dict[str, str]:
        if self._address["name"]:
            return {}
        collections = self._describe(f"{self._address['root']}/collections").get("collections")
        if not isinstance(collections, list):
            raise self.not_this_service("OGC API Features")
        return {
            str(each.get("id") or each.get("name")): str(each.get("title", ""))
            for each in collections
            if each.get("itemType", "feature") == "feature"
        }

    @cached_property
    def _name(self) -> str:
        return unquote(self._address["name"] or "") or self.choose(self.layers())

    @property
    def _path(self) -> str:
        return f"{self._address['root']}/collections/{quote(self._name, safe=':')}"

    def _items(self, query: Query) -> str:
        pasted = without(query_of(self.url), _OURS)
        return with_query(with_path(self.url, f"{self._path}/items"), {**pasted, **query})

    def stamp(self) -> ServiceStamp:
        """Return the collection's count of features, which an edit need not change."""
        return ServiceStamp(self._name, self._page(self._items({"limit": 1})).matched)

    def download(self, download: Download) -> Manifest:
        native = _native_crs(self._describe(self._path))
        self._page_link, self._offset_name = self._items({"crs": native}), "offset"
        with Pager(self.client, self._by_offset) as pager:
            if len(first := pager.page(0)):
                download.add(first)
            if not first.next_link:
                self._ask_past_the_end(pager, download)
            elif name := self._offset_in(first.next_link, len(first)):
                self._page_link, self._offset_name = first.next_link, name
                page_by_offset(pager, download)
            else:
                self._follow_links(download, first.next_link)
                download.require_same_start(pager.page(0))

        label = download.crs or native or CRS84
        crs = crs_of_label(label)
        return Manifest(
            geojson.FORMAT,
            crs,
            north_first=is_north_first(label),
            is_crs_assumed=label == CRS84 and download.crs is None,
            has_ids=True,
        )

    def _offset_in(self, link: str, rows: int) -> str | None:
        """Return the name of the offset parameter in a link to the next page.

        Return None if it has none, or if another parameter may also say where the page starts.
        """
        query, ours = query_of(link), query_of(self._page_link)
        others = without(query, [*_OURS, "lang", *map(str.lower, ours)])
        for name, value in query.items():
            is_offset = name == "offset" or (name.lower() in _OFFSETS and value == str(rows))
            if is_offset and value.isdigit() and not others:
                return name
        return None

    def _ask_past_the_end(self, pager: Pager, download: Download) -> None:
        """Ask by offset for the features after a first page that had no link to a next.

        Some servers give no link, although they have more. Others take no offset.
        """
        try:
            page_by_offset(pager, download)
        except (OffsetIgnoredError, FetchError) as error:
            is_refusal = not isinstance(error, FetchError) or error.status in BAD_REQUEST
            if len(download.pages) > 1 or not is_refusal:
                raise
            if download.rows != download.count:
                require_whole_without_paging(download, None)

    def _by_offset(self, start: int, size: int, no_retry: Collection[FailureKind]) -> Page:
        query = {**query_of(self._page_link), "limit": size, self._offset_name: start or None}
        return self._page(with_query(self._page_link, query), no_retry, is_link=True)

    def _follow_links(self, download: Download, link: str | None) -> None:
        """Add the page at `link`, and each page that a `next` link leads to from there."""

        def ask(_start: int, size: int, no_retry: Collection[FailureKind]) -> Page:
            assert link
            query = query_of(link)
            # Where pages are numbered, a page of another size would start elsewhere.
            is_resizable = "limit" in query and not any(n.lower() == "page" for n in query)
            resized = with_query(link, {**query, "limit": size}) if is_resizable else link
            return self._page(resized, no_retry, is_link=True)

        def require_new(page: Page) -> None:
            if download.is_repeat(page):
                raise NotWholeError("its link to the next page gives a page that it gave before")

        empty = 0
        with Pager(self.client, ask) as pager:
            while link:
                page = pager.page(download.rows, require_new)
                if download.count is None and download.last and len(page) < len(download.last):
                    _require_same(page, pager.page(download.rows))
                if len(page):
                    download.add(page)
                elif (empty := empty + 1) > MOST_EMPTY_PAGES:
                    raise NotWholeError("its links lead to empty pages without end")
                link = page.next_link

    def _page(
        self, link: str, no_retry: Collection[FailureKind] = (), *, is_link: bool = False
    ) -> Page:
        take = partial(self._parsed, link)
        return self.client.request(link, take, accept=_GEOJSON, is_link=is_link, no_retry=no_retry)

    def _parsed(self, link: str, response: Response) -> Page:
        reply = parse_json(body := self.client.body(response), dict)
        features = reply.get("features")
        if not isinstance(features, list) or not all(isinstance(f, dict) for f in features):
            raise unexpected(body, "GeoJSON")

        links = [each for each in reply.get("links") or () if each.get("rel") == "next"]
        links.sort(key=lambda each: "json" not in each.get("type", "json"))
        following = links[0].get("href") if links else response.links.get("next", {}).get("url")
        next_link = self._completed(urljoin(response.url, following), link) if following else None

        matched = reply.get("numberMatched")
        if self.client.may_have_secrets:
            for each in (reply, *features):
                each.pop("links", None)
            body = to_json(reply)
        return Page(
            body,
            hashes(to_json([each.get("geometry"), each.get("properties")]) for each in features),
            ids=hashes(to_json(each.get("id")) for each in features),
            crs=response.headers.get("Content-Crs", "").strip("<> ") or geojson.crs_label(reply),
            matched=matched if isinstance(matched, int) and matched >= 0 else None,
            next_link=next_link,
        )

    def _completed(self, link: str, asked: str) -> str:
        """Return a link with what servers leave out: HTTPS, a key, a filter or the CRS."""
        ours, theirs = urlsplit(self.url), urlsplit(link)
        query = query_of(link)
        if theirs.netloc.lower() == ours.netloc.rpartition("@")[2].lower():
            if ours.scheme == "https":
                link = theirs._replace(scheme="https").geturl()
            pasted = without(query_of(self.url), [*_OURS, *map(str.lower, query)])
            is_same_path = theirs.path.startswith(f"{self._path}/items")
            query = (pasted if is_same_path else credentials_in(pasted)) | query
        if crs := query_of(asked).get("crs"):
            query = {"crs": crs} | query
        return link if query == query_of(link) else with_query(link, query)


def _native_crs(collection: dict[str, Any]) -> str | None:
    """Return the collection's storage CRS if the server offers it, or None to take the default.

    The default, CRS84, is also taken in place of EPSG:4326, whose axis order is a trap.
    """
    storage, offered = collection.get("storageCrs"), collection.get("crs") or ()
    is_offered = storage in offered or "#/crs" in offered
    return (
        storage if storage and is_offered and crs_of_label(storage) != crs_of_label(CRS84) else None
    )


def _require_same(page: Page, again: Page) -> None:
    """Raise `NotWholeError` if a page held other features when it was fetched again.

    With no count and no offset, only asking twice shows that a short page has lost nothing.
    """
    if len(again) > len(page) or not np.array_equal(page.contents[: len(again)], again.contents):
        raise NotWholeError("a page held other features when it was asked for again")


class OgcApiSource(ServiceSource):
    """A source that is a collection of OGC API Features."""

    protocol = OgcApi
