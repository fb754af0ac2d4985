"""A stand-in for OGC API Features, parts 1 and 2."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from bisect import bisect_right
from http import HTTPStatus
from urllib.parse import urlencode

from pyproj import CRS

from tests.support.services.base import Refusal, Service, time_stamp, whole_number
from tests.support.services.content import Content, is_north_first, once, to_json
from tests.support.services.loopback import Reply

CRS84 = "http://www.opengis.net/def/crs/OGC/1.3/CRS84"
LONLAT = CRS("OGC:CRS84")
GEOJSON = "application/geo+json"
CONFORMS_TO = [
    f"http://www.opengis.net/spec/ogcapi-features-{part}"
    for part in ("1/1.0/conf/core", "1/1.0/conf/geojson", "2/1.0/conf/crs")
]
WRITERS = {"timestamp": lambda moment: moment.isoformat(), "date": str, "text": str}


class OgcApi(Service):
    path = "/ogc/collections/stations"
    cursor = False
    next_origin = None
    endless = False

    def error(self, status, message):
        body = to_json({"code": HTTPStatus(status).phrase.replace(" ", ""), "description": message})
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
        return Reply(body, status=status, headers=headers)

    def route(self, request):
        match request.path.strip("/").split("/"):
            case ["ogc"]:
                links = {"self": "", "conformance": "/conformance", "data": "/collections"}
                document = {"title": "Town", "links": [self._link(*link) for link in links.items()]}
            case ["ogc", "conformance"]:
                document = {"conformsTo": CONFORMS_TO}
            case ["ogc", "collections"]:
                document = {
                    "links": [self._link("self", "/collections")],
                    "collections": [self._collection(name) for name in self.names],
                }
            case ["ogc", "collections", name] if name in self.names:
                document = self._collection(name)
            case ["ogc", "collections", name, "items"] if name in self.names:
                return self.serve_page(
                    lambda: self._select(request.query), lambda page: self._items(page, request)
                )
            case _:
                raise Refusal(404, "No such resource")
        return Reply(to_json(document))

    def _link(self, rel, path, media_type="application/json"):
        return {"rel": rel, "type": media_type, "href": f"{self.origin}/ogc{path}"}

    def _collection(self, name):
        storage = _storage_crs(self.content)
        return {
            "id": name,
            "title": name.title(),
            "itemType": "feature",
            "extent": {"spatial": {"bbox": [self.content.bounds(LONLAT)], "crs": CRS84}},
            "crs": list(_offered(self.content)),
            **({"storageCrs": storage} if storage else {}),
            "links": [
                self._link("self", f"/collections/{name}"),
                self._link("items", f"/collections/{name}/items?f=html", "text/html"),
                self._link("items", f"/collections/{name}/items", GEOJSON),
            ],
        }

    def _select(self, query):
        content = self.content
        rows = content.matching([(key, "=", query[key]) for key in query if key in content.kinds])
        start = 0 if self.cursor else whole_number(query, "offset", 0)
        if self.cursor and "cursor" in query:
            last = int(urlsafe_b64decode(query["cursor"]))
            start = last if self.endless else bisect_right(rows, last, key=content.ids.__getitem__)
        return self.cut(
            range(2**62) if self.endless else rows, start, whole_number(query, "limit", 10)
        )

    def _items(self, page, request):
        content, rows, uri = self.content, page.rows, request.query.get("crs", CRS84)
        if request.query.get("f") == "html":
            return Reply("<!DOCTYPE html><html><body>Features</body></html>", "text/html")
        if not (crs := _offered(content).get(uri)):
            raise Refusal(400, f"The CRS {uri} is not offered")
        if self.endless and rows:
            ids = [row + 1 for row in rows]
            content, rows = Content(content.new_rows(ids), ids), range(len(ids))
        starts, shapes = feature_starts(content), content.geojson(crs, is_north_first(crs))
        links = [self._link("self", f"{request.path[4:]}?{request.query_string}", GEOJSON)]
        if page.has_more:
            links.append({"rel": "next", "type": GEOJSON, "href": self._next(page, request)})
        tail = {"numberReturned": len(rows), "timeStamp": time_stamp(), "links": links}
        if self.counts and not self.endless:
            tail["numberMatched"] = len(page.matched)
        features = ",".join([f"{starts[row]}{shapes[row]}}}" for row in rows])
        body = f'{{"type":"FeatureCollection","features":[{features}],{to_json(tail)[1:]}'
        return Reply(body, GEOJSON, headers={"Content-Crs": f"<{uri}>"})

    def _next(self, page, request):
        onward = {"offset": page.end}
        if self.cursor:
            last = page.end if self.endless else self.content.ids[page.matched[page.end - 1]]
            onward = {"cursor": urlsafe_b64encode(b"%012d" % last).decode()}
        origin = self.next_origin or self.origin
        return f"{origin}{request.path}?{urlencode(request.query | onward)}"


def _storage_crs(content):
    authority, code = content.code() or (None, None)
    if authority == "EPSG":
        return f"http://www.opengis.net/def/crs/EPSG/0/{code}"
    return CRS84 if code == "CRS84" else None


@once
def _offered(content):
    offered = {CRS84: LONLAT}
    for code in (4326, 3857):
        offered[f"http://www.opengis.net/def/crs/EPSG/0/{code}"] = CRS(code)
    storage = _storage_crs(content)
    return offered | ({storage: content.crs} if storage else {})


@once
def feature_starts(content):
    """Each feature up to its geometry, which depends on the CRS asked for."""
    columns = [content.values(name, WRITERS) for name in content.kinds]
    return [
        f'{{"type":"Feature","id":{key},'
        f'"properties":{to_json(dict(zip(content.kinds, row, strict=True)))},"geometry":'
        for key, *row in zip(content.ids, *columns, strict=True)
    ]
