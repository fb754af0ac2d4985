"""Fetch the links of a web page, a feed or a CKAN dataset, and the address of an ArcGIS item."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from fnmatch import fnmatchcase
from html.parser import HTMLParser
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit
from xml.etree import ElementTree

from requests import Response

from spatial_assets.resources.errors import DeliveryError
from spatial_assets.resources.sources.web.addresses import (
    credentials_in,
    is_same_origin,
    query_of,
    shown,
    with_path,
    with_query,
)
from spatial_assets.resources.sources.web.client import Client, parse_json, unexpected
from spatial_assets.resources.sources.web.failures import FailureKind, FetchError

# CKAN may put a language before /dataset, and has its API without one.
_CKAN_DATASET = re.compile(r"(?P<root>.*?)(/[a-z]{2}(_\w+)?)?/dataset/(?P<name>[\w-]+)/?")
_FEED = re.compile(rb"(?s)(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<(\w+:)?(feed|rss)\b")


@dataclass(frozen=True)
class Link:
    """An address that a publisher offers."""

    url: str
    text: str = ""
    """The words of the link, or the title of its entry or resource."""
    modified: datetime | None = None
    """When the feed or the dataset says that it last changed."""

    @property
    def name(self) -> str:
        """The last part of the address's path."""
        return PurePosixPath(unquote(urlsplit(self.url).path)).name

    def fits(self, pattern: str) -> bool:
        """Whether a glob matches the file's name, the whole address or the words, in any case."""
        words = self.name, unquote(self.url), self.text
        return any(fnmatchcase(each.casefold(), pattern.casefold()) for each in words)


def links_at(client: Client) -> list[Link]:
    """Return the http(s) links at the client's address, in their order."""
    links = _of_ckan_page(client) or client.request(client.url, lambda r: _links_in(client, r))
    return [link for link in links if re.match(r"(?i)https?://", link.url)]


def _of_ckan_page(client: Client) -> list[Link]:
    """Return the links from CKAN's API, if the address looks like the page of a CKAN dataset.

    Other portals have similar addresses, so a refusal gives an empty list.
    """
    if not (page := _CKAN_DATASET.fullmatch(urlsplit(client.url).path)):
        return []
    query = {"id": page["name"], **credentials_in(query_of(client.url))}
    api = with_query(with_path(client.url, f"{page['root']}/api/3/action/package_show"), query)
    try:
        return client.request(api, lambda r: _links_in(client, r, only_ckan=True))
    except FetchError as error:
        if error.failure_kind is not FailureKind.REFUSED:
            raise
        return []


def _links_in(client: Client, response: Response, *, only_ckan: bool = False) -> list[Link]:
    body = client.body(response)
    if body.lstrip().startswith(b"{"):
        found = _of_ckan(parse_json(body, dict))
    elif only_ckan:
        return []
    elif _FEED.match(body):
        try:
            found = _of_feed(ElementTree.fromstring(body))
        except ElementTree.ParseError as error:
            raise unexpected(body, "a feed", str(error)) from None
    else:
        # For a page that names no charset, `requests` would take Latin-1.
        encoding = (
            response.encoding if "charset" in response.headers.get("Content-Type", "") else None
        )
        found = _Page.links_in(body.decode(encoding or "utf-8", "replace"))

    links = []
    for url, text, modified in found:
        with suppress(ValueError):  # one malformed link must not hide the others
            absolute = urldefrag(urljoin(response.url, url.strip())).url
            links.append(Link(absolute, " ".join(text.split()), _moment(modified)))
    return links


_Found = Iterator[tuple[str, str, str | None]]
"""Each link's address, its words and its date, as they are written."""


def _of_ckan(reply: dict[str, Any]) -> _Found:
    dataset = reply.get("result")
    for each in dataset.get("resources") or () if isinstance(dataset, dict) else ():
        modified = each.get("last_modified") or each.get("created")
        yield str(each.get("url") or ""), str(each.get("name") or ""), modified


def _of_feed(feed: ElementTree.Element) -> _Found:
    for entry in (*feed.iterfind("{*}entry"), *feed.iterfind("channel/item")):
        modified = entry.findtext("{*}updated") or entry.findtext("pubDate")
        for link in (*entry.iterfind("{*}link"), *entry.iterfind("enclosure")):
            # Such links lead to metadata, which has the entry's title too.
            if link.get("rel") not in ("describedby", "self", "up", "via"):
                url = link.get("href") or link.get("url") or link.text or ""
                yield url, link.get("title") or entry.findtext("{*}title", ""), modified


class _Page(HTMLParser):
    """Gathers the links of a web page."""

    def __init__(self) -> None:
        super().__init__()
        self._base, self._is_in_link = "", False
        self._links: list[list[str]] = []

    @classmethod
    def links_in(cls, text: str) -> _Found:
        page = cls()
        page.feed(text)
        for url, *words in page._links:
            with suppress(ValueError):
                yield urljoin(page._base, url), "".join(words), None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        url = dict(attrs).get("href")
        if url and tag == "base":
            self._base = url
        elif url and tag == "a":
            self._links.append([url])
            self._is_in_link = True

    def handle_endtag(self, tag: str) -> None:
        self._is_in_link &= tag != "a"

    def handle_data(self, data: str) -> None:
        if self._is_in_link:
            self._links[-1].append(data)


def _moment(text: str | None) -> datetime | None:
    """Return a date as Atom, CKAN, RSS or HTTP writes it, or None if it is none of those."""
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, TypeError):
            moment = parse(text.strip() if text else "")
            return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def last_modified(client: Client, link: Link) -> datetime | None:
    """Ask a link's server when its file last changed. Return None if the server does not say."""
    try:
        headers = client.request(link.url, lambda r: r.headers, method="HEAD", is_link=True)
    except FetchError as error:
        if error.failure_kind is not FailureKind.REFUSED:
            raise
        return None
    return _moment(headers.get("Last-Modified"))


def of_arcgis_item(client: Client) -> Link:
    """Return the service of the item whose page is at the client's address, or else its file."""
    query, portal = query_of(client.url), urlsplit(client.url).path.rpartition("/home/")[0]
    item = with_path(client.url, f"{portal}/sharing/rest/content/items/{query['id'][:32]}")
    described = client.json(with_query(item, {**credentials_in(query), "f": "json"}))
    if url := described.get("url"):
        if not re.match(r"(?i)https?://.*/(Feature|Map|WFS)Server\b|https?://.*service=wfs", url):
            raise DeliveryError(
                f"{shown(client.url)} is a {described.get('type')}, and not a layer of features."
            )
        is_whole_service = re.search(r"(?i)(Feature|Map)Server/?$", url)
        if is_whole_service and query.get("sublayer", "").isdigit():
            url = f"{url.rstrip('/')}/{query['sublayer']}"
        if is_same_origin(client.url, url):
            url = with_query(url, query_of(url) | credentials_in(query))
        return Link(url)
    if not described.get("name"):  # only an item that is a file has one
        raise DeliveryError(
            f"{shown(client.url)} is a {described.get('type')}, and has no service or file.",
            advice="As the source, give the item page of one of its layers.",
        )
    return Link(with_query(f"{item}/data", credentials_in(query)))
