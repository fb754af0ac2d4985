"""A stand-in for a WFS, in the manner of GeoServer."""

import re
from urllib.parse import urlencode

from pyproj import CRS

from tests.support.services import gml
from tests.support.services import wfs_documents as documents
from tests.support.services.base import Refusal, Service, time_stamp, whole_number
from tests.support.services.content import is_north_first
from tests.support.services.ogcapi import LONLAT

URNS = {"2.0.0": "urn:ogc:def:crs:{}::{}", "1.1.0": "urn:x-ogc:def:crs:{}:{}"}
ASCENDS = {"": True, "A": True, "ASC": True, "D": False, "DESC": False}


class Wfs(Service):
    path = "/wfs?service=WFS&request=GetCapabilities"
    version = "2.0.0"
    """The newest that it speaks."""
    caps_hits = False
    sorts = True
    volatile_ids = False
    advertises_cap = False

    def error(self, status, message):
        if status == 400 and self.version == "1.1.0":  # it predates the use of HTTP's statuses
            status = 200
        return documents.exception(self.version, status, message)

    def route(self, request):
        query = {name.lower(): value for name, value in request.query.items()}
        if request.path != "/wfs":
            raise Refusal(404, "No such service")
        if query.get("service", "").upper() != "WFS":
            raise Refusal(400, "service must be WFS")
        spoken = {self.version, "1.1.0"}
        if query.get("request") == "GetCapabilities":
            asked = query.get("acceptversions", query.get("version", "")).split(",")
            return self._capabilities(next((v for v in asked if v in spoken), self.version))
        if query.get("version") not in spoken:
            raise Refusal(400, f"version must be one of {sorted(spoken)}")
        if query.get("request") == "DescribeFeatureType":
            asked = query.get("typenames") or query.get("typename")
            names = [self._name(name) for name in asked.split(",")] if asked else self.names
            return documents.schema(query["version"], names, self.content)
        if query.get("request") == "GetFeature":
            return self._get_feature(query)
        raise Refusal(400, "No such operation")

    def _name(self, asked):
        if (name := asked.removeprefix("town:")) not in self.names:
            raise Refusal(400, f"Feature type '{asked}' unknown")
        return name

    def _srs_name(self, version):
        if not (code := self.content.code()):
            return None
        return URNS[version].format(*code)

    def _capabilities(self, version):
        cap = self.cap if self.advertises_cap else None
        srs_name, bounds = self._srs_name(version), self.content.bounds(LONLAT)
        address = f"{self.origin}/wfs"
        return documents.capabilities(version, address, self.names, srs_name, bounds, cap)

    def _get_feature(self, query):
        is_new = query["version"] == "2.0.0"
        name = self._name(query.get("typenames" if is_new else "typename", ""))
        if "gml" not in query.get("outputformat", "gml").lower():
            raise Refusal(400, "Only GML is offered")
        if query.get("resulttype") == "hits":
            total = len(self.content.ids)
            matched = min(total, self.cap) if self.caps_hits else total
            return self._collection(query, matched if self.counts else None, [])
        start = whole_number(query, "startindex", 0)
        size = whole_number(query, "count" if is_new else "maxfeatures", self.cap)
        return self.serve_page(
            lambda: self.cut(self._sorted(query.get("sortby")), start, size),
            lambda page: self._features(page, name, query),
        )

    def _sorted(self, order):
        if not order:
            return self.content.everything
        if not self.sorts:
            raise Refusal(400, "sortBy is not supported")
        terms = [term.removeprefix("town:").partition(" ") for term in order.split(",")]
        if any(name not in self.content.kinds or way not in ASCENDS for name, _, way in terms):
            raise Refusal(400, f"Cannot sort by {order}")
        return self.content.sorted_by([(name, ASCENDS[way]) for name, _, way in terms])

    def _frame_of_reference(self, query):
        """The CRS, its name, and whether north comes first."""
        if not (asked := query.get("srsname")):
            crs = self.content.crs
            return crs, self._srs_name(query["version"]), is_north_first(crs)
        if not (found := re.search(r"EPSG.*?(\d+)$", asked)):
            raise Refusal(400, f"Unknown srsName {asked}")
        crs = CRS.from_epsg(found[1])
        if asked.startswith("EPSG:"):  # the short form has always meant east first
            return crs, f"http://www.opengis.net/gml/srs/epsg.xml#{found[1]}", False
        return crs, asked, is_north_first(crs)

    def _features(self, page, name, query):
        with_ids = query["version"] == "2.0.0"
        insides = gml.properties(self.content, *self._frame_of_reference(query), with_ids)
        prefix = f"{name}.fid-{len(self.requests):x}_" if self.volatile_ids else f"{name}."
        features = [
            f'<town:{name} gml:id="{gml.FEATURE_ID}">{insides[row]}</town:{name}>'.replace(
                gml.FEATURE_ID, f"{prefix}{self.content.ids[row]}"
            )
            for row in page.rows
        ]
        matched = len(page.matched) if self.counts and not self.caps_hits else None
        return self._collection(query, matched, features, page.end if page.has_more else None)

    def _collection(self, query, matched, features, next_start=None):
        attributes = {"timeStamp": time_stamp()}
        if query["version"] == "2.0.0":
            attributes["numberMatched"] = "unknown" if matched is None else matched
            attributes["numberReturned"] = len(features)
            if next_start:
                onward = urlencode(query | {"startindex": next_start})
                attributes["next"] = f"{self.origin}/wfs?{onward}"
        elif query.get("resulttype") != "hits":
            attributes["numberOfFeatures"] = len(features)
        elif matched is not None:
            attributes["numberOfFeatures"] = matched
        return documents.collection(query["version"], attributes, features)
