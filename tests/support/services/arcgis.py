"""A stand-in for a layer of an ArcGIS REST service."""

import re

from pyproj import CRS

from tests.support.services import esri
from tests.support.services.base import WEB_PAGE, Refusal, Service, whole_number
from tests.support.services.content import to_json
from tests.support.services.esri_query import field_named, select
from tests.support.services.loopback import Reply

WEB_MERCATOR = CRS(3857)


class ArcGis(Service):
    kind = "FeatureServer"
    id_cap = None
    gives_ids = True
    can_page = True
    is_table = False
    extras = None
    """More keys for the description of a layer. Those of a field are under its name."""

    @property
    def path(self):
        return f"/arcgis/rest/services/Town/{self.kind}/0"

    @property
    def crs(self):
        return WEB_MERCATOR if self.kind == "MapServer" else self.content.crs

    def error(self, status, message):
        error = {"code": 499 if status == 401 else status, "message": message, "details": []}
        return Reply(to_json({"error": error}), "text/plain; charset=utf-8")

    def throttle(self):
        return self.error(429, "Too many requests")

    def route(self, request):
        root = self.path.removesuffix("/0")
        found = re.fullmatch(rf"{root}(?:/(\d+)(/query)?)?/?", request.path)
        if request.query.get("f", "html") == "html":
            return Reply(WEB_PAGE, "text/html")
        if request.query["f"] not in ("json", "pjson"):
            raise Refusal(400, "Output format not supported")
        if not found or int(found[1] or 0) >= len(self.names):
            raise Refusal(400, "Invalid URL")
        if found[2]:
            return self._query(request.query)
        return Reply(to_json(self._layer(int(found[1])) if found[1] else self._service()))

    def _service(self):
        return {
            "currentVersion": 11.3,
            "maxRecordCount": self.cap,
            "spatialReference": esri.reference(self.content, self.crs),
            "layers": [],
            "tables": [],
            "tables" if self.is_table else "layers": [*map(self._summary, range(len(self.names)))],
        }

    def _summary(self, number):
        if self.is_table:
            return {"id": number, "name": self.names[number], "type": "Table"}
        return {
            "id": number,
            "name": self.names[number],
            "type": "Feature Layer",
            "geometryType": esri.geometry_type(self.content),
        }

    def _layer(self, number):
        content = self.content
        extent = dict(zip(["xmin", "ymin", "xmax", "ymax"], content.bounds(self.crs), strict=True))
        layer = self._summary(number) | {
            "currentVersion": 11.3,
            "capabilities": "Query",
            "supportedQueryFormats": "JSON",
            "maxRecordCount": self.cap,
            "advancedQueryCapabilities": {
                "supportsPagination": self.can_page,
                "supportsOrderBy": True,
            },
            "extent": extent | {"spatialReference": esri.reference(content, self.crs)},
            "hasZ": content.has_z(),
            "hasM": False,
            "fields": esri.fields(content),
        }
        if self.kind == "MapServer":  # which shows the id field only by its type
            layer["sourceSpatialReference"] = esri.reference(content, content.crs)
        else:
            layer["objectIdField"] = esri.id_field(content)
        if self.signs_changes:
            edited = self.edited_at * 1000
            layer["editingInfo"] = {"lastEditDate": edited, "dataLastEditDate": edited}
        for field in layer["fields"] if self.extras else ():
            field |= self.extras.get(field["name"], {})
        return layer | (self.extras or {})

    def _query(self, query):
        if not self.can_page and (query.get("resultOffset") or query.get("resultRecordCount")):
            raise Refusal(400, "Pagination is not supported.")
        if _is_true(query, "returnCountOnly"):
            return Reply(to_json({"count": len(select(self.content, query))}))
        if _is_true(query, "returnIdsOnly"):
            return self._ids(select(self.content, query))
        start = whole_number(query, "resultOffset", 0)
        size = whole_number(query, "resultRecordCount", self.cap)
        return self.serve_page(
            lambda: self.cut(select(self.content, query), start, size),
            lambda page: self._features(page, query),
        )

    def _ids(self, rows):
        if not self.gives_ids:
            raise Refusal(400, "Unable to complete operation.")
        ids = [self.content.ids[row] for row in rows[: self.id_cap]]
        reply = {"objectIdFieldName": esri.id_field(self.content), "objectIds": ids or None}
        if len(ids) < len(rows):
            reply["exceededTransferLimit"] = True
        return Reply(to_json(reply))

    def _features(self, page, query):
        content, fields = self.content, esri.fields(self.content)
        wanted = query.get("outFields") or esri.id_field(content)
        if wanted != "*":
            names = {field_named(content, name) for name in wanted.split(",")}
            fields = [field for field in fields if field["name"] in names]
        crs = esri.read_reference(content, query["outSR"]) if query.get("outSR") else self.crs
        with_z = _is_true(query, "returnZ") and content.has_z()
        head = {"objectIdFieldName": esri.id_field(content)} if self.kind != "MapServer" else {}
        if page.rows:  # an empty result describes nothing
            head["geometryType"] = esri.geometry_type(content)
            head["spatialReference"] = esri.reference(content, crs)
            head |= {"hasZ": True} if with_z else {}
            head["fields"] = fields
        if page.has_more:
            head["exceededTransferLimit"] = True
        attributes = esri.attributes(content, [field["name"] for field in fields])
        if _is_true(query, "returnGeometry", default="true") and not self.is_table:
            shapes = esri.geometries(content, crs, with_z)
            features = [f'{{"attributes":{attributes[row]}{shapes[row]}}}' for row in page.rows]
        else:
            features = [f'{{"attributes":{attributes[row]}}}' for row in page.rows]
        opening = to_json(head | {"features": []}).removesuffix("]}")
        return Reply(opening + ",".join(features) + "]}")


def _is_true(query, name, default="false"):
    return query.get(name, default).lower() == "true"


class ArcGisServer(ArcGis):
    """A directory of services. `offered` has each layer's name and stand-in by its path there."""

    root = "/arcgis/rest/services"

    def __init__(self, frame, offered):
        super().__init__(frame)
        self.offered = offered

    def route(self, request):
        path = request.path.removeprefix(self.root).strip("/")
        layer = path.removesuffix("/query")
        if layer in self.offered:
            name, stand_in = self.offered[layer]
            if layer != path:
                return stand_in._query(request.query)
            return Reply(to_json(stand_in._layer(0) | {"name": name}))

        services = {each.rpartition("/")[0] for each in self.offered}
        if path in services:
            own = {p.rpartition("/")[2]: n for p, (n, _) in self.offered.items() if path in p}
            return Reply(to_json({"layers": [{"id": int(n), "name": own[n]} for n in own]}))
        names = sorted(each.rpartition("/")[0] for each in services)
        folders = sorted({name.rpartition("/")[0] for name in names} - {""})
        if path not in ("", *folders):
            raise Refusal(404, "Service not found")
        here = [name for name in names if name.rpartition("/")[0] == path]
        listed = [{"name": name, "type": "FeatureServer"} for name in here]
        return Reply(to_json({"folders": [] if path else folders, "services": listed}))
