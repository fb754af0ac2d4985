"""Refuse part of a dataset, which GDAL would often read as if it were the whole."""

import json
import re
import struct
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from spatial_assets.resources import limits
from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.searching import ends, matches

_BLOCK = 2**23
_SHAPEFILE_HEADER = 100


def _cut_off(path: Path, promised: int) -> DeliveryError:
    size = path.stat().st_size
    return DeliveryError(
        f"{path.name} is cut off: it has {size:,} bytes of at least {promised:,}.", Defect.CUT_OFF
    )


def _header(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        header = file.read(size)
    if len(header) < size:
        raise _cut_off(path, size)
    return header


def _require_size(path: Path, promised: int) -> None:
    if path.stat().st_size < promised:
        raise _cut_off(path, promised)


def shapefile_count(parts: Mapping[str, Path]) -> int:
    """How many features a Shapefile holds, if its parts are whole and agree."""
    shp = parts[".shp"]
    for ending in (".shx", ".dbf"):
        if ending not in parts:
            raise DeliveryError(f"{shp.name} came without its {ending} file.", Defect.MISSING_FILE)
    shx, dbf = parts[".shx"], parts[".dbf"]
    for path in (shp, shx):
        magic, words = struct.unpack_from(">I20xI", _header(path, _SHAPEFILE_HEADER))
        if magic != 9994:
            raise DeliveryError(f"{path.name} is not part of a Shapefile.")
        _require_size(path, 2 * words)
    shapes = max(2 * words - _SHAPEFILE_HEADER, 0) // 8
    index = np.fromfile(shx, ">u4", 2 * shapes, offset=_SHAPEFILE_HEADER).reshape(-1, 2)
    if 2 * int(index.sum(axis=1).max(initial=0)) + 8 > shp.stat().st_size:
        raise DeliveryError(
            f"{shx.name} lists shapes beyond the end of {shp.name}.", Defect.CUT_OFF
        )
    records, start, length = struct.unpack_from("<4xIHH", _header(dbf, 32))
    _require_size(dbf, start + records * length)
    if records != shapes:
        raise DeliveryError(
            f"{dbf.name} has {records:,} records, but {shx.name} lists {shapes:,} shapes."
        )
    if _has_further_shape(shp, index):
        raise DeliveryError(f"{shp.name} has more shapes than the {shapes:,} in its .shx and .dbf.")
    return int(records - _deleted_records(dbf, start, records, length))


def _has_further_shape(shp: Path, index: np.ndarray) -> bool:
    with shp.open("rb") as file:
        file.seek(2 * int(index.sum(axis=1).max(initial=_SHAPEFILE_HEADER // 2 - 4)) + 8)
        return file.read(4) == struct.pack(">I", len(index) + 1)


def _deleted_records(dbf: Path, start: int, records: int, length: int) -> int:
    deleted, step = 0, _BLOCK // max(length, 1)
    with dbf.open("rb") as file:
        file.seek(start)
        for done in range(0, records if length else 0, step):
            deleted += file.read(min(step, records - done) * length)[::length].count(b"*")
    return deleted


def require_whole_database(path: Path, journals: list[Path]) -> None:
    if journals:
        raise DeliveryError(
            f"{path.name} is open in another program: its latest edits are in {journals[0].name}.",
            advice="Close that program, or deliver a fresh export.",
        )
    header = _header(path, 100)
    if not header.startswith(b"SQLite format 3"):
        raise DeliveryError(f"{path.name} is not a GeoPackage or SQLite file.")
    page_size, changes, pages, valid_for = struct.unpack_from(">16xH6xII60xI", header)
    if changes == valid_for:
        _require_size(path, pages * (page_size if page_size > 1 else 2**16))


def require_whole_last_line(path: Path, name: str) -> None:
    """For one feature per line, where GDAL passes over a broken one."""
    with path.open("rb") as file:
        last = b""
        for line in file:
            last = line.strip(b"\x1e\r\n \t") or last
    try:
        json.loads(last.decode("utf-8-sig", errors="replace") or "{}")
    except ValueError:
        raise DeliveryError(
            f"{name} is cut off, or its last line is not one feature.", Defect.CUT_OFF
        ) from None


def require_closed_root(path: Path, name: str) -> None:
    """For XML, where GDAL may give the features up to the cut."""
    text = re.sub(rb"(?s)<!--.*?-->", b"", ends(path)).rstrip()
    root = re.search(rb"<([A-Za-z_][^\s/>]*)[^>]*>", text)
    if (
        root
        and not root[0].endswith(b"/>")
        and not re.search(rb"</%s\s*>$" % re.escape(root[1]), text[-200:])
    ):
        raise DeliveryError(
            f"{name} is cut off: its outermost element is never closed.", Defect.CUT_OFF
        )


def uses_wal(database: Path) -> bool:
    return _header(database, 100)[18] == 2


def require_one_crs(gml: Path, name: str) -> None:
    """GDAL gives a layer one CRS, whatever each geometry says."""
    # This first look counts boxes too, but is five times as quick as the next.
    if len(matches(gml, rb"srsName=[\"']([^\"']{1,100})[\"']")) < 2:
        return
    stated = matches(
        gml, rb"<(?:\w+:)?(?!Envelope|Box)\w+\s[^<>]*?srsName=[\"']([^\"']{1,100})[\"']"
    )
    if len({re.split(rb"\W", crs)[-1] for crs in stated}) > 1:  # one code has several spellings
        listed = ", ".join(crs.decode(errors="replace") for crs in stated[:3])
        raise DeliveryError(f"{name} has features in several CRSs: {listed}.")


def require_parsable_whole(name: str, size: int) -> None:
    if size > limits.PARSED_WHOLE_BYTES:
        raise DeliveryError(
            f"{name} is past the limit of {limits.PARSED_WHOLE_BYTES // 2**20} MiB for its format.",
            advice="Ask for GeoPackage, FlatGeobuf or GeoParquet.",
        )


def reply_count(path: Path, name: str) -> int | None:
    """How many features a service says it matched. Refuses one page of a longer reply."""
    text = ends(path)

    def number(*keys: bytes) -> int | None:
        for key in keys:
            # One that comes again and again is an attribute of the features.
            found = re.findall(rb'\b%s"?\s*[:=]\s*["\']?(\d+)' % key, text)
            if len(found) == 1 or (found and text.lstrip().startswith(b"<")):
                return int(found[0])
        return None

    matched, returned = number(b"numberMatched", b"totalFeatures"), number(b"numberReturned")
    if re.search(rb'"exceededTransferLimit"\s*:\s*true', text):
        sign = "exceededTransferLimit is true"
    elif matched is not None and returned is not None and matched > returned:
        sign = f"numberMatched is {matched:,} and numberReturned is {returned:,}"
    elif matched is None and re.search(
        rb'"rel"\s*:\s*"next"|FeatureCollection\b[^>]*\snext="', text
    ):
        sign = "it links to a next page"
    else:
        return matched
    raise DeliveryError(
        f"{name} is only part of a service's reply: {sign}.",
        Defect.ONE_PAGE,
        advice="Fetch all its pages, by naming the service as the source, with `service` if need "
        "be.",
    )
