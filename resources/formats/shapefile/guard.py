"""Refuse a Shapefile whose files disagree, and read its text, numbers and rings exactly."""

import struct
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core.file_names import suffix
from spatial_assets.resources.formats.core.integrity import header_of, require_size
from spatial_assets.resources.formats.gdal import gdal_layers
from spatial_assets.resources.formats.gdal.dataset import Dataset, failures
from spatial_assets.resources.formats.gdal.guard import Guard
from spatial_assets.resources.formats.shapefile import dbf_review, rings

_BLOCK = 2**23
_SHAPEFILE_HEADER = 100
_ANSI_LANGUAGE_DRIVER = 0x57


class ShapefileGuard(Guard):
    """The guard for Shapefiles.

    `dbf_review.py` looks through the table, and `rings.py` through the polygons.
    """

    @classmethod
    def prepare(cls, dataset: Dataset, files: list[Path], encoding: str | None) -> Dataset:
        """Refuse files that are missing, cut off or at odds; find the encoding; mend the .dbf."""
        found = {suffix(file): file for file in files}
        count = require_whole_shapefile(found) if ".shp" in found else _live_records(found[".dbf"])
        if ".prj" in found:
            _require_whole_prj(found[".prj"])

        declared = encoding or _declared_encoding(dataset, found)
        encoding = declared or "UTF-8"
        table, name = dataset.path.with_suffix(".dbf"), found[".dbf"].name
        review = dbf_review.review(table, name, encoding, is_declared=declared is not None)
        return replace(
            dataset,
            stated_count=count,
            has_one_layer=True,
            # Without ADJUST_TYPE, a wide column of whole numbers is read as floats, and rounded.
            options={"ADJUST_TYPE": "YES", "ENCODING": encoding.upper()},
            parsers=review.parsers,
            notes=review.notes,
        )

    def mend_geometry(self, wkb: pa.Array) -> pa.Array:
        """Return the geometry with shells and holes put right where their winding misled GDAL."""
        return rings.nested(wkb)


def _require_whole_prj(prj: Path) -> None:
    wkt = prj.read_bytes()
    is_unbalanced = wkt.count(b"[") != wkt.count(b"]")
    # The oldest form has no brackets, but has a line for each parameter.
    is_fragment = wkt.strip() and b"[" not in wkt and b"\n" not in wkt.strip()
    if is_unbalanced or is_fragment:
        raise DeliveryError(f"{prj.name} is cut off, or is not a CRS definition.", Defect.CUT_OFF)


def _declared_encoding(dataset: Dataset, found: dict[str, Path]) -> str | None:
    """Return the encoding that the .cpg, or else the .dbf's header, declares, if either does.

    This also removes the staged link to the .cpg.
    """
    if ".cpg" in found:
        dataset.path.with_suffix(".cpg").unlink()  # GDAL knows few of its spellings
        if encoding := dbf_review.encoding_in(found[".cpg"].read_text("utf-8", errors="replace")):
            return encoding
    with found[".dbf"].open("rb") as file:
        language_driver = file.read(30)[29]
    if language_driver == _ANSI_LANGUAGE_DRIVER:
        return "cp1252"  # GDAL takes it for Latin-1, which has no € or curly quotes
    with failures(dataset):
        known = gdal_layers.header_encoding(dataset.path) if language_driver else None
    return dbf_review.encoding_in(known) if known else None


def require_whole_shapefile(parts: Mapping[str, Path]) -> int:
    """Return how many features a Shapefile holds, not counting deleted records.

    `parts` has its files by suffix. If one is missing or cut off, or if they disagree, this raises
    a `DeliveryError`.
    """
    shp = parts[".shp"]
    for ending in (".shx", ".dbf"):
        if ending not in parts:
            raise DeliveryError(f"{shp.name} came without its {ending} file.", Defect.MISSING_FILE)

    shx, dbf = parts[".shx"], parts[".dbf"]
    for path in (shp, shx):
        magic, words = struct.unpack_from(">I20xI", header_of(path, _SHAPEFILE_HEADER))
        if magic != 9994:
            raise DeliveryError(f"{path.name} is not part of a Shapefile.")
        require_size(path, 2 * words)

    shapes = max(2 * words - _SHAPEFILE_HEADER, 0) // 8
    index = np.fromfile(shx, ">u4", 2 * shapes, offset=_SHAPEFILE_HEADER).reshape(-1, 2)
    if 2 * int(index.sum(axis=1).max(initial=0)) + 8 > shp.stat().st_size:
        raise DeliveryError(
            f"{shx.name} lists shapes beyond the end of {shp.name}.", Defect.CUT_OFF
        )

    live, (records,) = _live_records(dbf), struct.unpack_from("<4xI", header_of(dbf, 32))
    if records != shapes:
        raise DeliveryError(
            f"{dbf.name} has {records:,} records, but {shx.name} lists {shapes:,} shapes."
        )
    if _has_further_shape(shp, index):
        raise DeliveryError(f"{shp.name} has more shapes than the {shapes:,} in its .shx and .dbf.")
    return live


def _has_further_shape(shp: Path, index: np.ndarray) -> bool:
    """Whether the .shp has another record after the last one that its index lists."""
    with shp.open("rb") as file:
        file.seek(2 * int(index.sum(axis=1).max(initial=_SHAPEFILE_HEADER // 2 - 4)) + 8)
        return file.read(4) == struct.pack(">I", len(index) + 1)


def _live_records(dbf: Path) -> int:
    """Return how many records of a .dbf are not deleted, and refuse a file that is cut off."""
    records, start, length = struct.unpack_from("<4xIHH", header_of(dbf, 32))
    require_size(dbf, start + records * length)

    deleted, step = 0, _BLOCK // max(length, 1)
    with dbf.open("rb") as file:
        file.seek(start)
        for done in range(0, records if length else 0, step):
            deleted += file.read(min(step, records - done) * length)[::length].count(b"*")
    return int(records - deleted)
