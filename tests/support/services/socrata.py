"""A stand-in for a Socrata dataset, through SODA 2.1."""

import re

import pandas as pd
from pyproj import CRS

from tests.support.services.base import WEB_PAGE, Refusal, Service, whole_number
from tests.support.services.content import once, to_json
from tests.support.services.loopback import Reply

LONLAT = CRS(4326)
DEFAULT_LIMIT = 1000
COUNT = re.compile(r"count\((?:\*|:id)\)(?:\s+as\s+(\w+))?", re.IGNORECASE)
SYSTEM_FIELDS = {":id": "text", ":created_at": "fixed_timestamp", ":updated_at": "fixed_timestamp"}
TYPES = {
    "text": "text",
    "integer": "number",
    "float": "number",
    "boolean": "checkbox",
    "timestamp": "calendar_date",
    "date": "calendar_date",
}
ERROR_CODES = {400: "invalid_request", 401: "authentication_required", 404: "not_found"}


def _floating(moment):
    return pd.Timestamp(moment).tz_localize(None).isoformat(timespec="milliseconds")


WRITERS = {"text": str, "integer": str, "float": str, "timestamp": _floating, "date": _floating}


class Socrata(Service):
    path = "/Transport/Stations/abcd-1234"
    cap = 50_000

    def error(self, status, message):
        error = {"code": ERROR_CODES.get(status, "internal"), "error": True, "message": message}
        headers = {"X-Socrata-RequestId": "0" * 32}
        return Reply(to_json(error), status=403 if status == 401 else status, headers=headers)

    def route(self, request):
        match request.path.removesuffix(".json"):
            case "/api/views/abcd-1234":
                return Reply(to_json(self._view()))
            case "/resource/abcd-1234":
                return self._resource(request.query)
            case self.path:
                return Reply(WEB_PAGE, "text/html")
        raise Refusal(404, "No such dataset")

    def _view(self):
        names = _columns(self.content)
        columns = [
            {"name": names.get(field, field), "fieldName": field, "dataTypeName": kind}
            for field, kind in _types(self.content).items()
        ]
        view = {"id": "abcd-1234", "name": "Stations", "viewType": "tabular", "columns": columns}
        return view | ({"rowsUpdatedAt": self.edited_at} if self.signs_changes else {})

    def _resource(self, query):
        known = {"$select", "$order", "$limit", "$offset", "$$app_token", *_columns(self.content)}
        if unknown := sorted(query.keys() - known):
            raise Refusal(400, f"Unrecognized arguments {unknown}")
        if counted := COUNT.fullmatch(query.get("$select", "").strip()):
            return Reply(to_json([{counted[1] or "count": str(len(self._matching(query)))}]))
        start = whole_number(query, "$offset", 0)
        size = whole_number(query, "$limit", DEFAULT_LIMIT)
        return self.serve_page(
            lambda: self.cut(self._ordered(query), start, size),
            lambda page: self._rows(page, query.get("$select", "*")),
        )

    def _matching(self, query):
        names = _columns(self.content)
        return self.content.matching(
            [(names[key], "=", query[key]) for key in names.keys() & query]
        )

    def _ordered(self, query):
        rows = self._matching(query)
        match query.get("$order", "").lower().split():
            case [":id"] | [":id", "asc"]:
                return rows
            case [":id", "desc"]:
                return rows[::-1]
            case []:  # no order is promised, so none is kept
                return rows if self.pages % 2 else rows[::-1]
        raise Refusal(400, "Only :id can be ordered by here")

    def _rows(self, page, selection):
        types = SYSTEM_FIELDS | _types(self.content)
        wildcards = {"*": _types(self.content), ":*": SYSTEM_FIELDS}
        terms = [term.strip(" `") for term in selection.split(",")]
        if terms != sorted(terms, key=lambda term: {":*": 0, "*": 1}.get(term, 2)):
            raise Refusal(400, "Star selections must come at the start of the select-list")
        fields = [field for term in terms for field in wildcards.get(term, [term])]
        if unknown := sorted(set(fields) - types.keys()):
            raise Refusal(400, f"No such column: {unknown[0]}")
        rows = _encoded(self.content, fields, self.edited_at)
        headers = {
            "X-SODA2-Fields": to_json(fields),
            "X-SODA2-Types": to_json([types[field] for field in fields]),
        }
        return Reply("[" + "\n,".join([rows[row] for row in page.rows]) + "]\n", headers=headers)


def _columns(content):
    """Each column of the frame, under the plainer name that the API knows it by."""
    return {re.sub("[^a-z0-9]+", "_", name.lower()): name for name in content.kinds}


def _types(content):
    found = max(sorted(content.geometry_types()), key=len, default="Point")
    types = {field: TYPES[content.kinds[name]] for field, name in _columns(content).items()}
    return types | {"the_geom": found.lower().removesuffix("string")}


@once
def _encoded(content, fields, edited_at):
    columns = [_members(content, field, edited_at) for field in fields]
    return ["{" + ",".join(filter(None, row)) + "}" for row in zip(*columns, strict=True)]


def _members(content, field, edited_at):
    if field == "the_geom":
        texts = content.geojson(LONLAT, False)
    elif field == ":id":  # scrambled, since the text of an id does not sort as the id does
        texts = [f'"row-{key * 0x9E3779B1 % 2**32:08x}"' for key in content.ids]
    elif field in SYSTEM_FIELDS:
        texts = [f'"{_floating(pd.Timestamp(edited_at, unit="s"))}Z"'] * len(content.ids)
    else:
        texts = map(to_json, content.values(_columns(content)[field], WRITERS))
    return [None if text == "null" else f'"{field}":{text}' for text in texts]
