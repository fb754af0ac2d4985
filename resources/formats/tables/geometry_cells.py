"""A column whose cells hold whole geometries: as WKT, as hexadecimal WKB, or as GeoJSON."""

import json
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from spatial_assets.geo.geometry.wkb import MOST_NESTING
from spatial_assets.resources.formats.core.features import too_deep
from spatial_assets.resources.formats.geojson.stated_crs import name_in

# A multi-polygon's own brackets, which are no nesting of collections.
_OWN_BRACKETS = 3
# Postgres writes \x before bytes, and other databases 0x. WKB begins with its byte order.
_HEXADECIMAL = r"(?i)^(\\x|0x)?0[01]([0-9a-f]{2}){8,}$"
# PostGIS sets this bit of the type's number when an SRID follows it.
_HAS_SRID = 0x20000000


class Parsed(NamedTuple):
    """A batch of cells as geometry, with what they say of their CRS."""

    wkb: pa.Array
    """Null where a cell is blank, or is no geometry."""
    crs_names: set[str]
    has_geojson: bool


def parse(cells: pa.Array) -> Parsed:
    """Return the geometry in each cell, in whichever of the three notations it is written."""
    is_json = pc.starts_with(cells, "{").fill_null(False)
    is_hexadecimal = pc.match_substring_regex(cells, _HEXADECIMAL).fill_null(False)
    wkb, names = _from_wkt(pc.if_else(pc.or_(is_json, is_hexadecimal), None, cells))

    for is_chosen, read in ((is_json, _from_geojson), (is_hexadecimal, _from_hexadecimal)):
        for row in np.flatnonzero(is_chosen).tolist():
            wkb[row], name = read(cells[row].as_py())
            names.add(name)
    return Parsed(pa.array(wkb, pa.binary()), names - {"", "srid:0"}, is_json.true_count > 0)


def _from_wkt(values: pa.Array) -> tuple[list[bytes | None], set[str]]:
    """Return WKT as WKB, with None where a value is not WKT, and the SRIDs that EWKT gives."""
    prefix = r"(?i)^SRID=(?P<srid>\d+)\s*;\s*"
    srids = pc.struct_field(pc.extract_regex(values, prefix), "srid").drop_null().unique()
    values = pc.replace_substring_regex(values, prefix, "")

    for text in values.filter(pc.greater(pc.count_substring(values, "("), MOST_NESTING)):
        _require_shallow(bytes(text.as_buffer()), b"()")

    texts = values.to_numpy(zero_copy_only=False)
    try:
        wkb = shapely.to_wkb(shapely.from_wkt(texts, on_invalid="ignore"), flavor="iso").tolist()
    except NotImplementedError:  # shapely has no curves
        from spatial_assets.resources.formats.core.curves import wkt_to_wkb

        wkb = [wkt_to_wkb(text) if text else None for text in texts]
    return wkb, {f"srid:{srid}" for srid in srids.to_pylist()}


def _require_shallow(text: bytes, brackets: bytes) -> None:
    """Refuse text whose brackets nest so deeply that parsing it could crash the process."""
    characters, (opening, closing) = np.frombuffer(text, np.uint8), brackets
    steps = (characters == opening).astype(np.int64) - (characters == closing)
    if np.cumsum(steps).max() > MOST_NESTING + _OWN_BRACKETS:
        raise too_deep()


def _from_geojson(text: str) -> tuple[bytes | None, str]:
    """Return a GeoJSON geometry or feature as WKB, and the CRS that it names or else ""."""
    for brackets in (b"[]", b"{}"):
        _require_shallow(text.encode(), brackets)
    geometry = shapely.from_geojson(text, on_invalid="ignore")
    if geometry is None:
        return None, ""
    name = name_in(json.loads(text)) if '"crs"' in text else None
    return shapely.to_wkb(geometry, flavor="iso"), name or ""


def _from_hexadecimal(text: str) -> tuple[bytes | None, str]:
    """Return hexadecimal WKB or PostGIS's EWKB as ISO WKB, and its SRID's name or else ""."""
    from spatial_assets.resources.formats.core.curves import iso_wkb  # GDAL is slow to load

    data, name = bytes.fromhex(re.sub(r"(?i)^(\\x|0x)", "", text)), ""
    header = np.frombuffer(data, "<u4" if data[0] else ">u4", count=2, offset=1).copy()
    if header[0] & _HAS_SRID:
        header[0] -= _HAS_SRID
        data, name = data[:1] + header[:1].tobytes() + data[9:], f"srid:{header[1]}"
    return iso_wkb(data), name
