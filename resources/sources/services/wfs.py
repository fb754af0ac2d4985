"""A feature type of a WFS, of version 2.0 or 1.1."""

import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any

from lxml import etree
from requests import Response

from spatial_assets.resources.errors import ConfigError, DeliveryError
from spatial_assets.resources.formats.core.features import ReadOptions
from spatial_assets.resources.formats.pages import gml, gml_schema
from spatial_assets.resources.formats.pages.axes import (
    as_urn,
    crs_of_label,
    is_north_first,
    is_swapped,
)
from spatial_assets.resources.formats.pages.manifest import Manifest
from spatial_assets.resources.sources.base import OtherLayer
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
    query_of,
    shown,
    with_query,
    without,
)
from spatial_assets.resources.sources.web.client import Client, unexpected
from spatial_assets.resources.sources.web.failures import BAD_REQUEST, FailureKind, FetchError

# The parameters that we set ourselves, which say how features are wanted. A pasted address keeps
# its others, which say which features are wanted, or who is asking.
_OURS = (
    "service", "request", "version", "acceptversions", "typename", "typenames", "count",
    "maxfeatures", "startindex", "sortby", "srsname", "outputformat", "resulttype",
)  # fmt: skip
_FILTERS = ("bbox", "filter", "cql_filter", "featureid", "resourceid", "propertyname")
_SPATIAL = re.compile(r"(?i)\b(bbox|point|linestring|polygon|envelope)\s*\(")
_KEY = re.compile(r"(?i)(ogc_|object|g|f|o)?_?f?id")
# Sorting by this many columns leaves few ties.
MOST_SORT_COLUMNS = 5
_SRS_NAME = re.compile(rb'srsName="([^"]+)"')


class Wfs(Service):
    """The protocol of a WFS, whose features come as GML, sorted if possible and paged by offset."""

    def __init__(self, client: Client, reading: ReadOptions) -> None:
        super().__init__(client, reading)
        # A thread keeps the memory of the largest XML tree that it has parsed. With one thread for
        # all parsing, a run peaks 70 MB lower.
        self._parser = ThreadPoolExecutor(1)
        self._order: list[str] = []
        # What the pages have shown: the tag of a feature, and those of its properties.
        self._tag = ""
        self._properties: set[str] = set()

    def _link(self, request: str, query: Query) -> str:
        left_out = _OURS if request == "GetFeature" else _OURS + _FILTERS
        pasted = without(query_of(self.url), left_out)
        return with_query(self.url, {**pasted, "service": "WFS", "request": request, **query})

    def _document(self, link: str, tag: str) -> Any:
        return self.client.request(link, lambda reply: _root_of(self.client.body(reply), tag))

    @property
    def _versions(self) -> str:
        """The WFS versions to accept, best first.

        A pasted filter keeps the version that it was written for, since each version has its own
        axis order and grammar.
        """
        version, pasted = self.pasted.get("version", ""), self.pasted
        has_places = _SPATIAL.search(pasted.get("cql_filter", ""))
        if not (version.startswith("1.") and (has_places or pasted.keys() & {"bbox", "filter"})):
            return "2.0.0,1.1.0"
        if version.startswith("1.0"):
            raise ConfigError(
                f"{shown(self.url)} has a filter for WFS 1.0, whose axes later versions may read "
                "the other way round. Write the filter for version 2.0.0, or use `where`."
            )
        return "1.1.0"

    @cached_property
    def _capabilities(self) -> Any:
        link = self._link("GetCapabilities", {"acceptVersions": self._versions})
        root = self._document(link, "WFS_Capabilities")
        if not root.get("version", "").startswith(("2.", "1.1")):
            raise DeliveryError(
                f"{shown(self.url)} speaks only WFS {root.get('version')}, in which a download "
                "cannot be checked for missing features. WFS 1.1 or 2.0 is needed."
            )
        return root

    @property
    def _is_version_2(self) -> bool:
        return bool(self._capabilities.get("version").startswith("2."))

    @cached_property
    def _types(self) -> dict[str, Any]:
        types = self._capabilities.iterfind("{*}FeatureTypeList/{*}FeatureType")
        return {each.findtext("{*}Name", "").strip(): each for each in types}

    @property
    def _pasted_type(self) -> str | None:
        return self.pasted.get("typenames") or self.pasted.get("typename")

    def layers(self) -> dict[str, str]:
        return {} if self._pasted_type else self._titles

    def other_layers(self) -> Iterator[OtherLayer]:
        """Yield the server's other feature types. `layer` goes before a type in the address."""
        for name in self._titles:
            if name != (self.layer or self._pasted_type):
                yield OtherLayer(f"The feature type {name}", name.rpartition(":")[2], None, name)

    @property
    def _titles(self) -> dict[str, str]:
        return {name: each.findtext("{*}Title", "").strip() for name, each in self._types.items()}

    @cached_property
    def _name(self) -> str:
        self.layer = self.layer or self._pasted_type
        # As in a file, `layer:column` picks one of several geometry columns.
        if self.layer and self.layer.rpartition(":")[0] in self._types:
            return self.layer.rpartition(":")[0]
        return self.choose(self._titles)

    def _about(self, request: str, query: Query) -> str:
        """Return the URL of a request about our feature type."""
        version, names = self._capabilities.get("version"), {"typeName": self._name}
        if self._is_version_2:  # servers differ on which of the two DescribeFeatureType takes
            names = {"typeNames": self._name} | (names if request != "GetFeature" else {})
        return self._link(request, {"version": version, **names, **query})

    def stamp(self) -> ServiceStamp:
        """Return the feature type's count and default CRS. An edit need not change either."""
        try:
            count = self._get_feature({"resultType": "hits"}).matched
        except FetchError as error:
            if error.status not in BAD_REQUEST:
                raise
            count = None
        return ServiceStamp(self._name.rpartition(":")[2], count, self._label)

    @property
    def _label(self) -> str | None:
        """The feature type's default CRS, as the capabilities state it."""
        described = self._types[self._name]
        label = described.findtext("{*}DefaultCRS") or described.findtext("{*}DefaultSRS")
        return as_urn(label.strip()) if label else None

    @property
    def _cap(self) -> int | None:
        """The most features that the server says it gives in one reply, if it says."""
        for constraint in self._capabilities.iterfind(".//{*}Constraint"):
            value = "".join(constraint.itertext()).strip()
            if constraint.get("name") in ("CountDefault", "DefaultMaxFeatures") and value.isdigit():
                return int(value) or None
        return None

    def download(self, download: Download) -> Manifest:
        schema = self._schema()
        self._order = self._sort_order(schema)
        self._add_pages(download)

        label, is_flat = download.crs or self._label, schema.describes(self._properties)
        north_first = self._is_north_first(label, download) if label else False
        # We ask for the CRS by its URN, which has north first. If the reply has a short label and
        # its positions fit either order, the server is taken to have done as it was asked.
        guess = str(label).upper().startswith("EPSG:")
        return Manifest(
            gml.FORMAT,
            crs_of_label(label) if label else None,
            schema.kinds,
            north_first=guess if north_first is None else north_first,
            has_unsure_axes=north_first is None,
            has_ids=download.first is not None and download.first.ids is not None,
            element=self._tag,
            geometry=schema.geometries[0] if is_flat else None,
        )

    def _add_pages(self, download: Download) -> None:
        with Pager(self.client, self._by_offset, self._cap) as pager:
            try:
                page_by_offset(pager, download)
            except (OffsetIgnoredError, FetchError) as error:
                is_refusal = not isinstance(error, FetchError) or error.status in BAD_REQUEST
                if len(download.pages) != 1 or not is_refusal:
                    raise
                self._without_paging(download)
            except NotWholeError:
                if not self._order or len(download.pages) > 1:
                    raise
                # The second page did not fit, and some servers sort only within each page.
                # Their own order may be steady.
                self._order = []
                download.clear()
                self._add_pages(download)

    def _schema(self) -> gml_schema.FeatureTypeSchema:
        link = self._about("DescribeFeatureType", {})
        try:
            root = self._document(link, "schema")
        except FetchError as error:
            if error.failure_kind is not FailureKind.REFUSED:
                raise
            return gml_schema.FeatureTypeSchema()
        return gml_schema.read(root, self._name.rpartition(":")[2])

    def _sort_order(self, schema: gml_schema.FeatureTypeSchema) -> list[str]:
        """Return columns that the server can sort by, or an empty list if none were found.

        Without a sort order, a database may give each page in another order.
        """
        # What is called an id need not be unique, so other columns break its ties.
        columns = sorted(schema.kinds, key=lambda name: not _KEY.fullmatch(name))
        orders = [columns[:MOST_SORT_COLUMNS]] if columns else []
        if len(columns) > 1:
            orders.append(columns[:1])

        for order in orders:
            try:
                self._features({"sortBy": ",".join(order)}, 1)
            except FetchError as error:
                if error.failure_kind not in (FailureKind.REFUSED, FailureKind.FAILED):
                    raise
            else:
                return order
        return []

    def _by_offset(self, start: int, size: int, no_retry: Collection[FailureKind]) -> Page:
        query = {"startIndex": start or None, "sortBy": ",".join(self._order) or None}
        return self._features(query, size, no_retry)

    def _without_paging(self, download: Download) -> None:
        """Download the layer again in one reply, and check that the reply holds all of it.

        Paging is optional in WFS 2.0, and no part of 1.1.
        """
        download.clear()
        download.add(whole := self._features({"sortBy": ",".join(self._order) or None}, None))
        if self._order and len(whole) == download.count:
            backwards = " DESC" if self._is_version_2 else " D"
            last = self._features({"sortBy": ",".join(n + backwards for n in self._order)}, 1)
            if len(last) and last.contents[0] not in whole.contents:
                raise NotWholeError(
                    f"it gives its first {len(whole):,} features, and no later page"
                )
            if len(last) and last.contents[0] != whole.contents[0]:
                return  # it did sort backwards, and the very last is among those that we have
        require_whole_without_paging(download, self._cap)

    def _features(
        self, query: Query, size: int | None, no_retry: Collection[FailureKind] = ()
    ) -> Page:
        count = "count" if self._is_version_2 else "maxFeatures"
        page = self._get_feature({**query, "srsName": self._label, count: size}, no_retry)
        # In 1.1, numberOfFeatures counts only the page. It counts the layer in a request for hits.
        return page if self._is_version_2 else replace(page, matched=None)

    def _get_feature(self, query: Query, no_retry: Collection[FailureKind] = ()) -> Page:
        def take(response: Response) -> Page:
            body = self.client.body(response)
            return self._parser.submit(self._parsed, body, "resultType" in query).result()

        return self.client.request(self._about("GetFeature", query), take, no_retry=no_retry)

    def _parsed(self, body: bytes, is_count: bool) -> Page:
        root = _root_of(body, "FeatureCollection")
        matched = root.get("numberMatched") or root.get("numberOfFeatures") or ""
        features = [] if is_count else gml.features_in(root)
        returned = root.get("numberReturned", "")
        if not is_count and returned.isdigit() and int(returned) > len(features):
            raise NotWholeError(f"a page holds {len(features):,} of its {int(returned):,} features")

        if features:
            self._tag = etree.QName(features[0]).localname
        ids = [gml.id_of(feature) for feature in features]
        contents = gml.take_contents(root, features)
        self._properties.update(gml.take_unknown_properties(root, features, [*self._properties]))
        label = next(filter(None, map(_SRS_NAME.search, contents)), None)
        return Page(
            gml.without_links(body),
            hashes(contents),
            ids=hashes(each.encode() for each in ids) if any(ids) else None,
            crs=label[1].decode() if label else None,
            matched=int(matched) if matched.isdigit() else None,
        )

    def _is_north_first(self, label: str, download: Download) -> bool | None:
        """Whether the coordinates have latitude or northing first, or None if nothing shows it.

        Servers differ on what a short label such as EPSG:4326 means, so the positions on the first
        and the last page are tried both ways against the feature type's bounding box.
        """
        if label == as_urn(label) or not is_north_first(as_urn(label)):
            return is_north_first(label)
        corners = self._types[self._name].findall("{*}WGS84BoundingBox/*")
        box = [float(number) for corner in corners[:2] for number in (corner.text or "").split()]
        bodies = b"".join(page.body for page in (download.first, download.last) if page)
        return is_swapped(gml.positions(bodies), crs_of_label(label), box)


def _root_of(body: bytes, tag: str) -> Any:
    try:
        root = gml.parsed(body)
    except etree.XMLSyntaxError as error:
        raise unexpected(body, "XML", error.msg) from None
    if root.getroottree().docinfo.doctype or etree.QName(root).localname != tag:
        raise unexpected(body, f"a WFS's {tag}")
    return root


class WfsSource(ServiceSource):
    """A source that is a feature type of a WFS."""

    protocol = Wfs
