"""Which rows an ArcGIS query asks for, and in which order."""

import re
from bisect import bisect_left, bisect_right

from tests.support.services.base import Refusal
from tests.support.services.esri import fields, id_field

COMPARISON = re.compile(r"""[\s(]*"?(\w+)"?\s*(<=|>=|<|>|=)\s*(-?[\d.]+|'[^']*')[\s)]*""")


def field_named(content, name):
    for field in fields(content):
        if field["name"].lower() == name.strip().lower():
            return field["name"]
    raise Refusal(400, f"Invalid field: {name}")


def select(content, query):
    if not query.get("where") and not query.get("objectIds"):
        raise Refusal(400, "No where clause specified")
    rows = _where(content, query.get("where") or "1=1")
    if query.get("objectIds"):
        rows = _with_ids(content, rows, query["objectIds"])
    if query.get("orderByFields"):
        rows = _ordered(content, rows, query["orderByFields"])
    return rows


def _where(content, where):
    low, high, conditions = 0, len(content.ids), []
    for term in re.split(r"\bAND\b", where, flags=re.IGNORECASE):
        found = COMPARISON.fullmatch(term)
        if not found or where.count("(") != where.count(")"):
            raise Refusal(400, "'where' parameter is invalid")
        if found.groups() == ("1", "=", "1"):
            continue
        name, comparison, value = field_named(content, found[1]), found[2], found[3].strip("'")
        if name != id_field(content):
            conditions.append((name, comparison, value))
            continue
        left, right = (find(content.ids, float(value)) for find in (bisect_left, bisect_right))
        low = max(low, {">": right, ">=": left, "=": left}.get(comparison, low))
        high = min(high, {"<": left, "<=": right, "=": right}.get(comparison, high))
    rows = content.matching(conditions)
    return rows[bisect_left(rows, low) : bisect_left(rows, high)]


def _with_ids(content, rows, listed):
    if not re.fullmatch(r"\d+(,\s*\d+)*", listed):
        raise Refusal(400, "'objectIds' parameter is invalid")
    ids = set(map(int, listed.split(",")))
    places = {bisect_left(rows, wanted, key=content.ids.__getitem__) for wanted in ids}
    nearest = [rows[place] for place in sorted(places) if place < len(rows)]
    return [row for row in nearest if content.ids[row] in ids]


def _ordered(content, rows, order):
    terms = [term.strip().partition(" ") for term in order.split(",")]
    keys = [(field_named(content, name), way.upper() != "DESC") for name, _, way in terms]
    if keys[0][0] == id_field(content):
        return rows if keys[0][1] else rows[::-1]
    ordered = content.sorted_by([key for key in keys if key[0] in content.kinds])
    if len(rows) == len(ordered):
        return ordered
    wanted = set(rows)
    return [row for row in ordered if row in wanted]
