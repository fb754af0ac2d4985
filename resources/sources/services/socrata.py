"""A Socrata dataset, through version 2.1 of its API, which needs no token."""

import re
from collections.abc import Collection
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from pydantic_core import to_json
from requests import Response

from spatial_assets.geo.proj.interpretation import WGS84
from spatial_assets.resources.errors import ConfigError, DeliveryError, ServiceError
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.pages import soda_json
from spatial_assets.resources.formats.pages.manifest import Manifest
from spatial_assets.resources.sources.base import Snapshot, Source, SourceStamp
from spatial_assets.resources.sources.http import HttpSource
from spatial_assets.resources.sources.services.base import Service, ServiceSource, ServiceStamp
from spatial_assets.resources.sources.services.download import Download, NotWholeError, Page, hashes
from spatial_assets.resources.sources.services.paging import Pager, page_by_offset
from spatial_assets.resources.sources.web.addresses import (
    Query,
    credentials_in,
    query_of,
    shown,
    with_path,
    with_query,
    without,
)
from spatial_assets.resources.sources.web.client import Client, parse_json, unexpected
from spatial_assets.resources.sources.web.failures import FailureKind, FetchError

_ID = re.compile(r".*/([a-z0-9]{4}-[a-z0-9]{4})(?:[./]|$)")
_API = re.compile(r"/(resource|api/id|api/v3/views|d)/")
_PAGING = ("$limit", "$offset", "$order", "pagenumber", "pagesize")
_RESHAPING = ("$select", "$group", "$having", "$query", "query")


class Socrata(Service):
    """The protocol of a Socrata dataset, whose rows are paged by offset in the order of `:id`."""

    def __init__(self, client: Client, reading: ReadOptions) -> None:
        super().__init__(client, reading)
        self._lags: set[bool] = set()
        """Whether the replica behind each page has said that it is out of date."""

    def _link(self, path: str, query: Query) -> str:
        return with_query(
            with_path(self.url, path), {**credentials_in(query_of(self.url)), **query}
        )

    @cached_property
    def _filters(self) -> dict[str, str]:
        """The address's parameters that choose rows. One that would reshape the rows is refused."""
        path = urlsplit(self.url).path
        if "/explore/query/" in path:
            raise self._reshaped("a query")
        query = without(query_of(self.url), _PAGING)
        if not path.startswith(("/resource/", "/api/")):
            # In the address of a web page, the parameters without a $ are for the browser.
            query = {name: value for name, value in query.items() if name.startswith("$")}
        for name in _RESHAPING:
            if query.pop(name, "*").strip().upper() not in ("*", "SELECT *"):
                raise self._reshaped(f"`{name}`")
        return query

    def _reshaped(self, what: str) -> ConfigError:
        return ConfigError(
            f"{shown(self.url)} has {what} in its address, and the result of such a query cannot "
            "be checked for missing rows. Give the dataset's own address as the source, and use "
            "`columns` and `where`."
        )

    def view(self) -> dict[str, Any]:
        """Fetch the dataset's description or, for a map, that of the dataset behind it."""
        if not (found := _ID.match(urlsplit(self.url).path)):
            raise DeliveryError(f"{shown(self.url)} has no dataset id, such as abcd-1234.")
        view = {"id": found[1]} | self.client.json(self._link(f"/api/views/{found[1]}.json", {}))
        # A map has no rows of its own.
        if maps := view.get("childViews"):
            child = quote(self.choose(dict.fromkeys(maps, "")) if len(maps) > 1 else maps[0])
            return {"id": child} | self.client.json(self._link(f"/api/views/{child}.json", {}))
        return view

    def layers(self) -> dict[str, str]:
        return {}

    def _rows(self, query: Query) -> str:
        return self._link(
            f"/resource/{quote(self._described['id'])}.json", {**self._filters, **query}
        )

    def stamp(self) -> ServiceStamp:
        """Return the dataset's count, columns and update times. `rowsUpdatedAt` makes it exact."""
        try:
            self._described = view = self.view()
        except FetchError as error:
            if error.status != HTTPStatus.NOT_FOUND or _is_from_socrata(error):
                raise
            raise ServiceError(
                f"{shown(self.url)} looks like a Socrata dataset, but its host describes no such "
                "dataset. If it is a plain file, set `service: download`."
            ) from error
        if not isinstance(view.get("columns"), list):
            raise self.not_this_service("a Socrata dataset")
        if not view["columns"]:
            raise DeliveryError(
                f"{shown(self.url)} is a map, a file or a link, and has no rows of its own. Name "
                "the dataset that it is based on, or the address of its download."
            )

        count, lags = self.client.request(self._rows({"$select": "count(*)"}), self._count)
        updated = view.get("rowsUpdatedAt")
        facts = [updated, view.get("viewLastModified"), soda_json.kinds_of(view["columns"])]
        name = str(view.get("name", view["id"]))
        return ServiceStamp(name, count, facts, exact=bool(updated), is_behind=lags)

    def _count(self, response: Response) -> tuple[int, bool]:
        """Return the count in a reply, and whether the replica that gave it is out of date.

        The reply's one column may be called count, count_1 or COUNT.
        """
        body = self.client.body(response)
        match parse_json(body, list):
            case [dict(row)] if len(row) == 1 and str(count := row.popitem()[1]).isdigit():
                return int(count), _is_out_of_date(response)
        raise unexpected(body, "a count")

    def download(self, download: Download) -> Manifest:
        with Pager(self.client, self._page) as pager:
            page_by_offset(pager, download)
        if len(self._lags) > 1 and len(download.pages) > 1:
            raise NotWholeError("some of its pages came from a replica that is out of date")
        download.is_behind = True in self._lags
        return Manifest(soda_json.FORMAT, WGS84, soda_json.kinds_of(self._described["columns"]))

    def _page(self, start: int, size: int, no_retry: Collection[FailureKind]) -> Page:
        link = self._rows({"$select": ":*,*", "$order": ":id", "$limit": size, "$offset": start})
        return self.client.request(link, self._parsed, no_retry=no_retry)

    def _parsed(self, response: Response) -> Page:
        rows = parse_json(body := self.client.body(response), list)
        if not all(isinstance(row, dict) for row in rows):
            raise unexpected(body, "rows")
        self._lags.add(_is_out_of_date(response))
        # Socrata's own columns begin with a colon. Ids are new each time the rows are replaced.
        own = ({name: value for name, value in row.items() if name[:1] != ":"} for row in rows)
        return Page(
            body, hashes(map(to_json, own)), hashes(to_json(row.get(":id")) for row in rows)
        )


def _is_from_socrata(error: FetchError) -> bool:
    return any(name.startswith("x-socrata-") for name in error.header_names)


def _is_out_of_date(response: Response) -> bool:
    return response.headers.get("X-SODA2-Data-Out-Of-Date", "").lower() == "true"


class SocrataSource(ServiceSource):
    """A source that is a Socrata dataset."""

    protocol = Socrata

    def stamp(self) -> SourceStamp:
        download = self._download_instead(hurried=True)
        return download.stamp() if download else super().stamp()

    def snapshot(self, folder: Path) -> Snapshot:
        download = self._download_instead(hurried=False)
        return download.snapshot(folder) if download else super().snapshot(folder)

    def _download_instead(self, *, hurried: bool) -> Source | None:
        """Return the address as a plain download, if it only looks like a dataset's web page.

        A path such as /api/export/bike-lane does, on a host that has no such dataset to describe.
        """
        path = urlsplit(self.settings.address).path
        # As a download, an address of the API would give only its first page.
        if self.settings.service or _API.match(path):
            return None
        try:
            with self._client(hurried=hurried) as client:
                if "columns" in Socrata(client, self.settings.reading).view():
                    return None
        except FetchError as error:
            is_no_json = error.failure_kind is FailureKind.FAILED and error.status is None
            if _is_from_socrata(error):
                raise
            if not (is_no_json or error.failure_kind is FailureKind.REFUSED):
                return None
        return HttpSource.of(self.settings)
