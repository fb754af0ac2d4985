"""A layer of an ArcGIS FeatureServer or MapServer.

Its ids are listed first, and each page must hold exactly those that it was asked for.
"""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json
from requests import Response

from spatial_assets.resources.errors import ConfigError, DeliveryError, NoGeometryError
from spatial_assets.resources.formats.core.coded_values import CodedValues
from spatial_assets.resources.formats.core.features import IF_A_TABLE, ReadOptions
from spatial_assets.resources.formats.pages import esri_json
from spatial_assets.resources.formats.pages.manifest import Manifest
from spatial_assets.resources.sources.base import OtherLayer
from spatial_assets.resources.sources.services import arcgis_directory
from spatial_assets.resources.sources.services.base import Service, ServiceSource, ServiceStamp
from spatial_assets.resources.sources.services.download import (
    Download,
    NotWholeError,
    Page,
    hashes,
    may_be_limit,
)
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
    shown,
    with_path,
    with_query,
    without,
)
from spatial_assets.resources.sources.web.client import Client, parse_json, unexpected
from spatial_assets.resources.sources.web.failures import FailureKind, FetchError

Ids = NDArray[np.int64]

_ADDRESS = re.compile(r"(?i)(?P<service>.*?)(?:/layers|/(?P<layer>\d+)(?:/query)?)?/?$")
# The parameters of a pasted query that only say how features are wanted, which is ours to choose.
# Any other may say which features are wanted, and so is sent with each request.
_OURS = (
    "f", "callback", "outfields", "outsr", "datumtransformation", "applyvcsprojection",
    "orderbyfields", "resultoffset", "resultrecordcount", "resultpaginationtoken", "resulttype",
    "maxrecordcountfactor", "cachehint", "geometryprecision", "maxallowableoffset",
    "quantizationparameters", "featureencoding", "multipatchoption", "timereferenceunknownclient",
)  # fmt: skip
# With these, a query gives other rows than the layer's features.
_RESHAPING = ("outstatistics", "groupbyfieldsforstatistics", "havingclause", "returndistinctvalues")
# Only this many ids fit in an address. A server that cannot filter by a range still takes a list.
MOST_LISTED_IDS = 100
_DENIED = (401, 403, 498, 499)


class _Listing(NamedTuple):
    """The name of a layer's object id field, and the ids that the server lists."""

    field: str
    ids: Ids
    """Every id, in ascending order."""


class ArcGis(Service):
    """The protocol of ArcGIS's REST API, which is paged by object ids or else by offset."""

    def __init__(self, client: Client, reading: ReadOptions) -> None:
        super().__init__(client, reading)
        self._info: dict[str, Any] = {}
        self._fields: Any = None
        self._has_repeats = False
        self._covered: dict[int, int] = {}
        """How many distinct ids a page held, by the position in the list at which it started."""

    @cached_property
    def _address(self) -> re.Match[str]:
        found = _ADDRESS.match(urlsplit(self.url).path)
        assert found
        return found

    def _link(self, path: str, query: Query) -> str:
        credentials = credentials_in(query_of(self.url))
        return with_query(with_path(self.url, path), {**query, **credentials, "f": "json"})

    @cached_property
    def _filters(self) -> dict[str, str]:
        """The address's parameters that may choose features. One that cannot be kept is refused."""
        for name in _RESHAPING:
            if self.pasted.get(name, "false").lower() != "false":
                raise ConfigError(
                    f"{shown(self.url)} has `{name}` in its address, and the result of such a "
                    "query cannot be checked for missing rows. Give the layer's own address as the "
                    "source, and use `columns` and `where`."
                )
        if "text" in self.pasted and "where" not in self.pasted:
            raise ConfigError(
                f"{shown(self.url)} has `text` in its address, which ArcGIS ignores once a layer "
                "is paged. Write the filter as `where`, such as where=NAME LIKE '%Mill%'."
            )
        pasted = without(query_of(self.url), _OURS)
        return {n: value for n, value in pasted.items() if not n.lower().startswith("return")}

    def _query_link(self, query: Query) -> str:
        filters = without(self._filters, [name.lower() for name in query])
        return self._link(f"{self._layer_path}/query", {**filters, **query})

    def _where(self, condition: str | None = None) -> str:
        """Return the `where` of the pasted address, combined with a condition of our own."""
        pasted = self.pasted.get("where", "1=1")
        if condition is None or pasted == "1=1":
            return condition or pasted
        return f"({pasted}) AND {condition}"

    def layers(self) -> dict[str, str]:
        if self._address["layer"]:
            return {}
        service = self._get(self._address["service"])
        if not isinstance(service.get("layers"), list):
            raise self.not_this_service("an ArcGIS service")
        offered = arcgis_directory.feature_layers(service)
        if not self.reading.has_geometry and (tables := service.get("tables")):
            offered = [*tables, *(offered if self.layer else ())]
        return {str(layer["id"]): str(layer.get("name", "")) for layer in offered}

    @cached_property
    def _layer_path(self) -> str:
        service, layer = self._address.group("service", "layer")
        return f"{service}/{layer or self.choose(self.layers())}"

    def stamp(self) -> ServiceStamp:
        """Return the layer's count, CRS, fields and last edit date. With a date, it is exact."""
        self._info = info = self._get(self._layer_path)
        self._require_features(info)
        edits = info.get("editingInfo") or {}
        edited = edits.get("dataLastEditDate") or edits.get("lastEditDate")
        counted = self._query({"where": self._where(), "returnCountOnly": "true"}) or {}
        facts = [edited, self._native_crs, esri_json.kinds_of(info.get("fields"))]
        if self._coded_values:
            facts.append(asdict(self._coded_values))
        count = counted["count"] if isinstance(counted.get("count"), int) else None
        columns = [*esri_json.kinds_of(info.get("fields"))]
        return ServiceStamp(str(info.get("name", "")), count, facts, bool(edited), columns=columns)

    @property
    def _coded_values(self) -> CodedValues | None:
        return esri_json.coded_values_of(self._info) if self.reading.names_codes else None

    def other_layers(self) -> Iterator[OtherLayer]:
        """Yield the layers of the services in the server's directory, the likeliest first."""
        own = self._layer_path if self._address["layer"] else None
        for service, layer in arcgis_directory.layers(
            self._get, self._address["service"], self.reading
        ):
            if (path := f"{service}/{layer['id']}") != own:
                service_name = unquote(service).split("/")[-2]
                title = f"Layer {layer['id']} ({layer.get('name')}) of {service_name}"
                address = with_query(with_path(self.url, path), query_of(self.url))
                yield OtherLayer(title, str(layer.get("name")), address, None)

    def _get(self, path: str) -> dict[str, Any]:
        return self.client.json(self._link(path, {}))

    def _require_features(self, info: dict[str, Any]) -> None:
        where, kind = shown(self.url), info.get("type")
        if members := info.get("subLayers"):
            each = ", ".join(f"{layer.get('id')} ({layer.get('name')})" for layer in members)
            raise DeliveryError(f"{where} is a group of layers. Name one of them: {each}.")
        if not (kind or info.get("fields")):
            raise self.not_this_service("an ArcGIS layer")
        if kind == "Table" and self.reading.has_geometry:
            raise NoGeometryError(f"{where} is a table, and has no geometry.", advice=IF_A_TABLE)
        if kind == "Raster Layer":
            raise DeliveryError(f"{where} is a raster layer, and has no features with geometry.")
        if info.get("geometryType") == "esriGeometryMultiPatch":
            raise DeliveryError(f"{where} holds multipatches, which cannot be published.")

    @property
    def _native_crs(self) -> Any:
        """The spatial reference in which the layer is stored.

        A MapServer answers in its map's CRS unless it is asked for the layer's own.
        """
        extent = self._info.get("extent") or {}
        return self._info.get("sourceSpatialReference") or extent.get("spatialReference")

    def _query(self, query: Query, *also: FailureKind) -> dict[str, Any] | None:
        """Return the reply to a query, or None if the server cannot answer such a query.

        A refusal means that it cannot, unless access was denied. So do the failure kinds in `also`.
        """
        try:
            return self.client.json(self._query_link(query))
        except FetchError as error:
            if error.failure_kind not in (FailureKind.REFUSED, *also) or error.status in (
                None,
                *_DENIED,
            ):
                raise
            return None

    def download(self, download: Download) -> Manifest:
        self._fields = self._info.get("fields")
        listed = self._ids(download.count)
        largest = self._info.get("maxRecordCount")

        if listed is None:
            with Pager(self.client, self._by_offset, largest) as pager:
                try:
                    page_by_offset(pager, download)
                except OffsetIgnoredError:
                    require_whole_without_paging(download, largest)
        else:
            self._download_ids(download, *listed, largest)

        return Manifest(
            esri_json.FORMAT,
            download.crs or esri_json.crs_of(self._native_crs),
            esri_json.kinds_of(self._fields, has_zone=not self._info.get("datesInUnknownTimezone")),
            row_id=listed.field if listed else None,
            coded_values=self._coded_values,
        )

    def _download_ids(self, download: Download, field: str, ids: Ids, largest: int | None) -> None:
        """Add the features with these ids, and check that the layer did not change meanwhile."""
        if download.count is None and (len(ids) == largest or may_be_limit(len(ids))):
            ids = self._more_ids(field, ids, None)
        # A join of one to many gives an id several rows.
        self._has_repeats = (download.count or 0) > len(ids)

        with Pager(self.client, partial(self._by_ids, field, ids), largest) as pager:
            start = 0
            while start < len(ids):
                download.add(pager.page(start, end=len(ids)))
                start += self._covered[start]
            if self._has_repeats and download.rows != download.count:
                raise NotWholeError(
                    f"it counts {download.count:,} features, but gives {download.rows:,}"
                )
            if len(download.pages) < 2:
                return
            download.require_same_start(pager.page(0))

        again = self._ids(download.count or len(ids) + 1)
        if again is None or not np.array_equal(again.ids, ids):
            raise NotWholeError("features were added or deleted during the download")

    def _ids(self, count: int | None) -> _Listing | None:
        """Return the layer's object ids, or None if the server does not list them."""
        reply = self._query({"where": self._where(), "returnIdsOnly": "true"}, FailureKind.FAILED)
        if not reply or "objectIds" not in reply or not reply.get("objectIdFieldName"):
            return None
        field, ids = str(reply["objectIdFieldName"]), _sorted_ids(reply)
        return _Listing(field, self._more_ids(field, ids, count) if count else ids)

    def _more_ids(self, field: str, ids: Ids, count: int | None) -> Ids:
        """Extend the ids until there are `count` of them, or the server lists no more.

        A server limits the length of a list of ids, as it does that of a page.
        """
        while len(ids) and (count is None or len(ids) < count):
            where = self._where(f"{field} > {ids[-1]}")
            more = _sorted_ids(self._query({"where": where, "returnIdsOnly": "true"}) or {})
            if not len(more) or more[0] <= ids[-1]:
                break
            ids = np.concatenate([ids, more])
        return ids

    def _by_ids(
        self, field: str, ids: Ids, start: int, size: int, no_retry: Collection[FailureKind]
    ) -> Page:
        """Fetch the features of `size` ids from position `start`, and check what was given."""
        wanted = ids[start : start + size]
        query = {"where": self._where(f"{field} >= {wanted[0]} AND {field} <= {wanted[-1]}")}
        if self.client.has_had_trouble and len(wanted) <= MOST_LISTED_IDS:
            query = {"where": self._where(), "objectIds": ",".join(map(str, wanted))}
        if self._can_order and not self.client.has_had_trouble:  # ordering may be the trouble
            query["orderByFields"] = field
        page, features = self._page(query, no_retry, field)

        name = self._id_attribute(field, features[0]["attributes"]) if features else field
        given = [feature["attributes"].get(name) for feature in features]
        distinct, asked = set(given), wanted.tolist()
        # A server whose limit is lower than it says may give only the first of the ids asked for.
        is_start = bool(given) and distinct == {*asked[: len(distinct)]} and not self._has_repeats
        if (missing := [each for each in asked if each not in distinct]) and not is_start:
            raise NotWholeError(
                f"it lists {field} {missing[0]}, but does not give that feature",
                len(page) if page.is_cut else None,
            )
        if not distinct <= {*asked} or (len(distinct) < len(given) and not self._has_repeats):
            raise NotWholeError("it gives features that it had not listed, or gives one twice")
        if self._has_repeats and page.is_cut:
            raise NotWholeError(f"the rows of {field} {asked[-1]} do not fit on a page")

        self._covered[start] = len(distinct)
        # Pages are compared in the order of their ids, since a server may keep to no order.
        order = np.lexsort([page.contents, np.array(given)])
        return replace(page, contents=page.contents[order])

    @property
    def _can_order(self) -> bool:
        abilities = self._info.get("advancedQueryCapabilities") or {}
        return bool(abilities.get("supportsOrderBy", self._info.get("supportsAdvancedQueries")))

    @property
    def _id_fields(self) -> list[str]:
        return [f["name"] for f in self._fields or () if f.get("type") == "esriFieldTypeOID"]

    def _id_attribute(self, field: str, attributes: Collection[str]) -> str:
        """Return the name of the object id's attribute. In a join, it starts with its table's."""
        alike = (n for n in attributes if f".{n}".lower().endswith(f".{field}".lower()))
        return next((n for n in (field, *self._id_fields, *alike) if n in attributes), field)

    def _by_offset(self, start: int, size: int, no_retry: Collection[FailureKind]) -> Page:
        abilities = self._info.get("advancedQueryCapabilities") or {}
        query: dict[str, object] = {"where": self._where()}
        if abilities.get("supportsPagination"):
            ids = self._id_fields
            query |= {"resultOffset": start, "resultRecordCount": size}
            query["orderByFields"] = ids[0] if ids and self._can_order else None
        return self._page(query, no_retry)[0]

    def _page(
        self, query: Query, no_retry: Collection[FailureKind], field: str | None = None
    ) -> tuple[Page, list[dict[str, Any]]]:
        columns = self.pasted.get("outfields", "*")
        if field and columns != "*" and field.lower() not in re.split(r"\s*,\s*", columns.lower()):
            columns += f",{field}"

        out_sr = None
        if crs := self._info.get("sourceSpatialReference"):
            out_sr = crs.get("wkid") or json.dumps({"wkt": crs.get("wkt")})

        flags = {
            "returnZ": "hasZ",
            "returnM": "hasM",
            "timeReferenceUnknownClient": "datesInUnknownTimezone",
        }
        link = self._query_link(
            {
                **query,
                "outFields": columns,
                "returnGeometry": "true",
                "outSR": out_sr,
                **{flag: "true" for flag, reason in flags.items() if self._info.get(reason)},
            }
        )
        return self.client.request(link, self._parsed, no_retry=no_retry)

    def _parsed(self, response: Response) -> tuple[Page, list[dict[str, Any]]]:
        reply = parse_json(body := self.client.body(response), dict)
        features = reply.get("features")
        if not isinstance(features, list) or not all("attributes" in each for each in features):
            raise unexpected(body, "Esri JSON")
        self._fields = reply.get("fields") or self._fields
        contents = hashes(map(to_json, features))
        crs = esri_json.crs_of(reply.get("spatialReference"))
        is_cut = bool(reply.get("exceededTransferLimit"))
        return Page(body, contents, crs=crs, is_cut=is_cut), features


def _sorted_ids(reply: dict[str, Any]) -> Ids:
    return np.unique(np.array(reply.get("objectIds") or (), np.int64))


class ArcGisSource(ServiceSource):
    """A source that is a layer of an ArcGIS FeatureServer or MapServer."""

    protocol = ArcGis
