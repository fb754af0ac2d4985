"""What a service holds at one moment. It never changes, so whatever is derived from it is kept."""

import json
import operator
from functools import wraps

import numpy as np
import pandas as pd
import shapely

KINDS = {
    "integer": "integer",
    "floating": "float",
    "mixed-integer-float": "float",
    "boolean": "boolean",
    "datetime64": "timestamp",
    "datetime": "timestamp",
    "date": "date",
}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}

to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def once(function):
    """Caches on the Content that is the first argument, so a page costs only its own rows."""

    @wraps(function)
    def cached(content, *arguments):
        key = (function, *map(str, arguments))
        if key not in content.cache:
            content.cache[key] = function(content, *arguments)
        return content.cache[key]

    return cached


def is_north_first(crs):
    return crs is not None and [axis.direction for axis in crs.axis_info[:2]] == ["north", "east"]


class Content:
    def __init__(self, frame, ids):
        self.frame = frame.reset_index(drop=True)
        self.crs = frame.crs
        self.ids = ids
        """A list that ascends with the rows."""
        self.everything = range(len(frame))
        self.kinds = {
            name: KINDS.get(pd.api.types.infer_dtype(frame[name]), "text")
            for name in frame.columns.drop(frame.geometry.name)
        }
        self.cache = {}

    @once
    def geometry_types(self):
        return set(self.frame.geom_type.dropna())

    @once
    def has_z(self):
        return bool(self.frame.has_z.any())

    @once
    def code(self):
        """Such as ("EPSG", "4326"), or None."""
        return self.crs.to_authority(min_confidence=100) if self.crs else None

    @once
    def geometries(self, crs):
        series = self.frame.geometry
        return np.asarray(series if self.crs is None or crs == self.crs else series.to_crs(crs))

    @once
    def bounds(self, crs):
        bounds = shapely.total_bounds(self.geometries(crs)) if self.ids else np.zeros(4)
        return np.nan_to_num(bounds).tolist()

    @once
    def geojson(self, crs, north_first):
        geometries = self.geometries(crs)
        if north_first:
            geometries = shapely.transform(geometries, _swap_axes, include_z=None)
        return [text or "null" for text in shapely.to_geojson(geometries)]

    def values(self, name, writers):
        """A column, with None for null, through the function that `writers` has for its kind."""
        column = self.frame[name]
        write = writers.get(self.kinds[name], lambda value: value)
        pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
        return [None if missing else write(value) for value, missing in pairs]

    @once
    def sorted_by(self, keys):
        """Positions, for pairs of a column and whether it ascends."""
        names, ascending = map(list, zip(*keys, strict=True))
        return self.frame.sort_values(names, ascending=ascending, kind="stable").index.tolist()

    @once
    def matching(self, conditions):
        """Positions, for triples of a column, a comparison and a value as text."""
        if not conditions:
            return self.everything
        readers = {"integer": float, "float": float, "boolean": lambda text: text == "true"}
        keep = np.ones(len(self.ids), bool)
        for name, comparison, text in conditions:
            value = readers.get(self.kinds[name], str)(text)
            keep &= COMPARISONS[comparison](self.frame[name], value).fillna(False).to_numpy(bool)
        return np.flatnonzero(keep).tolist()

    def new_rows(self, serials):
        """Rows like those here, but unlike any of them, and unlike those of any other serial."""
        serials = np.asarray(serials)
        rows = self.frame.iloc[serials % len(self.ids)].reset_index(drop=True)
        for name, kind in self.kinds.items():
            if kind == "text":
                rows[name] = [f"new {serial}" for serial in serials]
            elif kind in ("integer", "float"):
                top = self.frame[name].fillna(0).max()
                rows[name] = pd.Series(top + serials).astype(rows[name].dtype)
        nudge = 1e-6 if self.crs and self.crs.is_geographic else 0.125
        return rows.set_geometry(rows.translate(nudge).rename(rows.geometry.name))


def _swap_axes(coordinates):
    return coordinates[:, [1, 0, 2][: coordinates.shape[1]]]
