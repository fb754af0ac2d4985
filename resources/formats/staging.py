"""Make a dataset ready for GDAL: whole, under plain names, and with no links to follow."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

from spatial_assets.resources.errors import Defect, DeliveryError
from spatial_assets.resources.formats.core import integrity, searching
from spatial_assets.resources.formats.core.features import undecodable
from spatial_assets.resources.formats.core.file_names import (
    GEOJSON,
    JSON_LINES,
    SQLITE,
    parts,
    suffix,
)
from spatial_assets.resources.formats.gdal import gdal_layers
from spatial_assets.resources.formats.gdal_reader import Dataset, failures
from spatial_assets.resources.formats.geojson import review as geojson
from spatial_assets.resources.formats.gml import review as gml
from spatial_assets.resources.formats.gpx import guard as gpx
from spatial_assets.resources.formats.shapefile import dbf_review as dbf

_XML = (".gml", ".xml", ".gpx", ".jml")
_JSON = (*GEOJSON, ".topojson", *JSON_LINES)
_LINKS = {
    ".vrt": rb"",
    ".tab": rb"(?i)open\s+table|IsSeamless|\bfile\s+\"[^\"]*[/\\]",
}
# A schema may import GML's own by URL, which GDAL knows without fetching. It reads an included one.
_INCLUDE = re.compile(rb"<(?:\w+:)?include\b|schemaLocation\s*=\s*[\"'](?!https?://)")
_ANSI_LANGUAGE_DRIVER = 0x57
_ESRI_BEYOND_GDAL = rb'"(curvePaths|curveRings|originPosition)"\s*:'


def stage(path: Path, scratch: Path, encoding: str | None) -> Dataset:
    """Links in `scratch` keep GDAL from writing beside a user's file, or missing a `.Dbf`."""
    kind, found = suffix(path), parts(path)
    size = sum(part.stat().st_size for part in found)
    scratch.mkdir()
    if path.is_dir():
        staged = scratch / "delivery.gdb"
        staged.mkdir()
        for part in found:
            (staged / part.name.lower()).symlink_to(part.absolute())
        return Dataset(staged, path.name, size)
    if not path.stat().st_size and kind not in JSON_LINES:
        raise DeliveryError(f"{path.name} is an empty file.", Defect.EMPTY)
    if kind in _LINKS and re.search(_LINKS[kind], searching.ends(path)):
        raise DeliveryError(
            f"{path.name} points to other files.", advice="Deliver the data itself."
        )

    staged = scratch / f"delivery{kind}"
    dataset = Dataset(staged, path.name, size)
    if kind in SQLITE:
        integrity.require_whole_database(path, found[1:])
        if integrity.uses_wal(path):  # SQLite would write its index beside the link's target
            shutil.copyfile(found.pop(), staged)
    for part in found:
        if suffix(part) != ".xsd" or not _INCLUDE.search(part.read_bytes()):
            staged.with_suffix(suffix(part)).symlink_to(part.absolute())
    if kind == ".shp":
        return _shapefile(dataset, {suffix(part): part for part in found}, encoding)
    if kind not in (*_XML, *_JSON):
        return replace(dataset, decode_from=encoding)
    if encoding:
        _transcode(path, staged, encoding)
    return _document(dataset, kind)


def _shapefile(dataset: Dataset, found: dict[str, Path], encoding: str | None) -> Dataset:
    count = integrity.shapefile_count(found)
    wkt = found[".prj"].read_bytes() if ".prj" in found else b""
    if wkt.count(b"[") != wkt.count(b"]") or (
        wkt.strip() and b"[" not in wkt and b"\n" not in wkt.strip()
    ):
        raise DeliveryError(
            f"{found['.prj'].name} is cut off, or is not a CRS definition.", Defect.CUT_OFF
        )
    declared = encoding or _declared_encoding(dataset, found)
    encoding = declared or "UTF-8"
    table = dataset.path.with_suffix(".dbf")
    review = dbf.review(table, found[".dbf"].name, encoding, is_declared=declared is not None)
    return replace(
        dataset,
        declared=count,
        has_one_layer=True,
        # Without ADJUST_TYPE, a wide column of whole numbers is read as floats, and rounded.
        options={"ADJUST_TYPE": "YES", "ENCODING": encoding.upper()},
        parsers=review.parsers,
        notes=review.notes,
    )


def _declared_encoding(dataset: Dataset, found: dict[str, Path]) -> str | None:
    if ".cpg" in found:
        dataset.path.with_suffix(".cpg").unlink()  # GDAL knows few of its spellings
        if encoding := dbf.encoding_in(found[".cpg"].read_text("utf-8", errors="replace")):
            return encoding
    with found[".dbf"].open("rb") as file:
        language_driver = file.read(30)[29]
    if language_driver == _ANSI_LANGUAGE_DRIVER:
        return "cp1252"  # GDAL takes it for Latin-1, which has no € or curly quotes
    with failures(dataset):
        known = gdal_layers.header_encoding(dataset.path) if language_driver else None
    return dbf.encoding_in(known) if known else None


def _document(dataset: Dataset, kind: str) -> Dataset:
    text = searching.ends(dataset.path)
    if b"\0" in text[:4]:
        raise undecodable(dataset.name, None)
    if kind == ".topojson" or b'"esriGeometry' in text:
        integrity.require_parsable_whole(dataset.name, dataset.size)
    if kind in JSON_LINES:
        integrity.require_whole_last_line(dataset.path, dataset.name)
    count = integrity.reply_count(dataset.path, dataset.name)
    if kind in _XML:
        integrity.require_closed_root(dataset.path, dataset.name)
        return gpx.reviewed(dataset) if kind == ".gpx" else _gml(dataset)
    if b'"esriGeometry' in text and (beyond := searching.matches(dataset.path, _ESRI_BEYOND_GDAL)):
        raise DeliveryError(
            f"{dataset.name} uses Esri JSON's {beyond[0].decode()}, which cannot be read.",
            advice="Ask the service for GeoJSON.",
        )
    geojson.unquote_coordinates(dataset.path)
    stated = re.search(
        rb'(?s)"(?:crs|spatialReference|coordRefSys)"\s*:\s*(\{|"[\[h]).{0,200}', text
    )
    return replace(
        dataset,
        declared=count,
        has_one_layer=b'"Topology"' not in text,
        crs_is_default=stated is None,
        denies_wgs84=bool(stated and not re.search(rb"4326|4979|CRS:?84|WGS.?(19)?84", stated[0])),
    )


def _gml(dataset: Dataset) -> Dataset:
    untyped = suffix(dataset.path) != ".jml" and not dataset.path.with_suffix(".xsd").exists()
    with failures(dataset):
        gdal_layers.spatial_layers(dataset.path)  # leaves a .gfs if it has no schema to go by
        guessed = dataset.path.with_suffix(".gfs").exists()
        repeated = gml.expose_geometries(dataset.path) if guessed else {}
    return replace(dataset, untyped=untyped, repeated_geometries=repeated)


def _transcode(path: Path, staged: Path, encoding: str) -> None:
    staged.unlink()
    try:
        with (
            path.open(encoding=encoding, newline="") as source,
            staged.open("w", encoding="utf-8", newline="") as sink,
        ):
            sink.write(
                re.sub(r"""(<\?xml[^>]*?)\sencoding=["'][^"']*["']""", r"\1", source.read(200))
            )
            shutil.copyfileobj(source, sink)
    except UnicodeError:
        raise undecodable(path.name, encoding) from None
