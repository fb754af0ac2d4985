"""Find SQL that would measure in degrees, which the engine does without a warning.

`layers/sql.py` and `layers/rules/condition.py` refuse such text before it runs. `query_worker.py`
refuses what shows only as the query runs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from pyproj import Proj

from spatial_assets.geo.geometry.extent import Extent
from spatial_assets.geo.proj.interpretation import Interpretation, horizontal, is_known, label
from spatial_assets.resources.sql.tokens import Call, Token, calls_in, tokens_of

# The functions that take a length, give one, or choose by one, by what they return. Not among
# them: ST_ReducePrecision, which rounds coordinates, and those that take only a ratio or an angle.
MEASURES = {
    **dict.fromkeys([
        "st_area", "st_azimuth", "st_distance", "st_hausdorffdistance", "st_length",
        "st_linelocatepoint", "st_maxdistance", "st_minimumclearance", "st_perimeter",
    ], "double"),
    **dict.fromkeys(["st_dwithin", "st_knn"], "bool"),
    **dict.fromkeys([
        "st_affine", "st_buffer", "st_closestpoint", "st_lineinterpolatepoint", "st_linesubstring",
        "st_longestline", "st_minimumclearanceline", "st_segmentize", "st_shortestline",
        "st_simplify", "st_simplifypreservetopology", "st_snap", "st_translate",
    ], "geometry"),
}  # fmt: skip
# The `MEASURES` that people use for a size on the ground. The others also serve for drawing.
_SIZES = {
    "st_area", "st_buffer", "st_distance", "st_dwithin", "st_hausdorffdistance", "st_length",
    "st_maxdistance", "st_minimumclearance", "st_perimeter",
}  # fmt: skip
# National grids and UTM zones stay well within this error of scale where they are meant to be used.
MOST_DISTORTION = 0.02
# A CRS that is out by this much all over a layer is not meant for measuring there.
WRONG_BY = 0.1
# UTM's areas are 1% too large this many degrees from a zone's middle, at the equator.
UTM_REACH = 6
UTM_SOUTH, UTM_NORTH = -80, 84

_GEOGRAPHY = ("st_geog", "st_togeography", "st_tessellategeog")


def measures_in(sql: str, crs: str) -> Iterator[tuple[str, str]]:
    """Yield each measuring function in a condition, with the CRS that its text shows it to work in.

    >>> [*measures_in("st_area(st_transform(geometry, 4326, 3857)) > 5", "EPSG:4326")]
    [('st_area', 'EPSG:3857')]
    """
    tokens = tokens_of(sql)
    for call in calls_in(tokens):
        inner = [*calls_in(call.arguments[0])]
        if call.name in MEASURES and not any(each.name.startswith(_GEOGRAPHY) for each in inner):
            targets = (named_crs(each) for each in inner if each.name == "st_transform")
            yield tokens[call.start].spelling, next(filter(None, targets), crs)


def function_measuring_degrees(sql: str, crs: str) -> str | None:
    """Return the first function that would take or give a length or area in degrees, or None.

    It goes by the text of the SQL alone. `crs` is that of the geometry that the SQL reads.

    >>> function_measuring_degrees("st_area(geometry) > 5", "EPSG:4326")
    'st_area'
    >>> function_measuring_degrees("st_area(st_transform(geometry, 4326, 25832)) > 5", "EPSG:4326")
    """
    tokens = tokens_of(sql)
    calls = list(calls_in(tokens))
    # A subquery may have transformed a column, and only the engine can follow that.
    is_unclear = any(token.key == "select" for token in tokens) and any(
        call.name.startswith(("st_transform", *_GEOGRAPHY)) for call in calls
    )
    otherwise = horizontal(crs).is_geographic and not is_unclear
    for call in calls:
        if call.name in MEASURES and _is_in_degrees(call.arguments[0], otherwise):
            return tokens[call.start].spelling
    return None


def _is_in_degrees(geometry: Sequence[Token], otherwise: bool) -> bool:
    """Whether a geometry expression is in degrees by its calls, or `otherwise` if none tells."""
    for call in calls_in(geometry):
        if call.name.startswith(_GEOGRAPHY):
            return False  # the engine measures it in metres, on a sphere
        if call.name in ("st_transform", "st_setsrid", "st_setcrs") and (crs := named_crs(call)):
            if horizontal(crs).is_geographic:
                return True
            if call.name == "st_transform":  # a new label alone makes no metres of degrees
                return False
    return otherwise


def named_crs(call: Call) -> str | None:
    """Return the known CRS that a call's last argument spells out as a literal, or else None."""
    text = "".join(token.spelling for token in call.arguments[-1])
    crs = f"EPSG:{text}" if text.isdecimal() else text
    is_literal = text.isdecimal() or [token.kind for token in call.arguments[-1]] == ["text"]
    return crs if is_literal and is_known(crs) else None


def refusal(function: str, crs: str, extent: Extent | None = None) -> str:
    """Return the message that a function would measure in degrees, with what to do about it."""
    if horizontal(crs).is_geographic:
        cure = f"Give the layer a projected CRS to work in, such as {crs_advice(extent)}"
    else:
        cure = f"Measure in {label(crs)}, before any change of CRS"
    return f"{function} would measure in degrees, which are not a unit of length. {cure}"


def crs_advice(extent: Extent | None) -> str:
    """Return words for a message that suggest a projected CRS for measuring within an extent.

    >>> crs_advice(Extent(6.8, 50.8, 7.1, 51.1))
    '`crs: EPSG:32632`'
    """
    if extent is None:
        return "its national grid or UTM zone, with `crs:`"
    lon, lat = extent.centre.ravel().tolist()
    if extent.width <= UTM_REACH and extent.south > UTM_SOUTH and extent.north < UTM_NORTH:
        return f"`crs: EPSG:{(32601 if lat >= 0 else 32701) + int((lon + 180) % 360 // 6)}`"
    if extent.width > 180:
        return "`crs: EPSG:6933`, which keeps areas. No CRS keeps lengths over so wide an extent"
    return f"`crs: +proj=laea +lat_0={lat:.0f} +lon_0={lon:.0f} +datum=WGS84`, which keeps areas"


class Distortion(NamedTuple):
    """How a CRS misstates what a function measures, in some place."""

    message: str
    is_wrong: bool
    """Whether a size on the ground would be plainly wrong, so that the SQL is to be refused."""


def distortion(function: str, crs: str, extent: Extent) -> Distortion | None:
    """Return how the CRS distorts what a function measures in an extent, or None if it does not.

    The scale is tested at the extent's corners, against `MOST_DISTORTION`. A size is wrong in
    Mercator, which is made for display, and in any CRS that is far out at every corner.
    """
    lons, lats = np.meshgrid([extent.west, extent.east], [extent.south, extent.north])
    factors = Proj(horizontal(crs)).get_factors(lons.ravel(), lats.ravel())
    what, scales = "lengths", np.stack([factors.tissot_semimajor, factors.tissot_semiminor])
    if function == "st_area":
        what, scales = "areas", np.asarray([factors.areal_scale])
    errors = np.where(np.isfinite(scales), np.abs(scales - 1), 0)
    if errors.max() <= MOST_DISTORTION:
        return None

    worst, method = scales.flat[errors.argmax()], Interpretation(crs).method
    is_mercator = method.startswith("Mercator") or "Pseudo Mercator" in method
    is_far_out = errors.max(axis=0).min() > WRONG_BY
    return Distortion(
        f"In {label(crs)}, {what} here come to as much as {worst:.2f} times those on the ground. "
        f"Work in another CRS, such as {crs_advice(extent)}.",
        is_wrong=function in _SIZES and bool(is_mercator or is_far_out),
    )
